// The skeletons that only move or accumulate elements: transposes, shuffles, borders, strided
// loads, copies of windows, and scans.
#include <array>
#include <functional>
#include <numeric>

#include "tests/harness/harness.hpp"

namespace frit::test {
namespace {

class Movement : public OnDevice {
 protected:
  using Change = std::function<Tensor(const Tensor&)>;

  /// The elements are small whole numbers, so sums are exact in any order.
  void expect_as_reference(const Shape& shape, DType dtype, const Change& change,
                           const JitOptions& options = {}) const {
    const Tensor whole = sample(shape, i32, Device("reference"), 1, 0, dtype == boolean ? 2 : 6);
    const Tensor x = astype(whole, dtype);
    EXPECT_TRUE(close(jit(change, options)(x.to(device())), change(x), 0))
        << name_of(dtype) << " " << testing::PrintToString(shape);
  }
  /// The same for a product with constant weights of this shape.
  void expect_as_reference(const Shape& shape, const Shape& weights,
                           const std::function<Tensor(const Tensor&, const Tensor&)>& product,
                           const JitOptions& options = {}) const {
    const Tensor w = astype(sample(weights, i32, Device("reference"), 2, -3, 3), f32);
    const Tensor own = constant(w.to(device()));
    const Change change = [&](const Tensor& x) {
      return product(x, x.device() == device() ? own : w);
    };
    expect_as_reference(shape, f32, change, options);
  }
  [[nodiscard]] std::vector<DType> types() const {
    if (is_full()) return {f32, f64, f16, bf16, boolean, u8, i16, i64};
    return GetParam() == "cpu" ? std::vector{f32, f64, f16, boolean, u8, i64}
                               : std::vector{f32, u8};
  }
};
FRIT_TEST_ON(Movement, cpu_device_names());

TEST_P(Movement, TransposesOfEveryWidth) {
  const Change swap = [](const Tensor& x) { return transpose(x, {0, 2, 1}); };
  for (const DType dtype : types()) {
    for (const Shape& shape : std::vector<Shape>{{2, 37, 51},
                                                 {1, 16, 1040},
                                                 {2, 2, 35},
                                                 {2, 3, 35},
                                                 {1, 4, 32},
                                                 {2, 35, 3},
                                                 {1, 35, 4},
                                                 {1, 35, 6}})
      expect_as_reference(shape, dtype, swap);
  }
  for (const Shape& shape : std::vector<Shape>{{1, 3, 2}, {2, 35, 19}})
    expect_as_reference(shape, f32, swap, {.open_axes = {{0, 1}, {0, 2}}});
}

TEST_P(Movement, ShortLastAxes) {
  for (const DType dtype : types()) {
    expect_as_reference({3, 21}, dtype, [](const Tensor& x) {
      return broadcast_to(expand_dims(x, 2), {3, 21, 3});
    });
    expect_as_reference({41, 2}, dtype, [](const Tensor& x) { return flip(x, 1); });
    expect_as_reference({2, 100}, dtype, [](const Tensor& x) { return slice(x, 1, {}, {}, -3); });
  }
  expect_as_reference({50}, f32, [](const Tensor& x) { return stack({x * 2, x + 1, -x}, 1); });
}

/// The channels of `x`, which are its last axis, dealt out from so many groups.
Tensor shuffled(const Tensor& x, int64_t groups) {
  return reshape(transpose(reshape(x, {x.shape()[0], groups, -1}), {0, 2, 1}), x.shape());
}

TEST_P(Movement, ChainsOfChannelShuffles) {
  const auto chain = [](Tensor x, int links) {
    const int64_t half = x.shape()[1] / 2;
    const Tensor fresh = flip(slice(x, 1, half), 0);
    for (int link = 0; link < links; ++link)
      x = shuffled(concatenate({slice(x, 1, 0, half), roll(fresh, link, 0)}, 1), 2);
    return x;
  };
  for (const DType dtype : types()) {
    expect_as_reference({17, 58}, dtype, [&](const Tensor& x) { return chain(x, 3); });
    expect_as_reference({17, 45}, dtype, [](const Tensor& x) { return shuffled(x, 3); });
  }
  expect_as_reference({16, 116}, f32, [&](const Tensor& x) { return chain(x, 6); });
  expect_as_reference({21, 58}, {58, 20},
                      [&](const Tensor& x, const Tensor& w) { return matmul(chain(x, 2), w); });
}

TEST_P(Movement, CopiesAndLogicOfSmallElements) {
  const Change logic = [](const Tensor& x) {
    return (~slice(x, 0, 0, 2) & slice(x, 0, 1, 3)) ^ (slice(x, 0, 2, 4) | slice(x, 0, 0, 1));
  };
  for (const DType dtype : {boolean, u8, i16}) {
    expect_as_reference({4, 4203}, dtype, logic);
    for (const int64_t length : {3, 75})
      expect_as_reference({4, length}, dtype, logic, {.open_axes = {{0, 1}}});
  }
  expect_as_reference({3, 75}, f16, [](const Tensor& x) { return slice(x, 1, 2, -3); });
}

TEST(Truths, AnyByteButZeroIsTrue) {
  std::array<std::uint8_t, 256> bytes{};
  std::iota(bytes.begin(), bytes.end(), 0);
  const Tensor truths = from_blob(bytes.data(), {256}, boolean, Device("cpu"));
  std::vector<double> expected(bytes.size());
  expected[0] = 1;
  EXPECT_TRUE(holds(jit([](const Tensor& x) { return ~x; })(truths), expected));
}

TEST_P(Movement, WindowsWithFewColumns) {
  struct Layer {
    Shape image, filters;
    ConvOptions options;
  };
  const std::vector<Layer> layers{
      {{2, 48, 9, 11}, {48, 16, 3, 3}, {.padding = {1, 1}, .groups = 3}},
      {{1, 32, 12, 9}, {24, 16, 5, 3}, {.strides = {2, 1}, .padding = {2, 0}, .groups = 2}},
      {{1, 32, 10, 10}, {32, 4, 3, 3}, {.padding = {1, 1}, .groups = 8}},
      {{2, 20, 37}, {19, 20, 5}, {.padding = {4}, .dilations = {2}}}};
  for (const Layer& layer : layers) {
    const auto convolve = [&](const Tensor& x, const Tensor& w) {
      return conv(x, w, layer.options);
    };
    expect_as_reference(layer.image, layer.filters, convolve);
    if (GetParam() == "cpu")
      expect_as_reference(layer.image, layer.filters, convolve, {.open_axes = {{0, 0}, {0, 2}}});
  }
}

TEST_P(Movement, TheLastPartOfALongRowIsShort) {
  for (const int64_t length : {3, 70001}) {
    for (const JitOptions& options : {JitOptions(), JitOptions{.open_axes = {{0, 1}}}}) {
      expect_as_reference(
          {2, length}, f32, [](const Tensor& x) { return sum(x, {1}); }, options);
      expect_as_reference(
          {2, length}, f32, [](const Tensor& x) { return max(-1 - x); }, options);
    }
  }
  const Tensor x = sample({2, 70001}, f32, Device("reference"), 1, -4, 4);
  const auto scaled = [](const Tensor& row) { return softmax(row) * 70001; };
  EXPECT_TRUE(close(jit(scaled)(x.to(device())), scaled(x), 1e-5));
}

TEST_P(Movement, BordersOfRows) {
  for (const DType dtype : types()) {
    for (const PadMode mode : {PadMode::constant, PadMode::edge, PadMode::reflect, PadMode::wrap}) {
      expect_as_reference({70, 61}, dtype, [&](const Tensor& x) {
        return pad(x, {1, 2}, {0, 3}, mode, 1);
      });
    }
    expect_as_reference({70, 64}, dtype, [](const Tensor& x) { return roll(x, 3, 1); });
  }
}

TEST_P(Movement, ScansAlongAndAcross) {
  for (const DType dtype : types()) {
    for (const int axis : {1, 2}) {
      if (dtype != f16 && dtype != bf16)
        expect_as_reference({2, 19, 1100}, dtype, [&](const Tensor& x) { return cumsum(x, axis); });
      expect_as_reference({1, 5, 70}, dtype, [&](const Tensor& x) { return cummax(x, axis); });
    }
  }
  for (const int axis : {0, 1}) {
    for (const Shape& shape : std::vector<Shape>{{1, 3}, {9, 1030}}) {
      expect_as_reference(shape, f32, [&](const Tensor& x) { return cumsum(x, axis); },
                          {.open_axes = {{0, 0}, {0, 1}}});
    }
  }
}

TEST_P(Movement, RowsAreAddedInOrder) {
  expect_as_reference({40, 75}, f32, [](const Tensor& x) {
    const Tensor rows = broadcast_to(astype(slice(x, 1, 0, 1), i64), x.shape());
    return put_along_axis(slice(x, 0, 0, 6), rows, x, 0, Combine::add);
  });
}

TEST_P(Movement, SingleElementsAreScatteredInOrder) {
  for (const DType dtype : {f32, f64, f16, i64}) {
    for (const Combine combine : {Combine::replace, Combine::add, Combine::maximum}) {
      for (const Shape& shape : std::vector<Shape>{{1, 300}, {3, 128}, {2, 21}}) {
        // Some indices count from the end, and some are out of range.
        expect_as_reference(shape, dtype, [&](const Tensor& x) {
          const Tensor places =
              remainder(arange(shape[1], i64, x.device()) * 7, 23) + astype(x, i64) - 14;
          return put_along_axis(ones({shape[0], 12}, dtype, x.device()), places, x, 1, combine,
                                IndexMode::fill);
        });
      }
    }
  }
}

TEST_P(Movement, AFlatScatterThatIsReshaped) {
  const auto scattered = [](const Tensor& x) {
    const Tensor places = arange(200, i64, x.device()) * 3 + astype(x, i64);
    return put_along_axis(ones({630}, f32, x.device()), places, x, 0, Combine::add);
  };
  expect_as_reference({200}, f32, [&](const Tensor& x) {
    return reshape(scattered(x), {2, 15, 21});
  });
  expect_as_reference({200}, f32, [&](const Tensor& x) {
    return transpose(reshape(scattered(x), {30, 21}), {1, 0});
  });
}

TEST_P(Movement, ResultsInPlanesAreTransposedInRegisters) {
  const auto layer = [](const Tensor& x, const Tensor& w) { return relu(conv(x, w) + 1); };
  const auto in_bytes = [&](const Tensor& x, const Tensor& w) {
    return astype(minimum(layer(x, w), 200), u8);
  };
  // Tiles of products, which here straddle the images of a batch, and then of windows.
  for (const std::int64_t filters : {64, 40, 19}) {
    expect_as_reference({3, 20, 7, 5}, {filters, 20, 1, 1}, layer);
    expect_as_reference({2, 3, 6, 23}, {filters, 3, 3, 3}, layer);
  }
  expect_as_reference({2, 20, 7, 5}, {40, 20, 1, 1}, in_bytes);
  expect_as_reference({1, 3, 4, 13}, {40, 3, 3, 3}, in_bytes);
  for (const std::int64_t width : {3, 19}) {
    const JitOptions open{.open_axes = {{0, 0}, {0, 3}}};
    expect_as_reference({2, 20, 3, width}, {40, 20, 1, 1}, layer, open);
    expect_as_reference({2, 3, 4, width}, {40, 3, 3, 3}, layer, open);
  }
}

TEST_P(Movement, AnImageThatIsSampledOften) {
  expect_as_reference({2, 21, 10}, f32, [](const Tensor& x) {
    const Tensor places =
        reshape(remainder(arange(90, i64, x.device()), 4), {30, 3}) + astype(max(x), i64);
    return sum(take(x, places, 2) + take(x, 9 - places, 2) * 2, {3});
  });
}

TEST_P(Movement, AConcatenationOfManyParts) {
  expect_as_reference({40, 20, 48}, f32, [](const Tensor& x) {
    std::vector<Tensor> parts;
    for (int part = 0; part < 40; ++part) parts.push_back(slice(x, 0, part, part + 1) + part);
    return concatenate(parts, 2);
  });
}

}  // namespace
}  // namespace frit::test
