// Parallel loops with nothing in them to share among threads.

#include "Analysis/Aliasing.h"
#include "Strategies.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace heddle;

/// The loads and stores of adjacent elements in adjacent iterations, each with
/// the distance of its last index from the loop's.
using DenseOps = DenseMap<Operation *, int64_t>;

namespace {
class FlatLoop {
public:
  FlatLoop(KernelBuilder &builder, const Nest &nest, const Config &config)
      : builder(builder), nest(nest), config(config) {}
  void build();

private:
  void buildLanes(ArrayRef<Index> point, size_t laneDim, int64_t lanes,
                  Value ownTable);
  void buildStrips(int64_t lanes);
  void buildKernel(int64_t vectorLanes);

  KernelBuilder &builder;
  const Nest &nest;
  const Config &config;
  std::optional<Table> table =
      config.strategy == Strategy::Table ? Table::find(nest) : std::nullopt;
  DenseOps dense;
};
} // namespace

/// The buffer and indices of a load or store, or a null buffer.
static std::pair<Value, ValueRange> getPlace(Operation *op) {
  using Place = std::pair<Value, ValueRange>;
  return llvm::TypeSwitch<Operation *, Place>(op)
      .Case<memref::LoadOp, memref::StoreOp>([](auto access) {
        return Place(access.getMemref(), access.getIndices());
      })
      .Default(Place());
}

static std::optional<int64_t> findDistance(Value index, Value iv) {
  Operation *op = index.getDefiningOp();
  if (!isa_and_present<arith::AddIOp, arith::SubIOp>(op) ||
      op->getOperand(0) != iv)
    return index == iv ? std::optional<int64_t>(0) : std::nullopt;
  std::optional<int64_t> distance = getConstantIntValue(op->getOperand(1));
  if (!distance || !llvm::isInt<16>(*distance))
    return std::nullopt;
  return isa<arith::SubIOp>(op) ? -*distance : *distance;
}

/// Whether `op` is a load beside one at the loop's own index, whose vector it
/// can use.
static bool hasCentre(Operation *op, const DenseOps &dense) {
  auto [buffer, indices] = getPlace(op);
  return isa<memref::LoadOp>(op) &&
         llvm::any_of(dense, [buffer = buffer,
                              indices = indices](const auto &other) {
           auto [otherBuffer, otherIndices] = getPlace(other.first);
           return other.second == 0 && otherBuffer == buffer &&
                  llvm::equal(indices.drop_back(), otherIndices.drop_back());
         });
}

static int64_t planVectors(const Nest &nest, Assumptions &assumptions,
                           int64_t lanes, DenseOps &dense) {
  const Nest::Range &range = nest.ranges.back();
  DenseSet<Value> varying = {range.iv};
  auto varies = [&](Value value) { return varying.contains(value); };
  for (Operation *op : nest.ops) {
    if (op->getNumRegions() != 0)
      return 1;
    if (!onlyReads(op) || llvm::any_of(op->getOperands(), varies))
      varying.insert_range(op->getResults());
    auto [buffer, indices] = getPlace(op);
    if (!buffer || llvm::none_of(indices, [&](Value index) {
          return followsFrom(index, range.iv);
        }))
      continue;
    // Lanes would spread any other regular access further over memory.
    std::optional<int64_t> distance = findDistance(indices.back(), range.iv);
    if (!distance || llvm::any_of(indices.drop_back(), varies) ||
        !hasDenseRows(buffer) ||
        llvm::any_of(nest.ops, [&, buffer = buffer](Operation *inside) {
          return inside == buffer.getDefiningOp();
        }))
      return 1;
    dense[op] = *distance;
    lanes = std::min(lanes, getVectorLength(getElementTypeOrSelf(buffer),
                                            assumptions.getTarget()));
  }
  if (dense.empty() || !range.step.is(1) || !range.first.isStatic() ||
      range.first.constant < 0 ||
      range.trips.isAtMost((range.first.isMultipleOf(lanes) ? 1 : 2) * lanes -
                           1) ||
      llvm::any_of(
          dense,
          [&](const auto &one) {
            return one.second % lanes != 0 && !hasCentre(one.first, dense);
          }))
    return 1;
  Assumptions own = assumptions.fork();
  for (Operation *op : nest.ops)
    if (dense.contains(op))
      own.addAligned(getPlace(op).first, lanes);
  if (own.isRefuted())
    return 1;
  assumptions.add(own);
  return lanes;
}

int64_t heddle::planFlatLoop(const Nest &nest, Assumptions &assumptions,
                             int64_t most) {
  DenseOps dense;
  return planVectors(nest, assumptions, most, dense);
}

/// Loads the lanes from `at` on, which is `distance` past an aligned vector.
static Lanes loadShifted(KernelBuilder &builder, Value buffer,
                         SmallVector<Index> at, int64_t distance,
                         int64_t lanes) {
  Index centre = at.back() - distance;
  at.back() = centre;
  Lanes whole = loadLanes(builder, buffer, at, lanes);
  Values values;
  for (int64_t lane = distance; lane < distance + lanes; ++lane) {
    at.back() = centre + lane;
    values.push_back(lane >= 0 && lane < lanes ? whole.get(builder, lane)
                                               : builder.load(buffer, at));
  }
  return Lanes::apart(values);
}

