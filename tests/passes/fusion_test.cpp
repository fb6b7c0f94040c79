// Which operations share a kernel.
#include "compiler/compile.hpp"
#include "compiler/registry.hpp"
#include "ops/gradient.hpp"
#include "tests/harness/harness.hpp"
#include "tests/passes/programs.hpp"

namespace frit::test {
namespace {

using programs::graph_of;
using programs::input;
using programs::weights;

class Fusion : public testing::TestWithParam<std::string> {
 protected:
  static plan::Plan plan_for(const std::vector<Tensor>& outputs) {
    const Target target = target_named(GetParam());
    return compile(
        graph_of(outputs), target,
        {.options = {.precision = target.has_warp_matrices ? f16 : f32}, .build = false});
  }

  static std::int64_t arena_of_gradients(const Tensor& loss, const std::vector<Tensor>& by) {
    ir::Values parameters;
    for (const Tensor& tensor : by) parameters.push_back(api::value_of(tensor));
    std::vector<Tensor> gradients;
    for (const ir::Value& gradient : ops::gradients(api::value_of(loss), parameters))
      gradients.push_back(api::Access::wrap(gradient, loss.device()));
    return plan_for(gradients).arena_bytes;
  }

  static int launches(const std::vector<Tensor>& outputs) {
    return count(plan_for(outputs).launches);
  }
};

TEST_P(Fusion, SoftmaxIsOneKernel) {
  EXPECT_EQ(launches({softmax(input({37, 1000}) * 0.5 + input({1000}))}), 1);
}

TEST_P(Fusion, LayerNormIsOneKernel) {
  EXPECT_EQ(launches({layer_norm(input({2, 50, 768}) + input({2, 50, 768})) * weights({768}, 1) +
                      weights({768}, 2)}),
            1);
}

TEST_P(Fusion, SiblingReductionsShareAKernel) {
  const Tensor x = input({4000, 300});
  EXPECT_EQ(launches({min(x, {1}), max(x, {1}), mean(x * x, {1})}), 1);
}

TEST_P(Fusion, MapsOfTheSameElementsShareAKernel) {
  const Tensor g = input({300, 400}), mean = 0.9 * input({300, 400}) + g;
  EXPECT_EQ(launches({mean, input({300, 400}) + g * g, input({300, 400}) - mean}), 1);
  EXPECT_EQ(launches({g + 1, input({300, 400}) + 1}), 2);
}

TEST_P(Fusion, AttentionIsOneKernel) {
  const Tensor x = input({1, 128, 256});
  const auto heads = [&](unsigned seed) {
    return transpose(reshape(matmul(x, weights({256, 256}, seed)), {1, 128, 4, 64}), {0, 2, 1, 3});
  };
  const Tensor query = heads(1), key = heads(2), value = heads(3);
  EXPECT_EQ(launches({attention(query, key, value, {.causal = true})}),
            launches({query, key, value}) + 1);
}

TEST_P(Fusion, TheGradientsOfAttentionStoreNoScores) {
  constexpr std::int64_t tokens = 2048;
  const std::vector<Tensor> x{input({4, tokens, 32}), input({4, tokens, 32}),
                              input({4, tokens, 32})};
  const Tensor loss = sum(sin(attention(x[0], x[1], x[2], {.causal = true})));
  EXPECT_LT(arena_of_gradients(loss, x), 4 * tokens * tokens / 2);
}

TEST_P(Fusion, ABackwardPassKeepsOneTensorForEachActivation) {
  constexpr std::int64_t layers = 6, bytes = std::int64_t{4096} * 64 * 4;
  std::vector<Tensor> matrices;
  Tensor x = input({4096, 64});
  while (std::ssize(matrices) < layers) x = gelu(matmul(x, matrices.emplace_back(input({64, 64}))));
  // The results of each product and of each activation, and a few that pass.
  EXPECT_LE(arena_of_gradients(sum(x * x), matrices), (2 * layers + 2) * bytes);
}

TEST_P(Fusion, RecomputedLayersKeepOnlyTheirInputs) {
  const auto arena = [](bool recomputes) {
    std::vector<Tensor> matrices;
    Tensor x = input({4096, 32});
    const auto marked = [&](const Tensor& y, ir::Mark mark) {
      return recomputes ? api::Access::wrap(ir::marked(api::value_of(y), mark), y.device()) : y;
    };
    for (int layer = 0; layer < 12; ++layer) {
      const Tensor wide =
          matmul(marked(x, ir::Mark::recomputed_from), matrices.emplace_back(input({32, 256})));
      x = marked(matmul(gelu(wide), matrices.emplace_back(input({256, 32}))),
                 ir::Mark::recomputed_to);
    }
    return arena_of_gradients(sum(x * x), matrices);
  };
  EXPECT_LT(arena(true), arena(false) / 3);
}

TEST_P(Fusion, ConvolutionWithBatchNormResidualAndReluIsOneKernel) {
  const auto channels = [](unsigned seed) { return weights({64, 1, 1}, seed); };
  const Tensor x = conv(input({1, 64, 28, 28}), weights({64, 64, 1, 1}, 1));
  for (const int64_t size : {1, 3, 5}) {
    const Tensor product = conv(x, weights({64, 64, size, size}, 2),
                                {.strides = {2, 2}, .padding = {size / 2, size / 2}});
    const Tensor normalised =
        (product - channels(3)) / sqrt(channels(4) + 2) * channels(5) + channels(6);
    EXPECT_EQ(launches({relu(normalised + input({1, 64, 14, 14}))}), launches({x}) + 1) << size;
  }
}

TEST_P(Fusion, ASpelledOutProductIsAContraction) {
  const Tensor product =
      sum(expand_dims(input({96, 128}), 2) * expand_dims(weights({128, 64}, 1), 0), {1});
  EXPECT_TRUE(plan_for({product}).kernels.back().name.starts_with("contraction_96x64x128"));
}

/// A step of a conservation law, whose flux is too costly to compute twice.
Tensor advected(const Tensor& u, const std::function<Tensor(const Tensor&, int, int)>& side) {
  const auto change = [&](int axis) {
    const Tensor flux = tanh(side(u, axis, 0) * side(u, axis, 1));
    return side(flux, axis, 1) - side(flux, axis, 0);
  };
  return change(0) + change(1);
}

TEST_P(Fusion, AStencilWithSeveralOutputsAndAReductionIsOneKernel) {
  const auto rolled = [](const Tensor& x, int axis, int side) { return roll(x, side, axis); };
  const Tensor u = input({1000, 1000}), v = input({1000, 1000});
  const Tensor next = u + advected(u * v, rolled) * input({});
  const plan::Plan plan = plan_for({next, v + advected(next, rolled), max(abs(next))});
  ASSERT_EQ(plan.kernels.size(), 2U) << "the stencil, and the maximum of its tiles";
  EXPECT_TRUE(plan.kernels[0].name.starts_with("stencil"));
  EXPECT_LT(plan.arena_bytes, 10000);
}

TEST_P(Fusion, ALongChainOfStencilsIsCutIntoKernelsOfBoundedSize) {
  Tensor x = input({100, 100});
  for (int step = 0; step < 400; ++step) x = (x + roll(x, 1, step % 2)) * 0.5;
  EXPECT_LT(launches({x}), 40);
}

TEST_P(Fusion, ARecurrenceReadsOnlyItsLastStateAndOneCopyOfItsWeights) {
  const Tensor recurrent = weights({64, 192}, 1);
  Tensor hidden = input({1, 64}), memory = input({1, 64});
  for (int step = 0; step < 20; ++step) {
    const Tensor gates = matmul(hidden, recurrent);
    const auto gate = [&](int first) { return tanh(slice(gates, 1, first, first + 64)); };
    memory = gate(0) * memory + gate(64) * gate(128);
    hidden = tanh(memory);
  }
  const plan::Plan plan = plan_for({hidden});
  EXPECT_LE(count(plan.launches), 40);
  EXPECT_LT(plan.packing.bytes, 3 * recurrent.size() * 4);
  for (const plan::KernelInfo& kernel : plan.kernels) EXPECT_LE(count(kernel.producers), 3);
}

TEST_P(Fusion, TheArenaIsReused) {
  Tensor x = input({256, 256});
  for (unsigned layer = 0; layer < 20; ++layer) x = relu(matmul(x, weights({256, 256}, layer)));
  EXPECT_LE(plan_for({x}).arena_bytes, 2 * 256 * 256 * 4);
}

TEST_P(Fusion, ALongChainIsCutIntoKernelsOfBoundedSize) {
  Tensor x = input({100});
  for (int step = 0; step < 20000; ++step) x = x * 0.5 + 1;
  EXPECT_LT(launches({x}), 400);
}

TEST(LargeLogits, AreNotKeptBesideTheirGradientOnHopper) {
  constexpr std::int64_t rows = 4096, classes = 8192;
  const Tensor x = input({rows, 64}, bf16), w = input({64, classes}, bf16);
  const Tensor loss = nn::cross_entropy(matmul(x, w) + input({classes}, bf16), input({rows}, i64));
  const ir::Value gradient = ops::gradients(api::value_of(loss), {api::value_of(w)})[0];
  const ir::Graph graph = graph_of({api::Access::wrap(gradient, x.device())});
  EXPECT_LT(compile(graph, target_named("sm_90"), {.build = false}).arena_bytes,
            rows * classes * 3);
}

TEST_P(Fusion, NeitherPassOfALossHoldsAllItsLogits) {
  constexpr std::int64_t rows = 8192, classes = 50257;
  const Tensor x = input({8, rows / 8, 64}, bf16), w = input({classes, 64}, bf16);
  const Tensor loss = nn::cross_entropy(matmul(x, transpose(w)), input({8, rows / 8}, i64));
  std::vector<Tensor> outputs{loss};
  EXPECT_LT(plan_for(outputs).arena_bytes, rows * classes);
  for (const ir::Value& gradient :
       ops::gradients(api::value_of(loss), {api::value_of(x), api::value_of(w)}))
    outputs.push_back(api::Access::wrap(gradient, x.device()));
  EXPECT_LT(plan_for(outputs).arena_bytes, rows * classes);
}

INSTANTIATE_TEST_SUITE_P(, Fusion, testing::Values("aarch64", "sm_90"), OnDevice::name_of_case);

}  // namespace
}  // namespace frit::test
