// Configurations of the strategies that build tile programs.

#include "Schedule/Emit/Tiles.h"
#include "Schedule/Config/Candidates.h"
#include "heddle/Analysis/Access.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace heddle;

/// A slice of a contraction's sum has at least this many steps.
static constexpr int64_t kMinSliceSteps = 128, kMaxSumSlices = 128;
static constexpr int64_t kMinSliceKeys = 256;
/// No side of a tile is shorter, or longer.
static constexpr int64_t kMinSide = 16, kMaxSide = 256;

static int64_t getBytes(Value value) {
  return getElementBytes(value.getType());
}

/// `tiles` are the elements of each tile, and `bytes` all their shared memory.
static std::string findTileObstacle(const Config &config,
                                    ArrayRef<int64_t> tiles, int64_t bytes,
                                    const Target &target) {
  if (!llvm::all_of(config.tile, [](int64_t size) {
        return llvm::isPowerOf2_64(size) && size >= kMinSide / 2 &&
               size <= kMaxSide;
      }))
    return llvm::formatv(
        "a tile's sizes must be powers of two, from {0} to {1}", kMinSide / 2,
        kMaxSide);
  int64_t largest = *llvm::max_element(tiles),
          threads = config.getThreads(target);
  if (largest > std::min(kMaxTilePoints, threads * kMaxPointsPerThread))
    return llvm::formatv("{0} threads cannot hold a tile of {1} elements",
                         threads, largest);
  if (bytes > target.maxWorkgroupBytes)
    return llvm::formatv("its tiles take {0} bytes of shared memory, and {1} "
                         "has {2}; use fewer stages",
                         bytes, target.name, target.maxWorkgroupBytes);
  return "";
}

std::string heddle::findContractionObstacle(const Config &config,
                                            const Kernel &kernel,
                                            const Target &target) {
  Contraction shape = Contraction::match(kernel).value();
  int64_t rows = config.tile[0], columns = config.tile[1],
          depth = config.tile[2];
  int64_t slabs = depth * (rows * getBytes(shape.operands[0].value) +
                           columns * getBytes(shape.operands[1].value));
  int64_t words = llvm::divideCeil(
      getElementBytes(kernel.reductions.front().second.combiner.getType()),
      target.bankBytes);
  return findTileObstacle(
      config, {rows * columns * words, rows * depth, columns * depth},
      slabs * config.stages, target);
}

/// Adds the best candidate with a stage more or less, and split otherwise.
static void addNeighbours(Candidates &list,
                          function_ref<bool(const Config &)> fits) {
  if (list.empty())
    return;
  SmallVector<Config> near(4, list.front());
  ++near[0].stages;
  --near[1].stages;
  near[2].splits /= 2;
  near[3].splits *= list.front().splits > 1 ? 2 : 0;
  for (const Config &config : near)
    if (config.stages > 1 && config.splits != 0 && fits(config))
      list.push_back(config);
}

