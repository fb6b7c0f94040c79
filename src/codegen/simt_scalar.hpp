#pragma once

#include "codegen/c_printer.hpp"

/// Expressions on one lane, as CUDA C and HIP C++ spell them. Operands are names, literals or
/// calls.
namespace frit::codegen::simt {

/// The type of an element in memory, where a bool is a byte. A register's type is the dtype's name.
std::string_view stored_type_name(DType dtype);
std::string literal(DType dtype, ir::Scalar scalar);

/// Reinterprets a value as the unsigned integer of the same size.
std::string to_bits(const std::string& value, DType dtype);
/// Reinterprets the low bits of an unsigned integer as a value of `dtype`.
std::string from_bits(const std::string& bits, DType dtype);

/// `operation` on one lane of its operands. `result` is the value that it defines, whose bounds
/// tell whether an integer may wrap. If `approximate`, exp, erf and division of f32 need only five
/// digits.
std::string compute(const ir::Expr& operation, const ir::Expr& result, const Texts& operands,
                    bool approximate);

}  // namespace frit::codegen::simt
