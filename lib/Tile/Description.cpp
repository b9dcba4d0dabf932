// What `heddle explain` says of a tile program.

#include "Tile/Threads.h"
#include "heddle/Mapping/Report.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace heddle;

/// Such as "4 x 8": how many indices along each dimension `bits` tell apart.
static std::string describeBits(const Shape &shape, ArrayRef<uint32_t> bits) {
  SmallVector<std::string> counts;
  for (unsigned dim = 0; dim < shape.sizes.size(); ++dim)
    counts.push_back(std::to_string(BitMap{SmallVector<uint32_t, 8>(bits)}
                                        .then(shape.extract(dim))
                                        .getBasis()
                                        .size()));
  return counts.empty() ? "1" : llvm::join(counts, " x ");
}

ArrayAttr ThreadBuilder::describeTiles() const {
  llvm::SetVector<Attribute> lines;
  for (const Tile &tile : program.tiles) {
    std::string text = llvm::formatv(
        "{0}: {1} of {2} in ", describeLocation(tile.buffer.getLoc()),
        describeBits(tile.shape,
                     BitMap::identity(tile.shape.countBits()).images),
        tile.getElementType());
    if (tile.layout) {
      ArrayRef<uint32_t> bits = tile.layout->threads.images;
      size_t lanes = llvm::Log2_64(program.target.warpSize);
      text +=
          llvm::formatv("registers, {0} in each of {1} lanes of {2} warps",
                        describeBits(tile.shape, tile.layout->registers.images),
                        describeBits(tile.shape, bits.take_front(lanes)),
                        describeBits(tile.shape, bits.drop_front(lanes)));
      text += tile.reason.empty() ? "" : "; it passes through shared memory";
    } else if (int64_t copies = copyCounts.lookup(&tile)) {
      text += copies == 1
                  ? "shared memory"
                  : llvm::formatv("{0} stages of shared memory", copies).str();
    } else {
      continue;
    }
    lines.insert(builder.getStringAttr(
        tile.reason.empty() ? text : text + ", since " + tile.reason));
  }
  for (const auto &[op, work] : program.ops)
    if (work.kind == TileOp::Kind::Product || work.box)
      lines.insert(builder.getStringAttr(
          describeLocation(op->getLoc()) +
          (work.isBulkLoad()       ? ": a load by TMA"
           : work.box              ? ": a store by TMA"
           : work.isForWarpgroups  ? ": a product on tensor cores, by wgmma"
           : work.matrixBytes != 0 ? ": a product on tensor cores"
                                   : ": a product by multiply-adds")));
  return builder.getArrayAttr(lines.getArrayRef());
}
