// The program's globals: their data on the host, and their copies on the
// device.

#include "Analysis/Aliasing.h"
#include "Codegen/Stages.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/ReplaceConstant.h"

using namespace mlir;
using namespace heddle;

/// On the module, for each global's name: its data or else a unit, its type,
/// and whether its copy may last from call to call.
static constexpr StringLiteral kGlobalsAttrName = "heddle.globals";

/// The bytes of `value`, if they lie as they do in a buffer of `type`.
static std::optional<StringRef> getBytes(Attribute value, MemRefType type) {
  ArrayRef<char> data;
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(value))
    data = resource.getData();
  else if (auto dense = dyn_cast<DenseIntOrFPElementsAttr>(value))
    data = dense.getRawData();
  // MLIR packs the bits of dense i1.
  if (data.empty() ||
      getBufferBytes(type) != static_cast<int64_t>(data.size()) ||
      (type.getElementType().isInteger(1) && isa<DenseElementsAttr>(value)))
    return std::nullopt;
  return StringRef(data.data(), data.size());
}

void heddle::prepareGlobals(ModuleOp module) {
  // The caller owns a result, and may change it or keep it past unloading.
  DenseSet<StringRef> escaping;
  module.walk([&](memref::GetGlobalOp use) {
    if (!findAllUsers(use))
      escaping.insert(use.getName());
  });
  Builder builder(module);
  SmallVector<NamedAttribute> notes;
  for (auto global :
       llvm::make_early_inc_range(module.getOps<memref::GlobalOp>())) {
    if (isWorkgroupMemory(global.getType()))
      continue;
    Attribute data = builder.getUnitAttr();
    if (Attribute value = global.getInitialValueAttr();
        value && getBytes(value, global.getType())) {
      data = value;
      global.setInitialValueAttr(builder.getUnitAttr());
    }
    notes.emplace_back(
        global.getSymNameAttr(),
        builder.getArrayAttr(
            {data, TypeAttr::get(global.getType()),
             builder.getBoolAttr(global.getConstant() &&
                                 !escaping.contains(global.getName()))}));
  }
  module->setAttr(kGlobalsAttrName, builder.getDictionaryAttr(notes));
}

/// Replaces the uses of `global` by its copy on the device.
static void mapGlobal(llvm::GlobalVariable &global, bool lasts) {
  llvm::Module &module = *global.getParent();
  llvm::convertUsersOfConstantsToInstructions(&global);
  DenseMap<llvm::Function *, llvm::Value *> copies;
  for (llvm::Use *use :
       llvm::to_vector(llvm::make_pointer_range(global.uses()))) {
    auto *user = dyn_cast<llvm::Instruction>(use->getUser());
    if (!user)
      continue;
    llvm::Value *&copy = copies[user->getFunction()];
    if (!copy) {
      llvm::IRBuilder<> builder(
          &*user->getFunction()->getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
      llvm::Type *pointer = builder.getPtrTy(), *word = builder.getInt64Ty();
      llvm::Value *host = builder.CreateAddrSpaceCast(&global, pointer);
      llvm::Value *bytes = builder.getInt64(
          module.getDataLayout().getTypeAllocSize(global.getValueType()));
      copy = lasts ? builder.CreateCall(
                         module.getOrInsertFunction("heddleMapConstant",
                                                    pointer, pointer, word),
                         {host, bytes})
                   : builder.CreateCall(
                         module.getOrInsertFunction("heddleMapGlobal", pointer,
                                                    pointer, word, word),
                         {host, bytes, builder.getInt64(!global.isConstant())});
      copy = builder.CreateAddrSpaceCast(copy, global.getType());
    }
    use->set(copy);
  }
}

void heddle::translateGlobals(ModuleOp module, llvm::Module &host) {
  auto notes =
      dyn_cast_if_present<DictionaryAttr>(module->removeAttr(kGlobalsAttrName));
  for (NamedAttribute note :
       notes ? notes.getValue() : ArrayRef<NamedAttribute>()) {
    llvm::GlobalVariable *global =
        host.getNamedGlobal(note.getName().getValue());
    auto fields = cast<ArrayAttr>(note.getValue());
    if (!global)
      continue;
    if (std::optional<StringRef> bytes = getBytes(
            fields[0], cast<MemRefType>(cast<TypeAttr>(fields[1]).getValue())))
      global->replaceInitializer(llvm::ConstantDataArray::getString(
          host.getContext(), *bytes, /*AddNull=*/false));
    mapGlobal(*global, cast<BoolAttr>(fields[2]).getValue());
  }
}
