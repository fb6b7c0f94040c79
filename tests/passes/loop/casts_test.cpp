// The Loop passes that rewrite conversions.
#include <algorithm>
#include <cmath>

#include "ir/arithmetic.hpp"
#include "tests/passes/loop/loop_harness.hpp"

namespace frit::test {
namespace {

using ir::Op;

bool converts(const ir::Function& function, DType dtype) {
  return std::ranges::any_of(operations(function, Op::cast), [&](const ir::Expr& cast) {
    return cast->dtype == dtype || cast->args[0]->dtype == dtype;
  });
}

/// Tries numbers of every exponent, and those halfway to the next, where rounding must go to even.
void expect_exact_conversions(const passes::LoopPass& pass, DType half, int lanes) {
  const ir::Function widen = after(pass, one_operation(Op::cast, {half}, f32, lanes));
  const ir::Function narrow = after(pass, one_operation(Op::cast, {f32}, half, lanes));
  EXPECT_FALSE(converts(widen, half) || converts(narrow, half));
  const auto number = [&](int64_t bits) { return ir::reinterpret({bits}, u16, half).real; };
  std::vector<double> values{0.0, -0.0, 1e-30, 65519, 65520, 3.4e38, INFINITY, -INFINITY, NAN};
  for (int64_t bits = 0; bits < 0xffff; bits += 127) {
    const auto halfway = static_cast<float>((number(bits) + number(bits + 1)) / 2);
    values.insert(values.end(), {number(bits), halfway, std::nextafter(halfway, 0.0F),
                                 std::nextafter(halfway, 2 * halfway)});
  }
  for (const double value : values) {
    const double rounded = ir::convert(ir::normalize(real_scalar(value), f32), f32, half).real;
    ASSERT_TRUE(same_float(result_of(narrow, {value}).real, rounded)) << value;
    ASSERT_TRUE(same_float(result_of(widen, {rounded}).real, rounded));
  }
}

TEST(ExpandBf16Casts, RoundsToEvenWithIntegers) {
  expect_exact_conversions(passes::expand_bf16_casts(passes::NanBits::canonical), bf16, 1);
  expect_exact_conversions(passes::expand_bf16_casts(passes::NanBits::kept), bf16, 4);
  EXPECT_TRUE(
      keeps(passes::expand_bf16_casts(passes::NanBits::kept), one_operation(Op::cast, {f32}, f16)));
}

TEST(ExpandBf16Casts, KeepsTheSignOfANanOnlyIfAsked) {
  const auto is_negative = [](passes::NanBits nans) {
    return std::signbit(
        result_of(after(passes::expand_bf16_casts(nans), one_operation(Op::cast, {f32}, bf16)),
                  {-NAN})
            .real);
  };
  EXPECT_TRUE(is_negative(passes::NanBits::kept));
  EXPECT_FALSE(is_negative(passes::NanBits::canonical));
}

TEST(ExpandF16Casts, RoundsToEvenWhereThereIsNoInstruction) {
  expect_exact_conversions(passes::expand_f16_casts({8}), f16, 4);
  EXPECT_TRUE(keeps(passes::expand_f16_casts({8}), one_operation(Op::cast, {f32}, f16, 8)));
}

TEST(SaturateCasts, GivesTheSameIntegers) {
  for (const DType from : {f32, f64}) {
    for (const DType to : {i8, u8, i16, u16, i32, u32, i64, u64}) {
      const ir::Function plain = one_operation(Op::cast, {from}, to, 4);
      const ir::Function clamped = after(passes::saturate_casts(), plain);
      for (const double value : {0.0, -0.9, -1.0, 127.9, 128.0, -128.5, 255.5, 65536.0, 0x1p31,
                                 -0x1p31, 0x1p63, -0x1p63, 0x1p64, 1e30, -1e30, double{NAN}})
        EXPECT_EQ(result_of(clamped, {value}).integer, result_of(plain, {value}).integer)
            << value << " as " << name_of(to);
    }
  }
  EXPECT_TRUE(keeps(passes::saturate_casts(), one_operation(Op::cast, {i32}, f32)));
}

TEST(SaturateCasts, LeavesAConversionThatGetsNoNumberOutOfRange) {
  ir::Function function = after(passes::saturate_casts(), one_operation(Op::cast, {f32}, i8));
  const ir::Exprs casts = operations(function, Op::cast);
  ASSERT_EQ(casts.size(), 1);
  // Store the conversion's operand in place of the result.
  function.memories.back().dtype = f32;
  function.body.back().args[1] = casts[0]->args[0];
  EXPECT_EQ(result_of(function, {-100.5}).real, -100.5);
  for (const double value : {128.0, -129.0, double{INFINITY}, double{NAN}})
    EXPECT_EQ(result_of(function, {value}).real, 0) << value;
}

TEST(VectorizeScalarCasts, MovesOnlyTheConversionsThatGetExpanded) {
  const passes::LoopPass pass = passes::vectorize_scalar_casts();
  for (const DType to : {f16, bf16, i32}) {
    const ir::Function plain = one_operation(Op::cast, {f32}, to);
    const ir::Function moved = after(pass, plain);
    ASSERT_EQ(operations(moved, Op::cast).size(), 1);
    EXPECT_EQ(operations(moved, Op::cast)[0]->lanes, 4);
    EXPECT_EQ(result_of(moved, {-7.3}).integer, result_of(plain, {-7.3}).integer);
  }
  EXPECT_TRUE(keeps(pass, one_operation(Op::cast, {f32}, f64)));
  EXPECT_TRUE(keeps(pass, one_operation(Op::cast, {f32}, f16, 8)));
}

}  // namespace

}  // namespace frit::test
