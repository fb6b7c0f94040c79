#include <algorithm>
#include <cmath>
#include <numeric>

#include "tests/harness/harness.hpp"

// Results that come from outside frit: the C library, published vectors, and NumPy's definitions.
namespace frit::test {
namespace {

class KnownValues : public OnDevice {
 protected:
  [[nodiscard]] Tensor floats(const std::vector<float>& values) const {
    return tensor(values, device());
  }
  [[nodiscard]] Tensor integers(const std::vector<int>& values) const {
    return tensor(values, device());
  }
  [[nodiscard]] Tensor counting(const Shape& shape) const {
    return reshape(arange(zeros(shape, f32, device()).size(), f32, device()), shape);
  }
};

TEST_P(KnownValues, FunctionsMatchTheCLibrary) {
  const std::vector<std::tuple<const char*, Tensor (*)(const Tensor&), double (*)(double)>>
      functions{
          {"sqrt", sqrt, std::sqrt}, {"exp", exp, std::exp},       {"expm1", expm1, std::expm1},
          {"log", log, std::log},    {"log1p", log1p, std::log1p}, {"sin", sin, std::sin},
          {"cos", cos, std::cos},    {"tan", tan, std::tan},       {"asin", asin, std::asin},
          {"acos", acos, std::acos}, {"atan", atan, std::atan},    {"sinh", sinh, std::sinh},
          {"cosh", cosh, std::cosh}, {"tanh", tanh, std::tanh},    {"erf", erf, std::erf}};
  std::vector<float> points{0, INFINITY, -INFINITY, NAN, 1e6F};
  for (int step = -400; step <= 80; ++step) {
    for (const float sign : {1.F, -1.F})
      points.push_back(sign * std::pow(1.056F, static_cast<float>(step)));
  }
  const Tensor x = floats(points);
  std::vector<Tensor> results;
  for (const auto& [name, ours, theirs] : functions) results.push_back(ours(x));
  eval(results);
  for (std::size_t index = 0; index < functions.size(); ++index) {
    const auto& [name, ours, theirs] = functions[index];
    const std::vector<float> values = results[index].to_vector<float>();
    for (std::size_t point = 0; point < points.size(); ++point) {
      const auto wanted = static_cast<float>(theirs(points[point]));
      if (values[point] == wanted || (std::isnan(values[point]) && std::isnan(wanted))) continue;
      ASSERT_NEAR(values[point], wanted, 1e-6 * std::abs(wanted))
          << name << " of " << points[point];
    }
  }
}

TEST_P(KnownValues, RandomBitsAreThreefry) {
  // The first word of Random123's test vector for a zero key and counter.
  EXPECT_EQ(random_bits({}, 0, device()).item<std::uint32_t>(), 0x6B200159U);
}

TEST_P(KnownValues, ASeedThatIsATensorChangesBetweenCalls) {
  const Tensor seed = full({}, 5, i32, device());
  const auto draw = jit([&] {
    seed.assign(seed + 1);
    return random_uniform({9}, seed);
  });
  for (const std::uint64_t next : {6, 7, 8})
    EXPECT_EQ(draw().to_vector<float>(),
              random_uniform({9}, next, f32, device()).to_vector<float>());
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "a seed is one integer",
                      refusal_of([&] { random_normal({9}, seed * 0.5); }));
}

TEST_P(KnownValues, RandomNumbersHaveTheirMoments) {
  const Tensor uniform = random_uniform({40000}, 7, f32, device());
  const Tensor normal = random_normal({40000}, 7, f32, device());
  const std::vector<double> moments =
      stack({mean(uniform), var(uniform), mean(normal), var(normal)}).to_vector<double>();
  EXPECT_NEAR(moments[0], 0.5, 0.006);
  EXPECT_NEAR(moments[1], 1.0 / 12, 0.002);
  EXPECT_NEAR(moments[2], 0, 0.02);
  EXPECT_NEAR(moments[3], 1, 0.03);
}

TEST_P(KnownValues, SortIsStable) {
  for (const std::int64_t length : {1, 77, 5000}) {
    const Tensor x = sample({length}, i32, device(), 3, -40, 40);
    const std::vector<int> keys = x.to_vector<int>();
    for (const bool descending : {false, true}) {
      std::vector<int> order(length);
      std::iota(order.begin(), order.end(), 0);
      std::ranges::stable_sort(
          order, [&](int a, int b) { return descending ? keys[a] > keys[b] : keys[a] < keys[b]; });
      EXPECT_EQ(argsort(x, 0, descending).to_vector<int>(), order) << length;
    }
  }
  EXPECT_TRUE(holds(sort(floats({2, NAN, -0.F, 0, -1})), {-1, -0.0, 0, 2, NAN}));
}

TEST_P(KnownValues, LongScansMatchAPartialSum) {
  const Tensor x = sample({70001}, i64, device(), 5, -1000, 1000);
  std::vector<std::int64_t> expected = x.to_vector<std::int64_t>();
  std::partial_sum(expected.begin(), expected.end(), expected.begin());
  EXPECT_EQ(cumsum(x, 0).to_vector<std::int64_t>(), expected);
}

TEST_P(KnownValues, ViewsFollowNumPy) {
  const Tensor x = counting({5});
  EXPECT_TRUE(holds(slice(x, 0, {}, {}, -2), {4, 2, 0}));
  EXPECT_TRUE(holds(slice(x, 0, -9, {}, -1), {}));
  EXPECT_TRUE(holds(roll(x, -7, 0), {2, 3, 4, 0, 1}));
  EXPECT_TRUE(holds(pad(x, {2}, {6}, PadMode::reflect), {2, 1, 0, 1, 2, 3, 4, 3, 2, 1, 0, 1, 2}));
  EXPECT_TRUE(holds(transpose(counting({2, 3})), {0, 3, 1, 4, 2, 5}));
}

TEST_P(KnownValues, WithFillIndicesOutOfRangeReadZeroOrAreDropped) {
  const Tensor x = floats({10, 20, 30});
  const Tensor at = integers({-1, 3, 0, -4, 0, 1 << 30});
  EXPECT_TRUE(holds(take(x, at, 0, IndexMode::fill), {30, 0, 10, 0, 10, 0}));
  EXPECT_TRUE(holds(put_along_axis(x, at, counting({6}), 0, Combine::replace, IndexMode::fill),
                    {4, 20, 0}));
  EXPECT_TRUE(
      holds(put_along_axis(x, at, counting({6}), 0, Combine::add, IndexMode::fill), {16, 20, 30}));
}

TEST_P(KnownValues, IndicesAlongAnAxisBroadcast) {
  const Tensor x = counting({2, 3}), at = reshape(integers({2, 0}), {1, 2});
  EXPECT_TRUE(holds(take_along_axis(x, at, 1), {2, 0, 5, 3}));
  EXPECT_TRUE(holds(put_along_axis(x, at, floats({8, 9}), 1), {9, 1, 8, 9, 4, 8}));
}

TEST_P(KnownValues, ProductsAndWindows) {
  EXPECT_TRUE(holds(matmul(counting({2, 3}), counting({3, 2})), {10, 13, 28, 40}));
  EXPECT_TRUE(holds(einsum("ii", {counting({3, 3})}), {12}));
  EXPECT_TRUE(holds(einsum("i,j,j->i", {counting({2}), counting({3}), counting({3})}), {0, 5}));
  const Tensor signal = counting({1, 1, 4}) + 1;
  const Tensor taps = counting({1, 1, 3}) + 1;
  EXPECT_TRUE(holds(conv(signal, taps, {.padding = {1}}), {8, 14, 20, 11}));
  EXPECT_TRUE(holds(conv_transpose(signal, taps, {.strides = {2}}), {1, 2, 5, 4, 9, 6, 13, 8, 12}));
  EXPECT_TRUE(holds(avg_pool(signal, {2}, {.padding = {1}}), {1, 2.5, 4}));
}

TEST_P(KnownValues, AttentionAveragesTheVisibleValues) {
  const Tensor keys = zeros({2, 4}, f32, device());
  const Tensor values = reshape(floats({2, 6}), {2, 1});
  EXPECT_TRUE(holds(attention(keys, keys, values, {.causal = true}), {2, 4}));
  const Tensor mask = tensor<bool>({false, false, false, true}, {2, 2}, device());
  EXPECT_TRUE(holds(attention(keys, keys, values, {.mask = mask}), {0, 6}));
}

TEST_P(KnownValues, ANegatedValueOutlivesAReduction) {
  std::vector<float> signs(66, -1);
  std::vector<double> expected(66, 0.5);
  std::fill_n(signs.begin(), 33, 1);
  std::fill_n(expected.begin(), 33, -0.5);
  const Tensor steps = floor(exp(-floats(signs)) / 2);
  EXPECT_TRUE(holds(steps - mean(steps), expected));
}

TEST_P(KnownValues, NaNWinsMaxAndArgmax) {
  const Tensor x = floats({2, NAN, 7});
  EXPECT_TRUE(holds(max(x), {NAN}));
  EXPECT_TRUE(holds(argmax(x), {1}));
  EXPECT_TRUE(holds(cummax(floats({2, NAN, 9, 1}), 0), {2, NAN, NAN, NAN}));
}

TEST_P(KnownValues, MultiplyingByZeroKeepsNaN) {
  EXPECT_TRUE(holds(floats({INFINITY, NAN, 3}) * 0, {NAN, NAN, 0}));
}

TEST_P(KnownValues, HalfStatisticsDoNotOverflow) {
  const Tensor hundreds = astype(floats(std::vector<float>(1000, 100)), f16);
  const Tensor pair = astype(floats({-600, 600}), f16);
  eval({hundreds, pair});
  EXPECT_TRUE(holds(mean(hundreds), {100}));
  EXPECT_TRUE(holds(layer_norm(pair), {-1, 1}));
}

TEST_P(KnownValues, DivisionRoundsDown) {
  EXPECT_TRUE(holds(floor_divide(integers({-9, 9, 5}), integers({4, -4, 0})), {-3, -3, 0}));
  EXPECT_TRUE(holds(remainder(integers({-9, 9, 5}), integers({4, -4, 0})), {3, -3, 0}));
  EXPECT_TRUE(
      holds(floor_divide(floats({-9, 9, 1, -0.F}), floats({4, -4, 0.1F, 2})), {-3, -3, 9, -0.0}));
  EXPECT_TRUE(holds(remainder(floats({-9, 9, 8}), floats({4, -4, -4})), {3, -3, -0.0}));
  EXPECT_TRUE(holds(integers({7, -1}) / 2, {3.5, -0.5}));
}

TEST_P(KnownValues, CastsToHalfRoundOnce) {
  const Tensor narrowed =
      astype(tensor<double>({1 + 0x1p-11 + 0x1p-30, 1 + 0x1p-11, -1e300, -0.0}, device()), f16);
  if (GetParam().starts_with("adreno")) {
    EXPECT_PRED_FORMAT2(testing::IsSubstring, "no f64", refusal_of([&] { eval({narrowed}); }));
  } else {
    EXPECT_TRUE(holds(narrowed, {1 + 0x1p-10, 1, -INFINITY, -0.0}));
  }
  EXPECT_TRUE(
      holds(astype(tensor<int>({(1 << 30) + (1 << 22) + 1}, device()), bf16), {0x1p30 + 0x1p23}));
}

TEST_P(KnownValues, AMaskHidesNoNaN) {
  const Tensor query = tensor<float>({NAN, 0, 1, 0, 1, 0}, {3, 2}, device()),
               key = ones({2, 2}, f32, device());
  const Tensor mask = tensor<bool>({true, true, false, false, true, false}, {3, 2}, device());
  EXPECT_TRUE(holds(attention(query, key, key, {.mask = mask}), {NAN, NAN, 0, 0, 1, 1}));
}

TEST_P(KnownValues, EmptyTensors) {
  EXPECT_TRUE(holds(sum(tensor<float>({}, {2, 0}, device()), {1}), {0, 0}));
  EXPECT_TRUE(holds(concatenate({floats({}), floats({5, 6})}), {5, 6}));
  EXPECT_TRUE(holds(floats({}) + 1, {}));
}

FRIT_TEST_ON(KnownValues, device_names());

class LargeTensors : public OnDevice {
 protected:
  void SetUp() override {
    OnDevice::SetUp();
    if (GetParam().starts_with("vulkan")) GTEST_SKIP() << "a Vulkan buffer may be limited to 2 GiB";
    if (has_simulator()) GTEST_SKIP() << "billions of elements are too many for a simulator";
    if (is_brief()) GTEST_SKIP() << "slow; run ./dev test --full";
  }
};

TEST_P(LargeTensors, IndicesPassTwoToThe31) {
  const Tensor bytes = pad(tensor<std::uint8_t>({7}, device()), {(std::int64_t{1} << 31) + 7}, {0});
  eval({bytes});
  EXPECT_EQ(sum(bytes).item<std::int64_t>(), 7);
}

TEST_P(LargeTensors, CountsPassTwoToThe32) {
  const Tensor ones = broadcast_to(tensor<std::int64_t>({1}, device()), {65536, 65536});
  EXPECT_EQ(sum(ones).item<std::int64_t>(), std::int64_t{1} << 32);
}

FRIT_TEST_ON(LargeTensors, compiled_device_names());

}  // namespace
}  // namespace frit::test