/// Builds the iteration at `point` and the next ones along `laneDim`, op by op.
void FlatLoop::buildLanes(ArrayRef<Index> point, size_t laneDim, int64_t lanes,
                          Value ownTable) {
  DenseMap<Value, Lanes> known;
  for (auto [dim, range, index] : llvm::enumerate(nest.ranges, point))
    known[range.iv] = Lanes::ramp(builder, range.first + index * range.step,
                                  range.step, dim == laneDim ? lanes : 1);
  if (ownTable)
    known[table->buffer] = Lanes::uniform(ownTable);
  auto get = [&](Value value) {
    return known.lookup_or(value, Lanes::uniform(value));
  };
  Location loopLoc = builder.getLoc();
  for (Operation *op : nest.ops) {
    builder.setLoc(op->getLoc());
    if (lanes == 1 || laneDim + 1 != point.size() || !dense.contains(op)) {
      for (auto [result, built] :
           llvm::zip(op->getResults(),
                     spread(builder, op,
                            llvm::map_to_vector(getInputs(op), get), lanes)))
        known[result] = built;
      continue;
    }
    auto [buffer, indices] = getPlace(op);
    SmallVector<Index> at = llvm::map_to_vector(indices, [&](Value index) {
      return builder.wrap(get(index).get(builder, 0));
    });
    if (int64_t distance = dense.at(op); distance % lanes != 0)
      known[op->getResult(0)] =
          loadShifted(builder, buffer, at, distance, lanes);
    else if (isa<memref::LoadOp>(op))
      known[op->getResult(0)] = loadLanes(builder, buffer, at, lanes);
    else
      storeLanes(builder, get(op->getOperand(0)), buffer, at, lanes);
  }
  builder.setLoc(loopLoc);
}

/// Gives each thread some rows of one aligned vector, which at either end of
/// the loop may be only partly in it.
void FlatLoop::buildStrips(int64_t lanes) {
  SmallVector<Index> trips = nest.getTrips(), items = trips;
  size_t last = trips.size() - 1;
  int64_t shift = nest.ranges.back().first.constant % lanes,
          rows = config.tile[0];
  items.back() = divideUp(trips.back() + shift, lanes);
  if (rows > 1)
    items[last - 1] = divideUp(trips[last - 1], rows);
  builder.forEachItem(
      multiply(items), config.getThreads(builder.target), [&](Index item) {
        SmallVector<Index> point = delinearize(item, items);
        Index first = point.back() * lanes - shift,
              top = rows > 1 ? point[last - 1] * rows : 0;
        auto buildRow = [&](Index row, Index column, int64_t count) {
          if (rows > 1)
            point[last - 1] = top + row;
          point.back() = column;
          buildLanes(point, last, count, nullptr);
        };
        // Not negative exactly if the whole strip is inside.
        Index room = minimum(first, trips.back() - first - lanes);
        if (rows > 1)
          room = minimum(room, trips[last - 1] - top - rows);
        builder.when(
            builder.isBelow(room, INT64_MAX),
            [&] {
              for (int64_t row = 0; row < rows; ++row)
                buildRow(row, first, lanes);
            },
            [&] {
              for (int64_t lane = 0; lane < lanes; ++lane)
                builder.when(builder.isBelow(first + lane, trips.back()), [&] {
                  for (int64_t row = 0; row < rows; ++row)
                    builder.when(
                        row == 0 ? nullptr
                                 : builder.isBelow(top + row, trips[last - 1]),
                        [&] { buildRow(row, first + lane, 1); });
                });
            });
      });
}

void FlatLoop::buildKernel(int64_t vectorLanes) {
  if (vectorLanes > 1 && (config.tile[0] > 1 ||
                          !nest.ranges.back().first.isMultipleOf(vectorLanes)))
    return table ? buildKernel(1) : buildStrips(vectorLanes);
  SmallVector<Index> trips = nest.getTrips(), items = trips;
  size_t laneDim = trips.size() - 1;
  int64_t lanes = vectorLanes, warpSize = builder.target.warpSize;
  if (config.tile[0] > 1)
    std::tie(laneDim, lanes) = std::pair(laneDim - 1, config.tile[0]);
  Runs runs(trips[laneDim], lanes, !trips[laneDim].isMultipleOf(lanes));
  items[laneDim] = runs.items;
  // Warps start at multiples of their size, as the rows of buffers tend to.
  const Nest::Range &fastest = nest.ranges.back();
  int64_t shift = 0;
  bool isPadded = vectorLanes == 1 && fastest.step.is(1) &&
                  fastest.first.isStatic() && fastest.first.constant != 0 &&
                  !fastest.trips.isAtMost(2 * warpSize - 3);
  if (isPadded) {
    shift = llvm::mod(fastest.first.constant, warpSize);
    items.back() = divideUp(trips.back() + shift, warpSize) * warpSize;
  }

  auto buildItem = [&](Index item, Value ownTable) {
    SmallVector<Index> point = delinearize(item, items);
    point.back() = point.back() - shift;
    auto buildFrom = [&](Index first, int64_t count) {
      point[laneDim] = first;
      buildLanes(point, laneDim, count, ownTable);
    };
    builder.when(isPadded ? builder.isBelow(point.back(), trips.back())
                          : nullptr,
                 [&] { runs.build(builder, point[laneDim], buildFrom); });
  };
  if (table)
    return table->build(builder, config, multiply(items), buildItem);
  builder.forEachItem(multiply(items), config.getThreads(builder.target),
                      [&](Index item) { buildItem(item, nullptr); });
}

void FlatLoop::build() {
  Assumptions assumptions(builder);
  int64_t lanes = planVectors(nest, assumptions, config.vector, dense);
  assumptions.choose([&] { buildKernel(lanes); }, [&] { buildKernel(1); });
}

void heddle::buildFlatLoop(KernelBuilder &builder, const Nest &nest,
                           const Config &config) {
  FlatLoop(builder, nest, config).build();
}
