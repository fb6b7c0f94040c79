// The fused gradients of large layers, on every device against `reference`, and what they keep in
// memory.
#include <cmath>

#include "tests/harness/harness.hpp"

namespace frit::test {
namespace {

using std::int64_t;
using Tensors = std::vector<Tensor>;
using Layer = std::function<Tensor(const Tensors&)>;

class BackwardPass : public OnDevice {
 protected:
  /// The reference gets `plain` if that is given, and computes in f32 from the same numbers.
  void check(const std::vector<Shape>& shapes, const Layer& layer,
             const Layer& plain = nullptr) const {
    const auto on = [&](const Device& place, DType dtype, DType rounding, const Layer& function) {
      Tensors operands;
      for (const Shape& shape : shapes)
        operands.push_back(astype(sample(shape, rounding, place, operands.size() + 1), dtype));
      const Tensor slope = astype(sample(function(operands).shape(), rounding, place, 9), dtype);
      eval(operands);
      eval({slope});
      return grad([&] { return sum(function(operands) * slope); }, operands);
    };
    // The interpreter would take minutes.
    const bool is_large = shapes[0][0] * shapes[0][1] > (shapes[0].size() == 4 ? 40 : 10000);
    for (const auto& [dtype, tolerance] : {std::pair(f32, 2e-5), {f16, 4e-3}}) {
      if (dtype == f16 && is_brief()) continue;
      const Tensors actual = on(device(), dtype, dtype, layer);
      const Tensors expected =
          on(Device(is_large ? "cpu" : "reference"), f32, dtype, plain ? plain : layer);
      for (std::size_t i = 0; i < shapes.size(); ++i)
        EXPECT_TRUE(close(astype(actual[i], f32), expected[i], tolerance))
            << "operand " << i << " of " << name_of(dtype);
    }
  }

  /// The mask is made from the positions of the queries and the keys, and the operands.
  using Mask = std::function<Tensor(const Tensor&, const Tensor&, const Tensors&)>;

