// The entry points through which stock mlir-opt loads Heddle.

#include "heddle/Transform/Passes.h"
#include "heddle/Transform/TransformOps.h"
#include "mlir/Tools/Plugins/DialectPlugin.h"
#include "mlir/Tools/Plugins/PassPlugin.h"

extern "C" LLVM_ATTRIBUTE_WEAK mlir::DialectPluginLibraryInfo
mlirGetDialectPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "Heddle", LLVM_VERSION_STRING,
          [](mlir::DialectRegistry *registry) {
            heddle::registerHeddle(*registry);
            heddle::registerHeddlePasses();
          }};
}

extern "C" LLVM_ATTRIBUTE_WEAK mlir::PassPluginLibraryInfo
mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "Heddle", LLVM_VERSION_STRING,
          [] { heddle::registerHeddlePasses(); }};
}
