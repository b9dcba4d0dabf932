// Other libraries' arrays, as DLPack describes them.

#ifndef HEDDLE_PYTHON_NATIVE_ARRAYS_H
#define HEDDLE_PYTHON_NATIVE_ARRAYS_H

#include "Native.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"

#include <nanobind/ndarray.h>

namespace heddle::python {

/// What specialised code assumes of an address.
constexpr uintptr_t kVectorBytes = 16;

/// DLPack's code and bits.
using Element = std::pair<int, int>;
using Sizes = llvm::SmallVector<int64_t, 5>;

Sizes getDenseStrides(llvm::ArrayRef<int64_t> shape);

struct Exchange;

struct Array {
  /// Reads `value` through DLPack's C interface, if its library has that. That
  /// runs no Python, and orders no streams.
  bool peek(nanobind::handle value);
  /// Reads what `__dlpack__` returned.
  void open(nanobind::object capsule);

  bool isOnGpu() const;
  bool isEmpty() const { return llvm::is_contained(shape, 0); }
  bool isReadOnly() const;
  /// Whether `others` name the same elements as its own strides.
  bool hasStrides(llvm::ArrayRef<int64_t> others) const;
  /// From its address to the end of its last element.
  int64_t countBytes() const;
  /// The current one of its library, after `peek`.
  void *findStream() const;

  char *address = nullptr;
  nanobind::dlpack::device device;
  Element element;
  Sizes shape, strides;
  /// Keeps the memory alive.
  nanobind::object owner;
  /// Null unless `peek` read it.
  const Exchange *library = nullptr;

private:
  void read(const nanobind::dlpack::dltensor &tensor);

  uint64_t flags = 0;
};

} // namespace heddle::python

#endif // HEDDLE_PYTHON_NATIVE_ARRAYS_H
