// What the Python package asks of its copy of the command: the entry's types
// and, given an output file, an object to load and the way to call it.

#include "Analysis/Aliasing.h"
#include "CheckOutput.h"
#include "Job.h"
#include "Partition/Partition.h"
#include "heddle/Codegen/Object.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace heddle;
namespace json = llvm::json;

static json::Array describe(ArrayRef<int64_t> sizes) {
  json::Array list;
  for (int64_t size : sizes)
    list.push_back(ShapedType::isStatic(size) ? json::Value(size) : nullptr);
  return list;
}

static json::Object describe(Type type) {
  json::Object object{
      {"name", toJson(llvm::formatv("{0}", type).str())},
      {"element",
       toJson(llvm::formatv("{0}", getElementTypeOrSelf(type)).str())},
      {"is_tensor", isa<TensorType>(type)},
      {"shape", nullptr},
      {"strides", nullptr}};
  if (isa<MemRefType, RankedTensorType>(type))
    object["shape"] = describe(cast<ShapedType>(type).getShape());
  auto buffer = dyn_cast<MemRefType>(type);
  if (buffer && buffer.isStrided() && !buffer.getLayout().isIdentity())
    object["strides"] = describe(buffer.getStridesAndOffset().first);
  return object;
}

static json::Array describe(TypeRange types) {
  json::Array list;
  for (Type type : types)
    list.push_back(describe(type));
  return list;
}

/// Turns each result, a dense buffer of static shape, into a further argument,
/// so that the caller's allocator can provide it. Returns the numbers of those
/// that need none, as they lie in the arguments that they replace.
static json::Array takeResultsAsArguments(func::FuncOp entry,
                                          int64_t alignment) {
  Operation *end = entry.front().getTerminator();
  OpBuilder builder(end);
  DictionaryAttr promises = builder.getDictionaryAttr(
      {builder.getNamedAttr("llvm.noalias", builder.getUnitAttr()),
       builder.getNamedAttr("llvm.align",
                            builder.getI64IntegerAttr(alignment))});
  json::Array inPlace;
  for (unsigned number : llvm::seq(end->getNumOperands())) {
    Value result = findWhole(end->getOperand(number));
    if (auto replaced =
            entry.getResultAttrOfType<IntegerAttr>(number, kReplacesAttrName);
        replaced && findRoot(result) == entry.getArgument(replaced.getInt())) {
      inPlace.push_back(number);
      continue;
    }
    auto alloc = result.getDefiningOp<memref::AllocOp>();
    if (!alloc)
      result = end->getOperand(number);
    (void)entry.insertArgument(entry.getNumArguments(), result.getType(),
                               promises, end->getLoc());
    Value given = entry.getArguments().back();
    if (alloc) {
      result.replaceAllUsesWith(given);
      alloc.erase();
    } else {
      memref::CopyOp::create(builder, end->getLoc(), result, given);
    }
  }
  end->setOperands({});
  (void)entry.eraseResults(llvm::BitVector(entry.getNumResults(), true));
  return inPlace;
}

static LogicalResult bridge(Job &job) {
  if (failed(job.load(/*needsInputs=*/false)))
    return failure();
  auto entry = job.program->lookupSymbol<func::FuncOp>(job.entry);
  if (job.options.output == "-") {
    llvm::outs() << json::Object{
        {"entry", toJson(StringRef(job.entry))},
        {"arguments", describe(entry.getArgumentTypes())}};
    return success();
  }

  CompileOptions settings = job.getCompileOptions();
  settings.forCpu = job.options.device == DeviceChoice::Cpu;
  if (failed(job.map()))
    return failure();
  json::Object answer{{"in_place", json::Array()}};
  if (job.options.lendsResults)
    answer["in_place"] = takeResultsAsArguments(
        job.program->lookupSymbol<func::FuncOp>(job.entry),
        job.target->vectorBytes);
  std::optional<CompiledProgram> program = job.compile(settings);
  if (!program)
    return failure();
  llvm::Expected<std::string> object = emitProgram(*program);
  if (!object)
    return report(object.takeError());
  for (auto [key, parameters] :
       {std::pair("arguments", &program->signature.arguments),
        std::pair("results", &program->signature.results)}) {
    json::Array list;
    for (const Parameter &parameter : *parameters)
      list.push_back(json::Object{
          {"type", describe(parameter.buffer ? Type(parameter.buffer)
                                             : parameter.element)},
          {"slot", parameter.slot},
          {"is_written", parameter.isWritten},
          {"is_overwritten", parameter.isOverwritten}});
    answer[key] = std::move(list);
  }
  answer["slots"] = program->signature.numSlots;
  answer["workspace_bytes"] = program->workspaceBytes;
  llvm::outs() << std::move(answer);
  return report(writeFiles(OutputFile{
      job.options.output, [&](raw_ostream &out) { out << *object; }}));
}

Status heddle::bridgeCommand(Job &job) {
  return succeeded(bridge(job)) ? Status::Done : Status::Refused;
}
