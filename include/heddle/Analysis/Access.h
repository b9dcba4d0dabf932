#ifndef HEDDLE_ANALYSIS_ACCESS_H
#define HEDDLE_ANALYSIS_ACCESS_H

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/AffineMap.h"
#include "mlir/IR/BuiltinTypes.h"

#include <limits>
#include <optional>

namespace heddle {

/// The memory that a chain of views starts from.
struct Buffer {
  enum class Kind : uint8_t {
    Unknown,  ///< May be any memory.
    Argument, ///< May overlap other arguments and globals.
    Global,
    Distinct ///< Overlaps nothing else.
  };
  Kind kind = Kind::Unknown;
  /// Equal for two buffers exactly if they are known to be the same.
  const void *identity = nullptr;
  mlir::Value value;
  /// The result of `memref.distinct_objects` that the chain passes through.
  mlir::OpResult promise;
  /// The depth of that op; its promise holds for one execution of it.
  int promiseDepth = 0;
};

/// Ops at up to `sharedDepth` have run once for both buffers.
bool mayOverlap(const Buffer &a, const Buffer &b, int sharedDepth);

/// An unknown in an access's index expressions.
struct Variable {
  enum class Role : uint8_t { Value, Count, Worker };
  static constexpr int kPrivate = std::numeric_limits<int>::max();

  /// With `role`, tells which variables of two accesses are the same; null if
  /// none is.
  mlir::Value value;
  /// `Value` is the value itself; for an induction variable, `Count` numbers
  /// the passes of its loop and `Worker` is the id of the worker.
  Role role = Role::Value;
  /// The depth of the region that defines it; 0 is outside the kernel.
  int depth = kPrivate;
  /// For a worker, its id in terms of the thread's.
  mlir::AffineExpr definition;

  bool operator==(const Variable &other) const {
    return value == other.value && role == other.role;
  }
};

/// Which threads touch which part of a buffer when one op runs.
struct Access {
  enum class Form : uint8_t {
    Whole,   ///< Any part of the buffer.
    Indices, ///< The element at the location's indices.
    Bytes    ///< The byte at the location's one offset.
  };

  mlir::Operation *op = nullptr;
  Buffer buffer;
  bool writes = false;
  /// Set for an atomic update that commutes with others of its kind.
  std::optional<mlir::arith::AtomicRMWKind> commutes;
  Form form = Form::Whole;
  /// Over the six ids and the variables: the location, then expressions that
  /// are 0, then expressions that are at least 0.
  mlir::AffineMap relation;
  unsigned rank = 0;
  unsigned numEqualities = 0;
  llvm::SmallVector<Variable, 4> variables;

  llvm::ArrayRef<mlir::AffineExpr> getLocation() const {
    return relation.getResults().take_front(rank);
  }

  /// Turns the access into byte offsets from `base`, for a buffer of `type`.
  /// Fails if that needs a size or stride that is not static.
  mlir::LogicalResult convertToBytes(mlir::MemRefType type, int64_t base = 0);
};

/// Whether `type` is of a buffer in workgroup or private memory, of which each
/// block or thread has its own.
bool isKernelMemory(mlir::Type type);

/// Whether `type` is of a buffer in workgroup memory, by name or by number.
bool isWorkgroupMemory(mlir::Type type);

/// The bytes that one element of `type` takes in a buffer.
int64_t getElementBytes(mlir::Type type);

/// The bytes from the base of a buffer of `type` to its end, if static.
std::optional<int64_t> getBufferBytes(mlir::MemRefType type);

} // namespace heddle

#endif // HEDDLE_ANALYSIS_ACCESS_H
