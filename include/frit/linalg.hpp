#pragma once

#include <frit/tensor.hpp>
#include <optional>

/// Linear algebra on the last two axes; the others are a batch. The work is in f32 or f64, and
/// integers give f32. The factorisations are loops, so outside jit they run at once.
namespace frit::linalg {

/// (sum of |x|^order)^(1 / order) over some axes, or over all. The order 0 counts the elements that
/// are not zero, and the infinities give the largest and the smallest magnitude.
Tensor vector_norm(const Tensor& x, const Axes& axes = {}, bool keepdims = false, double order = 2);
/// With no order, the Frobenius norm. 1 and -1 give the largest and the smallest sum of a column's
/// magnitudes, the infinities those of a row's, and 2 and -2 those of the singular values.
Tensor matrix_norm(const Tensor& x, bool keepdims = false, std::optional<double> order = {});
/// In falling order.
Tensor svdvals(const Tensor& x);

/// The x of a @ x = b, where `b` is one vector or has matrices. An exactly singular matrix is an
/// InputError.
Tensor solve(const Tensor& a, const Tensor& b);
Tensor inv(const Tensor& x);
Tensor det(const Tensor& x);

struct SignAndLog {
  Tensor sign, logabsdet;
};
/// The determinant in a form that does not overflow.
SignAndLog slogdet(const Tensor& x);

/// The lower factor, for which it reads the lower triangle, or else the upper one from the upper.
/// A matrix that is not positive definite is an InputError.
Tensor cholesky(const Tensor& x, bool upper = false);

struct QR {
  Tensor q, r;
};
/// With LAPACK's signs. For [m, n], `q` has min(m, n) columns, or m if it is `complete`.
QR qr(const Tensor& x, bool complete = false);

}  // namespace frit::linalg
