#include "Codegen/Stages.h"
#include "TensorMaps.h"
#include "heddle/Codegen/RuntimeCalls.h"
#include "heddle/Runtime/Abi.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace heddle;

/// The parts of a buffer that its type leaves open, in parameter order.
static SmallVector<Value *> getOpenParts(BufferParts &parts) {
  auto [strides, offset] = parts.type.getStridesAndOffset();
  SmallVector<Value *> open = {&parts.base};
  if (ShapedType::isDynamic(offset))
    open.push_back(&parts.offset);
  for (auto [dim, size] : llvm::enumerate(parts.type.getShape())) {
    if (ShapedType::isDynamic(size))
      open.push_back(&parts.sizes[dim]);
    if (ShapedType::isDynamic(strides[dim]))
      open.push_back(&parts.strides[dim]);
  }
  return open;
}

/// Replaces each buffer parameter by a bare pointer and its open parts.
static void flattenParameters(gpu::GPUFuncOp kernel) {
  SmallVector<NamedAttrList> pointers;
  for (unsigned index : llvm::seq(kernel.getNumArguments()))
    pointers.emplace_back(kernel.getArgAttrDict(index));
  Block &body = kernel.front();
  auto builder = ImplicitLocOpBuilder::atBlockBegin(kernel.getLoc(), &body);
  SmallVector<Type> types;
  SmallVector<DictionaryAttr> attributes;
  for (NamedAttrList &pointer : pointers) {
    BlockArgument old = body.getArgument(types.size());
    auto add = [&](Type type) {
      types.push_back(type);
      attributes.push_back(
          std::exchange(pointer, {}).getDictionary(kernel.getContext()));
      return body.insertArgument(types.size() - 1, type, old.getLoc());
    };
    if (auto type = dyn_cast<MemRefType>(old.getType())) {
      SmallVector<Value> unset(type.getRank());
      BufferParts parts{type, {}, {}, unset, unset};
      for (Value *part : getOpenParts(parts))
        *part = add(part == &parts.base
                        ? Type(builder.getType<LLVM::LLVMPointerType>())
                        : builder.getI64Type());
      old.replaceAllUsesWith(parts.join(builder));
    } else {
      old.replaceAllUsesWith(add(old.getType()));
    }
    body.eraseArgument(old.getArgNumber());
  }
  kernel.setFunctionType(builder.getFunctionType(types, {}));
  kernel.setAllArgAttrs(attributes);
}

static Value getField(ImplicitLocOpBuilder &builder, Type type, Value memory,
                      size_t index) {
  return LLVM::GEPOp::create(
      builder, memory.getType(), type, memory,
      ArrayRef<LLVM::GEPArg>{0, static_cast<int32_t>(index)});
}

/// Makes the parameters of `kernel` one pointer to a struct of them, if they
/// take over `most` bytes. Returns that struct's type, or null.
static LLVM::LLVMStructType packParameters(gpu::GPUFuncOp kernel,
                                           int64_t most) {
  LLVMTypeConverter converter(kernel.getContext());
  SmallVector<Type> fields;
  if (failed(converter.convertTypes(kernel.getArgumentTypes(), fields)))
    return nullptr;
  auto type = LLVM::LLVMStructType::getLiteral(kernel.getContext(), fields);
  if (DataLayout().getTypeSize(type) <= static_cast<uint64_t>(most))
    return nullptr;
  Block &body = kernel.front();
  auto builder = ImplicitLocOpBuilder::atBlockBegin(kernel.getLoc(), &body);
  Type pointer = builder.getType<LLVM::LLVMPointerType>();
  Value table = body.insertArgument(0U, pointer, kernel.getLoc());
  for (auto [index, field] : llvm::enumerate(fields)) {
    BlockArgument old = body.getArgument(index + 1);
    Value value = LLVM::LoadOp::create(builder, field,
                                       getField(builder, type, table, index));
    old.replaceAllUsesWith(
        UnrealizedConversionCastOp::create(builder, old.getType(), value)
            .getResult(0));
  }
  body.eraseArguments(1, fields.size());
  kernel.removeArgAttrsAttr();
  kernel.setFunctionType(builder.getFunctionType(pointer, {}));
  return type;
}

/// Refuses `size` if it cannot be launched: now if it is constant, else later.
static LogicalResult checkSize(ImplicitLocOpBuilder &builder, Value size,
                               int64_t limit, StringRef what) {
  std::string message =
      llvm::formatv("{0} of a launch must be from 1 to {1}", what, limit);
  if (std::optional<int64_t> constant = getConstantIntValue(size)) {
    if (*constant >= 1 && *constant <= limit)
      return success();
    return emitError(builder.getLoc()) << message << ", not " << *constant;
  }
  Value below = arith::SubIOp::create(builder, size, buildInt(builder, 1));
  cf::AssertOp::create(builder,
                       arith::CmpIOp::create(builder, arith::CmpIPredicate::ult,
                                             below, buildInt(builder, limit)),
                       message);
  return success();
}

static func::FuncOp getFunction(OpBuilder &builder) {
  return builder.getBlock()->getParent()->getParentOfType<func::FuncOp>();
}

