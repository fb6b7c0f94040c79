// A NaN, an infinity or a huge number reaches only the results that read it, and 16-bit floats and
// integer exponents lose nothing on the way.
#include <cmath>

#include "tests/harness/harness.hpp"

namespace frit::test {
namespace {

class Containment : public OnDevice {
 protected:
  [[nodiscard]] Tensor floats(const std::vector<float>& elements, const Shape& shape) const {
    return tensor(elements, shape, device());
  }
};

TEST_P(Containment, TransposedConvolutionsMultiplyNoGaps) {
  const Tensor x = floats({1, INFINITY, 1}, {1, 1, 3});
  EXPECT_TRUE(
      holds(conv_transpose(x, floats({2}, {1, 1, 1}), {.strides = {2}}), {2, 0, INFINITY, 0, 2}));
  EXPECT_TRUE(holds(conv_transpose(x, floats({2, 3, 4}, {1, 1, 3}), {.strides = {2}}),
                    {2, 3, INFINITY, INFINITY, INFINITY, 3, 4}));
  EXPECT_TRUE(holds(conv_transpose(x, floats({2, 3}, {1, 1, 2}), {.dilations = {2}}),
                    {2, INFINITY, 5, INFINITY, 3}));
  EXPECT_TRUE(
      holds(conv_transpose(x, floats({2, 3}, {1, 1, 2}), {.strides = {3}, .dilations = {2}}),
            {2, 0, 3, INFINITY, 0, INFINITY, 2, 0, 3}));
}

TEST_P(Containment, GroupsOfAConvolutionStayApart) {
  const auto convolved = [](const Device& on) {
    Tensor x = astype(sample({1, 6, 7, 64}, i32, on, 1, -3, 4), f16);
    x.at(0, 2, 3, 9) = NAN;
    x.at(0, 4, 0, 30) = INFINITY;
    const Tensor weights = constant(astype(sample({64, 4, 3, 3}, i32, on, 2, 1, 3), f16));
    return jit([&](const Tensor& image) {
      return conv(transpose(image, {0, 3, 1, 2}), weights, {.padding = {1, 1}, .groups = 16});
    })(x);
  };
  EXPECT_TRUE(close(convolved(device()), convolved(Device("reference")), 0));
}

TEST_P(Containment, AttentionNeverReadsAKeyThatAllItsQueriesMask) {
  const Tensor queries = ones({2, 1}, f32, device());
  const Tensor keys = floats({0, 0, NAN}, {3, 1}), values = floats({1, 3, NAN}, {3, 1});
  const Tensor chosen = tensor<bool>({true, true, false}, device());
  EXPECT_TRUE(holds(attention(queries, keys, values, {.mask = chosen}), {2, 2}));
  const Tensor added = floats({0, -INFINITY, -INFINITY, 0, 0, -INFINITY}, {2, 3});
  EXPECT_TRUE(holds(attention(queries, keys, values, {.mask = added}), {1, 2}));
  EXPECT_TRUE(holds(attention(queries, keys, values, {.causal = true}), {1, 2}));
}

TEST_P(Containment, TheGradientOfAttentionReadsNoIdleKeyOrQuery) {
  const auto gradients = [&](float junk, float last_query, const AttentionOptions& options) {
    const Tensor queries = floats({1, last_query}, {2, 1}), keys = floats({1, 2, junk}, {3, 1});
    const Tensor values = floats({1, 3, junk}, {3, 1});
    const auto loss = [&] { return sum(attention(queries, keys, values, options)); };
    return concatenate(grad(loss, {queries, keys, values})).to_vector<float>();
  };
  const Tensor chosen = tensor<bool>({true, true, false}, device());
  const Tensor first_row = tensor<bool>({true, true, false, false, false, false}, {2, 3}, device());
  for (const float junk : {NAN, INFINITY}) {
    for (const AttentionOptions& options :
         std::vector<AttentionOptions>{{.mask = chosen},
                                       {.mask = floats({0, 1, -INFINITY}, {3})},
                                       {.causal = true},
                                       {.mask = ones({3}, boolean, device()), .causal = true}})
      EXPECT_EQ(gradients(junk, 2, options), gradients(0, 2, options));
    EXPECT_EQ(gradients(junk, junk, {.mask = first_row}), gradients(0, 0, {.mask = first_row}));
  }
}

TEST_P(Containment, AttentionReadsNoKeyThatTwoMasksHideBetweenThem) {
  const Tensor x = floats({1, NAN}, {2, 1});
  const Tensor chosen = tensor<bool>({true, true, true, false}, {2, 2}, device());
  EXPECT_TRUE(holds(attention(ones({2, 1}, f32, device()), x, x, {.mask = chosen, .causal = true}),
                    {1, 1}));
}

TEST_P(Containment, AnAttentionLayerReadsNoTokenThatIsWhollyMasked) {
  const nn::Parameters parameters(device());
  const nn::Attention layer(parameters, 2, 2);
  const auto gradients = [&](float junk, const AttentionOptions& options) {
    const Tensor x = floats({junk, junk, 1, 2, 3, 1}, {1, 3, 2});
    std::vector<Tensor> all = parameters.trainable();
    all.push_back(x);
    all = grad([&] { return sum(layer(x, options)); }, all);
    for (Tensor& each : all) each = reshape(each, {-1});
    return concatenate(all).to_vector<float>();
  };
  const Tensor real = tensor<bool>({false, true, true}, device());
  for (const AttentionOptions& options :
       std::vector<AttentionOptions>{{.mask = real & expand_dims(real, 1)},
                                     {.mask = floats({-INFINITY, 0, 0}, {3}), .causal = true}})
    EXPECT_EQ(gradients(NAN, options), gradients(0, options));
}

TEST_P(Containment, AWeightSpoilsTheGradientOnlyWhereItReaches) {
  const auto by_input = [&](const std::vector<float>& taps, const ConvOptions& options) {
    const Tensor x = ones({1, 1, 6}, f32, device());
    const Tensor weights = floats(taps, {1, 1, std::ssize(taps)});
    return grad([&] { return sum(conv(x, weights, options)); }, {x})[0];
  };
  constexpr float huge = INFINITY;
  EXPECT_TRUE(holds(by_input({huge, 1, 2}, {}), {huge, huge, huge, huge, 3, 2}));
  EXPECT_TRUE(holds(by_input({1, 2, NAN}, {.padding = {1}}), {3, NAN, NAN, NAN, NAN, NAN}));
  EXPECT_TRUE(holds(by_input({1, -huge, 2}, {.strides = {2}}), {1, -huge, 3, -huge, 2, 0}));
  EXPECT_TRUE(holds(by_input({huge}, {.strides = {2}}), {huge, 0, huge, 0, huge, 0}));
  EXPECT_TRUE(holds(by_input({1, 2, 3, 4, huge}, {}), {1, 3, 5, 7, huge, huge}));
}

TEST_P(Containment, HalfScoresDoNotOverflowEvenWhenFolded) {
  const Tensor big = astype(floats(std::vector<float>(8, 150), {2, 4}), f16);
  const Tensor values = ones({2, 1}, f16, device());
  EXPECT_TRUE(holds(attention(big, big, values), {1, 1}));
  const Tensor fixed = constant(big);
  EXPECT_TRUE(
      holds(jit([&](const Tensor& x) { return attention(fixed, fixed, x); })(values), {1, 1}));
}

TEST_P(Containment, AnIntegerExponentKeepsItsParity) {
  const std::int64_t odd = 16'777'217;
  const Tensor bases = floats({-1, -1, 1, -1}, {4});
  const Tensor exponents = tensor<std::int64_t>({odd, odd + 1, odd, -odd}, device());
  EXPECT_TRUE(holds(pow(bases, exponents), {-1, 1, 1, -1}));
  EXPECT_TRUE(holds(pow(bases, odd), {-1, -1, 1, -1}));
  EXPECT_TRUE(holds(pow(astype(bases, f16), 2049), {-1, -1, 1, -1}));
  EXPECT_TRUE(holds(pow(astype(bases, bf16), tensor<int>({257}, device())), {-1, -1, 1, -1}));
}

FRIT_TEST_ON(Containment, device_names());

}  // namespace
}  // namespace frit::test
