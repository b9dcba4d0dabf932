#include "Explanation.h"

#include "CheckOutput.h"
#include "Schedule/Kernels.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace heddle;
namespace json = llvm::json;

void Explanation::add(const KernelPlan &plan) {
  auto begun = llvm::find_if(kernels, [&](const KernelExplanation &kernel) {
    return plan.launch && kernel.loc == plan.getLoc() && !kernel.hasThreads;
  });
  bool isNew = begun == kernels.end();
  KernelExplanation &kernel =
      isNew ? kernels.emplace_back(KernelExplanation{plan.getLoc()}) : *begun;
  if (isNew || plan.setsGrid)
    kernel.gridReason = plan.gridReason;
  if (plan.wrapped)
    kernel.config = plan.wrapped->getAttrOfType<ConfigAttr>(kConfigAttrName);
  if (auto work = plan.wrapped ? plan.wrapped->getAttrOfType<DenseI64ArrayAttr>(
                                     kWorkAttrName)
                               : nullptr;
      work && work.size() == 2)
    std::tie(kernel.bytes, kernel.operations) = std::pair(work[0], work[1]);
  kernel.blockReason = plan.blockReason;
  kernel.hasThreads = plan.options.levels != Levels::Blocks;
  for (const Scope &scope : llvm::drop_begin(plan.scopes)) {
    LoopExplanation loop{scope.loop->op.getLoc(), scope.loop->mapping.level,
                         getUsage(scope)};
    for (const Deal &deal : scope.assignment.deals)
      loop.axes.push_back({deal.trips, deal.workers.getStaticExtent()});
    loop.mask = scope.assignment.mask;
    kernel.loops.push_back(loop);
    if (auto tiles =
            scope.loop->op->getAttrOfType<ArrayAttr>(kEachThreadAttrName))
      for (Attribute line : tiles)
        if (auto text = dyn_cast<StringAttr>(line))
          kernel.tiles.push_back(text.str());
  }
  for (const PlacedSync &sync : plan.getSyncs())
    kernel.barriers.push_back({sync.isBlockWide ? "block"
                               : sync.isNamed   ? "warpgroup"
                                                : "warp",
                               sync.earlier, sync.later, sync.anchor,
                               sync.isAtEnd,
                               sync.cause == Sync::Cause::Requested
                                   ? ""
                                   : describeBuffer(sync.laterBuffer),
                               describeCause(sync), describeRemedy(sync)});
  for (const Storage &storage : plan.storage)
    if (storage.inWorkgroup)
      kernel.buffers.push_back(
          {storage.value.getLoc(), storage.getBytes(*plan.options.target),
           storage.offset, storage.slice.getStaticExtent(), storage.padding});
  for (const auto &[loc, text] : plan.remarks)
    kernel.remarks.push_back(describeLocation(loc) + ": " + text);
}

std::string heddle::formatUsage(const LoopExplanation &loop) {
  const LoopUsage &usage = loop.usage;
  auto count = [](std::optional<int64_t> number,
                  StringRef noun) -> std::string {
    if (!number)
      return llvm::formatv("a run-time number of {0}s", noun);
    return llvm::formatv("{0} {1}{2}", *number, noun, *number == 1 ? "" : "s");
  };
  std::string text = count(usage.iterations, "iteration") + " on " +
                     count(usage.workers, loop.level == Level::Global
                                              ? "global thread"
                                              : getLevelName(loop.level));
  if (usage.iterationsPerWorker)
    text += llvm::formatv(", up to {0} each", *usage.iterationsPerWorker);
  if (usage.idleShare)
    text += llvm::formatv(", {0:P0} of threads idle", *usage.idleShare);
  return text;
}

std::string heddle::formatResources(const KernelExplanation &kernel) {
  std::string text =
      llvm::formatv("{0} bytes of workgroup memory", kernel.workgroupBytes);
  if (kernel.registers)
    text += llvm::formatv(", {0} registers, {1} bytes spilled",
                          *kernel.registers, kernel.spillBytes.value_or(0));
  return text;
}

