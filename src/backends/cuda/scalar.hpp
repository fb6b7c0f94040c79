#pragma once

#include "ir/expr.hpp"

/// Expressions on one lane, as CUDA C. Operands are names, literals or calls.
namespace frit::codegen::cuda {

using Texts = std::vector<std::string>;

std::string join(const Texts& texts);
/// The type of a register, and of an element in memory.
std::string_view type_name(DType dtype);
std::string_view stored_type_name(DType dtype);
std::string literal(DType dtype, ir::Scalar scalar);

/// To and from the unsigned integer of the same size.
std::string to_bits(const std::string& value, DType dtype);
std::string from_bits(const std::string& bits, DType dtype);

/// `operation` on one lane of its operands. `result` is the value that it defines, whose bounds
/// tell whether an integer may wrap. See Function::narrow_results for `approximate`.
std::string compute(const ir::Expr& operation, const ir::Expr& result, const Texts& operands,
                    bool approximate);

}  // namespace frit::codegen::cuda
