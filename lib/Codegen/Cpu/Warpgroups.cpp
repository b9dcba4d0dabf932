// `wgmma` on the CPU device. The threads of the warpgroup share out the loads
// of its operands, meet, and each work out their own sums.

#include "Codegen/Expand/Expand.h"
#include "IR/Warpgroup.h"
#include "heddle/Codegen/RuntimeCalls.h"
#include "heddle/Runtime/Abi.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace heddle;

static constexpr int64_t kThreads = 128;

static Value buildElement(ImplicitLocOpBuilder &builder,
                          NVVM::WGMMATypes type) {
  using Element = runtime::MatrixElement;
  using NVVM::WGMMATypes;
  Element element = type == WGMMATypes::f16    ? Element::F16
                    : type == WGMMATypes::bf16 ? Element::Bf16
                    : type == WGMMATypes::tf32 ? Element::Tf32
                    : type == WGMMATypes::s8   ? Element::S8
                    : type == WGMMATypes::u8   ? Element::U8
                    : type == WGMMATypes::e4m3 ? Element::E4m3
                                               : Element::E5m2;
  return buildInt(builder, llvm::to_underlying(element), 32);
}

/// Offers the thread's share of an operand of `side` rows or columns.
static void offer(ImplicitLocOpBuilder &builder, Value rank,
                  const WarpgroupProduct::Factor &factor, bool isRight,
                  int64_t side) {
  auto word = [&](int64_t value) { return buildInt(builder, value, 32); };
  Value element = buildElement(builder, factor.type);
  if (factor.values.size() > 1) {
    for (auto [number, value] : llvm::enumerate(factor.values))
      callRuntime(builder, "heddleCpuOfferWord", nullptr,
                  {element, word(static_cast<int64_t>(number)), value});
    return;
  }
  auto lines =
      scf::ForOp::create(builder, rank, word(2 * side), word(kThreads));
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(lines.getBody());
  Value line = lines.getInductionVar(),
        isTransposed = word(factor.isTransposed);
  Value pointer = callRuntime(builder, "heddleCpuFindLine",
                              builder.getType<LLVM::LLVMPointerType>(),
                              {factor.values.front(), isTransposed, line});
  auto halves = vector::ToElementsOp::create(
      builder, buildBitcast(builder, loadBytes(builder, pointer, 16),
                            VectorType::get(2, builder.getI64Type())));
  callRuntime(builder, "heddleCpuOfferWideLine", nullptr,
              {word(isRight), element, isTransposed, line, halves.getResult(0),
               halves.getResult(1)});
}

/// Has the sums at once, which is one of the things that hardware may do. The
/// checker holds the loads open until the wait.
static Value emulate(Operation *op, const WarpgroupProduct &product) {
  ImplicitLocOpBuilder builder(op->getLoc(), op);
  size_t count =
      cast<LLVM::LLVMStructType>(op->getResult(0).getType()).getBody().size();
  SmallVector<Value> sums =
      product.sums ? getFields(builder, product.sums)
                   : SmallVector<Value>(op->getOperands().take_front(count));
  Type word = builder.getI32Type();
  Value rank = callRuntime(builder, "heddleCpuBeginProduct", word, {});
  offer(builder, rank, product.left, /*isRight=*/false,
        WarpgroupProduct::kRows);
  offer(builder, rank, product.right, /*isRight=*/true,
        2 * static_cast<int64_t>(count));
  callRuntime(builder, kMeetWarpgroupName, nullptr, {});
  Value isFloat = buildInt(builder, sums.front().getType().isF32(), 32);
  for (auto [number, sum] : llvm::enumerate(sums)) {
    Value start = product.accumulates ? buildBitcast(builder, sum, word)
                                      : buildInt(builder, 0, 32);
    Value bits = callRuntime(
        builder, "heddleCpuMultiplyWide", word,
        {buildInt(builder, static_cast<int64_t>(number), 32), isFloat, start});
    sum = buildBitcast(builder, bits, sum.getType());
  }
  return buildStruct(builder, sums);
}

void heddle::emulateWarpgroups(ModuleOp module) {
  module.walk([](Operation *op) {
    ImplicitLocOpBuilder builder(op->getLoc(), op);
    Value result;
    if (isPin(op))
      result = buildStruct(builder, op->getOperands());
    else if (auto product = WarpgroupProduct::match(op))
      result = emulate(op, *product);
    else
      return;
    op->getResult(0).replaceAllUsesWith(result);
    op->erase();
  });
}
