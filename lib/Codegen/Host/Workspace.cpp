// Gives each intermediate an offset in one allocation, from its lifetime.

#include "Analysis/Aliasing.h"
#include "Codegen/Stages.h"
#include "heddle/Codegen/RuntimeCalls.h"
#include "heddle/Runtime/Device.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;
using namespace heddle;

namespace {
struct Intermediate {
  memref::AllocOp alloc;
  Operation *dealloc;
  /// The numbers of the first and last op that need it.
  int64_t first, last;
  /// That of the allocation, which settles ties.
  int64_t number;
  int64_t bytes, offset = 0;
};

/// Numbers each op before those in it, and again after them.
using Timeline = DenseMap<Operation *, std::pair<int64_t, int64_t>>;
} // namespace

static void number(Operation *op, Timeline &timeline, int64_t &now) {
  int64_t start = now++;
  if (!isa<gpu::LaunchOp>(op))
    for (Region &region : op->getRegions())
      for (Operation &inner : region.getOps())
        number(&inner, timeline, now);
  timeline[op] = {start, now++};
}

/// Adds `alloc` to `planned`, or frees it after its last use, or leaves it if
/// its uses cannot all be seen.
static void consider(memref::AllocOp alloc, const Timeline &timeline,
                     std::vector<Intermediate> &planned) {
  std::optional<SmallVector<Operation *>> users = findAllUsers(alloc);
  if (!users || isKernelMemory(alloc.getType()))
    return;
  Block *block = alloc->getBlock();
  Intermediate own{alloc,
                   nullptr,
                   INT64_MAX,
                   timeline.at(alloc).second,
                   timeline.at(alloc).first,
                   0};
  Operation *last = alloc;
  bool isOnDeviceOnly = true;
  for (Operation *user : *users) {
    Operation *top = block->findAncestorOpInBlock(*user);
    // The program's own mistakes in freeing are for the runtime to report.
    if (!top || (isa<memref::DeallocOp>(user) &&
                 (top != user || std::exchange(own.dealloc, user))))
      return;
    auto [start, end] = timeline.at(top);
    if (!isMemoryEffectFree(user))
      own.first = std::min(own.first, start);
    if (end > own.last)
      std::tie(own.last, last) = std::pair(end, top);
    auto copy = dyn_cast<memref::CopyOp>(user);
    isOnDeviceOnly &= isa<gpu::LaunchFuncOp, memref::DeallocOp>(user) ||
                      isMemoryEffectFree(user) || (copy && isDeviceCopy(copy));
  }
  if (own.dealloc && own.dealloc != last)
    return;
  std::optional<int64_t> bytes = getBufferBytes(alloc.getType());
  constexpr int64_t most = int64_t{1} << 48;
  if (isOnDeviceOnly && bytes && *bytes < most &&
      alloc.getAlignment().value_or(1) <= runtime::kAlignment) {
    own.bytes =
        static_cast<int64_t>(llvm::alignTo(*bytes, runtime::kAlignment));
    planned.push_back(own);
  } else if (!own.dealloc && !alloc.getType().getMemorySpace()) {
    OpBuilder builder(last->getNextNode());
    memref::DeallocOp::create(builder, alloc.getLoc(), alloc);
  }
}

/// Puts the largest first, each in the lowest gap that is free all its life.
static int64_t place(MutableArrayRef<Intermediate> all) {
  llvm::sort(all, [](const Intermediate &a, const Intermediate &b) {
    return std::tuple(b.bytes, a.first, a.number) <
           std::tuple(a.bytes, b.first, b.number);
  });
  int64_t total = 0;
  for (auto [count, own] : llvm::enumerate(all)) {
    SmallVector<std::pair<int64_t, int64_t>> taken;
    for (const Intermediate &other : all.take_front(count))
      if (own.first <= other.last && other.first <= own.last)
        taken.emplace_back(other.offset, other.offset + other.bytes);
    llvm::sort(taken);
    for (auto [begin, end] : taken)
      if (begin < own.offset + own.bytes)
        own.offset = std::max(own.offset, end);
    total = std::max(total, own.offset + own.bytes);
  }
  return total;
}

int64_t heddle::planWorkspace(func::FuncOp entry) {
  // A call of itself would need a second workspace.
  if (!entry.symbolKnownUseEmpty(entry->getParentOp()))
    return 0;
  Timeline timeline;
  int64_t now = 0;
  number(entry, timeline, now);
  SmallVector<memref::AllocOp> allocs;
  entry.walk([&](memref::AllocOp alloc) { allocs.push_back(alloc); });
  std::vector<Intermediate> planned;
  for (memref::AllocOp alloc : allocs)
    consider(alloc, timeline, planned);
  if (planned.empty())
    return 0;

  int64_t total = place(planned);
  Type pointer = LLVM::LLVMPointerType::get(entry.getContext());
  (void)entry.insertArgument(entry.getNumArguments(), pointer, {},
                             entry.getLoc());
  for (Intermediate &own : planned) {
    ImplicitLocOpBuilder builder(own.alloc.getLoc(), own.alloc);
    MemRefType type = own.alloc.getType();
    SmallVector<Value> fixed(type.getRank());
    Value base = LLVM::GEPOp::create(builder, pointer, builder.getI8Type(),
                                     entry.getArguments().back(),
                                     buildInt(builder, own.offset));
    if (own.dealloc)
      own.dealloc->erase();
    own.alloc.replaceAllUsesWith(
        BufferParts{type, base, {}, fixed, fixed}.join(builder));
    own.alloc.erase();
  }
  return total;
}
