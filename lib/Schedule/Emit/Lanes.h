// One thread takes a few adjacent iterations, its lanes, so that it can access
// memory by vectors.

#ifndef HEDDLE_LIB_SCHEDULE_EMIT_LANES_H
#define HEDDLE_LIB_SCHEDULE_EMIT_LANES_H

#include "KernelBuilder.h"

namespace heddle {

/// A value in each lane: the same in all, a vector, or one by one.
class Lanes {
public:
  Lanes() = default;
  static Lanes uniform(mlir::Value value) { return {Form::Uniform, {value}}; }
  /// `value` is a vector of `count` elements, or a scalar if that is 1.
  static Lanes packed(mlir::Value value, int64_t count) {
    return {count == 1 ? Form::Uniform : Form::Packed, {value}};
  }
  static Lanes apart(Values values) {
    Form form = values.size() == 1 ? Form::Uniform : Form::Apart;
    return {form, std::move(values)};
  }
  /// `first`, `first + step` and so on.
  static Lanes ramp(KernelBuilder &builder, Index first, Index step,
                    int64_t count);

  bool isUniform() const { return form == Form::Uniform; }
  bool isPacked() const { return form == Form::Packed; }
  mlir::Value get(KernelBuilder &builder, int64_t lane) const;
  /// The inverse of `packed`.
  mlir::Value pack(KernelBuilder &builder, int64_t count) const;

private:
  enum class Form : uint8_t { Uniform, Packed, Apart };
  Lanes(Form form, Values values) : form(form), values(std::move(values)) {}

  Form form = Form::Uniform;
  Values values;
};

/// Does what `op` does in each of `count` lanes, given `inputs` that match
/// `getInputs`, and returns its results.
llvm::SmallVector<Lanes> spread(KernelBuilder &builder, mlir::Operation *op,
                                llvm::ArrayRef<Lanes> inputs, int64_t count);

/// The elements of `type` in the widest access, or 1 if it has no vectors.
int64_t getVectorLength(mlir::Type type, const Target &target);

/// Access `count` adjacent elements, of which the first is aligned to them all.
Lanes loadLanes(KernelBuilder &builder, mlir::Value buffer,
                llvm::ArrayRef<Index> indices, int64_t count);
void storeLanes(KernelBuilder &builder, const Lanes &lanes, mlir::Value buffer,
                llvm::ArrayRef<Index> indices, int64_t count);

/// What a fast version of a kernel assumes, as far as the host must check it.
class Assumptions {
public:
  explicit Assumptions(KernelBuilder &builder) : builder(builder) {}

  /// A set that assumes nothing yet.
  Assumptions fork() const { return Assumptions(builder); }
  void add(const Assumptions &other) { misfit = misfit + other.misfit; }
  void addMultiple(Index size, int64_t factor) {
    misfit = misfit + size % factor;
  }
  void addAtMost(Index size, int64_t limit) {
    misfit = misfit + maximum(size - limit, 0);
  }
  /// Each row of `buffer` starts where a vector of `count` elements may.
  void addAligned(mlir::Value buffer, int64_t count);

  const Target &getTarget() const { return builder.target; }
  bool isProved() const { return misfit.is(0); }
  bool isRefuted() const { return misfit.isStatic() && misfit.constant != 0; }
  /// Whether all assumptions hold.
  mlir::Value buildTest();
  /// Builds `fast` and, if the host must test anything, `general` too.
  void choose(llvm::function_ref<void()> fast,
              llvm::function_ref<void()> general);

private:
  KernelBuilder &builder;
  /// 0 exactly if all assumptions hold.
  Index misfit;
};

} // namespace heddle

#endif // HEDDLE_LIB_SCHEDULE_EMIT_LANES_H