Value heddle::reserve(ImplicitLocOpBuilder &builder, Type type) {
  // In a loop, the stack would grow with each launch.
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(&getFunction(builder).front());
  return LLVM::AllocaOp::create(builder,
                                builder.getType<LLVM::LLVMPointerType>(), type,
                                buildInt(builder, 1));
}

static bool fitsInWord(Type type) {
  return isa<LLVM::LLVMPointerType>(type) ||
         (type.isIntOrFloat() && type.getIntOrFloatBitWidth() <= 64);
}

namespace {
/// What the launches of one program share.
struct Launches {
  const Target &target;
  /// The words that all of one length in one function are written to.
  DenseMap<std::pair<Operation *, size_t>, Value> spares =
      DenseMap<std::pair<Operation *, size_t>, Value>();
  int64_t tensorMaps = 0;
};
} // namespace

static void queue(ImplicitLocOpBuilder &builder, int64_t kernel,
                  ValueRange sizes, ValueRange parameters,
                  gpu::LaunchFuncOp launch, const TensorMaps &maps,
                  Launches &all) {
  // The driver reads a parameter of many words from the first of them on.
  size_t more = maps.countBytes() / sizeof(int64_t);
  SmallVector<Value> words = {
      buildInt(builder, kernel),
      buildInt(builder, static_cast<int64_t>(parameters.size() + more))};
  static_assert(runtime::SizesWord == 2);
  llvm::append_range(words, sizes);
  llvm::append_range(words, parameters);
  Type word = builder.getI64Type();
  Value &memory = all.spares[{getFunction(builder), words.size() + more}];
  if (!memory)
    memory =
        reserve(builder, LLVM::LLVMArrayType::get(word, words.size() + more));
  auto locate = [&](size_t index) -> Value {
    return LLVM::GEPOp::create(
        builder, memory.getType(), word, memory,
        ArrayRef<LLVM::GEPArg>{static_cast<int32_t>(index)});
  };
  maps.build(builder, launch, locate(words.size()), all.tensorMaps);
  for (auto [index, value] : llvm::enumerate(words)) {
    Value place = locate(index);
    // The runtime compares whole words.
    if (value.getType().isIntOrFloat() &&
        value.getType().getIntOrFloatBitWidth() < 64)
      LLVM::StoreOp::create(builder, buildInt(builder, 0), place);
    LLVM::StoreOp::create(builder, value, place);
  }
  callRuntime(builder, "heddleQueue", nullptr, memory);
}

static Value storeStruct(ImplicitLocOpBuilder &builder, ValueRange values) {
  auto type = LLVM::LLVMStructType::getLiteral(
      builder.getContext(), llvm::to_vector(values.getTypes()));
  Value memory = reserve(builder, type);
  for (auto [index, value] : llvm::enumerate(values))
    LLVM::StoreOp::create(builder, value,
                          getField(builder, type, memory, index));
  return memory;
}

static LogicalResult lowerLaunch(gpu::LaunchFuncOp launch, int64_t kernel,
                                 int64_t staticBytes, Type packed,
                                 const TensorMaps &maps, Launches &all) {
  const Target &target = all.target;
  ImplicitLocOpBuilder builder(launch.getLoc(), launch);
  if (launch.hasClusterSize())
    return emitError(launch.getLoc())
           << "launches with clusters are not supported; drop the cluster size";
  auto toWord = [&](Value value) -> Value {
    if (value.getType().isIndex())
      return builder.createOrFold<arith::IndexCastOp>(builder.getI64Type(),
                                                      value);
    return value.getType().isInteger(64) ? value
                                         : builder.createOrFold<arith::ExtSIOp>(
                                               builder.getI64Type(), value);
  };
  SmallVector<Value> sizes;
  for (auto [dims, limits, what] :
       {std::tuple(launch.getGridSizeOperandValues(), target.maxGrid, "grid"),
        std::tuple(launch.getBlockSizeOperandValues(), target.maxBlock,
                   "block")})
    for (auto [axis, size, limit] : llvm::zip(
             StringRef("xyz"), std::array{dims.x, dims.y, dims.z}, limits))
      if (failed(checkSize(
              builder, sizes.emplace_back(toWord(size)), limit,
              llvm::formatv("the {0} size along {1}", what, axis).str())))
        return failure();
  Value threads = builder.createOrFold<arith::MulIOp>(
      builder.createOrFold<arith::MulIOp>(sizes[3], sizes[4]), sizes[5]);
  Value bytes = launch.getDynamicSharedMemorySize();
  sizes.push_back(bytes ? toWord(bytes) : buildInt(builder, 0));
  if (failed(checkSize(builder, threads, target.maxThreads,
                       "the number of threads in a block")) ||
      failed(checkSize(
          builder,
          builder.createOrFold<arith::SelectOp>(
              builder.createOrFold<arith::CmpIOp>(
                  arith::CmpIPredicate::eq, sizes.back(), buildInt(builder, 0)),
              buildInt(builder, 1), sizes.back()),
          std::max<int64_t>(target.maxWorkgroupBytes - staticBytes, 1),
          "any dynamic shared memory")))
    return failure();

  LLVMTypeConverter converter(builder.getContext());
  SmallVector<Value> parameters;
  for (Value operand : launch.getKernelOperands()) {
    if (isa<MemRefType>(operand.getType())) {
      BufferParts parts = BufferParts::split(builder, operand);
      for (Value *part : getOpenParts(parts))
        parameters.push_back(*part);
      continue;
    }
    Type type = converter.convertType(operand.getType());
    if (!type || isa<BaseMemRefType>(operand.getType()))
      return emitError(launch.getLoc())
             << "a kernel cannot take a value of type " << operand.getType()
             << "; pass ranked buffers and scalars";
    parameters.push_back(
        UnrealizedConversionCastOp::create(builder, type, operand)
            .getResult(0));
  }
  if (packed) {
    Value table = callRuntime(
        builder, "heddleNewBuffer", builder.getType<LLVM::LLVMPointerType>(),
        buildInt(builder,
                 static_cast<int64_t>(
                     DataLayout().getTypeSize(packed).getFixedValue())));
    for (auto [index, value] : llvm::enumerate(parameters))
      LLVM::StoreOp::create(builder, value,
                            getField(builder, packed, table, index));
    queue(builder, kernel, sizes, table, launch, maps, all);
    callRuntime(builder, "heddleDeleteBuffer", nullptr, table);
  } else if (llvm::all_of(ValueRange(parameters).getTypes(), fitsInWord)) {
    queue(builder, kernel, sizes, parameters, launch, maps, all);
  } else {
    for (Value &parameter : parameters)
      parameter = storeStruct(builder, parameter);
    if (int64_t bytes = maps.countBytes()) {
      parameters.push_back(reserve(
          builder, LLVM::LLVMArrayType::get(builder.getI8Type(), bytes)));
      maps.build(builder, launch, parameters.back(), all.tensorMaps);
    }
    callRuntime(builder, "heddleLaunch", nullptr,
                {buildInt(builder, kernel), storeStruct(builder, sizes),
                 storeStruct(builder, parameters)});
  }
  launch.erase();
  return success();
}

