#pragma once

#include <cstddef>

#include "ir/op.hpp"

/// The meaning of every scalar operation, for constant folding and the interpreter.
namespace frit::ir {

/// Rounds a float, or wraps an integer, to `dtype`.
Scalar normalize(Scalar scalar, DType dtype);
Scalar convert(Scalar scalar, DType from, DType to);
/// A unary or binary operation other than a cast, on operands of type `dtype`.
Scalar compute(Op op, DType dtype, Scalar a, Scalar b = {0});

Scalar read_element(const std::byte* address, DType dtype);
void write_element(std::byte* address, DType dtype, Scalar scalar);
Scalar reinterpret(Scalar scalar, DType from, DType to);

/// The range of a bool or integer type. For u64 it is that of the bits read as i64.
int64_t lowest(DType dtype);
int64_t highest(DType dtype);

}  // namespace frit::ir
