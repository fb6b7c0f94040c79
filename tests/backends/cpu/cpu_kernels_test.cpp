// The CPU's tiled skeletons and vector math, at sizes that reach their blocks and tails.
#include <bit>
#include <cmath>

#include "api/access.hpp"
#include "compiler/trial.hpp"
#include "interpret/reference.hpp"
#include "runtime/executor.hpp"
#include "tests/harness/harness.hpp"

namespace frit::test {
namespace {

class CpuKernels : public OnDevice {
 protected:
  Tensor input(const ir::Shape& shape, DType dtype = f32) {
    return api::Access::wrap(graph_.inputs.emplace_back(ir::input(dtype, shape)), device());
  }
  Tensor weights(const Shape& shape, DType dtype = f32) {
    return api::Access::wrap(ir::constant(ir::random_array(dtype, shape, 1, ++seed_)), device());
  }

  /// Returns the names of the kernels.
  std::string check(const std::vector<Tensor>& outputs, schedule::Choice choice = {}) {
    graph_.outputs.clear();
    for (const Tensor& output : outputs) graph_.outputs.push_back(api::value_of(output));
    const auto& backend = api::Access::backend(device());
    ir::SymbolValues symbols = sizes;
    symbols.merge(trial::typical_symbols(graph_, true));
    const std::vector<ir::Array> inputs = trial::typical_inputs(graph_, symbols);
    Target target = backend->target();
    if (cache_bytes > 0) {
      target.cache_bytes = cache_bytes;
      target.cores = 2;
    }
    const auto executable =
        runtime::instantiate(compile(graph_, target, {.choice = choice}), backend);
    trial::Trial trial(graph_, {}, backend, symbols, inputs);
    trial.run(*executable);
    const std::vector<ir::Array> actual = trial.outputs();
    const std::vector<ir::Array> expected = interpret::evaluate(graph_, inputs, symbols);
    for (int o = 0; o < count(actual); ++o) {
      EXPECT_LT(trial::relative_error(actual[o], expected[o]),
                actual[o].dtype == f64 ? 1e-13 : 1e-5)
          << "output " << o << ", algorithm " << choice.algorithm << ", tiling " << choice.tiling;
    }
    std::string names;
    for (const plan::KernelInfo& kernel : executable->kernels()) names += kernel.name + " ";
    return names;
  }

  int64_t cache_bytes = 0;  ///< to compile for, on two cores, in place of this machine's
  ir::SymbolValues sizes;   ///< to run at, in place of the typical ones

