#pragma once

#include <gtest/gtest.h>

#include "passes/loop/passes.hpp"

namespace frit::test {

/// The elements of each global memory of a function.
using Contents = std::vector<std::vector<ir::Scalar>>;

/// Writes a Loop function statement by statement, with nothing simplified.
class LoopWriter {
 public:
  /// Adds a global memory and returns its number.
  int buffer(DType dtype, int alignment = 64);
  ir::Expr let(const ir::Expr& operation);
  ir::Expr load(int memory, const ir::Expr& offset, int lanes = 1,
                const ir::Expr& valid = ir::truth(true));
  void store(int memory, const ir::Expr& offset, const ir::Expr& value,
             const ir::Expr& valid = ir::truth(true));

  ir::Function function;

 private:
  int next_id_ = 0;
};

/// A function that loads an operand from each of the first memories, and stores `op` of them, as a
/// `result`, in the last.
ir::Function one_operation(ir::Op op, const std::vector<DType>& operands, DType result,
                           int lanes = 1);

/// Runs a pass that must change the function, and verifies what it gives.
ir::Function after(const passes::LoopPass& pass, ir::Function function);
/// Whether a pass reports no change, and makes none.
bool keeps(const passes::LoopPass& pass, ir::Function function);

/// The operations of all the function's statements that are `op`.
ir::Exprs operations(const ir::Function& function, ir::Op op);
int count_statements(const ir::Function& function, ir::Action action);

/// Interprets one thread of a function. An access outside a memory throws.
Contents interpret_loop(const ir::Function& function, Contents contents, int thread = 0);
/// The result of a function from one_operation, with these operands in every lane.
ir::Scalar result_of(const ir::Function& function, const std::vector<double>& operands);

ir::Scalar real_scalar(double value);
/// Whether two floats have the same value and sign, or are both NaN.
testing::AssertionResult same_float(double actual, double expected);
std::vector<ir::Scalar> integer_scalars(const std::vector<int64_t>& values);
std::vector<int64_t> integers_of(const std::vector<ir::Scalar>& scalars);

}  // namespace frit::test
