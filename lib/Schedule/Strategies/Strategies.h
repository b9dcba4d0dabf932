// The shapes of kernel that can be built. Each is built from a configuration
// that has been checked, and decides nothing itself.

#ifndef HEDDLE_LIB_SCHEDULE_STRATEGIES_STRATEGIES_H
#define HEDDLE_LIB_SCHEDULE_STRATEGIES_STRATEGIES_H

#include "Schedule/Emit/Config.h"
#include "Schedule/Emit/Nest.h"
#include "Schedule/Emit/Sweep.h"

namespace heddle {

// Each `plan` gives the widest vector, of up to `most` elements, that its
// strategy can use, and adds what that assumes.

/// A thread for each row, or for a few adjacent ones. Takes any kernel.
void buildPointwise(KernelBuilder &builder, Kernel &kernel,
                    const Config &config);
int64_t planPointwise(const Kernel &kernel, Assumptions &assumptions,
                      int64_t most);

/// The dimension along which some large loads, but not the stores, are dense.
std::optional<unsigned> findTransposedDim(const Kernel &kernel);
/// The loads that pass through a tile.
Values getTransposedLoads(const Kernel &kernel, unsigned dim);
void buildTranspose(KernelBuilder &builder, Kernel &kernel,
                    const Config &config);
int64_t planTranspose(const Kernel &kernel, Assumptions &assumptions,
                      int64_t most);
/// With vectors, a warp covers 4 lines of this many elements. Padded by one,
/// they fall on different banks whichever way they run through the tile.
constexpr int64_t kTransposePatch = 32;

/// A warp or a block for each row. Takes any kernel with reductions.
void buildRows(KernelBuilder &builder, Kernel &kernel, const Config &config);
int64_t planRows(const Kernel &kernel, Assumptions &assumptions, int64_t most);

/// A block for some adjacent rows, each of which is strided in memory. Takes
/// kernels of one sweep.
void buildColumns(KernelBuilder &builder, Kernel &kernel, const Config &config);
int64_t planColumns(const Kernel &kernel, Assumptions &assumptions,
                    int64_t most);

/// A block for each row, or for each slice of one. Takes an `isParallelScan`.
void buildScan(KernelBuilder &builder, Kernel &kernel, const Config &config);
int64_t planScan(const Kernel &kernel, Assumptions &assumptions, int64_t most);

void buildContraction(KernelBuilder &builder, Kernel &kernel,
                      const Config &config);

void buildAttention(KernelBuilder &builder, const AttentionKernel &kernel,
                    const Config &config);

/// Builds a kernel of one sweep as two. `first` reduces each of `slices` slices
/// of a row, and `second` the slices' totals, in a fixed order.
void buildSplit(KernelBuilder &builder, Kernel &kernel, Index slices,
                bool slicesAreDense, llvm::function_ref<void()> first,
                llvm::function_ref<void()> second);
/// `config.splits` or, for sizes that only the run shows, as many up to that as
/// leave each of `workers` a fair share and fill the GPU with `blocks` each.
Index countSlices(const Kernel &kernel, const Config &config, Index blocks,
                  int64_t workers);
/// The fewest points that a thread of a slice should get.
constexpr int64_t kSlicePoints = 32;

// The rest take a parallel loop, and leave it with no uses.

/// Gives each iteration, or each few, to one thread. Also builds tables.
void buildFlatLoop(KernelBuilder &builder, const Nest &nest,
                   const Config &config);
int64_t planFlatLoop(const Nest &nest, Assumptions &assumptions, int64_t most);

/// The loops among or in `ops` that the threads of a block could share.
llvm::SmallVector<mlir::scf::ParallelOp>
findInnerLoops(llvm::ArrayRef<mlir::Operation *> ops);
/// Gives each iteration to a block, whose threads share the loops in it.
void buildNestedLoops(KernelBuilder &builder, const Nest &nest,
                      const Config &config);

/// Reduces in two kernels, and has the host fetch the totals.
void buildReducingLoop(KernelBuilder &builder, const Nest &nest,
                       const Config &config);

/// A small buffer that a loop only updates by atomics of one kind.
struct Table {
  mlir::Value buffer;
  mlir::arith::AtomicRMWKind kind;

  static std::optional<Table> find(const Nest &nest);
  /// Builds a kernel in which each block runs `body` for some of `items` items,
  /// on a table of its own that it then adds to this one.
  void build(KernelBuilder &builder, const Config &config, Index items,
             llvm::function_ref<void(Index, mlir::Value)> body) const;
};

} // namespace heddle

#endif // HEDDLE_LIB_SCHEDULE_STRATEGIES_STRATEGIES_H
