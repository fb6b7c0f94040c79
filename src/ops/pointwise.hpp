#pragma once

#include <type_traits>

#include "ops/shape.hpp"

namespace frit::ops {

/// An operand: a tensor, or a weak scalar, which takes the type of the tensor beside it.
struct Term {
  Term(const Value& tensor) : value(tensor), dtype(tensor->dtype) {}
  template <class Number>
  requires std::is_arithmetic_v<Number> Term(Number number) {
    if constexpr (std::is_floating_point_v<Number>) {
      dtype = f64;
      scalar.real = number;
    } else {
      dtype = std::is_same_v<Number, bool> ? boolean : std::is_signed_v<Number> ? i64 : u64;
      scalar.integer = static_cast<int64_t>(number);
    }
  }

  Value value;  ///< null for a scalar
  DType dtype;
  ir::Scalar scalar{0};
};

/// The type of the result when two tensors meet.
DType promote(std::string_view name, DType a, DType b);
/// A scalar term as a constant of `dtype`. Refuses an integer that does not fit.
Expr constant_of(std::string_view name, const Term& scalar, DType dtype);
/// The terms in their common type and shape.
Values unify(std::string_view name, const std::vector<Term>& terms);

Value astype(const Value& source, DType dtype);
/// In f32 or f64, for a composition whose intermediates could overflow a 16-bit float.
Value widen(const Value& source);
/// What a function with real results returns for this operand type.
DType float_type(DType dtype);

/// One primitive operation, with its meaning in ir::Op. Real functions take integers as f32.
Value unary(Op op, const Value& source);
Value binary(Op op, const Term& a, const Term& b);
Value where(const Value& condition, const Term& if_true, const Term& if_false);

Value operator+(const Term& a, const Term& b);
Value operator-(const Term& a, const Term& b);
Value operator*(const Term& a, const Term& b);
Value operator/(const Term& a, const Term& b);  ///< true division
Value operator&(const Term& a, const Term& b);
Value operator|(const Term& a, const Term& b);
Value operator^(const Term& a, const Term& b);
Value operator-(const Value& source);
Value operator~(const Value& source);
Value less(const Term& a, const Term& b);
Value less_equal(const Term& a, const Term& b);
Value equal(const Term& a, const Term& b);
Value not_equal(const Term& a, const Term& b);
Value minimum(const Term& a, const Term& b);
Value maximum(const Term& a, const Term& b);
Value clip(const Value& source, const Term& low, const Term& high);

}  // namespace frit::ops
