// The Loop passes that expand operations on floats.
#include <cmath>

#include "tests/passes/loop/loop_harness.hpp"

namespace frit::test {
namespace {

using ir::Op;
using passes::NativeExp;

const std::vector<double> awkward_numbers{0.0,  1e-42, 0.3,      -2.5,      7,
                                          1e30, -3e38, INFINITY, -INFINITY, NAN};

void expect_same_results(const ir::Function& actual, const ir::Function& expected) {
  for (const double a : awkward_numbers) {
    for (const double b : awkward_numbers)
      EXPECT_TRUE(same_float(result_of(actual, {a, b}).real, result_of(expected, {a, b}).real))
          << a << ", " << b;
  }
}

TEST(ExpandFloatExtrema, PassesANanOnFromEitherSide) {
  for (const Op op : {Op::minimum, Op::maximum}) {
    const ir::Function plain = one_operation(op, {f32, f32}, f32);
    const ir::Function expanded = after(passes::expand_float_extrema(), plain);
    EXPECT_TRUE(operations(expanded, op).empty());
    expect_same_results(expanded, plain);
    EXPECT_TRUE(keeps(passes::expand_float_extrema(), one_operation(op, {i32, i32}, i32)));
  }
}

TEST(ExpandFloatExtrema, ComparesOnceWithANumber) {
  LoopWriter writer;
  const ir::Expr x = writer.load(writer.buffer(f32), 0);
  writer.store(writer.buffer(f32), 0, writer.let(maximum(x, ir::number(f32, 0))));
  const ir::Function expanded = after(passes::expand_float_extrema(), writer.function);
  EXPECT_EQ(operations(expanded, Op::less_equal).size(), 1);
  EXPECT_TRUE(operations(expanded, Op::not_equal).empty());
  EXPECT_EQ(result_of(expanded, {-3}).real, 0);
  EXPECT_EQ(result_of(expanded, {3}).real, 3);
  EXPECT_TRUE(std::isnan(result_of(expanded, {NAN}).real));
}

TEST(ExpandFmod, IsAnExactLoopOnIntegers) {
  for (const DType dtype : {f32, f64}) {
    const ir::Function plain = one_operation(Op::fmod, {dtype, dtype}, dtype);
    const ir::Function expanded = after(passes::expand_fmod(), plain);
    EXPECT_EQ(count_statements(expanded, ir::Action::loop), 1);
    for (const ir::Expr& remainder : operations(expanded, Op::fmod))
      EXPECT_EQ(remainder->dtype, u64);
    expect_same_results(expanded, plain);
  }
  EXPECT_TRUE(keeps(passes::expand_fmod(), one_operation(Op::fmod, {i32, i32}, i32)));
}

TEST(ExpandFunctions, LeavesOnlyArithmetic) {
  const std::vector functions{Op::exp, Op::expm1, Op::log, Op::log1p, Op::sin,
                              Op::cos, Op::tanh,  Op::erf, Op::power, Op::atan2};
  for (const DType dtype : {f32, f64}) {
    for (const Op op : functions) {
      const std::size_t operands = is_unary(op) ? 1 : 2;
      const ir::Function plain = one_operation(op, std::vector(operands, dtype), dtype);
      const ir::Function expanded = after(passes::expand_functions(true, NativeExp::never), plain);
      for (const Op other : functions)
        EXPECT_TRUE(operations(expanded, other).empty()) << name_of(op);
      const std::vector<double> arguments(operands, 0.7);
      EXPECT_NEAR(result_of(expanded, arguments).real, result_of(plain, arguments).real,
                  dtype == f32 ? 5e-7 : 1e-15)
          << name_of(op);
    }
  }
}

TEST(ExpandFunctions, UsesF64OnlyWhereTheTargetHasIt) {
  const auto widens = [](bool has_f64) {
    const ir::Function power = one_operation(Op::power, {f32, f32}, f32);
    return to_string(after(passes::expand_functions(has_f64, NativeExp::never), power))
               .find("f64") != std::string::npos;
  };
  EXPECT_TRUE(widens(true));
  EXPECT_FALSE(widens(false));
}

TEST(ExpandFunctions, KeepsTheNativeExpWhenAsked) {
  ir::Function function = one_operation(Op::exp, {f32}, f32);
  EXPECT_TRUE(keeps(passes::expand_functions(true, NativeExp::always), function));
  EXPECT_FALSE(keeps(passes::expand_functions(true, NativeExp::for_narrow_results), function));
  function.narrow_results = true;
  EXPECT_TRUE(keeps(passes::expand_functions(true, NativeExp::for_narrow_results), function));
  EXPECT_FALSE(keeps(passes::expand_functions(true, NativeExp::never), function));
  EXPECT_FALSE(
      keeps(passes::expand_functions(true, NativeExp::always), one_operation(Op::exp, {f64}, f64)));
}

TEST(ExpandFunctionsWithFma, GivesALaneTheSameBitsAtAnyWidthAndBesideAnyOthers) {
  const std::vector functions{Op::exp,  Op::expm1, Op::log,   Op::log1p, Op::sin, Op::cos,
                              Op::tanh, Op::erf,   Op::power, Op::atan2, Op::fmod};
  const std::vector<double> first{0.7, 3e30, -2.5, 1e-42, 11, 0, INFINITY, 5};
  const std::vector<double> second{1.3, 0.1, 3, -0.5, 7, 2, -1, NAN};
  for (const DType dtype : {f32, f64}) {
    for (const Op op : functions) {
      const std::size_t operands = is_unary(op) ? 1 : 2;
      const auto expanded = [&](int lanes) {
        return after(passes::expand_functions_with_fma(),
                     one_operation(op, std::vector(operands, dtype), dtype, lanes));
      };
      const ir::Function scalar = expanded(1);
      for (const int lanes : {2, 8}) {
        const ir::Function vector = expanded(lanes);
        for (const Op other : functions)
          EXPECT_TRUE(operations(vector, other).empty() && operations(scalar, other).empty());
        Contents contents(operands + 1);
        for (std::size_t m = 0; m < contents.size(); ++m) {
          for (const double number : m == 0 ? first : second)
            contents[m].push_back(ir::number(dtype, number)->scalar);
        }
        const std::vector<ir::Scalar> results = interpret_loop(vector, contents).back();
        for (int lane = 0; lane < lanes; ++lane) {
          std::vector<double> arguments{first[lane], second[lane]};
          arguments.resize(operands);
          EXPECT_TRUE(same_float(results[lane].real, result_of(scalar, arguments).real))
              << name_of(op) << " in lane " << lane << " of " << lanes;
        }
      }
    }
  }
  EXPECT_TRUE(keeps(passes::expand_functions_with_fma(), one_operation(Op::fmod, {i32, i32}, i32)));
}

}  // namespace

}  // namespace frit::test
