// State that a jit function overwrites element by element, as an optimiser does its moments.
#include <frit/nn.hpp>

#include "api/access.hpp"
#include "tests/harness/harness.hpp"

namespace frit::test {
namespace {

using Tensors = std::vector<Tensor>;

const void* address_of(const Tensor& tensor) {
  return api::Access::handle(tensor)->share()->memory.get();
}

class State : public OnDevice {
 protected:
  static constexpr std::int64_t rows = 130, columns = 136;

  /// Calls `step` twice on two tensors of state and an operand, here and on `reference`.
  void check(const std::function<void(const Tensors&)>& step, const Shape& operand) const {
    const auto on = [&](const Device& place) {
      const Tensors all{sample({rows, columns}, f32, place, 1),
                        sample({rows, columns}, f32, place, 2), sample(operand, f32, place, 3)};
      const auto call = jit([&] { step(all); });
      const void* before = address_of(all[0]);
      call();
      EXPECT_EQ(address_of(all[0]) == before, advances_on(place));
      call();
      return all;
    };
    const Tensors actual = on(device()), expected = on(Device("reference"));
    for (int i = 0; i < 2; ++i) EXPECT_TRUE(close(actual[i], expected[i], 1e-5)) << i;
  }

  static bool advances_on(const Device& place) {
    const auto backend = api::Access::backend(place);
    return !backend->is_host() && !backend->target().prefers_images;
  }
};

/// Each new value needs the other's old one.
void turn(const Tensors& x, const Tensor& push) {
  const Tensor first = x[0] * 0.5 + x[1] + push, second = x[1] - x[0] * push;
  x[0].assign(first);
  x[1].assign(second);
}

TEST_P(State, InAMap) {
  check([](const Tensors& x) { turn(x, x[2]); }, {rows, columns});
  check([](const Tensors& x) { turn(x, transpose(x[2])); }, {columns, rows});
}

TEST_P(State, AfterAProductOrASum) {
  const auto product = [](const Tensors& x) {
    turn(x, matmul(transpose(slice(x[2], 1, 0, rows)), x[2]) / 64);
  };
  check(product, {24, columns});
  if (!is_simulated()) check(product, {1024, columns});
  check([](const Tensors& x) { turn(x, sum(x[2], {0})); }, {5, rows, columns});
}

TEST_P(State, ThatSeveralKernelsRead) {
  check(
      [](const Tensors& x) {
        const Tensor first = x[0] + matmul(transpose(slice(x[2], 1, 0, rows)), x[2]);
        const Tensor second =
            x[1] + x[0] * matmul(transpose(slice(x[2], 1, 1, rows + 1)), x[2] + 1);
        x[0].assign(first);
        x[1].assign(second);
      },
      {8, columns});
}

TEST_P(State, OthersKeepTheElementsThatTheyShare) {
  const Tensor state = sample({rows, columns}, f32, device(), 1), twin = state.to(device());
  const Tensor lazy = state * 2, old = sample({rows, columns}, f32, Device("reference"), 1);
  jit([&] { state.assign(state + 1); })();
  EXPECT_TRUE(close(state, old + 1, 1e-6));
  EXPECT_TRUE(close(twin, old, 0));
  EXPECT_TRUE(close(lazy, old * 2, 0));
}

TEST_P(State, AFailedCallLeavesAllOfItOldOrAllOfItNew) {
  const Tensor large = sample({rows, columns}, f32, device(), 1),
               steps = sample({}, f32, device(), 2);
  const Tensor table = tensor<float>({1, 2}, device());
  const Tensor difference = (large - steps).to(Device("reference"));
  const auto step = jit([&](const Tensor& at) {
    const Tensor size = take(table, at) + 1;
    large.assign(large + size);
    steps.assign(steps + size);
    return size;
  });
  EXPECT_THROW(std::ignore = step(tensor<std::int64_t>({2}, {}, device())).item<float>(),
               IndexError);
  EXPECT_EQ(step(tensor<std::int64_t>({1}, {}, device())).item<float>(), 3);
  EXPECT_TRUE(close(large - steps, difference, 1e-5));
}

TEST_P(State, AdamWOverBatchesOfAnySize) {
  const auto on = [&](const Device& place) {
    const Tensor weight = sample({columns, rows}, f32, place, 1);
    const nn::AdamW optimizer({weight}, {.learning_rate = 0.01, .epsilon = 0.1});
    const auto step = jit(
        [&](const Tensor& x) {
          optimizer.step(grad([&] { return sum(tanh(matmul(x, weight) / 8)); }, {weight}));
        },
        {.open_axes = {{0, 0, "batch"}}});
    for (const std::int64_t batch : {3, 40, 7}) step(sample({batch, columns}, f32, place, 2));
    return weight;
  };
  EXPECT_TRUE(close(on(device()), on(Device("reference")), 1e-5));
}

FRIT_TEST_ON(State, compiled_device_names());

}  // namespace
}  // namespace frit::test
