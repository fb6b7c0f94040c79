// Sums of products of bytes and of bf16, with each of a CPU's ways to compute them.
#include <cmath>

#include "support/environment.hpp"
#include "tests/backends/cpu/cpu_variants.hpp"
#include "tests/harness/harness.hpp"

namespace frit::test {
namespace {

using Product = std::function<Tensor(const Tensor&, const Tensor&)>;

std::vector<std::string> dot_devices() {
  const std::string chosen = read_environment().device;
  if (!chosen.empty() && chosen != "cpu") return {};
  std::vector<std::string> names = dot_variant_names();
  names.emplace_back("cpu");
  return names;
}

class DotProducts : public OnDevice {
 protected:
  static Tensor bytes(const Shape& shape, DType dtype, unsigned seed) {
    return sample(shape, dtype, Device("reference"), seed, dtype == u8 ? 0 : -128,
                  dtype == u8 ? 256 : 128);
  }

  /// With `b` as a weight, or as an input.
  testing::AssertionResult agrees(const Product& product, const Tensor& a, const Tensor& b,
                                  bool is_weight = true, double tolerance = 0) {
    const Tensor x = a.to(device()), w = b.to(device());
    const Tensor actual =
        is_weight ? jit([&](const Tensor& given) { return product(given, w); })(x) : product(x, w);
    return close(actual, product(a, b), tolerance);
  }
};

Tensor wide(const Tensor& x) { return astype(x, i32); }
Tensor wide_matmul(const Tensor& a, const Tensor& b) { return matmul(wide(a), wide(b)); }

TEST_P(DotProducts, AreExactForEverySignAndSize) {
  const Shape sizes[] = {{37, 70, 45}, {1, 129, 33}, {4, 64, 16}, {50, 3, 9}, {67, 260, 100}};
  unsigned seed = 0;
  for (const DType left : {u8, i8}) {
    for (const DType right : {u8, i8}) {
      for (int turn = 0; turn < 2; ++turn) {
        const Shape& size = sizes[++seed % std::size(sizes)];
        EXPECT_TRUE(agrees(wide_matmul, bytes({size[0], size[1]}, left, seed),
                           bytes({size[1], size[2]}, right, seed + 50), seed % 3 != 0))
            << seed;
      }
    }
  }
}

TEST_P(DotProducts, NeverSaturate) {
  const Device host("reference");
  for (const DType left : {u8, i8}) {
    for (const DType right : {u8, i8}) {
      // Each row and each column is all at one end of its type.
      const auto ends = [&](DType dtype, const Shape& line, const Shape& shape) {
        const Tensor is_low = sample(line, f32, host, 1) < 0;
        return astype(
            broadcast_to(where(is_low, dtype == u8 ? 0 : -128, dtype == u8 ? 255 : 127), shape),
            dtype);
      };
      EXPECT_TRUE(
          agrees(wide_matmul, ends(left, {14, 1}, {14, 1030}), ends(right, {1, 20}, {1030, 20})));
    }
  }
}

TEST_P(DotProducts, AreExactWhereFewBytesAreLarge) {
  const Device host("reference");
  const Shape shape{75, 203};
  const Tensor weights =
      astype(where(sample({1, 40}, f32, host, 1) < 0, -128, 127) + zeros({203, 1}, i64, host), i8);
  for (const double share : {0.0, 0.002, 0.02}) {
    // Neighbours add up to 256 at most, but for the large ones and for the first rows.
    const Tensor small = sample(shape, u8, host, 2, 120, 129);
    const Tensor is_large =
        (sample(shape, f32, host, 3, 0, 1) < share) | (reshape(arange(75, i64, host), {75, 1}) < 2);
    EXPECT_TRUE(
        agrees(wide_matmul, where(is_large, sample(shape, u8, host, 4, 129, 256), small), weights));
  }
}

TEST_P(DotProducts, AreExactAroundAnyZeroPoint) {
  const Device host("reference");
  const Shape shape{41, 211};
  const Tensor extremes =
      astype(where(sample({1, 20}, f32, host, 1) < 0, -128, 127) + zeros({211, 1}, i64, host), i8);
  const Tensor weights = concatenate({extremes, bytes({211, 9}, i8, 2)}, 1);
  // Neighbours add up to the very limits of what AVX2 takes in pairs, and a few go beyond.
  for (const auto& [low, high] :
       {std::pair(128, 256), {127, 129}, {64, 193}, {190, 193}, {62, 66}}) {
    const Tensor is_any = sample(shape, f32, host, 3, 0, 1) < 0.005;
    const Tensor x = where(is_any, bytes(shape, u8, 4), sample(shape, u8, host, 5, low, high));
    EXPECT_TRUE(agrees(wide_matmul, x, weights)) << low;
  }
}

TEST_P(DotProducts, WrapAsTheirTypeDoes) {
  EXPECT_TRUE(agrees([](const Tensor& a, const Tensor& b) { return matmul(a, b); },
                     bytes({9, 40}, i8, 1), bytes({40, 17}, i8, 2)));
  const Device host("reference");
  EXPECT_TRUE(agrees(wide_matmul, full({5, 40000}, 255, u8, host), bytes({40000, 9}, u8, 3) | 240));
}

TEST_P(DotProducts, TakeZeroPointsOutOfTheSum) {
  const Tensor by_row = bytes({2, 19, 1}, u8, 3), by_column = bytes({21}, i8, 4);
  const Tensor own_rows = by_row.to(device()), own_columns = by_column.to(device());
  const auto product = [&](const Tensor& a, const Tensor& b) {
    const bool is_own = a.device() == device();
    return matmul(wide(a) - wide(is_own ? own_rows : by_row),
                  wide(b) - wide(is_own ? own_columns : by_column));
  };
  EXPECT_TRUE(agrees(product, bytes({2, 19, 50}, u8, 1), bytes({50, 21}, i8, 2)));
  EXPECT_TRUE(agrees(product, bytes({2, 19, 50}, u8, 1), bytes({2, 50, 21}, i8, 2), false));
}

TEST_P(DotProducts, PadWindowsWithTheZeroPoint) {
  struct Case {
    Shape image, filter;
    ConvOptions options;
  };
  const Case cases[] = {{{2, 20, 7, 9}, {24, 20, 3, 3}, {{}, {1, 1}}},
                        {{1, 32, 9, 8}, {32, 16, 3, 2}, {{2, 1}, {2, 1}, {2, 1}, 2}},
                        {{1, 3, 12, 12}, {10, 3, 5, 5}, {{2, 2}, {2, 2}}},
                        {{1, 19, 8, 11}, {19, 1, 3, 3}, {{}, {1, 1}, {}, 19}}};
  for (const Case& test : cases) {
    for (const bool is_known : {true, false}) {
      const auto product = [&](const Tensor& x, const Tensor& w) {
        // The first layer leaves its result channels-last.
        const Tensor square = slice(reshape(w, {-1}), 0, 0, 1) +
                              astype(arange(test.image[1] * test.image[1], i64, x.device()), i8);
        const Tensor mixed =
            astype(conv(wide(x), wide(reshape(square, {test.image[1], -1, 1, 1}))), u8);
        return is_known ? conv(wide(mixed) - 131, wide(w), test.options)
                        : conv(wide(mixed) - wide(max(slice(reshape(x, {-1}), 0, 0, 2))),
                               wide(w) - 3, test.options);
      };
      EXPECT_TRUE(agrees(product, bytes(test.image, u8, 1), bytes(test.filter, i8, 2)))
          << test.filter[0];
    }
  }
}

TEST_P(DotProducts, ReadWindowsOfChannelsFirst) {
  const std::tuple<Shape, Shape, ConvOptions> cases[] = {
      {{2, 3, 19, 23}, {16, 3, 7, 7}, {{2, 2}, {3, 3}}},
      {{1, 40, 9, 8}, {24, 20, 3, 2}, {{2, 1}, {2, 1}, {2, 1}, 2}},
      {{2, 17, 30}, {9, 17, 5}, {}},
      {{1, 16, 4, 5, 6}, {8, 16, 3, 3, 3}, {{}, {1, 0, 1}}}};
  for (const auto& [image, filter, given] : cases) {
    for (const int zero : {0, 131}) {
      const auto product = [zero, options = given](const Tensor& x, const Tensor& w) {
        return conv(wide(x) - zero, wide(w), options);
      };
      EXPECT_TRUE(agrees(product, bytes(image, u8, 1), bytes(filter, i8, 2))) << filter[0];
    }
  }
}

TEST_P(DotProducts, EndInTablesOfCostlyActivations) {
  for (const DType dtype : {u8, i8}) {
    const auto activation = [&](const Tensor& levels) {
      const Tensor x = (astype(levels, f32) - (dtype == u8 ? 120 : -8)) * 0.05;
      const Tensor gate = astype(round(sigmoid(x) * 255), u8);
      return astype(round(x * astype(gate, f32) * 0.1) - 3, dtype);
    };
    const auto layer = [&](const Tensor& a, const Tensor& b) {
      return activation(astype(wide_matmul(a, b), dtype));
    };
    EXPECT_TRUE(agrees(layer, bytes({50, 30}, u8, 1), bytes({30, 43}, i8, 2)));
    // Only the part that depends on one byte is a table.
    const auto mixed = [&](const Tensor& a, const Tensor& b) { return activation(a) + b; };
    EXPECT_TRUE(agrees(mixed, bytes({3001}, dtype, 3), bytes({3001}, dtype, 4), false));
  }
}

TEST_P(DotProducts, ServeAnyNumberOfRows) {
  const Tensor weights = bytes({72, 50}, i8, 1), own = weights.to(device());
  const auto function =
      jit([&](const Tensor& x) { return wide_matmul(x, own); }, {.open_axes = {{0, 0, "rows"}}});
  for (const std::int64_t rows : {2, 1, 3, 7, 17, 33, 140}) {
    const Tensor x = sample({rows, 72}, u8, Device("reference"), 2, 0, rows % 2 == 0 ? 140 : 256);
    EXPECT_TRUE(close(function(x.to(device())), wide_matmul(x, weights), 0)) << rows;
  }
}

TEST_P(DotProducts, OfBf16SumInF32) {
  const Device host("reference");
  const auto product = [](const Tensor& a, const Tensor& b) { return matmul(a, b); };
  for (const Shape& size : {Shape{37, 71, 45}, Shape{2, 130, 33}}) {
    EXPECT_TRUE(agrees(product, sample({size[0], size[1]}, bf16, host, 1),
                       sample({size[1], size[2]}, bf16, host, 2), size[0] > 2, 4e-3));
  }
  const auto layer = [](const Tensor& x, const Tensor& w) { return conv(x, w, {{}, {1, 1}}); };
  EXPECT_TRUE(agrees(layer, sample({1, 9, 6, 10}, bf16, host, 3),
                     sample({64, 9, 3, 3}, bf16, host, 4), true, 4e-3));
  // A NaN stays in its own row, whatever the padding of the depth held before.
  const Tensor x = sample({40, 35}, bf16, host, 5);
  const Tensor spoiled = where(reshape(arange(40, i64, host), {40, 1}) < 20, std::nan(""), x);
  EXPECT_TRUE(agrees(product, spoiled, sample({35, 20}, bf16, host, 6), true, 4e-3));
}

FRIT_TEST_ON(DotProducts, dot_devices());
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(DotProducts);

}  // namespace
}  // namespace frit::test
