// Constants as the arguments of a jit function, and constants that stay in their files.
#include <fstream>

#include "support/file.hpp"
#include "tests/harness/harness.hpp"

namespace frit::test {
namespace {

using testing::IsSubstring;

Tensor scaled_layer(const Tensor& x, const std::vector<Tensor>& weights) {
  return relu(matmul(x, weights[0]) * weights[1]) + take(weights[0], arange(1, i64, x.device()));
}

class WeightArguments : public OnDevice {
 protected:
  [[nodiscard]] std::vector<Tensor> weights_of(unsigned seed) const {
    return {constant(sample({48, 32}, f32, device(), seed)),
            constant(sample({32}, f32, device(), seed + 100))};
  }
};

TEST_P(WeightArguments, ShareOneTraceAndKeepTheirOwnElements) {
  for (const bool is_open : {false, true}) {
    int traces = 0;
    const auto layer = jit(
        [&](const Tensor& x, const std::vector<Tensor>& weights) {
          ++traces;
          return scaled_layer(x, weights);
        },
        {.open_axes = std::vector<OpenAxis>(is_open ? 1 : 0, {0, 0, "rows", Range{1, 9}}),
         .weights = {1}});
    const Tensor x = sample({5, 48}, f32, device(), 1);
    eval({x});
    std::vector<std::vector<Tensor>> sets{weights_of(2), weights_of(3)};
    // Uniform elements must not become a literal of the code, and sets may share a weight.
    sets.push_back({sets[0][0], constant(ones({32}, f32, device()))});
    for (const int set : {2, 0, 1, 2, 0})
      EXPECT_TRUE(close(layer(x, sets[set]), scaled_layer(x, sets[set]), 1e-5)) << set;
    // New constants may lie where dropped ones did.
    for (unsigned seed = 4; seed < 8; ++seed)
      EXPECT_TRUE(close(layer(x, weights_of(seed)), scaled_layer(x, weights_of(seed)), 1e-5));
    EXPECT_EQ(traces, 1);
  }
}

TEST_P(WeightArguments, ServeLoopsAndOuterFunctions) {
  const auto repeated = jit(
      [](const Tensor& x, const Tensor& matrix) {
        const auto step = [&](const std::vector<Tensor>& carry, const std::vector<Tensor>&) {
          return CarryAndRows{{tanh(matmul(carry[0], matrix))}, {}};
        };
        return scan(step, {x}, {}, {.length = 2}).carry[0];
      },
      {.weights = {1}});
  const Tensor x = sample({3, 16}, f32, device(), 1);
  const Tensor a = constant(sample({16, 16}, f32, device(), 2));
  const Tensor b = constant(sample({16, 16}, f32, device(), 3));
  const auto plain = [](const Tensor& in, const Tensor& w) {
    return tanh(matmul(tanh(matmul(in, w)), w));
  };
  const Tensor expected = plain(plain(x, a), b);
  EXPECT_TRUE(close(repeated(repeated(x, a), b), expected, 1e-4));
  const auto both = jit([&](const Tensor& in) { return repeated(repeated(in, a), b); });
  EXPECT_TRUE(close(both(x), expected, 1e-4));
}

TEST(WeightArgumentsOnCpu, AreSavedAsThoseOfTheLastCall) {
  const Device cpu("cpu");
  const auto layer =
      jit([](const Tensor& x, const Tensor& w) { return matmul(x, w); }, {.weights = {1}});
  const Tensor x = sample({2, 8}, f32, cpu, 1);
  const Tensor a = constant(sample({8, 8}, f32, cpu, 2)), b = constant(sample({8, 8}, f32, cpu, 3));
  layer(x, a);
  const Tensor expected = layer(x, b);
  const Model saved = load_from_memory(layer.to_bytes(), {.device = cpu});
  ASSERT_EQ(saved.inputs().size(), 1U);
  EXPECT_TRUE(close(saved({{"input0", x}}).at("output0"), expected, 1e-6));
}

TEST(WeightArgumentsOnCpu, MustBeConstantsOfFixedShape) {
  const Device cpu("cpu");
  const auto twice = [](const Tensor& x) { return x * 2; };
  const Tensor x = ones({4}, f32, cpu);
  EXPECT_PRED_FORMAT2(IsSubstring, "takes only constants",
                      refusal_of([&] { jit(twice, {.weights = {0}})(x); }));
  EXPECT_PRED_FORMAT2(IsSubstring, "which the function lacks",
                      refusal_of([&] { jit(twice, {.weights = {1}}); }));
  EXPECT_PRED_FORMAT2(IsSubstring, "no open axis", refusal_of([&] {
                        jit(twice, {.open_axes = {{0, 0}}, .weights = {0}});
                      }));
  EXPECT_PRED_FORMAT2(IsSubstring, "outside its range 1..3", refusal_of([&] {
                        jit(twice, {.open_axes = {{0, 0, "n", Range{1, 3}}}})(x);
                      }));
}

TEST(WeightFiles, GiveConstantsThatOutlastTheFile) {
  const Device cpu("cpu");
  const TemporaryFolder folder;
  const std::string path = folder.path() + "/weights.safetensors";
  // Large enough for the copy to be a file of its own.
  const NamedTensors saved{{"a", sample({1200, 1024}, f32, cpu, 1)},
                           {"b", sample({1200, 1024}, f32, cpu, 2)}};
  save_arrays(path, saved);
  const WeightFile file(path);
  const NamedTensors read = file.constants(cpu);
  std::ofstream(path, std::ios::trunc).close();
  EXPECT_TRUE(close(stack_constants({read.at("b"), read.at("a")}),
                    stack({saved.at("b"), saved.at("a")}), 0));
  const std::int64_t last = std::ssize(file.bytes()) - 8;
  EXPECT_TRUE(
      close(file.constant(last, {2}, f32, cpu), slice(reshape(saved.at("b"), {-1}), 0, -2), 0));
  EXPECT_PRED_FORMAT2(IsSubstring, "so not 12 from byte",
                      refusal_of([&] { std::ignore = file.constant(last, {3}, f32, cpu); }));
  EXPECT_PRED_FORMAT2(IsSubstring, "constants of one type", refusal_of([&] {
                        stack_constants({read.at("a"), saved.at("a")});
                      }));
}

FRIT_TEST_ON(WeightArguments, device_names());

}  // namespace
}  // namespace frit::test
