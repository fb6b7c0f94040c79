#pragma once

#include <optional>

#include "runtime/storage.hpp"

namespace frit::runtime {

class Stream;
class Trace;

/// What all copies of one public Tensor refer to: elements in memory, or the expression for them.
/// Its dtype and shape never change. Any thread may call its functions.
class TensorState {
 public:
  TensorState(std::shared_ptr<Stream> home, Share elements);
  TensorState(std::shared_ptr<Stream> home, ir::Value expression);
  /// A constant. It gets memory on the device only if something needs it there.
  TensorState(std::shared_ptr<Stream> home, ir::Array elements);

  /// The tensor as an operand of an expression.
  ir::Value value();
  /// Its elements, or nothing while it is lazy.
  Share share();
  [[nodiscard]] bool is_lazy() const { return lazy_.load(std::memory_order_acquire); }
  /// Whether it stands for memory that other code can see, which an assignment must write to.
  [[nodiscard]] bool wraps() const { return wraps_.load(std::memory_order_acquire); }

  /// Calls `reader(dtype, shape, strides)` with no evaluation. Once it is evaluated, that allocates
  /// nothing.
  template <class Reader>
  auto describe(const Reader& reader) {
    if (constant) return reader(constant->dtype, constant->shape, Shape());
    const std::scoped_lock lock(mutex_);
    if (elements_) return reader(elements_->dtype, elements_->shape, elements_->strides);
    Shape sizes;
    for (const ir::Expr& size : expression_->shape) sizes.push_back(size->high);
    return reader(expression_->dtype, sizes, Shape());
  }

  void set(Share elements);
  void set(ir::Value expression);
  /// Takes the result of evaluating `expression`, unless it was assigned another value meanwhile.
  void settle(const ir::Value& expression, Share elements);
  /// The elements of an evaluated tensor of frit's own, to be changed in place. If anything else
  /// has a claim on them, the tensor first moves to a copy.
  Share writable();
  /// Whether anything else has a claim on the elements of an evaluated tensor.
  bool shares_elements();
  /// Refuses to change a constant.
  void require_mutable() const;

  const std::shared_ptr<Stream> stream;
  const std::optional<ir::Array> constant;

  /// The tensor of which this one would be a view in NumPy. It is set before this one is shared.
  std::weak_ptr<TensorState> viewed;
  std::atomic<const Trace*> trace{};  ///< the trace that made it, while that lasts
  std::atomic<bool> captured{false};  ///< a trace knows it by its address
  /// How often a variable that held it got another tensor since it was first captured.
  std::atomic<std::uint32_t> rebindings{0};

 private:
  /// Needs the mutex.
  void upload_constant();

  std::mutex mutex_;  ///< guards the next two, of which one is set
  Share elements_;
  ir::Value expression_;
  std::atomic<bool> lazy_{false}, wraps_{false};
};

using Handle = std::shared_ptr<TensorState>;

}  // namespace frit::runtime