  /// The reference takes the softmax apart, so that no rule for it applies.
  void check_attention(const std::vector<Shape>& shapes, bool causal,
                       const Mask& mask_of = nullptr) const {
    const auto places = [](const Tensor& x) { return arange(x.shape()[2], i64, x.device()); };
    const auto mask = [&](const Tensors& x) {
      return mask_of(expand_dims(places(x[0]), 1), places(x[1]), x);
    };
    const Layer fused = [&](const Tensors& x) {
      return attention(x[0] * 4, x[1], x[2],
                       {mask_of ? std::optional(mask(x)) : std::nullopt, causal});
    };
    check(shapes, fused, [&](const Tensors& x) {
      const auto heads = [&](const Tensor& y) { return repeat(y, shapes[0][1] / y.shape()[1], 1); };
      Tensor scores = matmul(x[0] * 4, matrix_transpose(heads(x[1]))) / std::sqrt(shapes[0][3]);
      if (mask_of)
        scores = mask(x).dtype() == boolean ? where(mask(x), scores, -INFINITY) : scores + mask(x);
      if (causal) scores = where(places(x[1]) <= expand_dims(places(x[0]), 1), scores, -INFINITY);
      const Tensor weights = exp(scores);
      return matmul(weights * (1 / maximum(sum(weights, {-1}, true), 1e-9)), heads(x[2]));
    });
  }
};

TEST_P(BackwardPass, CausalAttention) {
  check_attention({{1, 2, 270, 16}, {1, 2, 270, 16}, {1, 2, 270, 16}}, true);
  if (!is_brief()) check_attention({{2, 1, 70, 19}, {2, 1, 37, 19}, {2, 1, 37, 7}}, true);
  if (is_full()) check_attention({{1, 2, 200, 128}, {1, 2, 200, 128}, {1, 2, 200, 128}}, true);
  if (is_full()) check_attention({{4, 20, 500, 64}, {4, 20, 500, 64}, {4, 20, 500, 64}}, true);
}

TEST_P(BackwardPass, AttentionWithSharedHeads) {
  check_attention({{2, 4, 40, 16}, {2, 2, 50, 16}, {2, 2, 50, 24}}, false);
  if (!is_brief()) check_attention({{2, 3, 5, 8}, {2, 1, 33, 8}, {2, 1, 33, 8}}, false);
}

TEST_P(BackwardPass, AttentionInWindowsThatHideWholeRows) {
  check_attention({{1, 2, 190, 16}, {1, 2, 150, 16}, {1, 2, 150, 16}}, false,
                  [](const Tensor& queries, const Tensor& keys, const Tensors& /*x*/) {
                    return (keys >= queries - 21) & (keys < queries + 9) &
                           (remainder(keys + queries, 3) != 0);
                  });
}

TEST_P(BackwardPass, AttentionWithATrainedBias) {
  check_attention(
      {{2, 2, 40, 16}, {2, 2, 40, 16}, {2, 2, 40, 16}, {2, 40, 40}}, true,
      [](const Tensor& /*queries*/, const Tensor& /*keys*/, const Tensors& x) { return x[3]; });
}

TEST_P(BackwardPass, Convolutions) {
  for (const auto& [size, stride] : {std::pair(3, 1), {3, 2}, {1, 2}}) {
    if (is_brief() && size + stride != 5) continue;
    const ConvOptions options{{stride, stride}, {size / 2, size / 2}};
    check({{4, 3, 12, 14}, {64, 3, 1, 1}, {16, 64, size, size}},
          [&](const Tensors& x) { return tanh(conv(tanh(conv(x[0], x[1])), x[2] / 8, options)); });
  }
}

TEST_P(BackwardPass, ManyImagesThroughANorm) {
  for (const int64_t images : {3, 10, 48}) {
    if (images > 3 && !is_full()) continue;
    check({{images, 1, 30, 29}, {64, 1, 1, 1}, {8, 64, 3, 3}}, [](const Tensors& x) {
      const Tensor y = conv(x[0], x[1]);
      const Tensor z = conv(tanh(y - mean(y, {0, 2, 3}, true)), x[2] / 8, {.padding = {1, 1}});
      return avg_pool(z, {3, 3}, {{2, 2}, {1, 1}});
    });
  }
}

TEST_P(BackwardPass, ALossOverAnOddVocabulary) {
  check({{70, 32}, {601, 32}, {601}}, [](const Tensors& x) {
    const Tensor labels = arange(70, i64, x[0].device()) * 8 + 48;
    return nn::cross_entropy(matmul(x[0], transpose(x[1])) + x[2],
                             where(labels == 64, -100, labels)) *
           64;
  });
}

TEST_P(BackwardPass, ALossOverLogitsThatAreComputedAgain) {
  if (!is_full() && device().name() != "cpu") GTEST_SKIP() << "slow; run ./dev test --full";
  check({{2048, 16}, {8203, 16}}, [](const Tensors& x) {
    const Tensor labels = arange(2048, i64, x[0].device()) * 4;
    return nn::cross_entropy(matmul(x[0], transpose(x[1])), labels) * 2048;
  });
}

TEST_P(BackwardPass, RecomputedLayers) {
  const auto block = [](const Tensor& x, const Tensors& w) {
    const Tensor h = layer_norm(x);
    return x + matmul(gelu(attention(matmul(h, w[1]) / 4, h, h, {.causal = true})), w[2]);
  };
  check(
      {{2, 24, 16}, {16, 16}, {16, 16}},
      [&](const Tensors& x) {
        const auto part = [&](const Tensors& given) { return Tensors{block(given[0], x)}; };
        return recompute(part, recompute(part, {x[0]}))[0];
      },
      [&](const Tensors& x) { return block(block(x[0], x), x); });
}

FRIT_TEST_ON(BackwardPass, compiled_device_names());

}  // namespace
}  // namespace frit::test
