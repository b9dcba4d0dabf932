#include "CheckOutput.h"

#include "Explanation.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include <map>

using namespace mlir;
using namespace heddle;

static constexpr int64_t kColumns = 32, kRows = 12;

static constexpr StringLiteral kHead = R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Heddle: how this program is mapped</title>
<style>
body { font: 14px/1.45 system-ui, sans-serif; margin: 1.5em; color: #1c2128; background: #fff }
main { display: flex; flex-wrap: wrap; gap: 2em; align-items: flex-start }
main > section { flex: 1 1 40em; min-width: 0; overflow-x: auto }
h1 { font-size: 1.3em } h2 { font-size: 1.1em } h3 { font-size: 1em; margin: 1.2em 0 .1em }
summary h2 { display: inline } p { margin: .3em 0 } table { border-collapse: collapse }
.source td, pre { font: 12px/1.5 ui-monospace, monospace; white-space: pre-wrap; vertical-align: top }
pre { white-space: pre }
.source td:first-child { color: #6a737d; text-align: right; padding-right: 1em; white-space: pre }
.loop { background: #e3efff } .touch { background: #fff3d6 }
.barrier { background: #fde4e1; border-top: 2px solid #c0392b; color: #7a1f14; padding: .2em .4em }
.source td.barrier { font-family: system-ui, sans-serif }
.grid td { font-size: 9px; width: 19px; height: 17px; padding: 0; text-align: center; border: 1px solid #fff }
.summary td { padding: .1em .7em; text-align: right; border-bottom: 1px solid #e1e4e8 }
.summary tr:first-child { font-weight: 600 }
.summary td:first-child, .summary td:last-child { text-align: left; font-size: 12px }
.grid .again { opacity: .5 } .hint { color: #57606a; font-size: 12px }
</style></head><body>
)";

static std::string escape(StringRef text) {
  std::string escaped;
  llvm::raw_string_ostream out(escaped);
  llvm::printHTMLEscaped(text, out);
  return escaped;
}

/// The id of the worker with the given number among those of `mask`.
static int64_t findSetBit(uint64_t mask, int64_t number) {
  for (; number > 0; --number)
    mask &= mask - 1;
  return llvm::countr_zero(mask);
}

/// Draws the first iterations of `loop`, each marked with its worker.
static void printGrid(const LoopExplanation &loop, raw_ostream &out) {
  auto shown = [](const LoopExplanation::Axis &axis, int64_t most) {
    return ShapedType::isStatic(axis.trips) ? std::min(axis.trips, most) : most;
  };
  auto worker = [](const LoopExplanation::Axis &axis, int64_t iteration) {
    return ShapedType::isStatic(axis.workers) ? iteration % axis.workers
                                              : iteration;
  };
  bool isFlat = loop.axes.size() == 1;
  const LoopExplanation::Axis &across = loop.axes[0],
                              &down = loop.axes[isFlat ? 0 : 1];
  int64_t columns = shown(across, kColumns);
  int64_t cells =
      isFlat ? shown(across, kColumns * kRows) : columns * shown(down, kRows);
  int64_t width =
      ShapedType::isStatic(across.workers) ? across.workers : kColumns;
  out << "<table class=\"grid\">";
  for (int64_t cell = 0; cell < cells; ++cell) {
    int64_t x = isFlat ? cell : cell % columns, y = isFlat ? 0 : cell / columns;
    int64_t id = worker(across, x) + worker(down, y) * width;
    bool isFirstPass = worker(across, x) == x && worker(down, y) == y;
    if (loop.mask)
      id = findSetBit(*loop.mask, id);
    out << (cell % columns == 0 ? "<tr>" : "")
        << llvm::formatv(
               "<td{0} style=\"background:hsl({1},70%,80%)\" "
               "title=\"iteration {2}\">{3}</td>",
               isFirstPass ? "" : " class=\"again\"", id * 7 % 360,
               formatIndices(isFlat ? SmallVector{x} : SmallVector{x, y}), id);
  }
  out << "</table><p class=\"hint\">Each cell is an iteration, with the number "
         "of its "
      << (loop.level == Level::Global ? "thread" : getLevelName(loop.level))
      << "; pale cells are later passes. The fastest dimension runs across."
      << (loop.usage.iterations == cells ? "" : " Only the first are drawn.")
      << "</p>\n";
}

static std::string formatBarrier(const BarrierExplanation &barrier) {
  return (barrier.scope != "warp" ? "<b>Barrier</b>: " : "<b>Warp sync</b>: ") +
         escape(barrier.reason +
                (barrier.remedy.empty() ? "" : "; " + barrier.remedy));
}

static void printKernel(const KernelExplanation &kernel, const Target &target,
                        raw_ostream &out) {
  out << llvm::formatv("<summary><h2>Kernel at {0}</h2></summary>\n<p><b>Grid "
                       "{1}</b>: {2}.</p>\n"
                       "<p><b>Block {3}</b>: {4}.</p>\n<p>{5}.</p>\n",
                       escape(describeLocation(kernel.loc)),
                       formatSizes(kernel.grid), escape(kernel.gridReason),
                       formatSizes(kernel.block), escape(kernel.blockReason),
                       formatResources(kernel));
  if (kernel.config)
    out << "<pre>" << escape(llvm::formatv("{0}", kernel.config).str())
        << "</pre>\n";
  if (kernel.bytes && kernel.operations)
    out << llvm::formatv(
        "<p>It must move {0:N} bytes, for {1:N} operations.</p>\n",
        *kernel.bytes, *kernel.operations);
  for (const std::string &remark :
       llvm::concat<const std::string>(kernel.tiles, kernel.remarks))
    out << "<p class=\"touch\">" << escape(remark) << "</p>\n";
  for (const BarrierExplanation &barrier : kernel.barriers)
    out << "<p class=\"barrier\">" << formatBarrier(barrier) << "</p>\n";
  for (const LoopExplanation &loop : kernel.loops) {
    out << "<h3>Loop at " << escape(describeLocation(loop.loc)) << "</h3>\n<p>"
        << formatUsage(loop) << ".</p>\n";
    printGrid(loop, out);
  }
  if (kernel.counts) {
    std::string table;
    llvm::raw_string_ostream text(table);
    printCounts(*kernel.counts, target, text);
    out << "<h3>Counts on these inputs</h3>\n<pre>" << escape(table)
        << "</pre>\n";
  }
}

static void printSource(const Explanation &explanation,
                        const llvm::MemoryBuffer &source, raw_ostream &out) {
  auto getLine = [&](Location loc) {
    auto file = loc->findInstanceOf<FileLineColLoc>();
    return file && file.getFilename() == source.getBufferIdentifier()
               ? file.getLine()
               : 0;
  };
  std::map<size_t, StringRef> classes;
  std::multimap<size_t, const BarrierExplanation *> barriers;
  for (const KernelExplanation &kernel : explanation.kernels) {
    for (const BarrierExplanation &barrier : kernel.barriers) {
      classes[getLine(barrier.earlier)] = classes[getLine(barrier.later)] =
          "touch";
      barriers.emplace(getLine(barrier.anchor), &barrier);
    }
    for (const LoopExplanation &loop : kernel.loops)
      classes[getLine(loop.loc)] = "loop";
  }
  out << "<h2>Source</h2>\n<p class=\"hint\">Mapped loops are blue, and the "
         "accesses that "
         "need a barrier are yellow.</p>\n<table class=\"source\">\n";
  // Bytecode has no lines to show.
  StringRef text =
      llvm::json::isUTF8(source.getBuffer()) ? source.getBuffer() : "";
  SmallVector<StringRef> lines;
  text.rtrim().split(lines, '\n');
  for (auto [index, line] : llvm::enumerate(lines)) {
    for (auto [unused, barrier] :
         llvm::make_range(barriers.equal_range(index + 1)))
      out << "<tr><td></td><td class=\"barrier\">" << formatBarrier(*barrier)
          << (barrier->isAtEnd ? " (at the end of this loop's body)" : "")
          << "</td></tr>\n";
    out << llvm::formatv("<tr><td>{0}</td><td class=\"{1}\">{2}</td></tr>\n",
                         index + 1, classes[index + 1],
                         escape(line.rtrim('\r')));
  }
  out << "</table>\n";
}

void heddle::printHtml(const Explanation &explanation,
                       const llvm::MemoryBuffer &source, raw_ostream &out) {
  out << kHead << "<h1>" << escape(source.getBufferIdentifier()) << " on "
      << explanation.target->name << "</h1>\n";
  if (auto rows = summarize(explanation); !rows.empty()) {
    out << "<table class=\"summary\">";
    for (const auto &row : rows)
      out << "<tr><td>" << llvm::join(llvm::map_range(row, escape), "</td><td>")
          << "</td></tr>\n";
    out << "</table>\n";
  }
  out << "<main><section>\n";
  printSource(explanation, source, out);
  out << "</section><section>\n";
  // Each kernel of a model starts out folded.
  for (const KernelExplanation &kernel : explanation.kernels) {
    out << (explanation.kernels.size() > 4 ? "<details>" : "<details open>");
    printKernel(kernel, *explanation.target, out);
    out << "</details>\n";
  }
  for (const std::string &note : explanation.notes)
    out << "<p class=\"hint\">" << escape(note) << "</p>\n";
  out << "</section></main></body></html>\n";
}