Candidates heddle::listContractions(const Kernel &kernel,
                                    const Target &target) {
  std::optional<Contraction> shape = Contraction::match(kernel);
  if (!shape)
    return {};
  struct Tile {
    /// The depth is in bytes for matrix instructions.
    int64_t rows, columns, depth, threads;
  };
  static constexpr std::array<Tile, 9> forScalars = {{{128, 128, 16, 256},
                                                      {64, 64, 16, 256},
                                                      {32, 64, 16, 128},
                                                      {64, 32, 16, 128},
                                                      {32, 32, 16, 64},
                                                      {16, 64, 16, 64},
                                                      {64, 16, 16, 64},
                                                      {16, 32, 16, 32},
                                                      {32, 16, 16, 32}}};
  static constexpr std::array<Tile, 10> forMatrices = {{{128, 256, 128, 256},
                                                        {128, 128, 64, 128},
                                                        {64, 64, 128, 128},
                                                        {32, 64, 128, 128},
                                                        {64, 32, 128, 128},
                                                        {32, 32, 128, 64},
                                                        {16, 64, 256, 128},
                                                        {64, 16, 256, 128},
                                                        {16, 32, 128, 64},
                                                        {32, 16, 128, 64}}};
  static constexpr std::array<Tile, 5> forWarpgroups = {{{128, 256, 128, 256},
                                                         {128, 128, 128, 256},
                                                         {256, 128, 128, 256},
                                                         {64, 128, 128, 128},
                                                         {128, 64, 128, 256}}};
  const Reduction &sum = kernel.reductions.front().second;
  int64_t matrixBytes = findMatrixBytes(sum.term, sum.combiner, target);
  int64_t narrowest = std::min(getBytes(shape->operands[0].value),
                               getBytes(shape->operands[1].value));
  Index m = kernel.getVolume(shape->operands[0].dims),
        n = kernel.getVolume(shape->operands[1].dims),
        length = kernel.getLength();
  bool isWide = getElementBytes(sum.combiner.getType()) > target.bankBytes;

  SmallVector<Tile> tiles(matrixBytes != 0 ? ArrayRef<Tile>(forMatrices)
                                           : forScalars);
  bool isForWarpgroups = matrixBytes != 0 && target.hasWarpgroupInstructions;
  if (isForWarpgroups) {
    tiles.erase(tiles.begin(), tiles.begin() + 2);
    tiles.insert(tiles.begin(), forWarpgroups.begin(), forWarpgroups.end());
  }
  // Bulk copies need more stages than threads that take turns with another
  // block.
  bool isPlain =
      isForWarpgroups && kernel.reductionDims.size() == 1 &&
      llvm::all_of(shape->operands, [&](const Contraction::Operand &operand) {
        return operand.dims.size() == 1 && kernel.loads.contains(operand.value);
      });
  // Those of fp8 have a second set of sums.
  bool isShort =
      isForWarpgroups && shape->operands[0].value.getType().isFloat(8);

  // Large tiles reuse more, but must be mostly full and enough to go round.
  Candidates list, others;
  for (auto [high, wide, deep, threads] : tiles) {
    int64_t depth = deep / std::max<int64_t>(matrixBytes, 1);
    while (depth * narrowest > target.sectorBytes && matrixBytes != 0 &&
           length.isAtMost(depth / 2))
      depth /= 2;
    Index blocks =
        kernel.getVolume(shape->batch) * divideUp(m, high) * divideUp(n, wide);
    bool isLarge = high * wide > 64 * int64_t{64};
    int64_t splits = 1;
    while (!isLarge && length.isStatic() && splits < kMaxSumSlices &&
           blocks.isAtMost(target.cores / (2 * splits)) &&
           length.constant >=
               2 * splits * (matrixBytes != 0 ? 2 : 1) * kMinSliceSteps)
      splits *= 2;
    Config config{Strategy::Contraction,         {high, wide, depth},
                  threads / target.warpSize,     target.vectorBytes / narrowest,
                  target.hasAsyncCopies ? 3 : 2, splits};
    if (isPlain && isLarge && high * wide < kMaxTilePoints)
      config.stages = 5;
    if (threads % target.warpSize != 0 ||
        (isShort && high * wide == kMaxTilePoints) ||
        !findContractionObstacle(config, kernel, target).empty())
      continue;
    bool suits =
        !(high > kMinSide && m.isAtMost(high / 2)) &&
        !(wide > kMinSide && n.isAtMost(wide / 2)) &&
        !(isLarge && (isWide || blocks.isAtMost(target.cores * 2 / 3))) &&
        // A core holds only one block of the largest.
        (high * wide < kMaxTilePoints ||
         (blocks.isStatic() &&
          blocks.constant >= (isPlain ? 1 : 4) * target.cores));
    if (suits)
      list.push_back(config);
    else
      others.insert(others.begin(), config);
  }
  list.append(others);
  addNeighbours(list, [&](const Config &config) {
    return findContractionObstacle(config, kernel, target).empty();
  });
  return list;
}

