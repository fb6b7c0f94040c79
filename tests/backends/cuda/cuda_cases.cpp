#include "tests/backends/cuda/cuda_cases.hpp"

#include <algorithm>
#include <cmath>
#include <random>

#include "ops/contractions.hpp"
#include "ops/math.hpp"
#include "ops/pointwise.hpp"
#include "ops/reductions.hpp"
#include "ops/views.hpp"
#include "ops/windows.hpp"

namespace frit::test {
namespace {

using namespace ops;

/// Collects the inputs of a program as they are made.
struct Maker {
  DType dtype, rounding;
  Values inputs;
  unsigned seed = 100;

  Value input(const Shape& shape) { return inputs.emplace_back(ir::input(dtype, shape)); }
  Value weights(const Integers& shape, int64_t depth = 1) {
    return ir::constant(
        converted(random_array(rounding, shape, ++seed, 1 / std::sqrt(depth)), dtype));
  }
  /// An input whose channels are innermost in memory.
  Value image(const Shape& channels_last) {
    return move_axis(input(channels_last), count(channels_last) - 1, 1);
  }
  Value linear(const Value& x, int64_t columns) {
    const int64_t depth = x->shape.back()->low;
    const Value product = matmul(x, weights({depth, columns}, depth));
    return product + weights({columns});
  }
  Value convolve(const Value& x, const Integers& filter, const Window& window, int64_t groups = 1) {
    const int64_t depth = ir::product(ir::to_shape(filter))->low / filter[0];
    return conv(x, weights(filter, depth), window, groups);
  }
};

using Body = std::function<Value(Maker&)>;

GpuCase make(std::string name, std::string marker, int launches, const Body& body,
             std::vector<ir::SymbolValues> sizes = {{}}) {
  const auto build = [body](DType dtype, DType rounding) {
    Maker maker{dtype, rounding};
    const Value output = body(maker);
    return ir::Graph{maker.inputs, {output}};
  };
  return {std::move(name), build, std::move(marker), launches, std::move(sizes)};
}

Value swap_last(const Value& x) { return move_axis(x, x->rank() - 1, x->rank() - 2); }

Value attend(const Value& query, const Value& key, const Value& value,
             const std::function<Value(const Value&)>& mask = nullptr) {
  const Value scores = attention_scores(query, key, full({}, query->dtype, 0.25));
  const Value weights = attention_weights(mask ? mask(scores) : scores, mask != nullptr);
  return matmul(astype(weights, value->dtype), value);
}

Body product_of(const Shape& left, const Shape& right, bool swap_left, bool swap_right) {
  return [=](Maker& m) {
    const Value a = m.input(left);
    const Value b = m.input(right);
    return matmul(swap_left ? swap_last(a) : a, swap_right ? swap_last(b) : b);
  };
}

Body convolution(const Shape& image, const Integers& filter, const Window& window,
                 int64_t groups = 1) {
  return [=](Maker& m) {
    const Value result = relu(m.convolve(m.image(image), filter, window, groups));
    return move_axis(result, 1, result->rank() - 1);
  };
}

Body attention_of(const Shape& query, const Shape& key, const Shape& value) {
  return [=](Maker& m) {
    const Values parts{m.input(query), m.input(key), m.input(value)};
    return attend(parts[0], parts[1], parts[2]);
  };
}

/// The queries are the last tokens, and each sees `reach` keys up to its own.
Body attention_within(int64_t heads, int64_t groups, const Expr& queries, const Expr& keys,
                      int64_t reach) {
  return [=](Maker& m) {
    const Value query = m.input({heads, queries, 32});
    const Value key = repeat(m.input({groups, keys, 32}), 0, heads / groups);
    const Value value = repeat(m.input({groups, keys, 32}), 0, heads / groups);
    const Exprs axes = ir::axes_of({queries, keys});
    const Expr age = axes[0] + keys - queries - axes[1];
    const Value mask = ir::formula({queries, keys}, ir::less_equal(0, age) & ir::less(age, reach));
    return attend(query, key, value,
                  [&](const Value& scores) { return mask_scores(scores, mask); });
  };
}

Window window(const Integers& strides, const Exprs& padding, const Integers& dilations = {}) {
  return {.strides = strides, .dilations = dilations, .before = padding, .after = padding};
}

std::vector<GpuCase> product_cases() {
  const Expr n = ir::symbol("n", 1, 300);
  const std::vector<ir::SymbolValues> sizes{{{"n", 300}}, {{"n", 1}}, {{"n", 77}}};
  return {
      make("product", "wgmma", 1, product_of({300, 200}, {200, 264}, false, false)),
      make("product_by_transposed", "wgmma", 1, product_of({131, 72}, {96, 72}, false, true)),
      make("transposed_product", "wgmma", 1, product_of({136, 200}, {136, 72}, true, false)),
      make("odd_product", "wgmma", 3, product_of({67, 131}, {131, 45}, false, false)),
      // The output goes through padded rows.
      make("product_with_long_odd_rows", "wgmma", 3,
           product_of({136, 24}, {8003, 24}, false, true)),
      make("batched_product", "wgmma", 1, product_of({2, 3, 70, 40}, {2, 3, 40, 56}, false, false)),
      make("broadcast_product", "wgmma", 1, product_of({2, 3, 70, 40}, {3, 40, 56}, false, false)),
      make("deep_product", "st.shared::cluster", 1,
           [](Maker& m) {
             return m.linear(m.input({49, 2120}), 88);
           }),
      make("linear_with_residual", "wgmma", 1,
           [](Maker& m) {
             const Value product = gelu(m.linear(m.input({530, 328}), 400));
             return product + m.input({530, 400});
           }),
      make("shallow_linear", "wgmma", 1,
           [](Maker& m) {
             return m.linear(m.input({900, 24}), 50);
           }),
      make("chain", "wgmma", 3,
           [](Maker& m) {
             return m.linear(m.linear(m.linear(m.input({128, 96}), 256), 64), 48);
           }),
      make("gated_layer", "wgmma", 0,
           [](Maker& m) {
             const Value x = m.input({300, 136});
             const Value gate = sigmoid(m.linear(x, 264));
             return m.linear(gate * m.linear(x, 264), 40);
           }),
      // Merging must not move the last product, which reads both parts, ahead of the deep one.
      make("joined_siblings", "wgmma", 0,
           [](Maker& m) {
             const Value x = m.input({16, 32});
             const Value first = m.linear(x, 32);
             const Value deep = m.linear(m.linear(first, 32), 32);
             const Value joined = concatenate({deep, m.linear(x, 32)}, 1);
             return joined + m.linear(first, 64);
           }),
      make("vector_product", "", 1,
           [](Maker& m) {
             return m.linear(m.input({1, 1000}), 77);
           }),
      make("vector_times_input", "", 1,
           [](Maker& m) {
             const Value x = m.input({1, 4100});
             return tanh(matmul(x, m.input({4100, 136})) / 64 + m.input({136}));
           }),
      make(
          "symbolic_rows", "wgmma", 1,
          [=](Maker& m) {
            return m.linear(m.input({n, 136}), 72);
          },
          sizes),
      make("symbolic_depth", "wgmma", 0, product_of({70, n}, {n, 72}, false, false), sizes),
  };
}

std::vector<GpuCase> window_cases() {
  const Expr n = ir::symbol("n", 1, 5);
  return {
      make("conv", "im2col", 1, convolution({3, 13, 15, 72}, {40, 72, 3, 3}, window({}, {1, 1}))),
      make("conv_strided", "im2col", 1,
           convolution({1, 18, 15, 32}, {64, 32, 3, 5}, window({2, 3}, {2, 1}, {2, 1}))),
      make("conv_pointwise_strided", "im2col", 1,
           convolution({2, 14, 14, 128}, {96, 128, 1, 1}, window({2, 2}, {}))),
      // An odd number of tiles of 64 rows or of 128, so that a pair of blocks has one tile past the
      // end.
      make("conv_single_image", "im2col", 1,
           convolution({1, 18, 17, 64}, {128, 64, 3, 3}, window({}, {1, 1}))),
      make("conv_1d", "im2col", 1, convolution({2, 99, 24}, {32, 24, 5}, window({2}, {2}))),
      make("conv_3d", "im2col", 1,
           convolution({2, 5, 6, 7, 16}, {24, 16, 3, 2, 3}, window({1, 2, 1}, {1, 0, 1}))),
      make("conv_grouped", "im2col", 1,
           convolution({2, 9, 9, 32}, {48, 16, 3, 3}, window({}, {1, 1}), 2)),
      make("conv_grouped_strided", "im2col", 1,
           convolution({3, 13, 11, 72}, {72, 24, 3, 3}, window({2, 2}, {1, 1}), 3)),
      make("conv_few_filters", "", 1,
           convolution({1, 20, 19, 32}, {3, 32, 3, 3}, window({}, {1, 1}))),
      make("conv_group_norm", "im2col", 0,
           [](Maker& m) {
             const Value x = m.convolve(m.image({2, 96, 90, 8}), {16, 8, 1, 3}, window({}, {0, 1}));
             const Value normed = normalize(reshape_to(x, {2, 4, -1}), {2}, 1e-5).result;
             const Value planes = astype(reshape_to(normed, x->shape), m.dtype);
             return m.convolve(planes, {8, 16, 3, 1}, window({4, 4}, {}));
           }),
      make("conv_symbolic_batch", "im2col", 1,
           convolution({n, 7, 7, 64}, {64, 64, 3, 3}, window({}, {1, 1})),
           {{{"n", 5}}, {{"n", 2}}}),
      make("conv_channels_first", "im2col", 2,
           [](Maker& m) {
             return m.convolve(m.input({2, 20, 11, 9}), {24, 20, 3, 3}, window({}, {1, 1}));
           }),
      make("conv_few_channels", "im2col", 2,
           [](Maker& m) {
             return m.convolve(m.input({2, 3, 30, 28}), {32, 3, 7, 7}, window({2, 2}, {3, 3}));
           }),
      make("conv_few_channels_last", "im2col", 2,
           convolution({n, 17, 21, 3}, {16, 3, 3, 3}, window({2, 2}, {1, 1})),
           {{{"n", 5}}, {{"n", 1}}}),
      make("conv_one_channel", "im2col", 2,
           convolution({1, 40, 37, 1}, {24, 1, 5, 3}, window({1, 1}, {4, 0}, {2, 1}))),
      make("conv_small_groups", "", 1,
           convolution({2, 9, 11, 24}, {24, 4, 3, 3}, window({}, {1, 1}), 6)),
      make("conv_groups_of_eight", "", 1,
           convolution({1, 10, 9, 24}, {24, 8, 3, 3}, window({2, 2}, {1, 1}), 3)),
      make("conv_many_groups", "", 1,
           convolution({2, 12, 11, 128}, {64, 4, 3, 3}, window({}, {1, 1}), 32)),
      make("conv_window_lines", "im2col", 2,
           [](Maker& m) {
             return m.convolve(m.input({2, 17, 5, 6, 9}), {24, 17, 2, 3, 3},
                               window({1, 1, 2}, {0, 1, 1}));
           }),
      make("conv_one_filter", "wgmma", 2,
           convolution({2, 90, 85, 32}, {1, 32, 3, 3}, window({}, {1, 1}))),
      make("conv_five_filters", "", 1,
           convolution({1, 20, 19, 6}, {5, 6, 5, 5}, window({}, {2, 2}))),
      make("conv_last_layer", "wgmma", 0,
           [](Maker& m) {
             return m.convolve(m.input({1, 40, 96, 128}), {3, 40, 3, 3}, window({}, {1, 0}));
           }),
      make("concat_of_many", "", 2,
           [](Maker& m) {
             Values parts;
             while (count(parts) < 20) parts.push_back(m.input({130, 66}));
             return ir::concat(parts, 1);
           }),
      make("depthwise_wide", "", 1,
           convolution({1, 14, 14, 40}, {40, 1, 7, 7}, window({}, {3, 3}), 40)),
      make("conv_joined", "wgmma", 3,
           [](Maker& m) {
             const Value x = m.image({2, 12, 12, 64});
             const Values branches{relu(m.convolve(x, {32, 64, 3, 3}, window({}, {1, 1}))),
                                   relu(m.convolve(x, {48, 64, 1, 1}, window({}, {})))};
             return m.convolve(concatenate(branches, 1), {16, 80, 3, 3}, window({}, {1, 1}));
           }),
      make("depthwise", "", 1, convolution({4, 28, 28, 48}, {48, 1, 5, 5}, window({}, {2, 2}), 48)),
      make("depthwise_strided", "", 1,
           convolution({9, 27, 27, 40}, {40, 1, 3, 3}, window({2, 2}, {1, 1}), 40)),
  };
}

std::vector<GpuCase> attention_cases() {
  const Expr n = ir::symbol("n", 1, 200);
  const Expr fresh = ir::symbol("fresh", 1, 8), past = ir::symbol("past", 0, 1700);
  return {
      make("attention", "wgmma", 1,
           attention_of({2, 3, 197, 64}, {2, 3, 197, 64}, {2, 3, 197, 64})),
      make("attention_long", "wgmma", 1, attention_of({2, 260, 128}, {2, 640, 128}, {2, 640, 128})),
      make("attention_narrow", "wgmma", 1, attention_of({3, 50, 40}, {3, 33, 40}, {3, 33, 24})),
      make("attention_wide", "wgmma", 1, attention_of({70, 200}, {150, 200}, {150, 256})),
      make("attention_odd", "wgmma", 4, attention_of({16, 135, 21}, {16, 147, 21}, {16, 147, 9})),
      make("attention_one_query", "", 0, attention_of({4, 1, 64}, {4, 300, 64}, {4, 300, 64})),
      make("attention_one_feature", "", 0, attention_of({2, 9, 1}, {2, 20, 1}, {2, 20, 1})),
      make("attention_shared_keys", "wgmma", 1,
           attention_of({2, 4, 40, 64}, {2, 1, 72, 64}, {2, 1, 72, 64})),
      make("attention_symbolic", "wgmma", 1, attention_of({2, n, 32}, {2, n, 32}, {2, n, 32}),
           {{{"n", 200}}, {{"n", 3}}, {{"n", 113}}}),
      make(
          "attention_causal", "wgmma", 1,
          [](Maker& m) {
            const Values parts{m.input({2, 150, 64}), m.input({2, 150, 64}), m.input({2, 150, 64})};
            // With this offset the first rows see no key at all.
            return attend(parts[0], parts[1], parts[2], [](const Value& scores) {
              return mask_scores(scores, causal_mask(scores, -2));
            });
          }),
      make("attention_causal_tiles", "wgmma", 1, attention_within(3, 3, 330, 330, 330)),
      make("attention_window", "wgmma", 1, attention_within(4, 2, 300, 421, 70)),
      make("attention_few_of_many", "", 2, attention_within(6, 2, 3, 2500, 2100)),
      make("attention_growing_cache", "", 2, attention_within(4, 2, fresh, past + fresh, 1500),
           {{{"fresh", 1}, {"past", 0}},
            {{"fresh", 1}, {"past", 1700}},
            {{"fresh", 3}, {"past", 1100}},
            {{"fresh", 8}, {"past", 37}}}),
      make("attention_layer", "wgmma", 3,
           [](Maker& m) {
             const Value x = m.input({2, 96, 128});
             const Value bias =
                 m.inputs.emplace_back(ir::input(compute_type(m.dtype), {2, 1, 1, 96}));
             Values heads;
             while (heads.size() < 3) {
               heads.push_back(
                   transpose(reshape_to(m.linear(x, 128), {2, 96, 4, 32}), {0, 2, 1, 3}));
             }
             const Value mixed = attend(heads[0], heads[1], heads[2],
                                        [&](const Value& scores) { return scores + bias; });
             return m.linear(reshape_to(transpose(mixed, {0, 2, 1, 3}), {2, 96, 128}), 64);
           }),
  };
}

std::vector<GpuCase> row_cases() {
  const auto on = [](const Shape& shape, const std::function<Value(const Value&)>& function) {
    return [=](Maker& m) { return function(m.input(shape)); };
  };
  const auto softmax_rows = [](const Value& x) { return softmax(x, {1}); };
  const Expr n = ir::symbol("n", 0, 5000);
  return {
      make("map", "", 1, on({300, 1000}, [](const Value& x) { return sigmoid(x) * x; })),
      make("map_transposed", "", 1, on({77, 130}, [](const Value& x) { return swap_last(x) + 1; })),
      make("map_in_patches", "", 1,
           on({3, 88, 200}, [](const Value& x) { return swap_last(x) + 1; })),
      make("map_maybe_empty", "", 0, on({n}, [](const Value& x) { return x - sum(x, {0}) / 100; }),
           {{{"n", 5000}}, {{"n", 0}}, {{"n", 33}}}),
      make("softmax", "", 1, on({37, 4096}, softmax_rows)),
      make("softmax_odd", "", 1, on({1000, 37}, softmax_rows)),
      make("softmax_long", "", 1, on({3, 30001}, softmax_rows)),
      make("softmax_in_passes", "", 5, on({3, 50001}, softmax_rows)),
      make("softmax_columns", "", 1, on({3, 200, 72}, softmax_rows)),
      make("layer_norm", "", 1,
           [](Maker& m) {
             const Values affine{m.weights({768}), m.weights({768})};
             return layer_norm(m.input({130, 768}), {1}, affine[0], affine[1], 1e-5);
           }),
      make("column_mean", "", 0, on({2, 3136, 96}, [](const Value& x) { return mean(x, {1}); })),
      make("minimum", "", 0,
           on({3000001}, [](const Value& x) { return reduction(Op::minimum, x, {0}); })),
      make("running_maximum", "", 1,
           on({5, 1001}, [](const Value& x) { return cumulative(Op::maximum, x, 1); })),
  };
}

}  // namespace

ir::Array converted(const ir::Array& array, DType dtype) {
  ir::Array result = ir::Array::allocate(dtype, array.shape);
  for (int64_t i = 0; i < array.size(); ++i) result.set(i, {.real = array.real(i)});
  return result;
}

ir::Array random_array(DType dtype, const std::vector<int64_t>& shape, unsigned seed,
                       double scale) {
  std::mt19937 generator(seed);
  std::normal_distribution<double> normal(0, scale);
  ir::Array array = ir::Array::allocate(dtype, shape);
  for (int64_t i = 0; i < array.size(); ++i) array.set(i, {.real = normal(generator)});
  return array;
}

const std::vector<GpuCase>& gpu_cases() {
  static const std::vector<GpuCase> cases = [] {
    std::vector<GpuCase> all;
    for (const auto& part : {product_cases(), window_cases(), attention_cases(), row_cases()}) {
      all.insert(all.end(), part.begin(), part.end());
    }
    return all;
  }();
  return cases;
}

const GpuCase& gpu_case(const std::string& name) {
  return gpu_cases().at(std::ranges::find(gpu_cases(), name, &GpuCase::name) - gpu_cases().begin());
}

}  // namespace frit::test
