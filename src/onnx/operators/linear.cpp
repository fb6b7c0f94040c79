#include "onnx/operators.hpp"

namespace frit::onnx {
namespace {

/// Elimination is unrolled, one step per row.
constexpr int64_t largest_determinant = 256;

Value scaled(const Value& x, double factor) {
  return factor == 1 ? x : astype(x * factor, x->dtype);
}

Value transposed_if(bool condition, const Value& x) {
  return condition && x->rank() > 1 ? move_axis(x, -2, -1) : x;
}

Results gemm(const Call& call) {
  const Value product = scaled(matmul(transposed_if(call.flag("transA"), call(0, 2)),
                                      transposed_if(call.flag("transB"), call(1, 2))),
                               call.real("alpha", 1));
  const double beta = call.real("beta", 1);
  return call.has(2) && beta != 0 ? affine(product, nullptr, scaled(call[2], beta)) : product;
}

Results fused_matmul(const Call& call) {
  const auto operand = [&](int input, Name batch_flag, Name flag) {
    return transposed_if(call.flag(flag),
                         call.flag(batch_flag) ? move_axis(call[input], 0, -2) : call[input]);
  };
  return scaled(matmul(operand(0, "transBatchA", "transA"), operand(1, "transBatchB", "transB")),
                call.real("alpha", 1));
}

/// Gaussian elimination with partial pivoting. Each step leaves a matrix that is one smaller.
Results determinant(const Call& call) {
  check_rank("input 0", call[0], 2, max_rank);
  const int rows = call[0]->rank() - 2;
  const int columns = rows + 1;
  const int64_t size =
      bounded("the size", fixed_size("det", call[0]->shape[rows]), 0, largest_determinant);
  require(call[0]->shape[columns].known() == size, call, "square matrices");
  Value matrix = widen(call[0]);
  Value result = full(joined(part_of(matrix->shape, 0, rows), {1, 1}), matrix->dtype, 1);
  for (int64_t left = size; left > 0; --left) {
    const Value best = arg_extreme(Op::maximum, abs(narrow(matrix, columns, 0, 1)), rows, true);
    const Value top = narrow(matrix, rows, 0, 1);
    const Value chosen = take_along_axis(matrix, broadcast_to(best, top->shape), rows);
    const Value pivot = narrow(chosen, columns, 0, 1);
    result = result * where(equal(best, 0), pivot, -pivot);
    if (left == 1) break;
    const Value rest =
        narrow(where(equal(iota(matrix->shape, rows), best), top, matrix), rows, 1, left - 1);
    const Value factors = where(equal(pivot, 0), 0, narrow(rest, columns, 0, 1) / pivot);
    matrix = narrow(rest - factors * chosen, columns, 1, left - 1);
  }
  return astype(squeeze(result, {rows, columns}), call[0]->dtype);
}

constexpr Operator linear_table[] = {
    {"MatMul", [](const Call& call) -> Results { return matmul(call[0], call[1]); }},
    {"Gemm", gemm},
    {"Einsum",
     [](const Call& call) -> Results { return einsum(call.text("equation"), call.tensors()); }},
    {"Det", determinant},
    {"com.microsoft.FusedMatMul", fused_matmul},
};

}  // namespace

Operators linear_operators() { return linear_table; }

}  // namespace frit::onnx
