// Prints as MLIR's runner libraries do, but through the host's view of the
// device's memory.

#include "Codegen/Stages.h"
#include "Expand.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace heddle;

static void print(ImplicitLocOpBuilder &builder, StringRef format,
                  ValueRange values = {}) {
  gpu::PrintfOp::create(builder, format, values);
}

static void printText(ImplicitLocOpBuilder &builder, StringRef text) {
  print(builder, llvm::join(llvm::split(text, '%'), "%%"));
}

static void printValue(ImplicitLocOpBuilder &builder, Value value) {
  Type type = value.getType(), word = builder.getI64Type();
  if (auto vector = dyn_cast<VectorType>(type)) {
    print(builder, "( ");
    if (vector.getRank() == 0)
      printValue(builder, vector::ExtractOp::create(builder, value));
    for (int64_t index = 0;
         vector.getRank() > 0 && index < vector.getDimSize(0); ++index) {
      print(builder, index == 0 ? "" : ", ");
      printValue(builder, vector::ExtractOp::create(builder, value, index));
    }
    return print(builder, " )");
  }
  if (isa<FloatType>(type))
    return print(builder, "%g", value);
  bool isUnsigned =
      type.isIndex() || type.isInteger(1) || type.isUnsignedInteger();
  if (type.isInteger() && !type.isSignlessInteger())
    value = UnrealizedConversionCastOp::create(
                builder, builder.getIntegerType(type.getIntOrFloatBitWidth()),
                value)
                .getResult(0);
  if (type.isInteger() && type.getIntOrFloatBitWidth() < 64)
    value = isUnsigned ? Value(arith::ExtUIOp::create(builder, word, value))
                       : Value(arith::ExtSIOp::create(builder, word, value));
  print(builder, isUnsigned ? "%lu" : "%ld", value);
}

static void expand(vector::PrintOp op) {
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  if (op.getSource())
    printValue(builder, op.getSource());
  using Mark = vector::PrintPunctuation;
  Mark mark = op.getPunctuation();
  printText(builder, op.getStringLiteral()
                         ? op.getStringLiteralAttr().getValue()
                         : (mark == Mark::NewLine ? "\n"
                            : mark == Mark::Comma ? ", "
                            : mark == Mark::Open  ? "( "
                            : mark == Mark::Close ? " )"
                                                  : ""));
  op.erase();
}

static void printElements(ImplicitLocOpBuilder &builder, Value buffer,
                          SmallVector<Value> indices) {
  auto rank = static_cast<size_t>(cast<MemRefType>(buffer.getType()).getRank());
  size_t dim = indices.size();
  if (dim == rank)
    return printValue(builder,
                      memref::LoadOp::create(builder, buffer, indices));
  print(builder, "[");
  Value zero = arith::ConstantIndexOp::create(builder, 0),
        one = arith::ConstantIndexOp::create(builder, 1);
  auto loop = scf::ForOp::create(
      builder, zero,
      memref::DimOp::create(builder, buffer, static_cast<int64_t>(dim)), one);
  auto body =
      ImplicitLocOpBuilder::atBlockBegin(builder.getLoc(), loop.getBody());
  indices.push_back(loop.getInductionVar());
  auto later =
      scf::IfOp::create(body,
                        arith::CmpIOp::create(body, arith::CmpIPredicate::ne,
                                              indices.back(), zero),
                        /*withElseRegion=*/false);
  auto between =
      ImplicitLocOpBuilder::atBlockBegin(builder.getLoc(), later.thenBlock());
  print(between, (dim + 1 < rank ? ", \n" : ", ") + std::string(dim + 1, ' '));
  printElements(body, buffer, indices);
  print(builder, "]");
}

/// The buffer's rank is known only where it was cast.
static void expand(func::CallOp call) {
  Value buffer = call.getOperand(0);
  while (auto cast = buffer.getDefiningOp<memref::CastOp>())
    buffer = cast.getSource();
  auto type = dyn_cast<MemRefType>(buffer.getType());
  if (!type || !type.isStrided() ||
      !type.getElementType().isIntOrIndexOrFloat())
    return;
  ImplicitLocOpBuilder builder(call.getLoc(), call);
  auto parts = memref::ExtractStridedMetadataOp::create(builder, buffer);
  print(builder,
        "Unranked Memref rank = " + std::to_string(type.getRank()) +
            " offset = %ld",
        parts.getOffset());
  for (auto [name, values] : {std::pair(" sizes = [", parts.getSizes()),
                              std::pair(" strides = [", parts.getStrides())})
    print(builder,
          name +
              llvm::join(SmallVector<StringRef>(values.size(), "%ld"), ", ") +
              "]",
          values);
  print(builder, type.getRank() == 0 ? " data = \n[" : " data = \n");
  printElements(builder, buffer, {});
  print(builder, type.getRank() == 0 ? "]\n" : "\n");
  call.erase();
}

void heddle::expandPrints(ModuleOp module) {
  module.walk([&](Operation *op) {
    auto call = dyn_cast<func::CallOp>(op);
    if (auto vector = dyn_cast<vector::PrintOp>(op); vector && !isOnDevice(op))
      expand(vector);
    else if (call && call.getCallee().starts_with("printMemref") &&
             call.getNumOperands() == 1 && call.getNumResults() == 0 &&
             !isOnDevice(op) &&
             module.lookupSymbol<func::FuncOp>(call.getCallee()).isExternal())
      expand(call);
  });
}
