#include "ops/linalg.hpp"

#include <cmath>
#include <frit/linalg.hpp>
#include <frit/size.hpp>

#include "api/measuring.hpp"
#include "api/operands.hpp"
#include "api/traced.hpp"
#include "ops/tracing.hpp"
#include "support/error.hpp"

namespace frit::linalg {
namespace {

using api::like;
using api::value_of;

Tensor widened(const Tensor& x) { return astype(x, x.dtype() == f64 ? f64 : f32); }

/// In the type that a result for `x` has.
Tensor rounded_for(const Tensor& x, const Tensor& result) {
  return astype(result, ops::float_type(x.dtype()));
}

void check_matrices(std::string_view name, const Tensor& x) {
  if (x.rank() < 2) refuse("{}: needs matrices, but got {}", name, ops::describe(value_of(x)));
}

/// In f32 or f64, with one expression for both sizes.
ir::Value square_matrices(std::string_view name, const Tensor& x) {
  check_matrices(name, x);
  const ir::Value wide = value_of(widened(x));
  ir::Shape shape = wide->shape;
  if (!ops::same_size(shape.end()[-2], shape.back()))
    refuse("{}: needs square matrices, but got {}", name, ops::describe(value_of(x)));
  shape.back() = shape.end()[-2];
  return ops::conform(wide, shape);
}

bool has_no_entries(const ir::Value& matrix) {
  const ir::Expr fewer = ir::minimum(matrix->shape.end()[-2], matrix->shape.back());
  return ops::Tracing::decide(ir::equal(fewer, 0)) == true;
}

ir::Shape batch_of(const ir::Value& matrix) {
  return ops::part_of(matrix->shape, 0, matrix->rank() - 2);
}

Tensor solve_matrices(std::string_view name, const Tensor& a, const Tensor& b) {
  const ir::Value left = square_matrices(name, a), right = ops::astype(value_of(b), left->dtype);
  const ir::Expr& size = left->shape.back();
  if (right->rank() < 2 || !ops::same_size(right->shape.end()[-2], size))
    refuse("{}: {} does not fit {}", name, ops::describe(value_of(b)), ops::describe(value_of(a)));
  const ir::Shape batch = ops::broadcast_shapes(name, batch_of(left), batch_of(right));
  const ir::Value sides = ops::broadcast_to(right, ops::joined(batch, {size, right->shape.back()}));
  if (has_no_entries(left)) return api::among({a, b}, sides);
  const ir::Value upper =
      ops::eliminate(
          ops::concatenate({ops::broadcast_to(left, ops::joined(batch, {size, size})), sides}, -1))
          .upper;
  api::refuse_if_any(like(a, ops::diagonal_of(upper)) == 0,
                     fmt::format("{}: the matrix is singular", name));
  return api::among({a, b}, ops::substitute_back(upper));
}

/// Numbers along a last axis, and a sign, whose product is the determinant.
std::pair<Tensor, Tensor> pivots_of(std::string_view name, const Tensor& x) {
  const ir::Value matrix = square_matrices(name, x);
  if (has_no_entries(matrix)) {
    return {like(x, ops::full(ops::joined(batch_of(matrix), {0}), matrix->dtype, 1)),
            like(x, ops::full(batch_of(matrix), matrix->dtype, 1))};
  }
  const ops::Elimination done = ops::eliminate(matrix);
  return {like(x, ops::diagonal_of(done.upper)), like(x, done.sign)};
}

/// The largest of some magnitudes, which is 0 if there are none.
Tensor largest_of(const Tensor& magnitudes, const ops::Axes& axes, bool keep) {
  return maximum(
      like(magnitudes, ops::reduction(ir::Op::maximum, value_of(magnitudes), axes, keep)), 0);
}

}  // namespace

Tensor vector_norm(const Tensor& x, const Axes& axes, bool keepdims, double order) {
  if (std::isnan(order)) refuse("vector_norm: the order is NaN");
  const ops::Axes along = axes.empty() ? ops::axis_range(0, x.rank())
                                       : ops::resolve_axes("vector_norm", axes, x.rank());
  const Tensor sizes = abs(widened(x));
  if (order == 0) return rounded_for(x, count_nonzero(x, axes, keepdims));
  if (order == 1) return rounded_for(x, sum(sizes, axes, keepdims));
  if (std::isinf(order))
    return rounded_for(x,
                       order > 0 ? largest_of(sizes, along, keepdims) : min(sizes, axes, keepdims));
  const Tensor total = sum(pow(sizes, order), axes, keepdims);
  if (order < 0) return rounded_for(x, pow(total, 1 / order));
  // The root has no slope at 0, where the gradient is taken to be 0.
  return rounded_for(x, where(total == 0, 0, pow(where(total == 0, 1, total), 1 / order)));
}

Tensor matrix_norm(const Tensor& x, bool keepdims, std::optional<double> order) {
  check_matrices("matrix_norm", x);
  if (!order) return vector_norm(x, {-2, -1}, keepdims);
  const double kind = std::abs(*order);
  if (kind != 1 && kind != 2 && !std::isinf(kind))
    refuse("matrix_norm: the order must be 1, 2, infinity or the negative of one, not {}", *order);
  const Tensor wide = widened(x);
  const Tensor sizes = kind == 2 ? svdvals(wide) : sum(abs(wide), {kind == 1 ? -2 : -1});
  const Tensor norm = *order > 0 ? largest_of(sizes, {sizes.rank() - 1}, false) : min(sizes, {-1});
  return rounded_for(x, keepdims ? expand_dims(expand_dims(norm, -1), -1) : norm);
}

Tensor svdvals(const Tensor& x) {
  check_matrices("svdvals", x);
  return api::traced([&] {
    ir::Value matrix = value_of(widened(x));
    if (has_no_entries(matrix))
      return std::vector{
          rounded_for(x, like(x, ops::full(ops::joined(batch_of(matrix), {0}), f32, 0)))};
    // Open sizes are not compared, which would cost a trace for each outcome.
    if (matrix->shape.back()->typical < matrix->shape.end()[-2]->typical)
      matrix = ops::move_axis(matrix, -1, -2);
    return std::vector{rounded_for(x, like(x, ops::singular_values(matrix)))};
  })[0];
}

Tensor solve(const Tensor& a, const Tensor& b) {
  const DType dtype = ops::float_type(ops::promote("solve", a.dtype(), b.dtype()));
  return api::traced([&] {
    const bool is_vector = b.rank() == 1;
    const Tensor found =
        solve_matrices("solve", astype(a, dtype), is_vector ? expand_dims(b, 1) : b);
    return std::vector{astype(is_vector ? squeeze(found, -1) : found, dtype)};
  })[0];
}

Tensor inv(const Tensor& x) {
  check_matrices("inv", x);
  return api::traced([&] {
    const Tensor identity = eye(sizes_of(x).end()[-2], {}, 0, boolean, x.device());
    return std::vector{rounded_for(x, solve_matrices("inv", x, identity))};
  })[0];
}

Tensor det(const Tensor& x) {
  return api::traced([&] {
    const auto [pivots, exchanges] = pivots_of("det", x);
    // Adding 0 makes the determinant of a singular matrix 0, and not -0.
    return std::vector{rounded_for(x, prod(pivots, {-1}) * exchanges + 0)};
  })[0];
}

SignAndLog slogdet(const Tensor& x) {
  const std::vector<Tensor> both = api::traced([&] {
    const auto [pivots, exchanges] = pivots_of("slogdet", x);
    return std::vector{rounded_for(x, prod(sign(pivots), {-1}) * exchanges + 0),
                       rounded_for(x, sum(log(abs(pivots)), {-1}))};
  });
  return {both[0], both[1]};
}

Tensor cholesky(const Tensor& x, bool upper) {
  return api::traced([&] {
    const auto oriented = [&](const ir::Value& matrix) {
      return upper ? ops::move_axis(matrix, -1, -2) : matrix;
    };
    const ir::Value matrix = square_matrices("cholesky", x);
    if (has_no_entries(matrix)) return std::vector{rounded_for(x, x)};
    const ops::CholeskyFactor factor = ops::cholesky(oriented(matrix));
    api::refuse_if_any(like(x, factor.failed), "cholesky: the matrix is not positive definite");
    return std::vector{rounded_for(x, like(x, oriented(factor.lower)))};
  })[0];
}

QR qr(const Tensor& x, bool complete) {
  check_matrices("qr", x);
  const std::vector<Tensor> both = api::traced([&] {
    const ir::Value matrix = value_of(widened(x));
    const ir::Expr &height = matrix->shape.end()[-2], &width = matrix->shape.back();
    const ir::Expr inner = complete ? height : ir::minimum(height, width);
    const auto stacked = [&](const ir::Expr& rows, const ir::Expr& columns) {
      const ir::Shape shape = ops::joined(batch_of(matrix), {rows, columns});
      return ops::equal(ops::iota(shape, x.rank() - 2), ops::iota(shape, x.rank() - 1));
    };
    const ops::Reflected factors =
        has_no_entries(matrix) ? ops::Reflected{stacked(height, inner), stacked(inner, width)}
                               : ops::householder(matrix, inner);
    return std::vector{rounded_for(x, like(x, factors.q)), rounded_for(x, like(x, factors.r))};
  });
  return {both[0], both[1]};
}

}  // namespace frit::linalg
