// Where the elements of a tile are. All sizes are powers of two, so an element,
// a register, a thread and an address are each a number, and every layout is a
// map between their bits that is linear under exclusive or.

#ifndef HEDDLE_TILE_LAYOUT_H
#define HEDDLE_TILE_LAYOUT_H

#include "heddle/Target/Target.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/Support/MathExtras.h"
#include <optional>

namespace heddle {

struct BitMap {
  /// Of each bit of the argument, lowest first.
  llvm::SmallVector<uint32_t, 8> images;

  static BitMap identity(unsigned bits);
  uint32_t operator()(uint32_t argument) const;
  /// This map, and then `next`.
  BitMap then(const BitMap &next) const;
  /// The least argument that gives `image`, if any does.
  std::optional<uint32_t> invert(uint32_t image) const;
  /// Whether every image of `other` is one of this map's.
  bool covers(const BitMap &other) const;
  /// The map without the bits that add no new image.
  BitMap getBasis() const;
  /// The bits that are set in some image.
  uint32_t getSupport() const;
  /// The number of arguments.
  uint32_t size() const { return uint32_t{1} << images.size(); }
  bool operator==(const BitMap &other) const { return images == other.images; }
};

/// The sizes of a tile, whose elements are numbered row by row.
struct Shape {
  llvm::SmallVector<int64_t, 3> sizes;

  unsigned countBits(unsigned dim) const { return llvm::Log2_64(sizes[dim]); }
  unsigned countBits() const;
  int64_t countPoints() const { return int64_t{1} << countBits(); }
  /// From an index along `dim` to the number of the element.
  BitMap embed(unsigned dim) const;
  /// From the number of an element to its index along `dim`.
  BitMap extract(unsigned dim) const;
  /// From this shape to `other`, whose dimensions are `dims` of this one, or -1
  /// where the index is 0.
  BitMap project(llvm::ArrayRef<int64_t> dims, const Shape &other) const;
};

/// Register `r` of thread `t` holds the element `registers(r) ^ threads(t)`.
struct Layout {
  BitMap registers, threads;

  /// The elements of another tile that `access` takes these to, each held once
  /// by a thread.
  Layout then(const BitMap &access) const;
  /// Whether each thread holds all that it would under `other`.
  bool serves(const Layout &other) const;
  /// The bits of a thread's number that do not change what it holds.
  uint32_t getSpareBits() const;
  /// How many of the first images of `along` are registers, as a run's length.
  int64_t countRun(const BitMap &along) const;
  /// Makes the registers of a run of `length` the first ones.
  void putFirst(const BitMap &along, int64_t length);
};

/// Each thread gets runs of `length` along `dim`, and its neighbours the next.
Layout coalesce(const Shape &shape, unsigned dim, int64_t length,
                int64_t threads);

// The rest is for products, whose shape is rows, columns and depth.

/// Who holds what in one `mma.sync` on operands of `bytes` each.
struct Instruction {
  Instruction(const Shape &shape, int64_t bytes);
  static bool fits(const Shape &shape, int64_t bytes);
  Layout left, right, sums;
  int64_t depth;
};

/// The sums of `warps` that repeat an instruction. With `wholeRows`, no row is
/// divided among warps.
Layout repeatInstruction(const Shape &shape, int64_t warps, bool wholeRows);
/// The sums of `warps` that run `wgmma`, if they can all take part.
std::optional<Layout> repeatForWarpgroups(const Shape &shape, int64_t warps);
/// The sums of `threads` that multiply and add by themselves.
Layout spreadSums(const Shape &shape, int64_t threads, bool wholeRows);

/// How a warp moves the elements of a layout to or from shared memory.
struct Transfer {
  enum class Form : uint8_t { Vectors, Matrices, TransposedMatrices };

  /// `offsets` takes an element to its place.
  Transfer(const Layout &layout, const BitMap &offsets, int64_t bytes,
           bool mayUseMatrices, const Target &target);
  /// The passes that each instruction takes, over those that it would with no
  /// bank conflicts.
  int64_t countConflicts(const BitMap &offsets, int64_t bytes,
                         const Target &target) const;

  Form form = Form::Vectors;
  /// The registers of one instruction in their order, and those left over.
  BitMap within, across;
  /// The element whose address each thread gives.
  BitMap addresses;
  /// The low bits of a lane's number among those that are served together.
  unsigned phaseBits = 0;
};

/// Offsets that keep `dim` fastest, with no swizzle.
BitMap orderBy(const Shape &shape, unsigned dim);
/// Permutes the vectors of `offsets` to spare `transfers` bank conflicts.
BitMap swizzle(const BitMap &offsets, llvm::ArrayRef<Transfer> transfers,
               int64_t bytes, const Target &target);

/// The one way in which `wgmma` and bulk copies find a tile of two dimensions:
/// cut along `dense` into panels of at most 128 bytes, each swizzled by its
/// rows.
struct Panels {
  static constexpr int64_t kAlignment = 1024, kLeastWidth = 32;
  Panels(const Shape &shape, unsigned dense, int64_t bytes);

  /// The bytes of a row of a panel, and of all its rows.
  int64_t width, size;
  int64_t count;
  BitMap offsets;
};

} // namespace heddle

#endif // HEDDLE_TILE_LAYOUT_H
