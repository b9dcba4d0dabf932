#include "Tuning.h"
#include "Partition/Partition.h"
#include "Schedule/Kernels.h"
#include "mlir/AsmParser/AsmParser.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/MemoryBuffer.h"

using namespace mlir;
using namespace heddle;

namespace json = llvm::json;

std::string heddle::identifyKernel(func::FuncOp kernel) {
  OwningOpRef<func::FuncOp> copy = kernel.clone();
  copy->setSymName("kernel");
  std::string text;
  llvm::raw_string_ostream out(text);
  copy->print(out,
              OpPrintingFlags().printGenericOpForm().enableDebugInfo(false));
  return llvm::toHex(llvm::BLAKE3::hash<12>(llvm::arrayRefFromStringRef(text)),
                     /*LowerCase=*/true);
}

namespace heddle {
static bool fromJSON(const json::Value &value, Tuning::Entry &entry,
                     json::Path path) {
  json::ObjectMapper fields(value, path);
  return fields && fields.map("kernel", entry.kernel) &&
         fields.map("target", entry.target) && fields.map("card", entry.card) &&
         fields.map("config", entry.config) &&
         fields.mapOptional("place", entry.place) &&
         fields.mapOptional("seconds", entry.seconds) &&
         fields.mapOptional("default_seconds", entry.defaultSeconds);
}
} // namespace heddle

llvm::Expected<Tuning> Tuning::read(StringRef path) {
  auto refuse = [&](const Twine &reason) {
    return llvm::createStringError("cannot use the tuning file '" + path +
                                   "': " + reason);
  };
  constexpr StringLiteral remedy = "; remove it, and run `heddle tune` again";
  auto contents = llvm::MemoryBuffer::getFile(path);
  if (!contents)
    return refuse(contents.getError().message());
  llvm::Expected<json::Value> root = json::parse((*contents)->getBuffer());
  if (!root)
    return refuse("it is not JSON: " + toString(root.takeError()) + remedy);
  json::Path::Root where("file");
  json::ObjectMapper fields(*root, where);
  int64_t version = 0;
  Tuning tuning;
  if (fields && fields.map("version", version) && version != kVersion)
    return refuse("it has version " + Twine(version) +
                  ", and this Heddle reads version " + Twine(kVersion));
  if (version != kVersion || !fields.map("entries", tuning.entries))
    return refuse(toString(where.getError()) + remedy);
  return tuning;
}

void Tuning::print(raw_ostream &out) const {
  json::Array all;
  for (const Entry &entry : entries)
    all.push_back(json::Object{{"kernel", entry.kernel},
                               {"target", entry.target},
                               {"card", entry.card},
                               {"config", entry.config},
                               {"place", entry.place},
                               {"seconds", entry.seconds},
                               {"default_seconds", entry.defaultSeconds}});
  out << llvm::formatv("{0:2}\n",
                       json::Value(json::Object{{"version", kVersion},
                                                {"entries", std::move(all)}}));
}

Tuning::Entry *Tuning::find(const Entry &entry) {
  for (Entry &old : entries)
    if (std::tie(old.kernel, old.target, old.card) ==
        std::tie(entry.kernel, entry.target, entry.card))
      return &old;
  return nullptr;
}

void Tuning::add(const Entry &entry) {
  Entry *old = find(entry);
  (old ? *old : entries.emplace_back()) = entry;
}

/// Why `kernel` cannot take the configuration `text`, or an empty string.
static std::string configure(func::FuncOp kernel, StringRef text,
                             const Target &target) {
  std::string obstacle = "it is no #heddle.config";
  ScopedDiagnosticHandler capture(
      kernel.getContext(), [&](Diagnostic &error) { obstacle = error.str(); });
  auto config = dyn_cast_if_present<ConfigAttr>(
      parseAttribute(text, kernel.getContext()));
  if (!config || failed(verifyConfig(kernel, config, target)))
    return obstacle;
  kernel->setAttr(kConfigAttrName, config);
  return "";
}

void Tuning::apply(ModuleOp program, const Target &target,
                   StringRef card) const {
  DenseSet<const Entry *> met;
  program.walk([&](func::FuncOp kernel) {
    if (!isKernelFunction(kernel) || kernel->hasAttr(kConfigAttrName))
      return;
    std::string key = identifyKernel(kernel);
    auto entry = llvm::find_if(entries, [&](const Entry &one) {
      return one.kernel == key && one.target == target.name &&
             (card.empty() || one.card == card);
    });
    if (entry == entries.end())
      return;
    std::string obstacle = configure(kernel, entry->config, target);
    if (met.insert(&*entry).second && !obstacle.empty())
      emitRemark(kernel.getLoc())
          << "the tuned configuration is ignored: " << obstacle;
  });
  if (met.size() != entries.size())
    emitRemark(program.getLoc())
        << entries.size() - met.size() << " of " << entries.size()
        << " tuning entries are ignored: they are for other kernels or sizes, "
           "or not for "
        << target.name << (card.empty() ? "" : " on " + card.str());
}
