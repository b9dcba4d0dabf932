// Builds a thread's part of a product or of a reduction.

#include "Tile/Threads.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace heddle;

/// Multiply-adds are unrolled over this many steps of the sum.
static constexpr int64_t kUnrolledSteps = 16;

Values heddle::pack(KernelBuilder &builder, ArrayRef<Value> elements,
                    int64_t bytes) {
  Values words;
  Type word = builder.getI32Type(), type = elements.front().getType();
  for (int64_t count = 4 / bytes; !elements.empty();
       elements = elements.drop_front(count)) {
    if (type.isF32()) {
      words.push_back(roundToTf32(builder, elements.front()));
      continue;
    }
    Value vector = builder.createOrFold<vector::FromElementsOp>(
        VectorType::get(count, type), elements.take_front(count));
    if (type.isFloat(8))
      vector = arith::BitcastOp::create(
          builder, VectorType::get(count, builder.getI8Type()), vector);
    words.push_back(
        type.isF16() ? vector : LLVM::BitcastOp::create(builder, word, vector));
  }
  return words;
}

static void multiplyMatrices(ThreadBuilder &threads, const TileOp &op,
                             Fragment &sums) {
  using NVVM::MMATypes;
  KernelBuilder &builder = threads.builder;
  Instruction one(op.shape, op.matrixBytes);
  const TileUse &left = op.getFactor(/*isRight=*/false),
                &right = op.getFactor(/*isRight=*/true),
                &total = op.uses.back();
  Type element = left.tile->getElementType();
  MMATypes kind = element.isF16()    ? MMATypes::f16
                  : element.isBF16() ? MMATypes::bf16
                  : element.isF32()  ? MMATypes::tf32
                                     : MMATypes::s8;
  uint32_t each = one.sums.registers.size();
  auto type = LLVM::LLVMStructType::getLiteral(
      builder.getContext(),
      SmallVector<Type>(each, total.tile->getElementType()));
  const BitMap &repeats = op.layout.value().registers;

  for (int64_t step = 0; step < op.shape.sizes[2]; step += one.depth) {
    uint32_t depth = op.shape.embed(2)(step);
    Fragment rows = threads.read(op, left, left.access(depth)),
             columns = threads.read(op, right, right.access(depth));
    DenseMap<std::pair<const TileUse *, uint32_t>, Values> packed;
    for (uint32_t first = 0; first < repeats.size(); first += each) {
      auto gather = [&](Fragment &fragment, const TileUse &use,
                        const Layout &layout) {
        Values elements;
        for (uint32_t number = 0; number < layout.registers.size(); ++number)
          elements.push_back(fragment[use.access(repeats(first) ^ depth ^
                                                 layout.registers(number))]);
        return elements;
      };
      auto getOperand = [&](Fragment &fragment, const TileUse &use,
                            const Layout &layout) {
        Values &words = packed[{&use, use.access(repeats(first))}];
        return words.empty()
                   ? words = pack(builder, gather(fragment, use, layout),
                                  op.matrixBytes)
                   : words;
      };
      Values a = getOperand(rows, left, one.left),
             b = getOperand(columns, right, one.right);
      Value results = NVVM::MmaOp::create(
          builder, type, a, b, gather(sums, total, one.sums),
          ArrayRef<int64_t>{16, 8, one.depth}, std::nullopt,
          element.isInteger() ? std::optional(NVVM::MMAIntOverflow::wrapped)
                              : std::nullopt,
          std::array{kind, kind},
          std::array{NVVM::MMALayout::row, NVVM::MMALayout::col});
      for (uint32_t number = 0; number < each; ++number)
        sums[total.access(repeats(first + number))] =
            LLVM::ExtractValueOp::create(builder, results, number);
    }
  }
}

