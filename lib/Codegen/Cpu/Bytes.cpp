// Accesses through bare pointers, in a form that the checker follows.

#include "Analysis/Aliasing.h"
#include "Codegen/Expand/Expand.h"
#include "heddle/Codegen/RuntimeCalls.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace heddle;

Value heddle::viewBytes(ImplicitLocOpBuilder &builder, Value pointer,
                        int64_t bytes) {
  Value base = pointer;
  while (
      isa_and_present<LLVM::GEPOp, LLVM::AddrSpaceCastOp>(base.getDefiningOp()))
    base = base.getDefiningOp()->getOperand(0);
  Value end = LLVM::PtrToIntOp::create(builder, builder.getI64Type(), pointer),
        start = LLVM::PtrToIntOp::create(builder, builder.getI64Type(), base);
  for (Value address : {end, start})
    address.getDefiningOp()->setAttr(kForOffsetAttrName, builder.getUnitAttr());
  auto type = MemRefType::get(bytes, builder.getI8Type(),
                              builder.getAttr<StridedLayoutAttr>(
                                  ShapedType::kDynamic, ArrayRef<int64_t>{1}));
  return BufferParts{type,
                     base,
                     arith::SubIOp::create(builder, end, start),
                     {Value()},
                     {Value()}}
      .join(builder);
}

Value heddle::loadBytes(ImplicitLocOpBuilder &builder, Value pointer,
                        int64_t size, Value present) {
  auto type = VectorType::get(size, builder.getI8Type());
  Value source = viewBytes(builder, pointer, size),
        zero = arith::ConstantIndexOp::create(builder, 0);
  if (!present) {
    auto load = vector::LoadOp::create(builder, type, source, zero);
    load.setAlignment(size);
    return load;
  }
  Value isShort = arith::CmpIOp::create(builder, arith::CmpIPredicate::ult,
                                        present, buildInt(builder, size, 32));
  auto branch =
      scf::IfOp::create(builder, type, isShort, /*withElseRegion=*/true);
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(branch.thenBlock());
  Value zeros = arith::ConstantOp::create(builder, builder.getZeroAttr(type));
  auto part = scf::ForOp::create(
      builder, zero,
      arith::IndexCastOp::create(builder, builder.getIndexType(), present),
      arith::ConstantIndexOp::create(builder, 1), zeros,
      [&](OpBuilder &body, Location loc, Value byte, ValueRange carried) {
        Value one = memref::LoadOp::create(body, loc, source, byte);
        scf::YieldOp::create(body, loc,
                             vector::InsertOp::create(body, loc, one,
                                                      carried.front(),
                                                      OpFoldResult(byte))
                                 .getResult());
      });
  scf::YieldOp::create(builder, part.getResults());
  builder.setInsertionPointToStart(branch.elseBlock());
  scf::YieldOp::create(builder, loadBytes(builder, pointer, size));
  return branch.getResult(0);
}

void heddle::storeBytes(ImplicitLocOpBuilder &builder, Value bytes,
                        Value pointer) {
  int64_t size = cast<VectorType>(bytes.getType()).getNumElements();
  Value target = viewBytes(builder, pointer, size);
  vector::StoreOp::create(
      builder, bytes, target,
      arith::ConstantIndexOp::create(builder, 0).getResult())
      .setAlignment(size);
}
