// tests/python/test_module_open_sizes.py goes through more operations, and has ONNX models.
#include "tests/harness/harness.hpp"

namespace frit::test {
namespace {

using testing::IsSubstring;

class OpenAxes : public OnDevice {
 protected:
  [[nodiscard]] Tensor count(std::int64_t size) const { return arange(size, f32, device()); }
};

Tensor folded(const Tensor& x) {
  const Size rows = sizes_of(x)[0];
  const Tensor halves = reshape(slice(x, 0, {}, rows / 2 * 2), {rows / 2, 2, -1});
  const Tensor places = arange(rows / 2, f32, x.device());
  return sum(halves, {1, 2}) / rows.to_tensor(f32, x.device()) + places;
}

TEST_P(OpenAxes, OneTraceAndOnePlanServeEverySize) {
  int traces = 0;
  const auto function = jit([&](float gain, const Tensor& x) { return ++traces, folded(x) * gain; },
                            {.open_axes = {{1, 0, "rows"}}});
  for (const std::int64_t rows : {4, 2, 7, 40}) {
    const Tensor x = sample({rows, 3}, f32, device(), 1);
    EXPECT_TRUE(close(function(2, x), folded(x.to(Device("reference"))) * 2, 1e-5));
  }
  EXPECT_EQ(traces, 1);
  const Model plan = load_from_memory(function.to_bytes(), {device()});
  const Dimension open = plan.inputs()[0].shape.value_or(std::vector<Dimension>(1))[0];
  EXPECT_TRUE(open.size == -1 && open.name == "rows");
  const Tensor x = sample({11, 3}, f32, device(), 2);
  EXPECT_TRUE(close(plan({{"input0", x}}).at("output0"), folded(x) * 2, 1e-5));
}

TEST_P(OpenAxes, AShapeThatIsReadIsTracedForEachValue) {
  int traces = 0;
  const auto function =
      jit([&](const Tensor& x) { return ++traces, std::pair(sum(x) + x.shape()[0], x.size()); },
          {.open_axes = {{0, 0, "n"}}});
  for (const std::int64_t size : {2, 3, 2}) {
    EXPECT_TRUE(holds(function(count(size)).first, {size == 2 ? 3.0 : 6.0}));
    EXPECT_EQ(function(count(size)).second, size);
  }
  EXPECT_EQ(traces, 2);
  const Model plan = load_from_memory(function.to_bytes(), {device()});
  EXPECT_TRUE(holds(plan({{"input0", count(2)}}).at("output0"), {3}));
  EXPECT_PRED_FORMAT2(IsSubstring, "n is 3", refusal_of([&] { plan({{"input0", count(3)}}); }));
}

TEST_P(OpenAxes, MistakesAreRefused) {
  const auto add = [](const std::vector<Tensor>& parts) { return parts[0] + parts[1]; };
  EXPECT_PRED_FORMAT2(IsSubstring, "lacks", refusal_of([&] { jit(add, {.open_axes = {{1, 0}}}); }));
  const auto named = jit(add, {.open_axes = {{0, 0, "n"}}});
  EXPECT_PRED_FORMAT2(IsSubstring, "'n' is 1", refusal_of([&] { named({count(2), count(1)}); }));
  Size kept;
  jit([&](const Tensor& x) { kept = sizes_of(x)[0]; }, {.open_axes = {{0, 0}}})(count(2));
  EXPECT_PRED_FORMAT2(IsSubstring, "kept outside", refusal_of([&] { arange(kept); }));
  EXPECT_PRED_FORMAT2(IsSubstring, "by 0", refusal_of([] { std::ignore = Size(1) / 0; }));
}

FRIT_TEST_ON(OpenAxes, compiled_device_names());

}  // namespace
}  // namespace frit::test
