#include "runtime/tensor_state.hpp"

#include "runtime/stream.hpp"
#include "support/error.hpp"

namespace frit::runtime {

TensorState::TensorState(std::shared_ptr<Stream> home, Share elements)
    : stream(std::move(home)), elements_(std::move(elements)), wraps_(elements_->wrapped) {}

TensorState::TensorState(std::shared_ptr<Stream> home, ir::Value expression)
    : stream(std::move(home)) {
  set(std::move(expression));
}

TensorState::TensorState(std::shared_ptr<Stream> home, ir::Array elements)
    : stream(std::move(home)), constant(std::move(elements)) {}

void TensorState::upload_constant() {
  if (constant && !elements_) elements_ = Share(upload(*stream->device, *constant));
}

ir::Value TensorState::value() {
  const std::scoped_lock lock(mutex_);
  upload_constant();
  return elements_ ? elements_.node() : expression_;
}

Share TensorState::share() {
  const std::scoped_lock lock(mutex_);
  upload_constant();
  return elements_;
}

void TensorState::set(Share elements) {
  // What it held is released after the lock, since that may call the owner of wrapped memory.
  ir::Value expression;
  const std::scoped_lock lock(mutex_);
  std::swap(elements_, elements);
  expression_.swap(expression);
  wraps_.store(elements_->wrapped, std::memory_order_release);
  lazy_.store(false, std::memory_order_release);
}

void TensorState::set(ir::Value expression) {
  // A tensor that is computed from wrapped memory, even as an identity, still has to read it.
  if (const Share* elements = share_of(expression); elements != nullptr && !(*elements)->wrapped)
    return set(*elements);
  Share old;
  const std::scoped_lock lock(mutex_);
  std::swap(elements_, old);
  expression_.swap(expression);
  lazy_.store(true, std::memory_order_release);
}

void TensorState::settle(const ir::Value& expression, Share elements) {
  const std::scoped_lock lock(mutex_);
  if (expression_ != expression) return;
  elements_ = std::move(elements);
  expression_.reset();
  lazy_.store(false, std::memory_order_release);
}

Share TensorState::writable() {
  const std::scoped_lock lock(mutex_);
  if (!elements_.is_sole()) elements_ = Share(copy_of(*stream->device, *elements_));
  return elements_;
}

bool TensorState::shares_elements() {
  const std::scoped_lock lock(mutex_);
  return !elements_.is_sole();
}

void TensorState::require_mutable() const {
  if (constant) refuse("cannot change a constant tensor; use the tensor that it was made from");
}

}  // namespace frit::runtime
