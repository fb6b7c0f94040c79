#pragma once

#include <concepts>
#include <frit/ops.hpp>

/// Sizes that may be open, so that one trace of a jit function serves all their values.
namespace frit {

/// A number, or an expression in the open sizes of the function that is being traced. An open one
/// can be used only in that trace.
class Size {
 public:
  Size(std::int64_t number = 0) : number_(number) {}

  [[nodiscard]] bool is_open() const { return open_ != nullptr; }
  /// The number in this call. The trace then serves only the calls that have the same.
  [[nodiscard]] std::int64_t value() const;
  /// A scalar that has the number in each call.
  [[nodiscard]] Tensor to_tensor(DType dtype = i64, const Device& device = {}) const;
  /// Such as "batch * 2".
  [[nodiscard]] std::string text() const;

  friend Size operator+(const Size& a, const Size& b);
  friend Size operator-(const Size& a, const Size& b);
  friend Size operator*(const Size& a, const Size& b);
  friend Size operator/(const Size& a, const Size& b);  ///< rounds down
  friend Size operator%(const Size& a, const Size& b);  ///< has the sign of `b`

  // After a comparison, the trace serves only the calls in which it has the same outcome.
  friend bool operator==(const Size& a, const Size& b);
  friend bool operator<(const Size& a, const Size& b);
  friend bool operator>(const Size& a, const Size& b) { return b < a; }
  friend bool operator<=(const Size& a, const Size& b) { return !(b < a); }
  friend bool operator>=(const Size& a, const Size& b) { return !(a < b); }

 private:
  friend struct api::Access;
  struct Open;

  std::int64_t number_;
  std::shared_ptr<const Open> open_;
};

using Sizes = std::vector<Size>;

/// The shape, in which open sizes stay open. `Tensor::shape` takes the value of each.
Sizes sizes_of(const Tensor& x);

namespace detail {

Tensor reshape(const Tensor& x, const Sizes& shape);
Tensor broadcast_to(const Tensor& x, const Sizes& shape);
Tensor slice(const Tensor& x, int axis, const std::optional<Size>& start,
             const std::optional<Size>& stop, std::int64_t step);
Tensor random_bits(const Sizes& shape, const Tensor& seed);
Tensor random_uniform(const Sizes& shape, const Tensor& seed, DType dtype);
Tensor random_normal(const Sizes& shape, const Tensor& seed, DType dtype);

}  // namespace detail

// The operations of <frit/ops.hpp> that take open sizes. As templates, they yield to those where
// both would take a list in braces.

Tensor arange(const Size& count, DType dtype = i64, const Device& device = {});

template <std::same_as<Sizes> List = Sizes>
Tensor reshape(const Tensor& x, const List& shape) {
  return detail::reshape(x, shape);
}
template <std::same_as<Sizes> List = Sizes>
Tensor broadcast_to(const Tensor& x, const List& shape) {
  return detail::broadcast_to(x, shape);
}
template <class = void>
Tensor slice(const Tensor& x, int axis, const std::optional<Size>& start,
             const std::optional<Size>& stop = {}, std::int64_t step = 1) {
  return detail::slice(x, axis, start, stop, step);
}
template <std::same_as<Sizes> List = Sizes>
Tensor random_bits(const List& shape, const Tensor& seed) {
  return detail::random_bits(shape, seed);
}
template <std::same_as<Sizes> List = Sizes>
Tensor random_uniform(const List& shape, const Tensor& seed, DType dtype = f32) {
  return detail::random_uniform(shape, seed, dtype);
}
template <std::same_as<Sizes> List = Sizes>
Tensor random_normal(const List& shape, const Tensor& seed, DType dtype = f32) {
  return detail::random_normal(shape, seed, dtype);
}

}  // namespace frit
