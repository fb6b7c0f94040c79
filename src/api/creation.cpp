#include <algorithm>
#include <cmath>
#include <functional>

#include "api/operands.hpp"
#include "io/arrays.hpp"
#include "ops/tracing.hpp"
#include "support/error.hpp"

// The public operations that make tensors.
namespace frit {
namespace {

using api::like;
using api::value_of;

/// The seed is data, so that a new one needs no new kernel.
Tensor seed_on(const Device& device, std::uint64_t seed) {
  return tensor(&seed, 1, {}, u64, device);
}

ir::Value checked_seed(std::string_view name, const Tensor& seed) {
  if (seed.rank() != 0 || !is_integer(seed.dtype()))
    refuse("{}: a seed is one integer, and not {}", name, ops::describe(value_of(seed)));
  return ops::astype(value_of(seed), u64);
}

Size length_of_range(const Size& start, const Size& stop, int64_t step) {
  if (start.is_open() || stop.is_open()) {
    const ir::Expr distance = api::Access::expr(step > 0 ? stop - start : start - stop);
    const int64_t stride = std::abs(std::clamp(step, -ops::max_elements, ops::max_elements));
    return api::Access::wrap(ir::maximum(ir::ceil_div(distance, stride), 0));
  }
  const int64_t low = (step > 0 ? start : stop).value(), high = (step > 0 ? stop : start).value();
  if (high <= low) return 0;
  // The distance may not fit in a signed number.
  using Unsigned = std::uint64_t;
  const Unsigned stride = step > 0 ? Unsigned(step) : -Unsigned(step);
  const Unsigned length = (Unsigned(high) - Unsigned(low) - 1) / stride + 1;
  return static_cast<int64_t>(std::min<Unsigned>(length, ops::max_elements + 1));
}

/// A vector of numbers that the host computes in f64, which the device need not have.
Tensor tabulated(std::string_view name, int64_t length, DType dtype, const Device& device,
                 const std::function<double(int64_t)>& element) {
  api::checked_shape(name, {length});
  const ir::Array exact = ir::Array::allocate(f64, {length});
  const double limit = std::ldexp(is_signed(dtype) ? 0.5 : 1, 8 * static_cast<int>(size_of(dtype)));
  for (int64_t place = 0; place < length; ++place) {
    const double number = element(place);
    if (is_integer(dtype) &&
        !(std::trunc(number) >= (is_signed(dtype) ? -limit : 0) && number < limit))
      refuse("{}: {} cannot hold {}", name, name_of(dtype), number);
    exact.set(place, {.real = number});
  }
  return api::upload(io::convert(exact, dtype), device);
}

}  // namespace

Tensor zeros(const Shape& shape, DType dtype, const Device& device) {
  return full(shape, false, dtype, device);
}

Tensor ones(const Shape& shape, DType dtype, const Device& device) {
  return full(shape, true, dtype, device);
}

Tensor detail::full(const Sizes& shape, const Operand& element, DType dtype, const Device& device) {
  if (std::ranges::any_of(shape, &Size::is_open))
    return broadcast_to(frit::full(Shape{}, element, dtype, device), shape);
  Shape numbers;
  for (const Size& size : shape) numbers.push_back(size.value());
  return frit::full(numbers, element, dtype, device);
}

Tensor full_like(const Tensor& x, const Operand& element) {
  return full(sizes_of(x), element, x.dtype(), x.device());
}

Tensor zeros_like(const Tensor& x) { return full_like(x, false); }
Tensor ones_like(const Tensor& x) { return full_like(x, true); }

Tensor arange(std::int64_t count, DType dtype, const Device& device) {
  return arange(Size(count), dtype, device);
}

Tensor arange(const Size& count, DType dtype, const Device& device) {
  return api::Access::wrap(ops::astype(ops::iota(api::checked_sizes("arange", {count})), dtype),
                           device);
}

Tensor arange(const Size& start, const Size& stop, std::int64_t step, DType dtype,
              const Device& device) {
  if (step == 0) refuse("arange: the step must not be 0");
  const Size length = length_of_range(start, stop, step);
  const ir::Expr first = api::Access::expr(start), steps = api::Access::expr(length);
  if (is_integer(dtype) && dtype != i64) {
    const int bits =
        std::min(8 * static_cast<int>(size_of(dtype)) - (is_signed(dtype) ? 1 : 0), 63);
    const auto high = static_cast<int64_t>((std::uint64_t{1} << bits) - 1);
    for (const ir::Expr& end : {first, first + (steps - 1) * step}) {
      const ir::Expr fits =
          ir::less_equal(is_signed(dtype) ? -high - 1 : 0, end) & ir::less_equal(end, high);
      if (!ops::Tracing::expect(fits | ir::equal(steps, 0)))
        refuse("arange: {} cannot hold {}", name_of(dtype), api::pinned(end));
    }
  }
  const Tensor places = arange(length, i64, device);
  if (start.is_open()) return astype(places * step + start.to_tensor(i64, device), dtype);
  return astype(start == 0 && step == 1 ? places : places * step + start.value(), dtype);
}

Tensor detail::arange(double start, double stop, double step, DType dtype, const Device& device) {
  if (step == 0) refuse("arange: the step must not be 0");
  const double length = std::max(std::ceil((stop - start) / step), 0.0);
  if (!(length <= static_cast<double>(ops::max_elements)))
    refuse("arange: cannot count from {} to {} in steps of {}", start, stop, step);
  // As in NumPy, the step is the one that the first two numbers have after rounding.
  const double actual = (start + step) - start;
  return tabulated("arange", static_cast<int64_t>(length), dtype, device, [&](int64_t place) {
    return place == 0 ? start : start + static_cast<double>(place) * actual;
  });
}

Tensor linspace(double start, double stop, std::int64_t count, bool endpoint, DType dtype,
                const Device& device) {
  const int64_t steps = endpoint && count > 0 ? count - 1 : count;
  const double step = (stop - start) / static_cast<double>(steps);
  return tabulated("linspace", count, dtype, device, [&](int64_t place) {
    return place == 0 ? start : place == steps ? stop : static_cast<double>(place) * step + start;
  });
}

Tensor eye(const Size& rows, const std::optional<Size>& columns, std::int64_t k, DType dtype,
           const Device& device) {
  const ir::Shape shape = api::checked_sizes("eye", {rows, columns.value_or(rows)});
  const auto along = [&](int axis) { return api::Access::wrap(ops::iota(shape, axis), device); };
  return astype(along(1) - along(0) == k, dtype);
}

std::vector<Tensor> meshgrid(const std::vector<Tensor>& vectors, bool cartesian) {
  const int rank = count(vectors);
  std::vector<Tensor> lines;
  for (int number = 0; number < rank; ++number) {
    const int axis = cartesian && rank > 1 && number < 2 ? 1 - number : number;
    lines.push_back(like(vectors[number], ops::along(value_of(vectors[number]), axis, rank)));
  }
  return broadcast_arrays(lines);
}

Tensor detail::random_bits(const Sizes& shape, const Tensor& seed) {
  constexpr std::string_view name = "random_bits";
  return like(seed, ops::random_bits(api::checked_sizes(name, shape), checked_seed(name, seed)));
}

Tensor detail::random_uniform(const Sizes& shape, const Tensor& seed, DType dtype) {
  constexpr std::string_view name = "random_uniform";
  return like(
      seed, ops::random_uniform(api::checked_sizes(name, shape), dtype, checked_seed(name, seed)));
}

Tensor detail::random_normal(const Sizes& shape, const Tensor& seed, DType dtype) {
  constexpr std::string_view name = "random_normal";
  return like(seed,
              ops::random_normal(api::checked_sizes(name, shape), dtype, checked_seed(name, seed)));
}

Tensor random_bits(const Shape& shape, const Tensor& seed) {
  return random_bits(api::closed(shape), seed);
}

Tensor random_uniform(const Shape& shape, const Tensor& seed, DType dtype) {
  return random_uniform(api::closed(shape), seed, dtype);
}

Tensor random_normal(const Shape& shape, const Tensor& seed, DType dtype) {
  return random_normal(api::closed(shape), seed, dtype);
}

Tensor random_bits(const Shape& shape, std::uint64_t seed, const Device& device) {
  return random_bits(shape, seed_on(device, seed));
}

Tensor random_uniform(const Shape& shape, std::uint64_t seed, DType dtype, const Device& device) {
  return random_uniform(shape, seed_on(device, seed), dtype);
}

Tensor random_normal(const Shape& shape, std::uint64_t seed, DType dtype, const Device& device) {
  return random_normal(shape, seed_on(device, seed), dtype);
}

}  // namespace frit
