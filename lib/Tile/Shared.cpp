#include "Tile/Shared.h"
#include "Analysis/Aliasing.h"
#include "heddle/Analysis/Access.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace heddle;

Value heddle::roundToTf32(KernelBuilder &builder, Value value) {
  return NVVM::ConvertFloatToTF32Op::create(builder, builder.getI32Type(),
                                            value, NVVM::FPRoundingMode::RNA);
}

Value SharedMemory::getView(MemRefType type, Index begin, ValueRange sizes) {
  type = MemRefType::Builder(type).setMemorySpace(
      arena.getType().getMemorySpace());
  return memref::ViewOp::create(builder, type, arena, builder.toValue(begin),
                                sizes);
}

SharedTile SharedMemory::allocate(MemRefType type, int64_t bytes,
                                  ValueRange sizes, int64_t alignment) {
  // With whole lines of the banks, a swizzle holds wherever its tile lies.
  bytes = llvm::alignTo(std::max<int64_t>(bytes, 1),
                        builder.target.banks * builder.target.bankBytes);
  int64_t begin = 0;
  for (auto [first, end] : taken)
    if (first < begin + bytes)
      begin = llvm::alignTo(end, alignment);
  arena.setAlignment(
      std::max<int64_t>(arena.getAlignment().value_or(1), alignment));
  peak = std::max(peak, taken[begin] = begin + bytes);
  return {getView(type, begin, sizes), {}, begin, begin + bytes};
}

SharedTile SharedMemory::allocate(const Panels &panels, Type element,
                                  int64_t copies) {
  SharedTile tile =
      allocate(MemRefType::get(panels.offsets.size() * copies, element),
               panels.size * panels.count * copies, {}, Panels::kAlignment);
  tile.offsets = panels.offsets;
  return tile;
}

SharedTile SharedMemory::allocate(const Shape &shape, Type element,
                                  std::optional<unsigned> dim,
                                  ArrayRef<std::pair<Layout, bool>> layouts,
                                  int64_t copies) {
  int64_t bytes = getElementBytes(element),
          points = shape.countPoints() * copies;
  SharedTile tile = allocate(MemRefType::get(points, element), points * bytes);
  const Target &target = builder.target;
  int64_t least = INT64_MAX;
  for (unsigned fastest = 0; fastest < std::max<size_t>(shape.sizes.size(), 1);
       ++fastest) {
    if (dim && dim != fastest)
      continue;
    BitMap plain = orderBy(shape, fastest);
    SmallVector<Transfer> transfers;
    for (const auto &[layout, mayUseMatrices] : layouts)
      transfers.emplace_back(layout, plain, bytes, mayUseMatrices, target);
    BitMap offsets = swizzle(plain, transfers, bytes, target);
    // The instructions, and the passes over the banks, for the whole tile.
    int64_t cost = 0;
    for (const Transfer &one : transfers)
      cost += points / one.within.size() *
              (1 + one.countConflicts(offsets, bytes, target) *
                       llvm::divideCeilSigned(one.within.size() * bytes,
                                              target.bankBytes));
    if (cost <= least)
      std::tie(least, tile.offsets) = std::tie(cost, offsets);
  }
  return tile;
}

Value SharedMemory::getWord(int64_t number) {
  return arith::ConstantIntOp::create(builder, number, 32);
}

Value SharedMemory::apply(const BitMap &map, Value who) {
  OpBuilder::InsertionGuard guard(builder);
  if (who == thread) {
    if (auto found = images.find(map.images); found != images.end())
      return found->second;
    builder.setInsertionPointAfter(prologue);
  }
  // Bits that move equally far move together.
  std::map<int, uint32_t> masks;
  for (auto [from, image] : llvm::enumerate(map.images))
    for (uint32_t rest = image; rest != 0; rest &= rest - 1)
      masks[llvm::countr_zero(rest) - static_cast<int>(from)] |= uint32_t{1}
                                                                 << from;
  Value result = getWord(0);
  for (auto [shift, mask] : masks) {
    Value part = arith::AndIOp::create(builder, who, getWord(mask));
    part = shift < 0
               ? builder.createOrFold<arith::ShRUIOp>(part, getWord(-shift))
               : builder.createOrFold<arith::ShLIOp>(part, getWord(shift));
    result = builder.createOrFold<arith::XOrIOp>(part, result);
  }
  if (who == thread) {
    prologue = builder.getInsertionPoint() == builder.getBlock()->end()
                   ? &builder.getBlock()->back()
                   : builder.getInsertionPoint()->getPrevNode();
    images[map.images] = result;
  }
  return result;
}

Index SharedMemory::locate(const SharedTile &tile, const BitMap &threads,
                           Value who, uint32_t element) {
  BitMap own = threads.then(tile.offsets);
  // Bits that no thread changes are added, and so become an instruction's
  // offset.
  uint32_t offset = tile.offsets(element), flips = offset & own.getSupport();
  Value place =
      builder.createOrFold<arith::XOrIOp>(apply(own, who), getWord(flips));
  if (tile.start)
    place = arith::AddIOp::create(builder, place, tile.start,
                                  arith::IntegerOverflowFlags::nuw |
                                      arith::IntegerOverflowFlags::nsw);
  return builder.wrap(builder.createOrFold<arith::IndexCastUIOp>(
             builder.getIndexType(), place)) +
         (offset ^ flips);
}

