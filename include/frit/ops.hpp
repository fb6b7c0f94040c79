#pragma once

#include <frit/tensor.hpp>
#include <optional>
#include <variant>

/// Operations with NumPy's names and broadcasting. A negative axis or index counts from the end.
namespace frit {

/// A tensor or a scalar. A scalar is weak: it takes the type of the tensor beside it.
struct Operand {
  Operand(Tensor tensor) : value(std::move(tensor)) {}
  template <class Number>
  requires std::is_arithmetic_v<Number> Operand(Number number) {
    if constexpr (std::is_same_v<Number, bool>) {
      value = number;
    } else if constexpr (std::is_floating_point_v<Number>) {
      value = static_cast<double>(number);
    } else {
      value = std::conditional_t<std::is_signed_v<Number>, std::int64_t, std::uint64_t>{number};
    }
  }

  std::variant<Tensor, bool, std::int64_t, std::uint64_t, double> value;
};

/// The type in which tensors of these two types meet.
DType result_type(DType a, DType b);

// Creation.
Tensor zeros(const Shape& shape, DType dtype = f32, const Device& device = {});
Tensor ones(const Shape& shape, DType dtype = f32, const Device& device = {});
Tensor full(const Shape& shape, const Operand& element, DType dtype = f32,
            const Device& device = {});
/// 0, 1, ... count - 1.
Tensor arange(std::int64_t count, DType dtype = i64, const Device& device = {});
/// `count` numbers at equal distances, which are computed in f64.
Tensor linspace(double start, double stop, std::int64_t count, bool endpoint = true,
                DType dtype = f32, const Device& device = {});
Tensor zeros_like(const Tensor& x);
Tensor ones_like(const Tensor& x);
Tensor full_like(const Tensor& x, const Operand& element);
/// The grids of some vectors. With `cartesian` the first two axes are swapped, as in NumPy's "xy".
std::vector<Tensor> meshgrid(const std::vector<Tensor>& vectors, bool cartesian = true);

// Random numbers. A seed gives the same bits on every device and in every release.
Tensor random_bits(const Shape& shape, std::uint64_t seed, const Device& device = {});  ///< u32
/// In [0, 1).
Tensor random_uniform(const Shape& shape, std::uint64_t seed, DType dtype = f32,
                      const Device& device = {});
Tensor random_normal(const Shape& shape, std::uint64_t seed, DType dtype = f32,
                     const Device& device = {});
/// The same from a scalar integer tensor, which can differ at each call of a jit function.
Tensor random_bits(const Shape& shape, const Tensor& seed);
Tensor random_uniform(const Shape& shape, const Tensor& seed, DType dtype = f32);
Tensor random_normal(const Shape& shape, const Tensor& seed, DType dtype = f32);

// Elementwise.
/// Float to integer truncates and saturates, and NaN gives 0.
Tensor astype(const Tensor& x, DType dtype);
/// The same bits as another type of the same size.
Tensor bitcast(const Tensor& x, DType dtype);

Tensor operator-(const Tensor& x);
Tensor operator~(const Tensor& x);  ///< logical on bool, as are &, | and ^
Tensor operator+(const Operand& a, const Operand& b);
Tensor operator-(const Operand& a, const Operand& b);
Tensor operator*(const Operand& a, const Operand& b);
Tensor operator/(const Operand& a, const Operand& b);  ///< true division: integers give f32
Tensor operator&(const Operand& a, const Operand& b);
Tensor operator|(const Operand& a, const Operand& b);
Tensor operator^(const Operand& a, const Operand& b);
Tensor operator<<(const Operand& a, const Operand& b);
Tensor operator>>(const Operand& a, const Operand& b);
Tensor operator==(const Operand& a, const Operand& b);
Tensor operator!=(const Operand& a, const Operand& b);
Tensor operator<(const Operand& a, const Operand& b);
Tensor operator<=(const Operand& a, const Operand& b);
Tensor operator>(const Operand& a, const Operand& b);
Tensor operator>=(const Operand& a, const Operand& b);

namespace detail {

/// Assigns an operator's result. Refuses one of a higher kind, such as a float for integers.
void store(const Tensor& x, const Tensor& result);
/// It keeps temporaries out, since `x(0) += y` would not change `x`.
template <class Target>
concept NamedTensor = std::same_as<const Target, const Tensor>;

}  // namespace detail

// These work as `Tensor::assign` does: every copy of the handle sees the change.
template <detail::NamedTensor Target>
Target& operator+=(Target& x, const Operand& y) {
  detail::store(x, x + y);
  return x;
}
template <detail::NamedTensor Target>
Target& operator-=(Target& x, const Operand& y) {
  detail::store(x, x - y);
  return x;
}
template <detail::NamedTensor Target>
Target& operator*=(Target& x, const Operand& y) {
  detail::store(x, x * y);
  return x;
}
template <detail::NamedTensor Target>
Target& operator/=(Target& x, const Operand& y) {
  detail::store(x, x / y);
  return x;
}
template <detail::NamedTensor Target>
Target& operator&=(Target& x, const Operand& y) {
  detail::store(x, x & y);
  return x;
}
template <detail::NamedTensor Target>
Target& operator|=(Target& x, const Operand& y) {
  detail::store(x, x | y);
  return x;
}
template <detail::NamedTensor Target>
Target& operator^=(Target& x, const Operand& y) {
  detail::store(x, x ^ y);
  return x;
}
template <detail::NamedTensor Target>
Target& operator<<=(Target& x, const Operand& y) {
  detail::store(x, x << y);
  return x;
}
template <detail::NamedTensor Target>
Target& operator>>=(Target& x, const Operand& y) {
  detail::store(x, x >> y);
  return x;
}

// These take any number but zero as true.
Tensor logical_not(const Tensor& x);
Tensor logical_and(const Operand& a, const Operand& b);
Tensor logical_or(const Operand& a, const Operand& b);
Tensor logical_xor(const Operand& a, const Operand& b);

Tensor floor_divide(const Operand& a, const Operand& b);  ///< an integer divisor of 0 gives 0
Tensor remainder(const Operand& a, const Operand& b);     ///< likewise
Tensor pow(const Operand& base, const Operand& exponent);
Tensor atan2(const Operand& y, const Operand& x);
Tensor hypot(const Operand& a, const Operand& b);
Tensor logaddexp(const Operand& a, const Operand& b);
Tensor copysign(const Operand& magnitude, const Operand& sign);
Tensor nextafter(const Operand& from, const Operand& towards);
Tensor minimum(const Operand& a, const Operand& b);
Tensor maximum(const Operand& a, const Operand& b);
Tensor clip(const Tensor& x, const Operand& low, const Operand& high);
Tensor where(const Tensor& condition, const Operand& if_true, const Operand& if_false);

struct Tolerance {
  double relative = 1e-5;
  double absolute = 1e-8;
  bool equal_nan = false;
};
/// Where |a - b| <= absolute + relative * |b|. An infinity is close to itself alone.
Tensor isclose(const Operand& a, const Operand& b, const Tolerance& tolerance = {});
/// Whether that holds everywhere. It reads the result, which a traced function cannot.
bool allclose(const Operand& a, const Operand& b, const Tolerance& tolerance = {});

Tensor abs(const Tensor& x);
Tensor sign(const Tensor& x);
Tensor floor(const Tensor& x);
Tensor ceil(const Tensor& x);
Tensor round(const Tensor& x);  ///< ties to even
Tensor trunc(const Tensor& x);
Tensor isnan(const Tensor& x);
Tensor isinf(const Tensor& x);
Tensor isfinite(const Tensor& x);
Tensor signbit(const Tensor& x);
Tensor square(const Tensor& x);
Tensor reciprocal(const Tensor& x);
Tensor sqrt(const Tensor& x);
Tensor rsqrt(const Tensor& x);
Tensor exp(const Tensor& x);
Tensor expm1(const Tensor& x);
Tensor log(const Tensor& x);
Tensor log1p(const Tensor& x);
Tensor log2(const Tensor& x);
Tensor log10(const Tensor& x);
Tensor sin(const Tensor& x);
Tensor cos(const Tensor& x);
Tensor tan(const Tensor& x);
Tensor asin(const Tensor& x);
Tensor acos(const Tensor& x);
Tensor atan(const Tensor& x);
Tensor sinh(const Tensor& x);
Tensor cosh(const Tensor& x);
Tensor tanh(const Tensor& x);
Tensor asinh(const Tensor& x);
Tensor acosh(const Tensor& x);
Tensor atanh(const Tensor& x);
Tensor erf(const Tensor& x);

// Views. They cost nothing by themselves, and are values: `assign` to one leaves its source alone.
Tensor reshape(const Tensor& x, const Shape& shape);        ///< one size may be -1
Tensor transpose(const Tensor& x, const Axes& order = {});  ///< by default, reverses the axes
Tensor flatten(const Tensor& x);
Tensor swapaxes(const Tensor& x, int one, int other);
Tensor moveaxis(const Tensor& x, const Axes& sources, const Axes& destinations);
Tensor matrix_transpose(const Tensor& x);  ///< swaps the last two axes
Tensor broadcast_to(const Tensor& x, const Shape& shape);
std::vector<Tensor> broadcast_arrays(const std::vector<Tensor>& tensors);
Tensor expand_dims(const Tensor& x, int axis);
Tensor squeeze(const Tensor& x, int axis);
/// Python's x[start:stop:step] along one axis.
Tensor slice(const Tensor& x, int axis, std::optional<std::int64_t> start,
             std::optional<std::int64_t> stop = {}, std::int64_t step = 1);
Tensor flip(const Tensor& x, int axis);
Tensor roll(const Tensor& x, std::int64_t shift, int axis);
/// The shorter of the shape and the repeats gets leading ones.
Tensor tile(const Tensor& x, const Shape& repeats);
Tensor concatenate(const std::vector<Tensor>& parts, int axis = 0);
Tensor stack(const std::vector<Tensor>& parts, int axis = 0);
std::vector<Tensor> unstack(const Tensor& x, int axis = 0);
/// Zeroes what lies above, or below, diagonal `k` of each matrix. 0 is the main diagonal.
Tensor tril(const Tensor& x, std::int64_t k = 0);
Tensor triu(const Tensor& x, std::int64_t k = 0);

enum class PadMode : std::uint8_t { constant, edge, reflect, wrap };
/// One amount per axis on each side. A negative amount crops.
Tensor pad(const Tensor& x, const Shape& before, const Shape& after,
           PadMode mode = PadMode::constant, double fill = 0);

// Reductions, over every axis if none is given. Sums and products of bools and integers have 64
// bits.
Tensor sum(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor prod(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor min(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor max(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor mean(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
/// The divisor is the number of elements less `correction`.
Tensor var(const Tensor& x, const Axes& axes = {}, bool keepdims = false, double correction = 0);
Tensor stddev(const Tensor& x, const Axes& axes = {}, bool keepdims = false, double correction = 0);
Tensor logsumexp(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor count_nonzero(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor any(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor all(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
/// With no axis, the position in the flattened tensor. The first NaN wins.
Tensor argmin(const Tensor& x, std::optional<int> axis = {}, bool keepdims = false);
Tensor argmax(const Tensor& x, std::optional<int> axis = {}, bool keepdims = false);

/// With `include_initial`, the result starts with the total of no elements.
Tensor cumsum(const Tensor& x, int axis, bool include_initial = false);
Tensor cumprod(const Tensor& x, int axis, bool include_initial = false);
Tensor cummin(const Tensor& x, int axis);
Tensor cummax(const Tensor& x, int axis);
/// The differences of neighbours, taken `times` times over.
Tensor diff(const Tensor& x, int axis = -1, int times = 1);

// Sorting is stable, with NaN as the largest value.
Tensor sort(const Tensor& x, int axis = -1, bool descending = false);
Tensor argsort(const Tensor& x, int axis = -1, bool descending = false);
struct TopK {
  Tensor values, indices;
};
TopK topk(const Tensor& x, std::int64_t k, int axis = -1, bool largest = true);
/// Where each value would go in a sorted vector: before its equals, or with `right` behind them.
Tensor searchsorted(const Tensor& sorted, const Operand& values, bool right = false);
/// Whether each element is among the candidates.
Tensor isin(const Operand& elements, const Operand& candidates);

// The sizes of these results depend on values. Outside jit they wait for the device. In a traced
// function such a size is measured in each call, and cannot be read or compared.

/// For each axis, the coordinates of the elements that are not zero, in row-major order.
std::vector<Tensor> nonzero(const Tensor& x);
struct Unique {
  Tensor values;           ///< in rising order; each NaN counts as a value of its own
  Tensor indices;          ///< where each first occurs in the flattened tensor
  Tensor inverse_indices;  ///< for each element, its place among the values
  Tensor counts;
};
Unique unique(const Tensor& x);
/// Each element as many times as its count says. `counts` has one for each, or one for all.
Tensor repeat(const Tensor& x, const Tensor& counts, int axis);

// Indexing. <frit/indexing.hpp> has NumPy's general form.

/// What an index that is out of range does. An IndexError comes from the call that computes the
/// result or from the first read of it. With `fill`, such an index reads zero or is dropped.
enum class IndexMode : std::uint8_t { raise, fill };
Tensor take(const Tensor& x, const Tensor& indices, int axis = 0,
            IndexMode mode = IndexMode::raise);
Tensor take_along_axis(const Tensor& x, const Tensor& indices, int axis,
                       IndexMode mode = IndexMode::raise);
enum class Combine : std::uint8_t {
  replace,
  add,
  multiply,
  minimum,
  maximum,
  /// As `replace`, where no two updates have the same place, so that they need no order. If two
  /// have, either may win.
  replace_distinct,
};
/// A copy of `x` with the updates combined into it, in row-major order.
Tensor put_along_axis(const Tensor& x, const Tensor& indices, const Tensor& updates, int axis,
                      Combine combine = Combine::replace, IndexMode mode = IndexMode::raise);
/// The same for NumPy's x[indices[0], indices[1], ...] = updates. The indices broadcast together.
Tensor put_at(const Tensor& x, const std::vector<Tensor>& indices, const Tensor& updates,
              Combine combine = Combine::replace, IndexMode mode = IndexMode::raise);
/// PyTorch's scatter_add: `put_along_axis` with `Combine::add`, but the indices are not broadcast.
/// They may be smaller than `x` and than the updates.
Tensor scatter_add(const Tensor& x, const Tensor& indices, const Tensor& updates, int axis,
                   IndexMode mode = IndexMode::raise);
/// The same integers, for use in their place. One that is negative, or not below the size of this
/// axis of `x`, is an IndexError, whose message starts with `subject`.
Tensor checked_positions(const Tensor& positions, const Tensor& x, int axis,
                         std::string_view subject);

// Products.
Tensor matmul(const Tensor& a, const Tensor& b);
Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands);
/// Sums over the last `count` axes of `a` and the first of `b`, or over pairs of listed axes.
Tensor tensordot(const Tensor& a, const Tensor& b, int count = 2);
Tensor tensordot(const Tensor& a, const Tensor& b, const Axes& of_a, const Axes& of_b);
/// Dot products along an axis of each. The other axes broadcast.
Tensor vecdot(const Tensor& a, const Tensor& b, int axis = -1);

/// The Fourier transform of real signals, cut or padded with zeros to `length`. The axis gets
/// length / 2 + 1 frequencies, and a new last axis holds the real and the imaginary part.
Tensor rfft(const Tensor& x, std::optional<std::int64_t> length = {}, int axis = -1);

}  // namespace frit