std::vector<std::array<std::string, 6>>
heddle::summarize(const Explanation &explanation) {
  struct Group {
    const KernelExplanation *first = nullptr;
    int64_t uses = 0;
  };
  // Equal work in equal configurations makes one row.
  llvm::MapVector<std::tuple<int64_t, int64_t, Attribute>, Group> groups;
  double bytes = 0, operations = 0;
  for (const KernelExplanation &kernel : explanation.kernels) {
    if (!kernel.bytes || !kernel.operations)
      continue;
    Group &group = groups[{*kernel.bytes, *kernel.operations, kernel.config}];
    group = {group.first ? group.first : &kernel, group.uses + 1};
    bytes += static_cast<double>(*kernel.bytes);
    operations += static_cast<double>(*kernel.operations);
  }
  if (groups.size() < 3)
    return {};
  auto sorted = groups.takeVector();
  llvm::sort(sorted, [](const auto &a, const auto &b) {
    return std::pair(std::get<0>(a.first) * a.second.uses, b.second.first) >
           std::pair(std::get<0>(b.first) * b.second.uses, a.second.first);
  });
  std::vector<std::array<std::string, 6>> rows = {
      {"first at", "uses", "bytes", "operations", "per byte", "configuration"}};
  for (const auto &[key, group] : sorted) {
    auto [moved, computed, config] = key;
    auto share = [&, uses = group.uses](int64_t each,
                                        double all) -> std::string {
      return llvm::formatv("{0:N} ({1:P0})", each * uses,
                           static_cast<double>(each * uses) /
                               std::max(all, 1.0));
    };
    rows.push_back(
        {describeLocation(group.first->loc), std::to_string(group.uses),
         share(moved, bytes), share(computed, operations),
         llvm::formatv("{0:F1}", static_cast<double>(computed) /
                                     std::max(static_cast<double>(moved), 1.0)),
         llvm::formatv("{0}", config)});
  }
  return rows;
}

void heddle::printText(const Explanation &explanation, raw_ostream &out) {
  for (const KernelExplanation &kernel : explanation.kernels) {
    out << "kernel at " << describeLocation(kernel.loc) << ", for "
        << explanation.target->name << '\n'
        << "  grid " << formatSizes(kernel.grid) << ": " << kernel.gridReason
        << '\n'
        << "  block " << formatSizes(kernel.block) << ": " << kernel.blockReason
        << '\n';
    if (kernel.config)
      out << "  " << kernel.config << '\n';
    for (auto [number, config] : llvm::enumerate(kernel.candidates))
      out << "    candidate " << number << ": " << config << '\n';
    for (const LoopExplanation &loop : kernel.loops)
      out << "  loop at " << describeLocation(loop.loc) << ": "
          << formatUsage(loop) << '\n';
    for (const BarrierExplanation &barrier : kernel.barriers) {
      out << (barrier.scope == "block" ? "  barrier: "
                                       : "  " + barrier.scope.str() + " sync: ")
          << barrier.reason << '\n';
      if (!barrier.remedy.empty())
        out << "    " << barrier.remedy << '\n';
    }
    for (const std::string &tile : kernel.tiles)
      out << "  tile at " << tile << '\n';
    if (kernel.barriers.empty() && kernel.tiles.empty())
      out << "  no barriers added\n";
    for (const std::string &remark : kernel.remarks)
      out << "  " << remark << '\n';
    out << "  " << formatResources(kernel) << '\n';
    for (const BufferExplanation &buffer : kernel.buffers) {
      out << llvm::formatv("    {0}: {1} bytes at offset {2}",
                           describeLocation(buffer.loc), buffer.bytes,
                           buffer.offset);
      if (buffer.copies != 1)
        out << ", in " << buffer.copies << " slices";
      if (buffer.padding != 0)
        out << ", rows padded by " << buffer.padding
            << " against bank conflicts";
      out << '\n';
    }
    if (kernel.counts)
      printCounts(*kernel.counts, *explanation.target, out);
  }
  for (const auto &row : summarize(explanation))
    out << llvm::formatv("{0,-22} {1,4} {2,20} {3,22} {4,8}  {5}\n", row[0],
                         row[1], row[2], row[3], row[4], row[5]);
  if (int64_t bytes = explanation.workspaceBytes.value_or(0))
    out << "workspace: " << bytes << " bytes\n";
  for (const std::string &note : explanation.notes)
    out << "note: " << note << '\n';
}

