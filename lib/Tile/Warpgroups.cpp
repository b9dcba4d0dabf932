// Builds a thread's part of a product that runs as `wgmma`.

#include "IR/Warpgroup.h"
#include "Tile/Threads.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace heddle;

/// The hardware keeps sums of fp8 products short, so they move to f32 this
/// often.
static constexpr int64_t kShortSumTerms = 128;

static NVVM::WGMMATypes getKind(Type element) {
  using NVVM::WGMMATypes;
  return element.isF16()                ? WGMMATypes::f16
         : element.isBF16()             ? WGMMATypes::bf16
         : element.isF32()              ? WGMMATypes::tf32
         : element.isInteger()          ? WGMMATypes::s8
         : isa<Float8E5M2Type>(element) ? WGMMATypes::e5m2
                                        : WGMMATypes::e4m3;
}

namespace {
/// One operand of all the instructions of a product.
class Operand {
public:
  Operand(ThreadBuilder &threads, const TileOp &op, const TileUse &use);
  /// For the instruction that starts at `point`.
  WarpgroupProduct::Factor get(uint32_t point);

private:
  ThreadBuilder &threads;
  KernelBuilder &builder;
  const TileOp &op;
  const TileUse &use;
  /// The low half of the descriptor of the warpgroup's first element, and the
  /// high half of all.
  Value low;
  uint64_t high = 0;
};
} // namespace

Operand::Operand(ThreadBuilder &threads, const TileOp &op, const TileUse &use)
    : threads(threads), builder(threads.builder), op(op), use(use) {
  if (op.staysInRegisters(use))
    return;
  SharedMemory &shared = threads.shared;
  const SharedTile &place = threads.places.at(use.tile);
  Panels panels(use.tile->shape, use.tile->denseDim.value(), op.matrixBytes);
  BitMap own = op.layout.value().threads;
  own.images.erase(own.images.begin(), own.images.begin() + 7);
  Value offset =
      shared.apply(own.then(use.access).then(place.offsets), threads.warpgroup);
  if (place.start)
    offset = builder.createOrFold<arith::AddIOp>(offset, place.start);
  Value base = arith::IndexCastUIOp::create(
      builder, builder.getI32Type(),
      memref::ExtractAlignedPointerAsIndexOp::create(builder, place.view));
  // A descriptor counts in lines of 16 bytes. It has the address, the distance
  // between panels, that between eight rows, and the swizzle.
  base = arith::ShRUIOp::create(
      builder, arith::AndIOp::create(builder, base, shared.getWord(0x3ffff)),
      shared.getWord(4));
  offset = builder.createOrFold<arith::ShRUIOp>(
      offset, shared.getWord(4 - llvm::Log2_64(op.matrixBytes)));
  low = builder.createOrFold<arith::AddIOp>(
      arith::OrIOp::create(builder, base,
                           shared.getWord(panels.size / 16 << 16)),
      offset);
  high = uint64_t{8 - llvm::Log2_64(panels.width)} << 62 |
         static_cast<uint64_t>(8 * panels.width / 16) << 32;
}

WarpgroupProduct::Factor Operand::get(uint32_t point) {
  WarpgroupProduct::Factor factor{getKind(use.tile->getElementType()), {}};
  if (!low) {
    BitMap own = Instruction(op.shape, op.matrixBytes).left.registers;
    Values elements;
    for (uint32_t number = 0; number < own.size(); ++number)
      elements.push_back(
          threads.registers[use.tile][use.access(point ^ own(number))]);
    for (Value word : pack(builder, elements, op.matrixBytes))
      factor.values.push_back(
          builder.createOrFold<LLVM::BitcastOp>(builder.getI32Type(), word));
    factor.values = pin(builder, factor.values);
    return factor;
  }
  // An instruction starts in a row that the swizzle leaves alone.
  int64_t lines = threads.places.at(use.tile).offsets(use.access(point)) *
                  op.matrixBytes / 16;
  Value own = arith::ExtUIOp::create(
      builder, builder.getI64Type(),
      builder.createOrFold<arith::AddIOp>(low, threads.shared.getWord(lines)));
  factor.values = {arith::OrIOp::create(
      builder, own,
      arith::ConstantIntOp::create(builder, static_cast<int64_t>(high), 64))};
  factor.isTransposed = use.tile->denseDim != op.findFastest(use);
  return factor;
}

void heddle::multiplyByWarpgroups(ThreadBuilder &threads, const TileOp &op,
                                  Fragment &sums) {
  KernelBuilder &builder = threads.builder;
  const TileUse &total = op.uses.back();
  Operand left(threads, op, op.getFactor(/*isRight=*/false)),
      right(threads, op, op.getFactor(/*isRight=*/true));
  // An instruction takes all of a thread's columns, in two of its rows.
  const BitMap &points = op.layout.value().registers;
  uint32_t each = 2 * points.then(op.shape.extract(1)).getBasis().size();
  bool isShort = op.uses.front().tile->getElementType().isFloat(8);
  int64_t length = op.shape.sizes[2],
          depth = WarpgroupProduct::kDepthBytes / op.matrixBytes,
          run = isShort ? std::min(length, kShortSumTerms) : length;
  auto getSum = [&](uint32_t number) -> Value & {
    return sums[total.access(points(number))];
  };

  for (int64_t start = 0; start < length; start += run) {
    // All registers must be ready before the fence.
    SmallVector<Value> wholes;
    SmallVector<WarpgroupProduct> products;
    for (uint32_t first = 0; first < points.size(); first += each) {
      Values own;
      for (uint32_t number = first; number < first + each; ++number)
        own.push_back(getSum(number));
      bool isNew = isShort || llvm::all_of(own, [](Value sum) {
                     return matchPattern(sum, m_PosZeroFloat()) ||
                            matchPattern(sum, m_Zero());
                   });
      wholes.push_back(buildStruct(
          builder, isNew ? Values(each, LLVM::UndefOp::create(
                                            builder, own.front().getType()))
                         : Values(pin(builder, own))));
      for (int64_t step = start; step < start + run; step += depth) {
        uint32_t point = points(first) ^ op.shape.embed(2)(step);
        products.push_back({nullptr, left.get(point), right.get(point),
                            !isNew || step != start});
      }
    }
    NVVM::WgmmaFenceAlignedOp::create(builder);
    for (auto [number, product] : llvm::enumerate(products)) {
      Value &whole = wholes[number / (run / depth)];
      product.sums = whole;
      whole = product.build(builder);
    }
    NVVM::WgmmaGroupSyncAlignedOp::create(builder);
    NVVM::WgmmaWaitGroupSyncOp::create(builder, 0);
    uint32_t number = 0;
    for (Value whole : wholes)
      for (Value result : pin(builder, getFields(builder, whole))) {
        Value &sum = getSum(number++);
        sum = isShort ? arith::AddFOp::create(builder, sum, result) : result;
      }
  }
}
