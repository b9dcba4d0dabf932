#include "heddle/Analysis/AccessFinder.h"

#include "Aliasing.h"
#include "BufferTracer.h"
#include "IR/Contract.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace heddle;
using Form = Access::Form;

/// Deeper calls count as touching everything.
static constexpr size_t kMaxCallDepth = 4;

namespace {
struct Finder {
  IndexModel &model;
  EffectAnalysis &effects;
  std::vector<Access> &accesses;
  CallArguments arguments = CallArguments();
  SmallVector<Region *> callees = {};

  Place at(ValueRange indices);
  Place atVector(Value memref, ValueRange indices, VectorType vector);
  Place atTransfer(VectorTransferOpInterface transfer);
  void touch(Operation *op, Value memref, const Place &place, bool writes);
  void touchDeclared(Operation *op);
  void touchByContract(Operation *op);
  void touchPending(Operation *wait);
  void visitCall(Operation *op, Region &callee);
  void visit(Region &region);
  void visit(Operation *op);
};
} // namespace

Place Finder::at(ValueRange indices) {
  Place place{Form::Indices, {}};
  for (Value index : indices)
    place.location.push_back(model.get(index));
  return place;
}

Place Finder::atVector(Value memref, ValueRange indices, VectorType vector) {
  auto type = cast<MemRefType>(memref.getType());
  Place place = at(indices);
  if (isa<VectorType>(type.getElementType()) || type.getRank() == 0)
    return place;
  for (auto [index, size] : llvm::zip(llvm::reverse(place.location),
                                      llvm::reverse(vector.getShape())))
    index = index + model.makeBelow(model.getConstant(size));
  // A vector may run past the end of its row, into the next.
  Place bytes = toBytes(place, type, model);
  return bytes.form == Form::Bytes ? bytes : place;
}

Place Finder::atTransfer(VectorTransferOpInterface transfer) {
  if (isa<VectorType>(transfer.getShapedType().getElementType()))
    return {};
  Place place = at(transfer.getIndices());
  for (auto [result, size] :
       llvm::zip(transfer.getPermutationMap().getResults(),
                 transfer.getVectorType().getShape()))
    if (auto dim = dyn_cast<AffineDimExpr>(result)) {
      AffineExpr &index = place.location[dim.getPosition()];
      index = index + model.makeBelow(model.getConstant(size));
    }
  return place;
}

static std::optional<arith::AtomicRMWKind> getCommutingKind(Operation *op) {
  auto atomic = dyn_cast<memref::AtomicRMWOp>(op);
  if (!atomic || !atomic->use_empty() ||
      atomic.getKind() == arith::AtomicRMWKind::assign)
    return std::nullopt;
  return atomic.getKind();
}

/// Records an access to `memref`, or to any memory if that is null.
void Finder::touch(Operation *op, Value memref, const Place &place,
                   bool writes) {
  auto record = [&](const Buffer &buffer, const Place &where) {
    Access &access = accesses.emplace_back();
    access.op = op;
    access.buffer = buffer;
    access.writes = writes;
    access.commutes = getCommutingKind(op);
    access.form = where.form;
    model.describe(access, where.location);
  };
  IndexModel::Frame frame(model);
  if (memref && isa<BaseMemRefType>(memref.getType()))
    traceBuffers(memref, place, model, arguments, record);
  else
    record({}, {});
}

/// Records the accesses of an op that is known only by its declared effects.
void Finder::touchDeclared(Operation *op) {
  if (isa<memref::PrefetchOp, affine::AffinePrefetchOp>(op))
    return;
  auto interface = dyn_cast<MemoryEffectOpInterface>(op);
  if (!interface) {
    Effects all = effects.get(op);
    if (all.writes && !op->hasTrait<OpTrait::HasRecursiveMemoryEffects>())
      touch(op, nullptr, {}, /*writes=*/true);
    return;
  }
  // These declare a write only so that they are not erased.
  if (isa<gpu::PrintfOp, vector::PrintOp>(op) ||
      op->getName().getStringRef() == "cf.assert")
    return;
  SmallVector<MemoryEffects::EffectInstance> declared;
  interface.getEffects(declared);
  for (const MemoryEffects::EffectInstance &effect : declared) {
    bool writes = isa<MemoryEffects::Write>(effect.getEffect());
    if (!writes && !isa<MemoryEffects::Read>(effect.getEffect()))
      continue;
    touch(op, effect.getValue(), {}, writes);
  }
}

