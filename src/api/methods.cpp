#include <frit/ops.hpp>

// The methods of Tensor that are other spellings of functions.
namespace frit {

Tensor Tensor::astype(DType dtype) const { return frit::astype(*this, dtype); }
Tensor Tensor::clip(const Operand& low, const Operand& high) const {
  return frit::clip(*this, low, high);
}
Tensor Tensor::reshape(const Shape& shape) const { return frit::reshape(*this, shape); }
Tensor Tensor::flatten() const { return frit::flatten(*this); }
Tensor Tensor::transpose(const Axes& order) const { return frit::transpose(*this, order); }
Tensor Tensor::swapaxes(int one, int other) const { return frit::swapaxes(*this, one, other); }
Tensor Tensor::squeeze(int axis) const { return frit::squeeze(*this, axis); }
Tensor Tensor::sum(const Axes& axes, bool keepdims) const {
  return frit::sum(*this, axes, keepdims);
}
Tensor Tensor::prod(const Axes& axes, bool keepdims) const {
  return frit::prod(*this, axes, keepdims);
}
Tensor Tensor::min(const Axes& axes, bool keepdims) const {
  return frit::min(*this, axes, keepdims);
}
Tensor Tensor::max(const Axes& axes, bool keepdims) const {
  return frit::max(*this, axes, keepdims);
}
Tensor Tensor::mean(const Axes& axes, bool keepdims) const {
  return frit::mean(*this, axes, keepdims);
}
Tensor Tensor::any(const Axes& axes, bool keepdims) const {
  return frit::any(*this, axes, keepdims);
}
Tensor Tensor::all(const Axes& axes, bool keepdims) const {
  return frit::all(*this, axes, keepdims);
}
Tensor Tensor::var(const Axes& axes, bool keepdims, double correction) const {
  return frit::var(*this, axes, keepdims, correction);
}
Tensor Tensor::stddev(const Axes& axes, bool keepdims, double correction) const {
  return frit::stddev(*this, axes, keepdims, correction);
}
Tensor Tensor::argmin(std::optional<int> axis, bool keepdims) const {
  return frit::argmin(*this, axis, keepdims);
}
Tensor Tensor::argmax(std::optional<int> axis, bool keepdims) const {
  return frit::argmax(*this, axis, keepdims);
}
Tensor Tensor::cumsum(int axis) const { return frit::cumsum(*this, axis); }
Tensor Tensor::cumprod(int axis) const { return frit::cumprod(*this, axis); }

}  // namespace frit
