#pragma once

#include "ops/shape.hpp"

/// Factorisations of f32 or f64 matrices, which are the last two axes and are not empty. Each is a
/// loop with a trip for each column, so sizes may be open and gradients need no rules of their own.
namespace frit::ops {

struct Elimination {
  Value upper;  ///< only the diagonal and what lies to its right have a meaning
  Value sign;   ///< of the exchanges of rows, for each matrix
};
/// Gaussian elimination with partial pivoting. Columns past the square are right-hand sides.
Elimination eliminate(const Value& matrix);
/// The solutions for the right-hand sides of what `eliminate` gave.
Value substitute_back(const Value& upper);
Value diagonal_of(const Value& matrix);

struct CholeskyFactor {
  Value lower;
  Value failed;  ///< for each matrix, whether it is not positive definite
};
CholeskyFactor cholesky(const Value& matrix);

struct Reflected {
  Value q, r;
};
/// Householder's QR, with this many columns in q and rows in r.
Reflected householder(const Value& matrix, const Expr& inner);

/// By one-sided Jacobi rotations, in falling order. It is quickest with no more rows than columns.
Value singular_values(const Value& matrix);

}  // namespace frit::ops
