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

/// The shape that these two broadcast to.
Sizes broadcast_shapes(const Sizes& a, const Sizes& b);

namespace detail {

Tensor full(const Sizes& shape, const Operand& element, DType dtype, const Device& device);
Tensor arange(double start, double stop, double step, DType dtype, const Device& device);
Tensor reshape(const Tensor& x, const Sizes& shape);
Tensor broadcast_to(const Tensor& x, const Sizes& shape);
Tensor slice(const Tensor& x, int axis, const std::optional<Size>& start,
             const std::optional<Size>& stop, std::int64_t step);
Tensor random_bits(const Sizes& shape, const Tensor& seed);
Tensor random_uniform(const Sizes& shape, const Tensor& seed, DType dtype);
Tensor random_normal(const Sizes& shape, const Tensor& seed, DType dtype);

}  // namespace detail

// Operations that take open sizes.

Tensor arange(const Size& count, DType dtype = i64, const Device& device = {});
/// start, start + step, ... up to but not including `stop`. An integer dtype must hold them.
Tensor arange(const Size& start, const Size& stop, std::int64_t step = 1, DType dtype = i64,
              const Device& device = {});
/// The same if one of the three is a float.
template <class Start, class Stop, class Step = int>
requires std::floating_point<std::common_type_t<Start, Stop, Step>> Tensor
arange(Start start, Stop stop, Step step = 1, DType dtype = f32, const Device& device = {}) {
  return detail::arange(start, stop, step, dtype, device);
}
/// A matrix with ones on diagonal `k` and zeros elsewhere. 0 is the main diagonal.
Tensor eye(const Size& rows, const std::optional<Size>& columns = {}, std::int64_t k = 0,
           DType dtype = f32, const Device& device = {});
/// Each element `times` times in a row along an axis.
Tensor repeat(const Tensor& x, const Size& times, int axis);
/// Cuts an axis into equal parts.
std::vector<Tensor> split(const Tensor& x, std::int64_t parts, int axis = 0);
/// Cuts an axis before each of the positions.
std::vector<Tensor> split_at(const Tensor& x, const Sizes& positions, int axis = 0);

// These are in <frit/ops.hpp> too. As templates, they yield to those where both would take a list
// in braces.

template <std::same_as<Sizes> List = Sizes>
Tensor full(const List& shape, const Operand& element, DType dtype = f32,
            const Device& device = {}) {
  return detail::full(shape, element, dtype, device);
}
template <std::same_as<Sizes> List>
Tensor Tensor::reshape(const List& shape) const {
  return detail::reshape(*this, shape);
}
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