/// Matrix ops stride by an attribute, and so may leave their view.
void Finder::touchByContract(Operation *op) {
  Contract contract = getContract(op);
  bool writes = contract.has(Contract::Writes);
  if (!writes && !contract.has(Contract::Reads))
    return;
  auto buffer = llvm::find_if(op->getOperands(), [](Value operand) {
    return isa<BaseMemRefType>(operand.getType());
  });
  touch(op, buffer == op->operand_end() ? Value() : *buffer,
        {Form::Bytes, {model.makeUnknown()}}, writes);
}

/// What an asynchronous op does may happen as late as `wait`, so others see it
/// only after a barrier that follows.
void Finder::touchPending(Operation *wait) {
  Operation *kernel = wait->getParentOfType<gpu::LaunchOp>();
  if (!kernel)
    kernel = wait->getParentOfType<FunctionOpInterface>();
  bool isKnown = kernel && callees.empty();
  if (isKnown)
    kernel->walk([&](Operation *op) {
      isKnown &= !isa<CallOpInterface>(op);
      if (!getContract(op).has(Contract::Starts))
        return;
      for (Value operand : op->getOperands())
        if (isa<BaseMemRefType>(operand.getType())) {
          Value root = findRoot(operand);
          Operation *maker = root.getDefiningOp();
          isKnown &= maker ? isAllocation(maker)
                           : !isa<RegionBranchOpInterface>(
                                 root.getParentBlock()->getParentOp());
          if (isKnown)
            touch(wait, root, {}, hasEffect<MemoryEffects::Write>(op, operand));
        }
      isKnown &= getContract(op).has(Contract::Declared);
    });
  if (!isKnown)
    touch(wait, nullptr, {}, /*writes=*/true);
}

void Finder::visitCall(Operation *op, Region &callee) {
  if (callees.size() == kMaxCallDepth || llvm::is_contained(callees, &callee))
    return touch(op, nullptr, {}, effects.get(op).writes);
  for (auto [argument, operand] : llvm::zip(
           callee.getArguments(), cast<CallOpInterface>(op).getArgOperands())) {
    arguments[argument] = operand;
    if (operand.getType().isIndex())
      model.define(argument, model.get(operand));
  }
  callees.push_back(&callee);
  visit(callee);
  callees.pop_back();
  for (Value argument : callee.getArguments())
    arguments.erase(argument);
}

void Finder::visit(Region &region) {
  for (Block &block : region) {
    IndexModel::Frame frame(model);
    model.enter(block);
    for (Operation &op : block)
      visit(&op);
  }
}

void Finder::visit(Operation *op) {
  IndexModel::Frame frame(model);
  if (Region *callee = effects.getCallee(op))
    return visitCall(op, *callee);
  Contract contract = getContract(op);
  if (contract.has(Contract::Completes))
    return touchPending(op);
  if (!contract.has(Contract::Declared))
    return touchByContract(op);
  auto writes = [&] { return hasEffect<MemoryEffects::Write>(op); };
  llvm::TypeSwitch<Operation *>(op)
      .Case<memref::LoadOp, memref::StoreOp, memref::AtomicRMWOp,
            memref::GenericAtomicRMWOp>([&](auto access) {
        touch(op, access.getMemref(), at(access.getIndices()),
              !isa<memref::LoadOp>(op));
      })
      .Case<affine::AffineLoadOp, affine::AffineStoreOp>([&](auto access) {
        Place place{Form::Indices, {}};
        for (AffineExpr index :
             model.get(access.getAffineMap(), access.getMapOperands()))
          place.location.push_back(index.isPureAffine() ? index
                                                        : model.makeUnknown());
        touch(op, access.getMemref(), place, writes());
      })
      .Case<vector::LoadOp, vector::StoreOp, vector::MaskedLoadOp,
            vector::MaskedStoreOp>([&](auto access) {
        touch(op, access.getBase(),
              atVector(access.getBase(), access.getIndices(),
                       access.getVectorType()),
              writes());
      })
      .Case<vector::TransferReadOp, vector::TransferWriteOp>([&](auto access) {
        if (isa<MemRefType>(access.getShapedType()))
          touch(op, access.getBase(), atTransfer(access), writes());
      })
      .Default([&](Operation *) {
        touchDeclared(op);
        for (Region &region : op->getRegions())
          visit(region);
      });
}

void heddle::findAccesses(Operation *op, IndexModel &model,
                          EffectAnalysis &effects,
                          std::vector<Access> &accesses) {
  Finder{model, effects, accesses}.visit(op);
}
