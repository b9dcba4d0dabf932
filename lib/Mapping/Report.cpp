#include "heddle/Mapping/Report.h"

#include "heddle/IR/Heddle.h"
#include "mlir/IR/Remarks.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Path.h"

using namespace mlir;
using namespace heddle;

MLIR_DEFINE_EXPLICIT_TYPE_ID(heddle::ApplyPlanAction)

LoopUsage heddle::getUsage(const Scope &scope) {
  SmallVector<int64_t> trips, workers, passes;
  for (const Deal &deal : scope.assignment.deals) {
    trips.push_back(deal.trips);
    workers.push_back(deal.workers.getStaticExtent());
    passes.push_back(ShapedType::isStatic(deal.trips) &&
                             ShapedType::isStatic(workers.back())
                         ? llvm::divideCeilSigned(deal.trips, workers.back())
                     : deal.fit == Fit::Strided ? ShapedType::kDynamic
                                                : 1);
  }
  auto multiply = [](ArrayRef<int64_t> counts) -> std::optional<int64_t> {
    int64_t product = multiplyCounts(
        counts, llvm::to_vector(llvm::seq<unsigned>(counts.size())));
    return ShapedType::isStatic(product) ? std::optional(product)
                                         : std::nullopt;
  };
  LoopUsage usage{multiply(trips), multiply(workers), multiply(passes), {}};

  // The threads of a group, in all of its blocks.
  auto countThreads = [&](const Group &group) {
    SmallVector<int64_t> extents = {group.size};
    if (group.level == Level::Block)
      for (const Coordinate &axis : group.units)
        extents.push_back(axis.getStaticExtent());
    return multiply(extents);
  };
  std::optional<int64_t> offered = countThreads(scope.parent->getGroup());
  std::optional<int64_t> used = countThreads(scope.getGroup());
  if (offered && used && usage.iterations && usage.iterationsPerWorker)
    usage.idleShare =
        1.0 -
        static_cast<double>(*usage.iterations) * static_cast<double>(*used) /
            static_cast<double>(*offered) /
            std::max(1.0, static_cast<double>(*usage.iterationsPerWorker));
  return usage;
}

std::string heddle::formatSizes(const Dim3 &sizes) {
  auto format = [](int64_t size) {
    return ShapedType::isDynamic(size) ? "?" : std::to_string(size);
  };
  return llvm::join(llvm::map_range(sizes, format), " x ");
}

std::string heddle::describeLocation(Location loc) {
  auto file = loc->findInstanceOf<FileLineColLoc>();
  if (!file)
    return "";
  return llvm::formatv("{0}:{1}",
                       llvm::sys::path::filename(file.getFilename().getValue()),
                       file.getLine());
}

std::string heddle::describeBuffer(Value buffer) {
  if (!buffer)
    return "memory that an op with unknown effects may touch";
  auto argument = dyn_cast<BlockArgument>(buffer);
  auto function =
      argument
          ? dyn_cast<FunctionOpInterface>(argument.getOwner()->getParentOp())
          : nullptr;
  if (function && argument.getOwner()->isEntryBlock() &&
      argument.getArgNumber() < function.getNumArguments())
    return llvm::formatv("argument {0}", argument.getArgNumber());
  return (isa<BaseMemRefType>(buffer.getType()) ? "the buffer from "
                                                : "the value from ") +
         describeLocation(buffer.getLoc());
}

std::string heddle::describeCause(const Sync &sync) {
  std::string lines =
      llvm::formatv("{0} and {1}", describeLocation(sync.earlier),
                    describeLocation(sync.later));
  std::string first = describeBuffer(sync.earlierBuffer);
  std::string second = describeBuffer(sync.laterBuffer);
  switch (sync.cause) {
  case Sync::Cause::Data:
    return "different threads may touch the same bytes of " +
           (sync.earlierBuffer ? second : first) + " at " + lines;
  case Sync::Cause::Overlap:
    return first + " and " + second + " may overlap at " + lines;
  case Sync::Cause::Reuse:
    return "the memory of " + first + " is used again, at " + lines;
  case Sync::Cause::Broadcast:
    if (sync.earlierBuffer && sync.earlierBuffer.getDefiningOp<ReduceOp>())
      return "warps exchange their parts of " + first;
    return "one thread computes " + first + ", and the others need it";
  case Sync::Cause::Requested:
    return "keep_barriers asks for it";
  }
  llvm_unreachable("all causes are handled");
}

std::string heddle::describeRemedy(const Sync &sync) {
  if (sync.cause != Sync::Cause::Overlap)
    return "";
  return "if they never overlap, mark the arguments llvm.noalias or pass them "
         "through memref.distinct_objects";
}

static void emitAnalysisRemarks(const KernelPlan &plan) {
  auto about = [](Location loc, StringRef name) {
    return remark::analysis(loc,
                            remark::RemarkOpts::name(name).category("heddle"));
  };
  if (plan.setsGrid)
    about(plan.getLoc(), "Grid")
        << remark::metric("Size", formatSizes(plan.shape.grid))
        << remark::reason("{0}", plan.gridReason);
  if (plan.options.levels != Levels::Blocks)
    about(plan.getLoc(), "Block")
        << remark::metric("Size", formatSizes(plan.shape.block))
        << remark::metric("WorkgroupBytes",
                          plan.existingBytes + plan.addedBytes)
        << remark::reason("{0}", plan.blockReason);
  for (const Scope &scope : llvm::drop_begin(plan.scopes)) {
    LoopUsage usage = getUsage(scope);
    auto note = about(scope.loop->op.getLoc(), "Loop");
    note << remark::metric("Level", getLevelName(scope.loop->mapping.level));
    if (usage.workers)
      note << remark::metric("Workers", *usage.workers);
    if (usage.iterationsPerWorker)
      note << remark::metric("IterationsPerWorker", *usage.iterationsPerWorker);
    if (usage.idleShare)
      note << remark::metric("IdlePercent",
                             std::lround(100 * *usage.idleShare));
  }
  for (const PlacedSync &sync : plan.getSyncs()) {
    auto note = about(
        sync.later, sync.isBlockWide || sync.isNamed ? "Barrier" : "WarpSync");
    note << remark::reason("{0}", describeCause(sync));
    if (std::string remedy = describeRemedy(sync); !remedy.empty())
      note << remark::suggest("{0}", remedy);
  }
}

void heddle::reportPlan(const KernelPlan &plan) {
  for (const auto &[loc, text] : plan.remarks)
    emitRemark(loc, text);
  MLIRContext *context = plan.getContext();
  if (context->getRemarkEngine())
    emitAnalysisRemarks(plan);
  context->executeAction<ApplyPlanAction>([] {}, {}, plan);
}
