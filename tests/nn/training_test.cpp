// tests/python/test_training.py compares the layers and optimisers with PyTorch.
#include <cmath>

#include "support/file.hpp"
#include "tests/harness/harness.hpp"

namespace frit::test {
namespace {

TEST(Training, DropoutDrawsAnewInEveryReplayAndKeepsTheMean) {
  const nn::Dropout dropout(nn::Parameters(Device("cpu")), 0.25);
  const Tensor x = ones({40000}, f32, Device("cpu"));
  const auto step = jit([&](bool training) { return dropout(x, training); });
  const Tensor first = step(true), second = step(true);
  EXPECT_NEAR(mean(first).item<double>(), 1, 0.02);
  EXPECT_NEAR(mean(first != second).item<double>(), 2 * 0.25 * 0.75, 0.02);
  EXPECT_TRUE(close(step(false), x, 0));
}

TEST(Training, ARunGoesOnFromSavedParametersAndMoments) {
  struct Run {
    explicit Run(std::uint64_t seed) : parameters(Device("reference"), seed) {}
    void step() const {
      const Tensor x = sample({5, 3}, f32, parameters.device(), 1);
      optimizer.step(grad([&] { return nn::mse_loss(layer(x), x * x); }, parameters.trainable()));
    }
    nn::Parameters parameters;
    nn::Linear layer{parameters["layer"], 3, 3};
    nn::AdamW optimizer{parameters.trainable(), {.learning_rate = 0.1}};
  };
  const Run first(1), second(2);
  const TemporaryFolder folder;
  const std::string path = folder.path() + "/state.safetensors";
  first.step();
  for (const auto& [from, to] : {std::pair{first.parameters, second.parameters},
                                 {first.optimizer.state(), second.optimizer.state()}}) {
    save_arrays(path, from.all());
    to.load(load_arrays(path, Device("reference")));
  }
  first.step();
  second.step();
  EXPECT_TRUE(close(second.parameters.all().at("layer.weight"),
                    first.parameters.all().at("layer.weight"), 0));
}

TEST(Training, SixteenBitsLoseNeitherSquaresNorSmallSteps) {
  const Device device("reference");
  const Tensor x = astype(tensor<float>({-300, 300}, {2, 1}, device), f16);
  EXPECT_TRUE(holds(nn::BatchNorm(nn::Parameters(device, 0, f16), 1)(x, true), {-1, 1}));
  EXPECT_TRUE(holds(nn::mse_loss(maximum(x, 0), x * 0), {44992}));
  const Tensor weight = ones({1}, bf16, device);
  const nn::SGD optimizer({weight}, {.learning_rate = 0x1p-10});
  for (int step = 0; step < 128; ++step) optimizer.step({ones({1}, bf16, device)});
  EXPECT_TRUE(holds(weight, {0.875}));
}

TEST(Training, MistakesAreRefusedByName) {
  const Device device("reference");
  const nn::Parameters parameters(device);
  const nn::Linear layer(parameters["a"], 2, 3);
  const auto says = [](const std::function<void()>& action, const char* part) {
    EXPECT_PRED_FORMAT2(testing::IsSubstring, part, refusal_of(action));
  };
  says([&] { static_cast<void>(nn::Linear(parameters["a"], 2, 3)); }, "'a.weight' already");
  says([&] { parameters.load({{"a.bias", zeros({3}, f32, device)}}); }, "no tensor 'a.weight'");
  EXPECT_GT(sum(abs(parameters.all().at("a.bias"))).item<double>(), 0);
  NamedTensors more = parameters.all();
  more["b.num_batches_tracked"] = zeros({}, i64, device);
  parameters.load(more);
  more["b.weight"] = zeros({3}, f32, device);
  says([&] { parameters.load(more); }, "network has no tensor 'b.weight'");
  says([&] { static_cast<void>(nn::SGD({zeros({3}, i32, device)})); }, "must be a float");
  says([&] { static_cast<void>(nn::AdamW(parameters.trainable(), {.epsilon = -1})); }, "epsilon");
  says([&] { static_cast<void>(nn::BatchNorm(nn::Parameters(device), 1, 1e-5, 9)); }, "momentum");
  EXPECT_TRUE(holds(nn::Linear(nn::Parameters(device), 0, 1)(zeros({0}, f32, device)), {0}));
  says([&] { nn::SGD(parameters.trainable()).step({}); }, "0 gradients do not fit 2");
  says(
      [&] {
        eval({nn::cross_entropy(zeros({1, 2}, f32, device), tensor<int>({2}, device))});
      },
      "label 2 is out of range");
}

TEST(Training, LayersCannotBeMadeInATrace) {
  const nn::Parameters parameters(Device("reference"));
  const auto make = jit([&] {
    EXPECT_TRUE(is_tracing());
    static_cast<void>(nn::Linear(parameters, 2, 3));
  });
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "cannot make a layer or an optimiser while jit traces",
                      refusal_of([&] { make(); }));
  EXPECT_FALSE(is_tracing());
}

TEST(Training, TensorsOnAnotherDeviceAreRefusedBeforeAnythingChanges) {
  const nn::Parameters parameters(Device("reference"));
  const nn::Dropout dropout(parameters, 0.5);
  const Tensor seed = parameters.all().at("seed"), elsewhere = ones({2, 0}, f32, Device("cpu"));
  const auto first_seed = seed.item<std::uint64_t>();
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "on different devices, reference and cpu",
                      refusal_of([&] { dropout(elsewhere, true); }));
  EXPECT_EQ(seed.item<std::uint64_t>(), first_seed);
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "on different devices, cpu and reference",
                      refusal_of([&] {
                        nn::SGD({ones({}, f32, parameters.device()), elsewhere});
                      }));
}

TEST(Safetensors, EveryDamagedFileIsReadOrRefused) {
  const Device device("reference");
  const TemporaryFolder folder;
  const std::string path = folder.path() + "/arrays.safetensors";
  const NamedTensors saved{{"a", sample({3}, bf16, device, 1)},
                           {"b", sample({2, 0}, f64, device, 2)},
                           {"c", sample({}, i64, device, 3, 0, 99)}};
  save_arrays(path, saved);
  for (const auto& [name, tensor] : load_arrays(path, device))
    EXPECT_TRUE(close(tensor, saved.at(name), 0));
  const std::string whole = try_read_file(path).value_or("");
  for (std::size_t place = 0; place < whole.size(); ++place) {
    write_file(path, whole.substr(0, place));
    EXPECT_THROW(load_arrays(path, device), InputError) << place;
    write_file(path, std::string(whole).replace(place, 1, "9"));
    refusal_of([&] { load_arrays(path, device); });  // any other exception fails the test
  }
}

}  // namespace
}  // namespace frit::test
