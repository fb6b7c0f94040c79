// Gradients against finite differences in f64, and against values worked out by calculus.
#include <cmath>

#include "tests/harness/harness.hpp"

namespace frit::test {
namespace {

using Function = std::function<Tensor(const Tensor&, const Tensor&)>;

struct Case {
  const char* name;
  Shape first, second;
  Function function;
};

#define CASE(first, second, ...)                                                      \
  Case {                                                                              \
#__VA_ARGS__, first, second,                                                      \
        [](const Tensor& a, [[maybe_unused]] const Tensor& b) { return __VA_ARGS__; } \
  }

Tensor places(const Tensor& like, const Shape& shape, double end) {
  return astype(random_uniform(shape, 5, f32, like.device()) * end, i64);
}

std::vector<Case> cases() {
  const Shape matrix{4, 5}, row{5}, tall{5, 3}, batch{2, 3, 4}, image{2, 4, 7, 6},
      filters{6, 4, 3, 3}, halves{4, 2, 3, 2};
  return {
      CASE(matrix, row, a * b - a / (b + 2) + abs(a) + minimum(a, b) * maximum(a, b)),
      CASE(matrix, row, sqrt(a + 2) * exp(b) + expm1(a) + log(b + 2) * log1p(a * a) + erf(a)),
      CASE(matrix, row, sin(a) * cos(b) + tan(a) + asin(a * 0.5) * acos(b * 0.5) + atan(a)),
      CASE(matrix, row, sinh(a) * cosh(b) + tanh(a) + atan2(a, b) + pow(a + 2, b) + pow(a, 3)),
      CASE(matrix, row, relu(a) * sigmoid(b) + gelu(a) + clip(a, -0.3, 0.4) + floor(a) * sign(b)),
      CASE(matrix, row, where(a > b, a, b * b) + remainder(a * 3, b + 2)),
      CASE(matrix, row, transpose(reshape(a * b, {2, 10})) * 2),
      CASE(matrix, row, slice(flip(a, 0), 1, 4, 0, -2) * slice(b, 0, 1, {}, 2)),
      CASE(matrix, row, roll(a, 2, 1) * b + slice(tile(b, {3}), 0, 3, 8)),
      CASE(matrix, row,
           pad(a, {1, 2}, {0, -1}) +
               pad(a, {1, 1}, {0, 0}, PadMode::reflect) * pad(a, {0, 0}, {1, 1}, PadMode::edge)),
      CASE(matrix, row, concatenate({a, stack({b, b * b})})),
      CASE(matrix, row,
           sum(a * a, {0}) * b + mean(a) + var(a, {0}) + max(a, {0}) * min(b) + prod(a, {0})),
      CASE(matrix, row, cumsum(a, 0) * cumprod(b, 0) + cummax(a, 1) * cummin(a, 0)),
      CASE(matrix, row, sort(a) * b + sum(topk(b, 2).values)),
      CASE(matrix, row, take(a, places(a, {7}, 4)) * take(b, places(a, {7, 5}, 5))),
      CASE(matrix, matrix, put_along_axis(a, places(a, {4, 5}, 4), b * b, 0) * a),
      CASE(matrix, matrix,
           put_along_axis(a, places(a, {4, 5}, 5), b, 1, Combine::add) *
               put_along_axis(a, places(a, {4, 5}, 4), b, 0, Combine::maximum)),
      CASE(matrix, tall, tanh(matmul(a, b))),
      CASE(batch, matrix, einsum("bij,jk,bik->bk", {a, b, matmul(a, b)})),
      CASE(matrix, row, softmax(a * b) + log_softmax(a, 0) * layer_norm(a)),
      CASE(batch, batch, attention(a, b, a * b, {.causal = true})),
      CASE(image, filters, tanh(conv(a, b, {.padding = {1, 1}}) * 0.2)),
      CASE(image, halves, conv(a, b, {{2, 3}, {1, 0}, {1, 2}, 2})),
      CASE(image, halves, conv_transpose(a, b, {{2, 2}, {1, 0}})),
      CASE(image, row, max_pool(a, {2, 2}) * sum(b)),
      CASE(image, row,
           max_pool(a, {3, 3}, {{2, 2}, {1, 1}}) * avg_pool(a, {3, 3}, {{2, 2}, {1, 1}})),
  };
}

Tensor weighted(const Tensor& result) {
  return sum(result *
             astype(random_uniform(result.shape(), 9, f32, result.device()), result.dtype()));
}

/// Compares the slope along a random direction with a central difference.
void expect_right_slope(const Case& one, const Function& loss) {
  constexpr double step = 1e-6;
  const Device device("reference");
  const Tensor a = sample(one.first, f64, device, 1), b = sample(one.second, f64, device, 2);
  const std::vector gradients = grad([&] { return loss(a, b); }, {a, b});
  for (const int moved : {0, 1}) {
    const Tensor direction = sample(moved == 0 ? one.first : one.second, f64, device, 3);
    const auto at = [&](double distance) {
      const Tensor shift = direction * distance;
      return (moved == 0 ? loss(a + shift, b) : loss(a, b + shift)).item<double>();
    };
    const double expected = (at(step) - at(-step)) / (2 * step);
    EXPECT_NEAR(sum(gradients[moved] * direction).item<double>(), expected,
                1e-6 * (1 + std::abs(expected)))
        << one.name << ", by operand " << moved;
  }
}

TEST(Gradients, MatchFiniteDifferences) {
  for (const Case& one : cases())
    expect_right_slope(
        one, [&](const Tensor& a, const Tensor& b) { return weighted(one.function(a, b)); });
}

TEST(Gradients, OfGradientsMatchFiniteDifferences) {
  for (const Case& one : cases()) {
    expect_right_slope(one, [&](const Tensor& a, const Tensor& b) {
      const std::vector first = grad([&] { return weighted(one.function(a, b)); }, {a, b});
      return weighted(first[0]) + weighted(first[1] * first[1]);
    });
  }
}

TEST(Gradients, AreRightAtAwkwardPoints) {
  const Device device("reference");
  const auto slopes = [&](const std::vector<float>& at,
                          const std::function<Tensor(const Tensor&)>& function) {
    const Tensor x = tensor(at, device);
    return grad([&] { return sum(function(x)); }, {x})[0] + 0.0;
  };
  EXPECT_TRUE(holds(slopes({-200, 0, 200}, sigmoid), {0, 0.25, 0}));
  EXPECT_TRUE(holds(slopes({-1, 0, 1}, relu), {0, 0, 1}));
  EXPECT_TRUE(holds(slopes({2, 0, 3}, [](const Tensor& x) { return prod(x); }), {0, 6, 0}));
  EXPECT_TRUE(
      holds(slopes({2, 0, 3, 0}, [](const Tensor& x) { return cumprod(x, 0); }), {1, 8, 0, 0}));
  EXPECT_TRUE(holds(slopes({5, 1, 5}, [](const Tensor& x) { return max(x); }), {0.5, 0, 0.5}));
  EXPECT_TRUE(holds(slopes({NAN}, relu), {1}));
  EXPECT_TRUE(holds(slopes({5, NAN}, [](const Tensor& x) { return max(x); }), {0, 1}));
  EXPECT_TRUE(holds(slopes({5, NAN, 7}, [](const Tensor& x) { return cummin(x, 0); }), {1, 2, 0}));
  EXPECT_TRUE(holds(slopes({3}, [](const Tensor& x) { return x * stop_gradient(x); }), {3}));
}

TEST(Gradients, TakeWhatWasComputedEarlierForAConstant) {
  const Tensor x = tensor<float>({3}, Device("reference"));
  const auto slope = [&] {
    const Tensor earlier = x * 2;
    return grad([&] { return x * earlier; }, {x})[0];
  };
  EXPECT_TRUE(holds(slope(), {6}));
  EXPECT_TRUE(holds(jit(slope)(), {6}));
}

TEST(Gradients, WriteNothingToOverlappingArguments) {
  std::array<float, 3> series{1, 2, 3};
  const Device device("reference");
  const auto slope = jit([](const Tensor& now, const Tensor& next) {
    return grad([&] { return sum(now * next); }, {now})[0];
  });
  EXPECT_TRUE(holds(
      slope(from_blob(series.data(), {2}, f32, device), from_blob(&series[1], {2}, f32, device)),
      {2, 3}));
}

TEST(Gradients, RefuseAResultThatNoParameterReaches) {
  const Tensor x = tensor<float>({3}, Device("reference")), other = x + 1;
  const auto too_late = [&] {
    const Tensor loss = x * x;
    return grad([&] { return loss * 1; }, {x})[0];
  };
  EXPECT_THROW(too_late(), InputError);
  EXPECT_THROW(jit(too_late)(), InputError);
  EXPECT_TRUE(holds(grad([&] { return x * x; }, {x, other})[1], {0}));
  EXPECT_TRUE(holds(grad([&] { return pow(x, 0); }, {x})[0], {0}));
  const auto slope = [&] { return grad([&] { return x * other; }, {x})[0]; };
  EXPECT_TRUE(holds(grad(slope, {x})[0], {0}));
}

TEST(Gradients, RefuseWhatTheyCannotFollow) {
  const Tensor x = tensor<float>({1, 2}, Device("reference"));
  EXPECT_THROW(grad([&] { return x * x; }, {x}), InputError);
  EXPECT_THROW(grad([&] { return sum(x) * sum(x).item<float>(); }, {x}), InputError);
  EXPECT_THROW(grad([&] { return sum(x); }, {astype(x, i32)}), InputError);
  EXPECT_TRUE(holds(x, {1, 2}));
}

class CompiledGradients : public OnDevice {};

TEST_P(CompiledGradients, MatchTheReference) {
  std::vector<Case> chosen;
  int number = 0;
  for (const Case& one : cases()) {
    if (!is_brief() || number++ % 7 == 0) chosen.push_back(one);
  }
  const auto all = [&](const Device& device) {
    std::vector<Tensor> operands;
    for (const Case& one : chosen) {
      operands.push_back(sample(one.first, f32, device, 1));
      operands.push_back(sample(one.second, f32, device, 2));
    }
    const auto loss = [&] {
      Tensor total = zeros({}, f32, device);
      auto operand = operands.begin();
      for (const Case& one : chosen) {
        total = total + weighted(one.function(operand[0], operand[1]));
        operand += 2;
      }
      return total;
    };
    return grad(loss, operands);
  };
  const std::vector actual = all(device()), expected = all(Device("reference"));
  for (std::size_t i = 0; i < actual.size(); ++i)
    EXPECT_TRUE(close(actual[i], expected[i], 1e-5)) << chosen[i / 2].name;
}

TEST_P(CompiledGradients, OfARowThatIsPickedOftenAddUpInF32) {
  const Tensor table = ones({2}, bf16, device()), picks = tensor(std::vector(512, 1), device());
  EXPECT_TRUE(holds(grad([&] { return sum(take(table, picks)); }, {table})[0], {0, 512}));
  EXPECT_TRUE(holds(put_along_axis(table * 4, picks, ones({512}, bf16, device()), 0, Combine::add),
                    {4, 516}));
}

TEST_P(CompiledGradients, TrainInOnePlan) {
  const Tensor x = sample({64, 8}, f32, device(), 1), wanted = sample({8, 2}, f32, device(), 2);
  const Tensor weights = zeros({8, 2}, f32, device());
  int traces = 0;
  const auto step = jit([&] {
    ++traces;
    const auto loss = [&] { return mean(pow(matmul(x, weights) - matmul(x, wanted), 2)); };
    weights.assign(weights - grad(loss, {weights})[0]);
  });
  for (int round = 0; round < 100; ++round) step();
  EXPECT_EQ(traces, 1);
  EXPECT_TRUE(close(weights, wanted, 1e-4));
}

FRIT_TEST_ON(CompiledGradients, compiled_device_names());

}  // namespace
}  // namespace frit::test