static json::Array describeSizes(const Dim3 &sizes) {
  return json::Array(llvm::map_range(sizes, [](int64_t size) {
    return ShapedType::isStatic(size) ? json::Value(size) : nullptr;
  }));
}

template <typename Range, typename Describe>
static json::Array describeAll(const Range &range, Describe describe) {
  return json::Array(llvm::map_range(range, describe));
}

static json::Value describeConfig(ConfigAttr config) {
  if (!config)
    return nullptr;
  return json::Object{{"strategy", config.getStrategy()
                                       ? toJson(config.getStrategy().getValue())
                                       : nullptr},
                      {"tile", config.getTile()
                                   ? json::Array(config.getTile().asArrayRef())
                                   : json::Array()},
                      {"warps", config.getWarps()},
                      {"vector", config.getVector()},
                      {"stages", config.getStages().value_or(1)},
                      {"splits", config.getSplits().value_or(1)}};
}

static json::Object describeKernel(const KernelExplanation &kernel,
                                   const Target &target) {
  json::Object object = toJson(kernel.loc);
  object["config"] = describeConfig(kernel.config);
  object["candidates"] = describeAll(kernel.candidates, describeConfig);
  object["bytes"] = kernel.bytes;
  object["operations"] = kernel.operations;
  object["grid"] = describeSizes(kernel.grid);
  object["grid_reason"] = kernel.gridReason;
  object["block"] = describeSizes(kernel.block);
  object["block_reason"] = kernel.blockReason;
  object["loops"] = describeAll(kernel.loops, [](const LoopExplanation &loop) {
    json::Object entry = toJson(loop.loc);
    entry["level"] = getLevelName(loop.level);
    entry["iterations"] = loop.usage.iterations;
    entry["workers"] = loop.usage.workers;
    entry["iterations_per_worker"] = loop.usage.iterationsPerWorker;
    entry["idle_share"] = loop.usage.idleShare;
    return json::Value(std::move(entry));
  });
  object["barriers"] =
      describeAll(kernel.barriers, [](const BarrierExplanation &barrier) {
        return json::Value(json::Object{
            {"scope", barrier.scope},
            {"earlier", toJson(barrier.earlier)},
            {"later", toJson(barrier.later)},
            {"buffer", toJson(barrier.buffer)},
            {"reason", toJson(barrier.reason)},
            {"remedy",
             barrier.remedy.empty() ? nullptr : toJson(barrier.remedy)}});
      });
  object["buffers"] =
      describeAll(kernel.buffers, [](const BufferExplanation &buffer) {
        json::Object entry = toJson(buffer.loc);
        entry["bytes"] = buffer.bytes;
        entry["offset"] = buffer.offset;
        entry["slices"] = buffer.copies;
        entry["padding"] = buffer.padding;
        return json::Value(std::move(entry));
      });
  object["remarks"] = describeAll(
      kernel.remarks, [](StringRef remark) { return toJson(remark); });
  object["tiles"] =
      describeAll(kernel.tiles, [](StringRef tile) { return toJson(tile); });
  object["workgroup_bytes"] = kernel.workgroupBytes;
  object["registers"] = kernel.registers;
  object["spill_bytes"] = kernel.spillBytes;
  object["counts"] =
      kernel.counts ? json::Value(toJson(*kernel.counts, target)) : nullptr;
  return object;
}

json::Object heddle::toJson(const Explanation &explanation) {
  return json::Object{
      {"target", explanation.target->name},
      {"workspace_bytes", explanation.workspaceBytes},
      {"kernels", describeAll(explanation.kernels,
                              [&](const KernelExplanation &kernel) {
                                return json::Value(describeKernel(
                                    kernel, *explanation.target));
                              })},
      {"notes", describeAll(explanation.notes,
                            [](StringRef note) { return toJson(note); })}};
}