static void cover(Dim3 &most, gpu::KernelDim3 sizes) {
  for (auto [bound, size] :
       llvm::zip(most, std::array{sizes.x, sizes.y, sizes.z}))
    bound = std::clamp<int64_t>(getConstantIntValue(size).value_or(INT32_MAX),
                                bound, INT32_MAX);
}

LogicalResult heddle::lowerLaunches(ModuleOp module,
                                    const CompileOptions &options,
                                    std::vector<KernelInfo> &kernels) {
  Launches all{*options.target};
  SymbolTableCollection symbols;
  llvm::MapVector<gpu::GPUFuncOp, SmallVector<gpu::LaunchFuncOp>> launches;
  WalkResult result = module.walk([&](gpu::LaunchFuncOp launch) -> WalkResult {
    auto kernel = symbols.lookupNearestSymbolFrom<gpu::GPUFuncOp>(
        launch, launch.getKernel());
    if (!kernel)
      return emitError(launch.getLoc())
             << "this kernel is not a gpu.func; give the program as it was "
                "before its kernels were lowered";
    launches[kernel].push_back(launch);
    return success();
  });
  if (result.wasInterrupted())
    return failure();

  for (auto &[kernel, uses] : launches) {
    TensorMaps maps(kernel);
    flattenParameters(kernel);
    // All kernels go in one module, and PTX allows few characters in a name.
    std::string name = kernel.getName().str();
    std::replace_if(
        name.begin(), name.end(), [](char c) { return !llvm::isAlnum(c); },
        '_');
    name = llvm::formatv("{0}{1}_{2}", llvm::isAlpha(name.front()) ? "" : "k",
                         name, kernels.size());
    kernel.setName(name);
    KernelInfo info{name, kernel.getLoc()};
    // Half of what the maps are left is for their alignment.
    Type packed = packParameters(kernel, options.target->maxParameterBytes -
                                             2 * maps.countBytes());
    maps.addParameter();
    int64_t staticBytes = 0;
    for (Value buffer : kernel.getWorkgroupAttributions())
      staticBytes +=
          getBufferBytes(cast<MemRefType>(buffer.getType())).value_or(0);
    // More than this is refused later, with its own remedy.
    staticBytes =
        std::min(staticBytes, options.target->maxStaticWorkgroupBytes);
    for (gpu::LaunchFuncOp launch : uses) {
      cover(info.maxGrid, launch.getGridSizeOperandValues());
      cover(info.maxBlock, launch.getBlockSizeOperandValues());
      if (!options.sharesMemory &&
          llvm::any_of(launch.getKernelOperands().getTypes(), isKernelMemory))
        return emitError(launch.getLoc())
               << "this kernel uses workgroup or private memory that the host "
                  "allocated; make that buffer an attribution of the launch";
      if (failed(lowerLaunch(launch, kernels.size(), staticBytes, packed, maps,
                             all)))
        return failure();
    }
    kernels.push_back(info);
  }
  return success();
}