Fragment SharedMemory::load(const SharedTile &tile, const Layout &layout,
                            Value who, uint32_t base, bool mayUseMatrices) {
  Type element = getElementTypeOrSelf(tile.view);
  int64_t bytes = getElementBytes(element);
  Transfer transfer(layout, tile.offsets, bytes, mayUseMatrices,
                    builder.target);
  Fragment fragment{transfer.within, {}, base};
  fragment.registers.images.append(transfer.across.images);
  int64_t count = transfer.within.size(),
          perWord = builder.target.bankBytes / bytes;
  for (uint32_t number = 0; number < transfer.across.size(); ++number) {
    Index place =
        locate(tile, transfer.addresses, who, base ^ transfer.across(number));
    if (transfer.form == Transfer::Form::Vectors) {
      Lanes lanes = loadLanes(builder, tile.view, place, count);
      for (int64_t lane = 0; lane < count; ++lane)
        fragment.values.push_back(lanes.get(builder, lane));
      continue;
    }
    Value words = nvgpu::LdMatrixOp::create(
        builder, VectorType::get({count / perWord, perWord}, element),
        tile.view, builder.toValue(place),
        transfer.form == Transfer::Form::TransposedMatrices, count / perWord);
    for (int64_t word = 0; word < count / perWord; ++word)
      llvm::append_range(
          fragment.values,
          vector::ToElementsOp::create(
              builder, vector::ExtractOp::create(builder, words, word))
              .getElements());
  }
  return fragment;
}

void SharedMemory::store(const SharedTile &tile, const BitMap &threads,
                         Value who, Fragment fragment) {
  for (Value &value : fragment.values)
    if (tile.rounds)
      value = arith::BitcastOp::create(builder, value.getType(),
                                       roundToTf32(builder, value));
  Transfer transfer({fragment.registers, threads}, tile.offsets,
                    getElementBytes(getElementTypeOrSelf(tile.view)),
                    /*mayUseMatrices=*/false, builder.target);
  for (uint32_t number = 0; number < transfer.across.size(); ++number) {
    uint32_t first = fragment.base ^ transfer.across(number);
    Values run;
    for (uint32_t lane = 0; lane < transfer.within.size(); ++lane)
      run.push_back(fragment[first ^ transfer.within(lane)]);
    storeLanes(builder, Lanes::apart(run), tile.view,
               locate(tile, threads, who, first), transfer.within.size());
  }
}

Value SharedMemory::isOwner(const Layout &layout) {
  if (layout.getSpareBits() == 0)
    return nullptr;
  Value spare =
      arith::AndIOp::create(builder, thread, getWord(layout.getSpareBits()));
  return arith::CmpIOp::create(builder, arith::CmpIPredicate::eq, spare,
                               getWord(0));
}

bool heddle::conflict(ArrayRef<Footprint> first, ArrayRef<Footprint> second) {
  for (const Footprint &a : first)
    for (const Footprint &b : second)
      if ((a.writes || b.writes) &&
          (a.buffer && b.buffer
               ? findOverlap(a.buffer, b.buffer) != Overlap::None
               : a.begin < b.end && b.begin < a.end))
        return true;
  return false;
}

void Fences::prepare(ArrayRef<Footprint> footprints) {
  if (conflict(state.pending, footprints))
    buildBarrier();
  record(footprints);
}

void Fences::record(ArrayRef<Footprint> footprints) {
  llvm::append_range(state.pending, footprints);
  for (SmallVector<Footprint> *head : state.heads)
    llvm::append_range(*head, footprints);
}

void Fences::buildBarrier() {
  // `wgmma` and bulk stores see what threads have stored only after this.
  if (program.hasWarpgroups())
    NVVM::FenceProxyOp::create(
        builder, NVVM::ProxyKind::async_shared,
        builder.getAttr<NVVM::SharedSpaceAttr>(NVVM::SharedSpace::shared_cta));
  if (program.countProducers() == 0) {
    gpu::BarrierOp::create(builder);
  } else {
    Value id = arith::ConstantIntOp::create(builder, 1, 32);
    NVVM::BarrierOp::create(
        builder, TypeRange(), id,
        arith::ConstantIntOp::create(builder, program.threads, 32), nullptr,
        Value());
  }
  state = {};
}

void Fences::inRegion(bool repeats, function_ref<void()> body) {
  State before = state;
  SmallVector<Footprint> head;
  if (repeats)
    state.heads.push_back(&head);
  body();
  if (conflict(state.pending, head))
    buildBarrier();
  // The region may be skipped.
  for (const Footprint &earlier : before.pending)
    if (!llvm::is_contained(state.pending, earlier))
      state.pending.push_back(earlier);
  state.heads = before.heads;
}
