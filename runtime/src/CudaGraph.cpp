#include "CudaGraph.h"
#include <algorithm>
#include <utility>

using namespace heddle::runtime;

namespace {
/// CUDA_KERNEL_NODE_PARAMS, of cuda.h.
struct Node {
  void *function = nullptr;
  std::array<unsigned, 3> grid = {}, block = {};
  unsigned dynamicBytes = 0;
  void **parameters = nullptr;
  std::array<void *, 3> unused = {};

  bool describe(const Launch &launch, const CudaGraph::Loader &load) {
    std::copy(launch.grid.begin(), launch.grid.end(), grid.begin());
    std::copy(launch.block.begin(), launch.block.end(), block.begin());
    dynamicBytes = static_cast<unsigned>(launch.dynamicBytes);
    parameters = launch.arguments;
    return load(launch, &function);
  }
};
} // namespace

void CudaGraph::destroy() {
  if (executable)
    driver.call("cuGraphExecDestroy", std::exchange(executable, nullptr));
  if (graph)
    driver.call("cuGraphDestroy", std::exchange(graph, nullptr));
  nodes.clear();
}

bool CudaGraph::suits(const Batch &batch) const {
  return batch.starts == known.starts &&
         std::all_of(batch.starts.begin(), batch.starts.end(), [&](size_t at) {
           return batch.words[at + KernelWord] == known.words[at + KernelWord];
         });
}

bool CudaGraph::build(Batch &batch, const Loader &load) {
  destroy();
  if (!driver.call("cuGraphCreate", &graph, 0U))
    return false;
  for (size_t start : batch.starts) {
    Node node;
    void *added = nullptr;
    if (!node.describe(Batch::read(&batch.words[start], pointers), load) ||
        !driver.call("cuGraphAddKernelNode_v2", &added, graph,
                     nodes.empty() ? nullptr : &nodes.back(),
                     size_t{!nodes.empty()}, &node))
      return false;
    nodes.push_back(added);
  }
  known = batch;
  return driver.call("cuGraphInstantiateWithFlags", &executable, graph, 0ULL);
}

bool CudaGraph::update(Batch &batch, const Loader &load) {
  if (batch.words == known.words)
    return true;
  for (size_t index = 0; index < nodes.size(); ++index) {
    int64_t *first = &batch.words[batch.starts[index]];
    int64_t *end = first + ParametersWord + first[CountWord];
    int64_t *old = &known.words[batch.starts[index]];
    if (std::equal(first, end, old))
      continue;
    Node node;
    if (!node.describe(Batch::read(first, pointers), load) ||
        !driver.call("cuGraphExecKernelNodeSetParams_v2", executable,
                     nodes[index], &node))
      return false;
    std::copy(first, end, old);
  }
  return true;
}

bool CudaGraph::launch(Batch &batch, const Loader &load, void *stream) {
  return (executable ? update(batch, load) : build(batch, load)) &&
         driver.call("cuGraphLaunch", executable, stream);
}