static bool usesMatrices(const AttentionKernel &kernel, const Target &target) {
  const Attention &shape = kernel.shape;
  return target.hasMatrixInstructions &&
         shape.queries.getType() == shape.keys.getType() &&
         getBytes(shape.keys) == 2 && getBytes(shape.values) == 2;
}

std::string heddle::findObstacle(const Config &config,
                                 const AttentionKernel &kernel,
                                 const Target &target) {
  const Attention &shape = kernel.shape;
  auto [depth, breadth] = kernel.getHeadSizes();
  int64_t queries = config.tile[0], keys = config.tile[1];
  // Unless each warp has whole rows, the scores may have to pass through shared
  // memory.
  bool passes = !usesMatrices(kernel, target) ||
                !target.hasWarpgroupInstructions ||
                queries < kMinSide * config.warps;
  int64_t bytes =
      queries * depth * getBytes(shape.queries) +
      config.stages * keys *
          (depth * getBytes(shape.keys) + breadth * getBytes(shape.values)) +
      queries * (passes * keys + 2 * config.warps) * target.bankBytes;
  return findTileObstacle(config,
                          {queries * std::max({keys, depth, breadth}),
                           keys * std::max(depth, breadth)},
                          bytes, target);
}

Candidates heddle::listCandidates(KernelBuilder &builder,
                                  const AttentionKernel &kernel) {
  const Target &target = builder.target;
  bool isFast = usesMatrices(kernel, target);
  int64_t head = std::max(kernel.getHeadSizes()[0], kernel.getHeadSizes()[1]);
  Index queries = kernel.sums.sizes[kernel.shape.query],
        keys = kernel.sums.sizes[kernel.shape.key];
  bool isForWarpgroups = isFast && target.hasWarpgroupInstructions;
  Candidates list, others;
  for (int64_t high = isFast ? 128 : 64; high >= kMinSide; high /= 2)
    for (int64_t wide = isForWarpgroups && high >= 64 ? 128
                        : isFast                      ? 64
                                                      : 32;
         wide >= kMinSide; wide /= 2) {
      // Each warp has whole rows, and no more than its registers hold.
      int64_t threads = isFast
                            ? 2 * (head <= 64 && !isForWarpgroups
                                       ? std::min<int64_t>(high, 64)
                                       : high)
                            : high * (head <= 128 && high > kMinSide ? 2 : 4);
      Config config{Strategy::Attention,
                    {high, wide},
                    std::max<int64_t>(threads / target.warpSize, 1),
                    target.vectorBytes / getBytes(kernel.shape.values),
                    isFast && head <= 64 ? 3 : 2};
      if (!findObstacle(config, kernel, target).empty())
        config.stages = 1;
      if (!findObstacle(config, kernel, target).empty())
        continue;
      Index blocks =
          kernel.sums.getVolume(kernel.shape.batch) * divideUp(queries, high);
      while (keys.isStatic() && config.splits < kMaxSumSlices &&
             blocks.isAtMost(target.cores / config.splits) &&
             keys.constant >= 2 * config.splits * kMinSliceKeys)
        config.splits *= 2;
      bool suits =
          config.stages > 1 &&
          !(high > kMinSide && queries.isAtMost(high / 2)) &&
          !(wide > kMinSide && keys.isAtMost(wide / 2)) &&
          !(high > 64 && blocks.isAtMost(target.cores)) &&
          wide * head <= 64 * config.getThreads(target) &&
          !(head > 128 && wide > (isForWarpgroups && high >= 64 ? 64 : 32));
      if (suits)
        list.push_back(config);
      else
        others.insert(others.begin(), config);
    }
  list.append(others);
  addNeighbours(list, [&](const Config &config) {
    return findObstacle(config, kernel, target).empty();
  });
  return list;
}