 private:
  ir::Graph graph_;
  unsigned seed_ = 100;
};

TEST_P(CpuKernels, ContractionsWithTailsAndSeveralDepthBlocks) {
  const Tensor x = input({53, 1101});
  check({gelu(matmul(x, weights({1101, 131})) * 0.1 + weights({131})),
         matmul(x * input({1101}), input({1101, 19})),
         matmul(input({3, 17, 40}, f64), transpose(input({3, 33, 40}, f64), {0, 2, 1})),
         matmul(input({1, 700}), weights({700, 250}))});
}

TEST_P(CpuKernels, TransposedRowsThatWouldCrowdTheCacheAreCopied) {
  cache_bytes = 64 << 10;
  const Tensor wide = input({2, 150, 256});
  check({matmul(transpose(input({300, 128})), input({300, 270})),
         matmul(matrix_transpose(slice(wide, 2, 3, 256)), input({2, 150, 260})),
         matmul(transpose(input({140, 64}, f64)), input({140, 131}, f64))});
}

TEST_P(CpuKernels, ManyTinyProductsAreNotPacked) {
  const std::string names = check({tanh(matmul(input({37, 4, 3}), input({37, 3, 4}))),
                                   matmul(input({5, 2, 4}, f64), input({5, 4, 3}, f64))});
  EXPECT_EQ(names.find("map"), std::string::npos) << names;
}

TEST_P(CpuKernels, VeryFewRowsTakeSeveralPanelsAtOnce) {
  const Tensor open = input({ir::open_symbol("rows", 0, 8), 700});
  const Tensor result = relu(matmul(open, weights({700, 301})) + weights({301}));
  for (const int rows : {1, 2, 7, 26}) {
    sizes = {{"rows", rows}};
    check({result});
  }
  check({matmul(input({1, 1100}), weights({1100, 203})), matmul(input({2, 9}), weights({9, 90}))});
}

TEST_P(CpuKernels, EveryWayToConvolve) {
  const Tensor x = relu(
      conv(input({2, 3, 27, 45}), weights({48, 3, 7, 7}), {.strides = {2, 2}, .padding = {3, 3}}));
  const Tensor padded =
      relu(conv(x, weights({40, 48, 3, 3}), {.padding = {1, 1}}) + weights({40, 1, 1}));
  const std::string names = check({padded, conv(x, weights({32, 48, 3, 3}))});
  EXPECT_NE(names.find("contraction_36x"), std::string::npos) << names;
  EXPECT_NE(check({padded}, {1, 5}) + check({padded}, {2, 10}), names);
  check({conv(x, weights({48, 1, 5, 5}), {.strides = {2, 2}, .padding = {2, 2}, .groups = 48}),
         conv(x, weights({48, 1, 3, 3}), {.padding = {2, 2}, .dilations = {2, 2}, .groups = 48}),
         conv(x, weights({24, 12, 3, 3}), {.padding = {1, 1}, .groups = 4}),
         max_pool(x, {3, 3}, {{2, 2}, {1, 1}}), mean(x, {2, 3})});
}

TEST_P(CpuKernels, WinogradTakesManyTilesInBlocks) {
  cache_bytes = 1 << 18;
  const Tensor x = input({2, 19, 45, 50}), skipped = input({2, 21, 45, 50});
  const Tensor y = relu(conv(x, weights({21, 19, 3, 3}), {.padding = {1, 1}}) + skipped);
  for (const int algorithm : {0, 1}) {
    const std::string names = check({y}, {.algorithm = algorithm});
    EXPECT_NE(names.find("blocks"), std::string::npos) << names;
  }
  const Tensor batches = input({ir::symbol("batch", 1, 3), 16, 40, 43});
  const std::string names = check({conv(batches, weights({24, 16, 3, 3}))});
  EXPECT_NE(names.find("blocks"), std::string::npos) << names;
}

TEST_P(CpuKernels, NarrowConvolutionsRunAsWindows) {
  const Tensor x = conv(input({2, 3, 19, 23}), weights({44, 3, 5, 5}), {{2, 1}, {2, 2}});
  const Tensor y = conv(input({1, 1, 90}), weights({5, 1, 10}), {.strides = {5}});
  const std::string names =
      check({conv(x, weights({44, 4, 3, 3}), {.padding = {1, 1}, .groups = 11}),
             conv(x, weights({44, 2, 3, 3}), {{2, 2}, {1, 1}, {}, 22}),
             conv(x, weights({88, 1, 3, 3}), {.dilations = {2, 2}, .groups = 44}),
             conv(x, weights({22, 4, 1, 3}), {.groups = 11}),
             conv(x, weights({3, 44, 9, 9}), {.padding = {4, 4}}), y});
  EXPECT_EQ(names.find("contraction"), std::string::npos) << names;
}

TEST_P(CpuKernels, LanesThatReadNearbyElements) {
  const Tensor x = input({5, 131});
  check({slice(x, 1, 0, 131, 2) + slice(x, 1, 0, 66), flip(x, 1),
         broadcast_to(expand_dims(x, 2), {5, 131, 2}) + 1});
}

TEST_P(CpuKernels, PartsOfAConcatenationAreWrittenInTheirPlaces) {
  const Tensor x = input({2, 8, 24, 25});
  const auto layer = [&](const Tensor& source, std::int64_t from, std::int64_t to,
                         std::int64_t side) {
    return relu(conv(source, weights({to, from, side, side}), {.padding = {side / 2, side / 2}}));
  };
  const Tensor a = layer(x, 8, 20, 1), b = layer(a, 20, 9, 1);
  const Tensor c = layer(concatenate({a, b}, 1), 29, 40, 5);
  const Tensor halves = concatenate({slice(a, 1, 0, 10), slice(a, 1, 10, 20), b, c}, 1);
  const std::string names = check({layer(halves, 69, 17, 1)});
  EXPECT_EQ(names.find("map"), std::string::npos) << names;
  // These cannot all lie side by side.
  check({layer(concatenate({a, b}, 1), 29, 17, 5), layer(concatenate({b, a}, 1), 29, 17, 5),
         layer(concatenate({a, a}, 1), 40, 17, 5), layer(concatenate({a, c}, 1), 60, 17, 1),
         layer(concatenate({slice(c, 1, 0, 8), b}, 1), 17, 17, 1),
         layer(concatenate({c, c * 2}, 2), 40, 17, 5),
         layer(concatenate({x, c, layer(x, 8, 16, 1), a * 2}, 1), 84, 17, 5),
         concatenate({a, exp(-c)}, 1)});
}

TEST_P(CpuKernels, TapsThatMeetOnlyPaddingAreDropped) {
  const std::string names =
      check({conv(input({1, 20, 6, 30}), weights({20, 20, 3, 3}), {{}, {12, 12}, {12, 12}})});
  EXPECT_NE(names.find("x60_"), std::string::npos) << names;
}

TEST_P(CpuKernels, AWindowOverALargeProductMarchesInStrips) {
  cache_bytes = 32768;
  const auto wide = [&](const Shape& shape, std::int64_t kernel) {
    const Tensor x = conv(input(ir::to_shape(shape)), weights({20, shape[1], kernel, kernel}),
                          {.padding = {kernel / 2, kernel / 2}});
    return x * sigmoid(x);
  };
  for (const Tensor& result :
       {conv(wide({1, 5, 71, 37}, 1), weights({20, 1, 3, 3}), {.padding = {1, 1}, .groups = 20}),
        conv(wide({3, 3, 53, 30}, 3), weights({20, 1, 5, 5}), {{2, 2}, {2, 2}, {}, 20}),
        max_pool(wide({2, 4, 67, 29}, 1), {2, 2}, {.strides = {3, 3}, .ceil_mode = true})}) {
    const std::string names = check({result});
    EXPECT_NE(names.find("strips"), std::string::npos) << names;
  }
  const Tensor shared = wide({1, 5, 71, 37}, 1);
  EXPECT_EQ(check({max_pool(shared, {2, 2}), avg_pool(shared, {3, 3})}).find("strips"),
            std::string::npos);
}

TEST_P(CpuKernels, StripsServeImagesOfAnySize) {
  cache_bytes = 32768;
  const Tensor image = input({1, 5, ir::open_symbol("h", 1, 71), ir::open_symbol("w", 1, 37)});
  const Tensor result = conv(relu(conv(image, weights({20, 5, 1, 1}))), weights({20, 1, 3, 3}),
                             {{2, 2}, {1, 1}, {}, 20});
  for (const auto& [height, width] : {std::pair(1, 1), {2, 40}, {9, 3}, {90, 21}}) {
    sizes = {{"h", height}, {"w", width}};
    const std::string names = check({result});
    EXPECT_NE(names.find("strips"), std::string::npos) << names;
  }
}

TEST_P(CpuKernels, ColumnsOfALargeMatrix) {
  cache_bytes = 32768;
  check({tanh(matmul(input({203}), input({203, 4501})) * 0.1), max(input({3, 77, 131}), {1}),
         sum(input({5, 66, 140}, f64), {0, 1})});
  // Reductions that take turns, that run together, and that are spread back over their columns.
  const Tensor x = input({2, 131, 150});
  check({var(x, {1})});
  check({max(x, {1}) - sum(x * x, {1})});
  check({softmax(x, 1)});
}

TEST_P(CpuKernels, RowsOfALargeSoftmaxFetchTheNext) {
  cache_bytes = 32768;
  check({softmax(input({3, 40, 300})), log_softmax(transpose(input({40, 3, 300}), {1, 0, 2}))});
}

TEST_P(CpuKernels, TwoStepsTakeALargeImageInPieces) {
  cache_bytes = 32768;
  for (const Tensor& result :
       {interpolate(input({2, 21, 19, 23}), {40, 51}, Interpolation::cubic),
        interpolate(input({1, 42, 19, 23}), {40, 51}, Interpolation::linear) + input({42, 1, 1})}) {
    const std::string names = check({result});
    EXPECT_NE(names.find("blocks"), std::string::npos) << names;
  }
  // Where small groups share a vector they read a padded copy, which must not be a launch.
  const std::string names = check(
      {conv(input({8, 32, 11, 13}), weights({32, 4, 3, 3}), {.padding = {1, 1}, .groups = 8})});
  EXPECT_EQ(names.find("map"), std::string::npos) << names;
}

TEST_P(CpuKernels, DeepContractionsAreCutIntoParts) {
  // The gradient of a convolution's weights is a convolution that sums over the images.
  const Tensor by_weights =
      conv(transpose(input({6, 10, 17, 18}), {1, 0, 2, 3}),
           transpose(input({6, 24, 17, 18}), {1, 0, 2, 3}), {.padding = {1, 1}});
  const std::string names = check({by_weights, matmul(input({7, 2048}), input({2048, 40})),
                                   matmul(input({40, 1201}), input({1201, 3}))});
  EXPECT_NE(names.find("contraction_3x"), std::string::npos) << names;
  EXPECT_NE(names.find("contraction_4x"), std::string::npos) << names;
}

TEST_P(CpuKernels, OnePlusAnExponentialHasTheBitsOfItsTwoSteps) {
  std::vector<float> points{0, INFINITY, -INFINITY, NAN, 88.5F, 88.72F, 88.73F, -17, -31};
  for (int i = -10000; i < 10000; ++i) points.push_back(static_cast<float>(i) / 97);
  const Tensor x = tensor(points, device()), power = exp(x);
  eval({power});
  const std::vector<double> expected = (power + 1).to_vector<double>();
  const std::vector<double> actual = (1 + exp(x)).to_vector<double>();
  for (std::size_t i = 0; i < points.size(); ++i)
    ASSERT_TRUE(std::isnan(points[i]) ? std::isnan(actual[i]) : actual[i] == expected[i])
        << points[i];
}

TEST_P(CpuKernels, WinogradKeepsAnOutlierInItsWindows) {
  // The outlier stands at every place of a tile, and at the borders.
  const Tensor places = arange(std::int64_t{19} * 45 * 50, i32, device());
  const Tensor is_outlier = reshape(remainder(places, 1151) == 0, {1, 19, 45, 50});
  const Tensor kernel = weights({21, 19, 3, 3});
  const Tensor is_reached =
      conv(astype(is_outlier, f32), ones({1, 19, 3, 3}, f32, device()), {.padding = {1, 1}}) > 0;
  const Tensor x = input({1, 19, 45, 50});
  const auto kept = [&](double outlier) {
    return api::Access::wrap(
        ir::constant(api::download(where(is_outlier, outlier, zeros({}, f32, device())))),
        device());
  };
  const Tensor reached = api::Access::wrap(ir::constant(api::download(is_reached)), device());
  const Tensor spoilt = concatenate({x + kept(NAN), x + kept(-INFINITY), x + kept(1e9)});
  const Tensor y = conv(spoilt, kernel, {.padding = {1, 1}});
  // With both sides of a tile, in separate kernels and in blocks.
  for (const auto& [cache, algorithm] : {std::pair{1 << 30, 0}, {1 << 18, 1}, {1 << 18, 0}}) {
    cache_bytes = cache;
    check({where(reached, 0, y), slice(y, 0, 2, 3), isnan(slice(y, 0, 0, 1))},
          {.algorithm = algorithm});
  }
}

TEST_P(CpuKernels, WinogradOnOneTileAndOnAnOpenBatchOfZerosAndTinyNumbers) {
  const Tensor one = input({1, 32, 4, 4}, f64), many = input({ir::symbol("batch", 1, 3), 32, 9, 7});
  for (const int algorithm : {0, 1, 2}) {
    check({conv(one, weights({20, 32, 3, 3}, f64), {.padding = {1, 1}}),
           conv(relu(many - 0.99) * 1e-25, weights({20, 32, 3, 3}), {.padding = {2, 2}})},
          {.algorithm = algorithm});
  }
}

TEST_P(CpuKernels, AttentionOverSeveralBlocksOfKeys) {
  const Tensor mask = input({23, 531}) > 0.99;  // leaves some rows with no key
  const std::string names = check(
      {attention(input({2, 23, 32}) * 3, input({2, 531, 32}), input({2, 531, 21}), {.mask = mask}),
       attention(input({70, 10}), input({70, 10}), input({70, 80}), {.causal = true})});
  EXPECT_EQ(names.find("contraction"), std::string::npos) << names;
}

TEST_P(CpuKernels, MathIsWithinAFewUlps) {
  struct Case {
    Tensor (*ours)(const Tensor&);
    double (*exact)(double);
    double ulps;
  };
  const std::vector<Case> cases{
      {exp, std::exp, 2},
      {log, std::log, 2},
      {sin, std::sin, 3},
      {cos, std::cos, 3},
      {tanh, std::tanh, 6},
      {erf, std::erf, 6},
      {expm1, std::expm1, 4},
      {log1p, std::log1p, 4},
      {[](const Tensor& y) { return atan2(y, 3); }, [](double y) { return std::atan2(y, 3); }, 4}};
  std::vector<float> points{0.0F, -0.0F,  INFINITY, -INFINITY, NAN,
                            1,    88.72F, 88.73F,   -87.5F,    -103.9F};
  for (std::uint64_t bits = 0; bits >> 32 == 0; bits += 65521)
    points.push_back(std::bit_cast<float>(static_cast<std::uint32_t>(bits)));
  for (int i = -20000; i < 20000; ++i) points.push_back(static_cast<float>(i) / 1777);
  const Tensor x = tensor(points, device());
  for (const auto& [ours, exact, ulps] : cases) {
    const std::vector<float> results = ours(x).to_vector<float>();
    for (std::size_t i = 0; i < points.size(); ++i) {
      const double wanted = exact(points[i]);
      const auto rounded = static_cast<float>(wanted);
      const double ulp = std::nextafter(std::abs(rounded), INFINITY) - std::abs(rounded);
      const bool is_exact = !std::isfinite(points[i]) || points[i] == 0 || !std::isfinite(rounded);
      if (std::isnan(wanted) ? std::isnan(results[i])
          : is_exact ? results[i] == rounded && std::signbit(results[i]) == std::signbit(rounded)
                     : std::abs(results[i] - wanted) <= ulps * ulp) {
        continue;
      }
      FAIL() << "the function that is " << exact(1) << " at 1, at " << points[i] << " gives "
             << results[i] << ", " << (results[i] - wanted) / ulp << " ulps off";
    }
  }
}

GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(CpuKernels);
FRIT_TEST_ON(CpuKernels, cpu_device_names());

}  // namespace
}  // namespace frit::test