/// Runs the body of `op` for a thread's sums, a row of them at a time.
static void multiplyScalars(ThreadBuilder &threads, const TileOp &op,
                            Fragment &sums) {
  KernelBuilder &builder = threads.builder;
  Block &body = *cast<linalg::GenericOp>(op.op).getBody();
  const TileUse &total = op.uses.back();
  BitMap rows, columns, steps = op.shape.embed(2);
  for (uint32_t image : op.layout.value().registers.images)
    ((image & op.shape.embed(0).getSupport()) != 0 ? rows : columns)
        .images.push_back(image);
  int64_t width = columns.size(),
          unrolled = std::min<int64_t>(kUnrolledSteps, steps.size()),
          each = std::min<int64_t>(4, unrolled);
  auto gather = [&](Fragment &fragment, const TileUse &use, uint32_t first) {
    Values values;
    for (uint32_t column = 0;
         column < (use.access(columns.getSupport()) == 0 ? 1 : width); ++column)
      values.push_back(fragment[use.access(first ^ columns(column))]);
    return Lanes::packed(
        Lanes::apart(values).pack(builder, static_cast<int64_t>(values.size())),
        static_cast<int64_t>(values.size()));
  };
  auto addStep = [&](MutableArrayRef<Fragment> inputs, uint32_t point,
                     Value sum) {
    DenseMap<Value, Lanes> known = {
        {body.getArguments().back(), Lanes::packed(sum, width)}};
    for (auto [argument, input, use] :
         llvm::zip(body.getArguments(), inputs, op.uses))
      known[argument] = gather(input, use, point);
    auto get = [&](Value value) {
      return known.contains(value)
                 ? known.at(value)
                 : Lanes::uniform(threads.values.lookupOrDefault(value));
    };
    for (Operation &nested : body.without_terminator())
      for (auto [result, built] : llvm::zip(
               nested.getResults(),
               spread(builder, &nested,
                      llvm::map_to_vector(getInputs(&nested), get), width)))
        known[result] = built;
    return get(body.getTerminator()->getOperand(0)).pack(builder, width);
  };

  Values totals;
  for (uint32_t row = 0; row < rows.size(); ++row)
    totals.push_back(gather(sums, total, rows(row)).pack(builder, width));
  // The passes of the loop count as further bits of the thread's number.
  int64_t size = threads.program.threads;
  totals = builder.loop(
      0, size * steps.size() / unrolled, size, totals,
      [&](Index pass, ValueRange carried) {
        Value who = pass.isStatic()
                        ? threads.thread
                        : arith::OrIOp::create(
                              builder, threads.thread,
                              arith::IndexCastUIOp::create(
                                  builder, builder.getI32Type(), pass.value));
        Values next(carried);
        for (int64_t first = 0; first < unrolled; first += each) {
          SmallVector<Fragment> inputs;
          for (const TileUse &use : ArrayRef(op.uses).drop_back()) {
            Layout layout = op.getLayout(use);
            llvm::append_range(layout.threads.images,
                               llvm::drop_begin(steps.then(use.access).images,
                                                llvm::Log2_64(unrolled)));
            inputs.push_back(threads.shared.load(threads.places.at(use.tile),
                                                 layout, who,
                                                 use.access(steps(first))));
          }
          for (int64_t step = first; step < first + each; ++step)
            for (auto [row, sum] : llvm::enumerate(next))
              sum = addStep(inputs, rows(row) ^ steps(step), sum);
        }
        return next;
      });
  for (auto [row, sum] : llvm::enumerate(totals))
    for (uint32_t column = 0; column < width; ++column)
      sums[total.access(rows(row) ^ columns(column))] =
          Lanes::packed(sum, width).get(builder, column);
}

void heddle::buildProduct(ThreadBuilder &threads, const TileOp &op) {
  Fragment sums = threads.read(op, op.uses.back());
  (op.isForWarpgroups    ? multiplyByWarpgroups
   : op.matrixBytes != 0 ? multiplyMatrices
                         : multiplyScalars)(threads, op, sums);
  threads.write(op, op.uses.back(), sums);
}

static Value exchange(KernelBuilder &builder, Value value, int32_t distance) {
  Type type = value.getType();
  if (type.isIndex())
    value = arith::IndexCastOp::create(builder, builder.getI64Type(), value);
  value = gpu::ShuffleOp::create(builder, value, distance,
                                 builder.target.warpSize, gpu::ShuffleMode::XOR)
              .getShuffleResult();
  return type.isIndex() ? arith::IndexCastOp::create(builder, type, value)
                        : value;
}

/// Combines within each thread, then among lanes, and then among warps.
void heddle::buildReduction(ThreadBuilder &threads, const TileOp &op) {
  KernelBuilder &builder = threads.builder;
  Combiner combiner = op.getCombiner();
  const TileUse &source = op.uses.front(), &total = op.uses.back();
  const Layout &layout = op.layout.value();
  Layout result = op.getLayout(total);
  auto fold = [&](const BitMap &registers, const BitMap &toTotal,
                  function_ref<Value(uint32_t)> get) {
    Fragment totals{result.registers, Values(result.registers.size())};
    for (uint32_t number = 0; number < registers.size(); ++number) {
      Value &sum = totals[toTotal(registers(number))],
            term = get(registers(number));
      sum = sum ? combiner.combine(builder, sum, term) : term;
    }
    return totals;
  };
  Fragment terms = threads.read(op, source);
  Fragment totals = fold(layout.registers, total.access, [&](uint32_t point) {
    return terms[source.access(point)];
  });

  // Each warp's part goes to a copy of the totals of its own.
  Layout written = result, all = result;
  unsigned bits = total.tile->shape.countBits();
  Shape parts{{total.tile->shape.countPoints()}};
  for (auto [bit, image] : llvm::enumerate(layout.threads.images)) {
    if (image == 0 || total.access(image) != 0)
      continue;
    if (int32_t distance = 1 << bit; distance < builder.target.warpSize) {
      for (Value &sum : totals.values)
        sum = combiner.combine(builder, sum, exchange(builder, sum, distance));
      continue;
    }
    all.registers.images.push_back(written.threads.images[bit] =
                                       parts.sizes.front());
    parts.sizes.front() *= 2;
  }
  if (parts.countBits() != bits) {
    SharedMemory &shared = threads.shared;
    SharedTile place = shared.allocate(parts, combiner.getType(), 0, {});
    threads.fences.prepare(place.getFootprint(/*writes=*/true));
    builder.when(shared.isOwner(written), [&] {
      shared.store(place, written.threads, threads.thread, totals);
    });
    threads.fences.prepare(place.getFootprint(/*writes=*/false));
    Fragment loaded = shared.load(place, all, threads.thread);
    totals = fold(all.registers, BitMap::identity(bits),
                  [&](uint32_t element) { return loaded[element]; });
    shared.release(place);
  }

  Fragment old = threads.read(op, total);
  for (auto [number, sum] : llvm::enumerate(totals.values))
    sum = combiner.combine(builder, old[totals.registers(number)], sum);
  threads.write(op, total, totals);
}
