#include "heddle/IR/Heddle.h"

#include "heddle/Target/Target.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace heddle;

#include "heddle/IR/Dialect.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "heddle/IR/Attrs.cpp.inc"

#define GET_OP_CLASSES
#include "heddle/IR/Ops.cpp.inc"

void HeddleDialect::initialize() {
  addAttributes<ConfigAttr, GlobalMappingAttr>();
  addOperations<
#define GET_OP_LIST
#include "heddle/IR/Ops.cpp.inc"
      >();
}

Attribute GlobalMappingAttr::parse(AsmParser &parser, Type) {
  StringRef keyword;
  if (parser.parseLess() || parser.parseKeyword(&keyword) ||
      parser.parseGreater())
    return {};
  if (std::optional<gpu::MappingId> id = gpu::symbolizeMappingId(keyword))
    return get(parser.getContext(), *id);
  parser.emitError(parser.getNameLoc())
      << "expected x, y, z or linear_dim_0 to linear_dim_9, got '" << keyword
      << "'";
  return {};
}

void GlobalMappingAttr::print(AsmPrinter &printer) const {
  printer << '<' << gpu::stringifyMappingId(getId()) << '>';
}

int64_t GlobalMappingAttr::getMappingId() const {
  return static_cast<int64_t>(getId());
}

bool GlobalMappingAttr::isLinearMapping() const {
  return getId() >= gpu::MappingId::LinearDim0;
}

int64_t GlobalMappingAttr::getRelativeIndex() const {
  auto first = static_cast<int64_t>(gpu::MappingId::LinearDim0);
  return getMappingId() - (isLinearMapping() ? first : 0);
}

/// The threads in the block around `op`, if known and not about to change.
static std::optional<int64_t> getFinalBlockSize(Operation *op) {
  if (auto launch = op->getParentOfType<gpu::LaunchOp>()) {
    std::optional<SmallVector<int64_t>> sizes = getConstantIntValues(
        getAsOpFoldResult({launch.getBlockSizeX(), launch.getBlockSizeY(),
                           launch.getBlockSizeZ()}));
    auto stop = [](scf::ForallOp) { return WalkResult::interrupt(); };
    if (!sizes || launch.walk(stop).wasInterrupted())
      return std::nullopt;
    return llvm::product_of(*sizes);
  }
  if (auto function = op->getParentOfType<gpu::GPUFuncOp>())
    if (std::optional<ArrayRef<int32_t>> sizes = function.getKnownBlockSize())
      return llvm::product_of(*sizes, int64_t{1});
  return std::nullopt;
}

void LinearIdOp::inferResultRanges(ArrayRef<ConstantIntRanges>,
                                   SetIntRangeFn setResultRange) {
  int64_t largest = 1;
  for (const Target &target : getTargets())
    largest = std::max(largest, target.maxThreads);
  int64_t threads =
      std::max<int64_t>(1, getFinalBlockSize(*this).value_or(largest));
  unsigned width = IndexType::kInternalStorageBitWidth;
  setResultRange(getResult(), ConstantIntRanges::fromUnsigned(
                                  APInt(width, 0), APInt(width, threads - 1)));
}

LogicalResult ReduceOp::verify() {
  using Kind = vector::CombiningKind;
  MemRefType type = getPartials().getType();
  if (!type.hasStaticShape() || type.getNumElements() == 0)
    return emitOpError("needs a buffer of static size that is not empty");
  bool isForFloats = llvm::is_contained(
      {Kind::MINNUMF, Kind::MAXNUMF, Kind::MINIMUMF, Kind::MAXIMUMF},
      getKind());
  if (getKind() != Kind::ADD && getKind() != Kind::MUL &&
      isForFloats != isa<FloatType>(getType()))
    return emitOpError("cannot combine values of type ")
           << getType() << " by " << vector::stringifyCombiningKind(getKind());
  return success();
}

void ReduceOp::expand(RewriterBase &rewriter) {
  OpBuilder::InsertionGuard guard(rewriter);
  rewriter.setInsertionPoint(*this);
  auto constant = [&](int64_t value) -> Value {
    return arith::ConstantIndexOp::create(rewriter, getLoc(), value);
  };
  Value first =
      memref::LoadOp::create(rewriter, getLoc(), getPartials(), constant(0));
  Value one = constant(1);
  rewriter.replaceOpWithNewOp<scf::ForOp>(
      *this, one, constant(getPartials().getType().getNumElements()), one,
      first, [&](OpBuilder &body, Location loc, Value index, ValueRange total) {
        Value next = memref::LoadOp::create(body, loc, getPartials(), index);
        scf::YieldOp::create(
            body, loc,
            vector::makeArithReduction(body, loc, getKind(), total[0], next));
      });
}
