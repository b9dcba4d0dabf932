#include "Compare.h"

#include "heddle/IR/Heddle.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
using namespace mlir;
using namespace heddle;

static double getDefaultRtol(Type element) {
  return element.isF64()   ? 1e-9
         : element.isF32() ? 1e-4
         : element.isF16() ? 1e-2
                           : 5e-2;
}

double heddle::findLeastRtol(ModuleOp mapped) {
  double least = 0;
  mapped.walk([&](Operation *op) {
    // tf32 has the precision of f16.
    if (isa<NVVM::ConvertFloatToTF32Op>(op))
      least =
          std::max(least, getDefaultRtol(Float16Type::get(op->getContext())));
    else if (isa<arith::TruncFOp>(op) && op->hasAttr(kNarrowedAttrName))
      least = std::max(least, getDefaultRtol(op->getResult(0).getType()));
  });
  return least;
}

/// The size of a typical element. Errors from cancellation scale with this, not
/// with the element itself, and outliers do not move it.
static double getMedianMagnitude(const Array &array) {
  constexpr int64_t samples = 65537;
  std::vector<double> magnitudes;
  for (int64_t index = 0, size = array.size(), step = (size / samples) | 1;
       index < size; index += step)
    if (double value = std::abs(array.getDouble(index)); std::isnormal(value))
      magnitudes.push_back(value);
  if (magnitudes.empty())
    return 0;
  auto middle =
      magnitudes.begin() + static_cast<ptrdiff_t>(magnitudes.size() - 1) / 2;
  std::nth_element(magnitudes.begin(), middle, magnitudes.end());
  return *middle;
}

std::vector<int64_t> heddle::findDifferences(const Array &expected,
                                             const Array &actual,
                                             const CheckOptions &options) {
  std::vector<int64_t> differences;
  if (expected.bytes == actual.bytes)
    return differences;
  bool isFloat = expected.isFloat();
  double rtol = options.rtol.value_or(
      std::max(getDefaultRtol(expected.element), options.leastRtol));
  double atol =
      options.atol.value_or(isFloat ? rtol * getMedianMagnitude(expected) : 0);
  auto matches = [&](int64_t index) {
    if (!isFloat)
      return expected.getInt(index) == actual.getInt(index);
    double wanted = expected.getDouble(index), got = actual.getDouble(index);
    if (!std::isfinite(wanted))
      return wanted == got || (std::isnan(wanted) && std::isnan(got));
    return std::abs(got - wanted) <= atol + rtol * std::abs(wanted);
  };
  for (int64_t index = 0, size = expected.size(); index < size; ++index)
    if (!matches(index))
      differences.push_back(index);
  return differences;
}
