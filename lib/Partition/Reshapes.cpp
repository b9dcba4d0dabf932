// Fusion turns a reshape into divisions in its reader's indices. Where that
// reader is the whole of a kernel's use of the buffer, a view is better: a tile
// of it is a rectangle, which TMA can load.

#include "Partition.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace heddle;

/// Joins the dimensions of `input` that are indexed by the digits of one loop.
static void collapse(linalg::GenericOp op, OpOperand &input) {
  auto type = dyn_cast<MemRefType>(input.get().getType());
  if (!type || !type.hasStaticShape() || !type.getLayout().isIdentity())
    return;
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  AffineMap &map = maps[input.getOperandNumber()];
  SmallVector<ReassociationIndices> groups;
  SmallVector<AffineExpr> indices;
  for (int64_t first = 0; first < type.getRank();
       first = groups.back().back() + 1) {
    groups.push_back({first});
    AffineExpr &chosen = indices.emplace_back(map.getResult(first));
    AffineExpr index = chosen;
    int64_t size = type.getDimSize(first);
    for (int64_t dim = first + 1; dim < type.getRank(); ++dim) {
      index = index * type.getDimSize(dim) + map.getResult(dim);
      size *= type.getDimSize(dim);
      auto loop = dyn_cast<AffineDimExpr>(
          simplifyAffineExpr(index, map.getNumDims(), map.getNumSymbols()));
      if (loop && isa<AffineBinaryOpExpr>(chosen) &&
          op.getStaticLoopRanges()[loop.getPosition()] == size) {
        chosen = loop;
        llvm::append_range(groups.back(), llvm::seq(first + 1, dim + 1));
      }
    }
  }
  if (indices.size() == map.getNumResults())
    return;
  OpBuilder builder(op);
  map = AffineMap::get(map.getNumDims(), map.getNumSymbols(), indices,
                       op.getContext());
  input.set(memref::CollapseShapeOp::create(builder, op.getLoc(), input.get(),
                                            groups));
  op.setIndexingMapsAttr(builder.getAffineMapArrayAttr(maps));
}

void heddle::restoreReshapes(ArrayRef<Operation *> kernel) {
  for (Operation *member : kernel) {
    auto op = dyn_cast<linalg::GenericOp>(member);
    if (!op || op.getNumReductionLoops() == 0)
      continue;
    // Ops are matched to one another by the buffers that they share.
    for (OpOperand *input : op.getDpsInputOperands())
      if (llvm::count_if(input->get().getUsers(), [&](Operation *user) {
            return llvm::is_contained(kernel, user);
          }) == 1)
        collapse(op, *input);
  }
}
