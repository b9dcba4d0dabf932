#ifndef HEDDLE_RUNTIME_SRC_CUDAGRAPH_H
#define HEDDLE_RUNTIME_SRC_CUDAGRAPH_H

#include "CudaDriver.h"

namespace heddle::runtime {

/// Launches a batch that comes again and again as one graph. Only the launches
/// whose sizes or parameters have changed cost a call to the driver.
class CudaGraph final : public Replay {
public:
  using Loader = std::function<bool(const Launch &, void **function)>;

  CudaGraph(CudaDriver &driver, Batch first)
      : driver(driver), known(std::move(first)) {}
  ~CudaGraph() override { destroy(); }

  /// Whether `batch` has the same kernels in the same order.
  bool suits(const Batch &batch) const;
  bool launch(Batch &batch, const Loader &load, void *stream);

private:
  bool build(Batch &batch, const Loader &load);
  bool update(Batch &batch, const Loader &load);
  void destroy();

  CudaDriver &driver;
  Batch known;
  void *graph = nullptr, *executable = nullptr;
  std::vector<void *> nodes, pointers;
};

} // namespace heddle::runtime

#endif // HEDDLE_RUNTIME_SRC_CUDAGRAPH_H
