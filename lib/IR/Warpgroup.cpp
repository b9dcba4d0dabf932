#include "Warpgroup.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace heddle;

using NVVM::WGMMATypes;

static constexpr size_t kLeftWords = 4;

static LLVM::LLVMStructType getStructType(ValueRange fields) {
  return LLVM::LLVMStructType::getLiteral(fields.front().getContext(),
                                          llvm::to_vector(fields.getTypes()));
}

Value heddle::buildStruct(ImplicitLocOpBuilder &builder, ValueRange fields) {
  Value whole = LLVM::PoisonOp::create(builder, getStructType(fields));
  for (auto [index, field] : llvm::enumerate(fields))
    whole = LLVM::InsertValueOp::create(builder, whole, field,
                                        ArrayRef{static_cast<int64_t>(index)});
  return whole;
}

SmallVector<Value> heddle::getFields(ImplicitLocOpBuilder &builder,
                                     Value whole) {
  SmallVector<Value> fields(
      cast<LLVM::LLVMStructType>(whole.getType()).getBody().size());
  for (auto [index, field] : llvm::enumerate(fields))
    field = LLVM::ExtractValueOp::create(builder, whole,
                                         static_cast<int64_t>(index));
  return fields;
}

/// The constraints that keep each of `values` in its register.
static std::string tie(ValueRange values) {
  SmallVector<std::string> parts;
  for (Value value : values)
    parts.push_back(value.getType().isF32() ? "=f" : "=r");
  for (size_t number = 0; number < values.size(); ++number)
    parts.push_back(std::to_string(number));
  return llvm::join(parts, ",");
}

static Value buildAssembly(ImplicitLocOpBuilder &builder, Type type,
                           ValueRange operands, StringRef text,
                           StringRef constraints) {
  return LLVM::InlineAsmOp::create(builder, type, operands, text, constraints,
                                   /*has_side_effects=*/true,
                                   /*is_align_stack=*/false,
                                   LLVM::TailCallKind::None, nullptr, nullptr)
      .getRes();
}

SmallVector<Value> heddle::pin(ImplicitLocOpBuilder &builder,
                               ValueRange values) {
  return getFields(builder, buildAssembly(builder, getStructType(values),
                                          values, "", tie(values)));
}

bool heddle::isPin(Operation *op) {
  auto assembly = dyn_cast<LLVM::InlineAsmOp>(op);
  return assembly && assembly.getAsmString().empty() && assembly.getRes() &&
         op->getNumOperands() > 1 &&
         assembly.getRes().getType() == getStructType(op->getOperands()) &&
         assembly.getConstraints() == tie(op->getOperands());
}

static int64_t getBytes(WGMMATypes type) {
  return type == WGMMATypes::tf32                              ? 4
         : type == WGMMATypes::f16 || type == WGMMATypes::bf16 ? 2
                                                               : 1;
}

/// The instruction, whose operands are `count` sums, the left words and the
/// right descriptor. The sums are numbered twice: as results, and as inputs.
static std::string print(WGMMATypes type, size_t count, bool accumulates,
                         bool isTransposed) {
  auto list = [](size_t first, size_t size) {
    auto numbers =
        llvm::map_range(llvm::seq(first, first + size),
                        [](size_t number) { return std::to_string(number); });
    return "{$" + llvm::join(llvm::to_vector(numbers), ", $") + "}";
  };
  bool isWhole = type == WGMMATypes::s8;
  return llvm::formatv(
      "wgmma.mma_async.sync.aligned.m64n{0}k{1}.{2}.{3}.{3} {4}, {5}, ${6}, "
      "{7:d}{8}{9};",
      2 * count, WarpgroupProduct::kDepthBytes / getBytes(type),
      isWhole ? "s32" : "f32", stringifyEnum(type), list(0, count),
      list(2 * count, kLeftWords), 2 * count + kLeftWords, accumulates,
      isWhole ? "" : ", 1, 1",
      getBytes(type) != 2 ? ""
      : isTransposed      ? ", 1"
                          : ", 0");
}

static std::string constrain(ValueRange sums) {
  return tie(sums) + ",r,r,r,r,l";
}

Value WarpgroupProduct::build(ImplicitLocOpBuilder &builder) const {
  ArrayRef<Type> fields = cast<LLVM::LLVMStructType>(sums.getType()).getBody();
  if (left.values.size() == kLeftWords) {
    SmallVector<Value> operands = getFields(builder, sums);
    std::string constraints = constrain(operands);
    llvm::append_range(operands, left.values);
    operands.push_back(right.values.front());
    return buildAssembly(
        builder, sums.getType(), operands,
        print(left.type, fields.size(), accumulates, right.isTransposed),
        constraints);
  }
  using NVVM::MMALayout;
  return NVVM::WgmmaMmaAsyncOp::create(
      builder, sums.getType(), sums, left.values.front(), right.values.front(),
      builder.getAttr<NVVM::MMAShapeAttr>(kRows, 2 * fields.size(),
                                          kDepthBytes / getBytes(left.type)),
      left.type, right.type,
      fields.front().isF32() ? WGMMATypes::f32 : WGMMATypes::s32,
      accumulates ? NVVM::WGMMAScaleOut::one : NVVM::WGMMAScaleOut::zero,
      NVVM::WGMMAScaleIn::one, NVVM::WGMMAScaleIn::one,
      left.isTransposed ? MMALayout::col : MMALayout::row,
      right.isTransposed ? MMALayout::row : MMALayout::col, nullptr);
}

/// Assembly counts only if it is exactly what `build` writes.
static std::optional<WarpgroupProduct> matchAssembly(LLVM::InlineAsmOp op) {
  ValueRange operands = op->getOperands();
  if (!op.getAsmString().starts_with("wgmma.") ||
      operands.size() <= kLeftWords + 1 ||
      op.getConstraints() != constrain(operands.drop_back(kLeftWords + 1)))
    return std::nullopt;
  size_t count = operands.size() - kLeftWords - 1;
  for (WGMMATypes type : {WGMMATypes::f16, WGMMATypes::bf16, WGMMATypes::tf32,
                          WGMMATypes::s8, WGMMATypes::e4m3, WGMMATypes::e5m2})
    for (bool accumulates : {true, false})
      for (bool isTransposed : {false, true})
        if (op.getAsmString() == print(type, count, accumulates, isTransposed))
          return WarpgroupProduct{nullptr,
                                  {type, operands.slice(count, kLeftWords)},
                                  {type, {operands.back()}, isTransposed},
                                  accumulates};
  return std::nullopt;
}

std::optional<WarpgroupProduct> WarpgroupProduct::match(Operation *op) {
  if (auto assembly = dyn_cast<LLVM::InlineAsmOp>(op))
    return matchAssembly(assembly);
  auto own = dyn_cast<NVVM::WgmmaMmaAsyncOp>(op);
  if (!own || own.getTypeD() == WGMMATypes::f16 ||
      own.getTypeA() == WGMMATypes::b1 ||
      own.getSatfinite() == NVVM::MMAIntOverflow::satfinite ||
      own.getScaleA() != NVVM::WGMMAScaleIn::one ||
      own.getScaleB() != NVVM::WGMMAScaleIn::one)
    return std::nullopt;
  return WarpgroupProduct{own.getInouts(),
                          {own.getTypeA(),
                           {own.getDescriptorA()},
                           own.getLayoutA() == NVVM::MMALayout::col},
                          {own.getTypeB(),
                           {own.getDescriptorB()},
                           own.getLayoutB() == NVVM::MMALayout::row},
                          own.getScaleD() == NVVM::WGMMAScaleOut::one};
}
