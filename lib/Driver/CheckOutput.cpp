#include "CheckOutput.h"

#include "heddle/Mapping/Report.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace heddle;
namespace json = llvm::json;

json::Value heddle::toJson(StringRef text) {
  return json::isUTF8(text) ? text.str() : json::fixUTF8(text);
}

json::Object heddle::toJson(Location loc) {
  auto file = loc->findInstanceOf<FileLineColLoc>();
  if (!file)
    return json::Object{{"file", nullptr}, {"line", nullptr}};
  return json::Object{{"file", toJson(file.getFilename().getValue())},
                      {"line", file.getLine()}};
}

static std::optional<double> getEfficiency(const Counts &counts,
                                           const Target &target) {
  if (counts.sectorsMoved == 0)
    return std::nullopt;
  return static_cast<double>(counts.bytesNeeded) /
         static_cast<double>(counts.sectorsMoved * target.sectorBytes);
}

static json::Object describe(Location loc, const Counts &counts,
                             const Target &target) {
  json::Object object = toJson(loc);
  object["barriers"] = counts.barriers;
  object["warp_syncs"] = counts.warpSyncs;
  object["sectors_moved"] = counts.sectorsMoved;
  object["bytes_needed"] = counts.bytesNeeded;
  object["sector_efficiency"] = getEfficiency(counts, target);
  object["bank_conflicts"] = counts.bankConflicts;
  return object;
}

json::Object heddle::toJson(const KernelCounts &kernel, const Target &target) {
  json::Object object = describe(kernel.kernel.loc, kernel.total, target);
  object["name"] = kernel.kernel.name;
  object["launches"] = kernel.launches;
  object["block_sectors"] = kernel.blockSectors;
  object["block_bytes"] = kernel.blockBytes;
  object["grid"] = json::Array(kernel.grid);
  object["block"] = json::Array(kernel.block);
  json::Array lines;
  for (const auto &[loc, counts] : kernel.lines)
    lines.push_back(describe(loc, counts, target));
  object["lines"] = std::move(lines);
  return object;
}

static json::Object describe(const Finding &finding) {
  json::Object object = toJson(Location(finding.loc));
  object["kind"] = getFindingName(finding.kind);
  object["message"] = toJson(finding.message);
  object["count"] = finding.count;
  if (!finding.buffer.empty()) {
    object["buffer"] = toJson(finding.buffer);
    object["element"] = json::Array(finding.element);
  }
  if (finding.thread) {
    object["block"] = json::Array(finding.thread->block);
    object["thread"] = json::Array(finding.thread->thread);
  }
  if (finding.noteLoc) {
    json::Object other = toJson(Location(finding.noteLoc));
    other["message"] = finding.note;
    object["other"] = std::move(other);
  }
  if (finding.kind == Finding::Kind::Mismatch) {
    object["expected"] = finding.expected;
    object["actual"] = finding.actual;
  }
  return object;
}

json::Object heddle::toJson(const CheckReport &report, const Target &target) {
  json::Array findings, notes, kernels;
  int64_t launches = 0;
  for (const Finding &finding : report.findings)
    findings.push_back(describe(finding));
  for (const std::string &note : report.notes)
    notes.push_back(toJson(note));
  for (const KernelCounts &kernel : report.kernels) {
    kernels.push_back(toJson(kernel, target));
    launches += kernel.launches;
  }
  return json::Object{{"findings", std::move(findings)},
                      {"compared", report.compared},
                      {"notes", std::move(notes)},
                      {"launches", launches},
                      {"kernels", std::move(kernels)}};
}

void heddle::printCounts(const KernelCounts &kernel, const Target &target,
                         raw_ostream &out) {
  constexpr const char *row = "  {0,-32} {1,9} {2,10} {3,10} {4,10} {5,14}\n";
  out << llvm::formatv(row, "line", "barriers", "warp syncs", "sectors",
                       "efficiency", "bank conflicts");
  auto print = [&](StringRef name, const Counts &counts) {
    std::optional<double> efficiency = getEfficiency(counts, target);
    out << llvm::formatv(
        row, name, counts.barriers, counts.warpSyncs, counts.sectorsMoved,
        efficiency ? llvm::formatv("{0:P1}", *efficiency).str() : "-",
        counts.bankConflicts);
  };
  for (const auto &[loc, counts] : kernel.lines)
    print(describeLocation(loc), counts);
  print("total", kernel.total);
}
