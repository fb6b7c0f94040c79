#include <cmath>
#include <thread>

#include "tests/harness/foreign_memory.hpp"
#include "tests/harness/harness.hpp"

namespace frit::test {
namespace {

using testing::IsSubstring;

class Replay : public OnDevice {
 protected:
  [[nodiscard]] Tensor floats(const Floats& values) const { return tensor(values, device()); }
};

TEST_P(Replay, ResultsOfEarlierCallsKeepTheirValues) {
  int traces = 0;
  const auto scale = jit([&](const Tensor& x) { return ++traces, x * 10; });
  std::vector<Tensor> results;
  for (int i = 1; i <= 20; ++i) results.push_back(scale(floats({static_cast<float>(i)})));
  for (int i = 1; i <= 20; ++i) EXPECT_TRUE(holds(results[i - 1], {10.0 * i}));
  const Tensor lazy = scale(floats({5})) + 1;
  EXPECT_TRUE(holds(scale(floats({6})), {60}));
  EXPECT_TRUE(holds(lazy, {51}));
  EXPECT_EQ(traces, 1);
  EXPECT_TRUE(holds(scale(floats({1, 2})), {10, 20}));
  EXPECT_EQ(traces, 2);
}

TEST_P(Replay, AResultIsFedBackAsAnInput) {
  constexpr int64_t width = 1 << 18;
  const auto shift = jit([](const Tensor& rows, const Tensor& step) {
    return concatenate({slice(rows, 0, 1), broadcast_to(step, {1, width})});
  });
  Tensor rows = zeros({4, width}, i32, device());
  for (int step = 1; step <= 6; ++step) rows = shift(rows, step);
  EXPECT_TRUE(holds(min(rows, {1}), {3, 4, 5, 6}));
  EXPECT_TRUE(holds(max(rows, {1}), {3, 4, 5, 6}));
}

TEST_P(Replay, AQueueIsReadBeforeItShifts) {
  const ForeignMemory<float> memory(device(), {1, 2, 3, 4});
  for (const Tensor& queue : {floats({1, 2, 3, 4}), memory.wrap()}) {
    const auto step = jit([&](const Tensor& value) {
      const Tensor total = sum(queue);
      queue.assign(concatenate({slice(queue, 0, 1), value}));
      return total;
    });
    const Tensor before = queue * 1;
    const std::vector totals{step(floats({5})), step(floats({6})), step(floats({7}))};
    EXPECT_TRUE(holds(stack(totals), {10, 14, 18}));
    EXPECT_TRUE(holds(queue, {4, 5, 6, 7}));
    EXPECT_TRUE(holds(before, {1, 2, 3, 4}));
  }
  EXPECT_EQ(memory.read(), (Floats{4, 5, 6, 7}));
}

TEST_P(Replay, ContainersGoInAndOut) {
  const auto first = jit([](const std::vector<Tensor>& all) { return all[0] * 2; });
  for (int i = 1; i <= 5; ++i)
    EXPECT_TRUE(holds(first({floats({static_cast<float>(i)}), floats({0})}), {2.0 * i}));
  const auto both =
      jit([](const NamedTensors& named, const std::optional<Tensor>& extra, int times) {
        const Tensor total = named.at("a") * times + (extra ? *extra : named.at("b"));
        return std::pair(NamedTensors{{"total", total}}, std::vector{total, named.at("a")});
      });
  const NamedTensors named{{"a", floats({1})}, {"b", floats({2})}};
  EXPECT_TRUE(holds(both(named, {}, 3).first.at("total"), {5}));
  EXPECT_TRUE(holds(both(named, floats({7}), 3).second.at(0), {10}));
  EXPECT_TRUE(holds(both(named, {}, 4).first.at("total"), {6}));
  EXPECT_TRUE(holds(both(named, {}, 4).second.at(1), {1}));
}

TEST_P(Replay, ScalarsChangeWithoutANewTrace) {
  int traces = 0;
  const auto inner = jit([](const Tensor& x, const Tensor& gain) { return x * gain; });
  const auto affine = jit([&](const Tensor& x, const Tensor& gain, const Tensor& offsets) {
    return ++traces, inner(inner(x, gain), 2.0F) + offsets;
  });
  EXPECT_TRUE(holds(affine(floats({1, 2}), 1.5F, std::array{1.0F, -1.0F}), {4, 5}));
  EXPECT_TRUE(holds(affine(floats({1, 2}), -0.25F, std::array{0.0F, 8.0F}), {-0.5, 7}));
  EXPECT_EQ(traces, 1);
}

TEST_P(Replay, WrappedMemoryIsReadAtEachCall) {
  const auto next = jit([](const Tensor& x) { return x + 1; });
  const ForeignMemory<float> memory(device(), {1}), other(device(), {9});
  const Tensor wrapped = memory.wrap();
  EXPECT_TRUE(holds(next(wrapped), {2}));
  memory.write({7});
  EXPECT_TRUE(holds(next(wrapped), {8}));
  EXPECT_TRUE(holds(next(other.wrap()), {10}));
}

TEST_P(Replay, TuningDoesNotAdvanceState) {
  const Tensor counter = zeros({}, i32, device());
  const Tensor x = sample({20, 24}, f32, device(), 1);
  const auto step = jit(
      [&](const Tensor& a) {
        counter.assign(counter + 1);
        return matmul(a, transpose(a));
      },
      {.tune = true});
  EXPECT_TRUE(close(step(x), matmul(x, transpose(x)), 1e-5));
  EXPECT_TRUE(holds(counter, {1}));
}

TEST_P(Replay, OutputsGoIntoTheCallersBuffersEvenOverTheInput) {
  const auto reverse =
      jit([](const Tensor& in, const Tensor& out) { out.assign(flip(in, 0) * 2); });
  const ForeignMemory<float> memory(device(), {1, 2, 3, 4, 0, 0, 0, 0});
  reverse(memory.wrap({4}), memory.wrap({4}, {.offset = 4}));
  EXPECT_EQ(memory.read(), (Floats{1, 2, 3, 4, 8, 6, 4, 2}));
  reverse(memory.wrap({4}), memory.wrap({4}));
  EXPECT_EQ(memory.read(), (Floats{8, 6, 4, 2, 8, 6, 4, 2}));
  reverse(memory.wrap({4}, {.offset = 1}), memory.wrap({4}, {.strides = {2}}));
  EXPECT_EQ(memory.read(), (Floats{16, 6, 4, 2, 8, 6, 12, 2}));
}

TEST_P(Replay, AnArgumentMayAlsoBeCapturedState) {
  const Tensor total = floats({1});
  const auto step = jit([&](const Tensor& in) {
    total.assign(total + in);
    return in * 1;
  });
  EXPECT_TRUE(holds(step(floats({2})), {2}));
  EXPECT_TRUE(holds(step(total), {6}));
  EXPECT_TRUE(holds(step(floats({1})), {1}));
  EXPECT_TRUE(holds(total, {7}));
}

TEST_P(Replay, ACapturedVariableThatIsReboundIsTracedAgain) {
  const auto twice = jit([](const Tensor& x) { return x * 2; });
  Tensor bias = floats({1});
  const auto add = jit([&](const Tensor& x) { return x + bias; });
  for (int i = 1; i < 12; ++i) {
    EXPECT_TRUE(holds(add(floats({0})), {std::ldexp(1.0, i - 1)}));
    bias = twice(bias);
  }
}

TEST_P(Replay, RebindingIsSeenWhileTheOldTensorLives) {
  Tensor a = floats({0}), b = floats({100});
  const auto next = jit([&](const Tensor& x) { return a + x; });
  std::vector<Tensor> history;
  for (int i = 0; i < 4; ++i) {
    history.push_back(a);
    a = next(floats({1}));
  }
  EXPECT_TRUE(holds(next(floats({0})), {4}));
  std::swap(a, b);
  EXPECT_TRUE(holds(next(floats({0})), {100}));
}

TEST_P(Replay, AResultOfAFunctionThatIsGoneIsCapturedOnce) {
  const Tensor weight = jit([](const Tensor& x) { return x * 2; })(floats({1}));
  int traces = 0;
  const auto scale = jit([&](const Tensor& x) { return ++traces, x * weight; });
  for (int i = 0; i < 3; ++i) EXPECT_TRUE(holds(scale(floats({2})) + weight, {6}));
  EXPECT_EQ(traces, 1);
}

TEST_P(Replay, AViewOfWrappedMemoryStaysLive) {
  const ForeignMemory<float> memory(device(), {1, 2, 3});
  const Tensor plane = slice(memory.wrap(), 0, 0, 2), copy = floats({0, 0});
  const auto next = jit([](const Tensor& x) { return x + 1; });
  for (const float first : {1.0F, 7.0F}) {
    memory.write({first, 2, 3});
    copy.assign(plane);
    EXPECT_TRUE(holds(concatenate({next(plane), copy}), {first + 1, 3, first, 2}));
  }
}

TEST_P(Replay, ACacheIsUpdatedInPlaceUnlessItsOldValueIsNeeded) {
  const Device stream = device().new_stream();
  const Tensor cache = zeros({4}, f32, stream);
  const auto put = jit([&](const Tensor& place, const Tensor& value) {
    cache.assign(put_along_axis(cache, reshape(place, {1}), reshape(value * 2, {1}), 0));
  });
  put(0, 1.0F);
  const void* address = cache.data();
  put(1, 2.0F);
  EXPECT_EQ(cache.data(), address);
  const Tensor before = cache + 0;
  put(3, 3.0F);
  EXPECT_TRUE(holds(cache, {2, 4, 0, 6}));
  EXPECT_TRUE(holds(before, {2, 4, 0, 0}));
}

TEST_P(Replay, CachesAreReadInTheCallThatUpdatesThem) {
  const Tensor keys = zeros({3, 2}, f32, device()), values = zeros({3, 2}, f32, device());
  const auto step = jit([&](const Tensor& x, const Tensor& position) {
    const Tensor place = broadcast_to(position, {1, 2}), before = sum(values, {0});
    keys.assign(put_along_axis(keys, place, x, 0));
    values.assign(put_along_axis(values, place, x + before, 0));
    return sum(keys * values, {1}) + sum(before);
  });
  const Tensor x = tensor<float>({1, 2}, {1, 2}, device());
  EXPECT_TRUE(holds(step(x, 0), {5, 0, 0}));
  EXPECT_TRUE(holds(step(x, 2), {8, 3, 13}));
  EXPECT_TRUE(holds(step(x, 0), {29, 9, 19}));
  EXPECT_TRUE(holds(values, {4, 8, 0, 0, 2, 4}));
}

TEST_P(Replay, WrappersThatCollideAreRefusedWhereOrderWouldMatter) {
  const ForeignMemory<float> memory(device(), Floats(8));
  const auto every_other = [&](int offset) {
    return memory.wrap({3}, {.strides = {2}, .offset = offset});
  };
  const auto fill = jit([](const Tensor& a, const Tensor& b) {
    a.assign(a + 1);
    b.assign(b + 2);
  });
  fill(every_other(0), every_other(1));
  EXPECT_PRED_FORMAT2(IsSubstring, "same memory",
                      refusal_of([&] { fill(every_other(0), every_other(2)); }));
  EXPECT_EQ(memory.read(), (Floats{1, 2, 1, 2, 1, 2, 0, 0}));
  const Tensor both = floats({0, 0, 0});
  fill(both, both);
  EXPECT_PRED_FORMAT2(IsSubstring, "two roles", refusal_of([&] { (void)fill.to_bytes(); }));
}

TEST_P(Replay, AScalarDivisorMayBeZero) {
  const auto digits = jit([&](const Tensor& m) {
    const Tensor i = arange(3, i64, device());
    return remainder(i, m) + m * floor_divide(i, m) + floor_divide(i * m, m);
  });
  EXPECT_TRUE(holds(digits(2U), {0, 2, 4}));
  EXPECT_TRUE(holds(digits(0U), {0, 0, 0}));
}

TEST_P(Replay, WhatAReplayCannotRepeatIsRefused) {
  const Tensor x = floats({1});
  Tensor state = floats({0});
  const auto reads = jit([&](const Tensor& in) {
    state.assign(in);
    return in * in.item<float>();
  });
  EXPECT_PRED_FORMAT2(IsSubstring, "cannot read a tensor's value while jit traces",
                      refusal_of([&] { reads(x); }));
  EXPECT_TRUE(holds(state, {0}));
  const auto rebinds = jit([&](const Tensor& in) { state = state + in; });
  EXPECT_PRED_FORMAT2(IsSubstring, "change it with assign", refusal_of([&] { rebinds(x); }));
  EXPECT_PRED_FORMAT2(IsSubstring, "has no value", refusal_of([&] { eval({state}); }));
}

TEST_P(Replay, ThreadsReplayAtOnce) {
  const int calls = has_simulator() ? 1000 : 10000;
  const auto shared = jit([](const Tensor& x) { return x + 1; });
  const auto count_up = [&](int stride, Tensor& result) {
    const Tensor total = zeros({1 << 13}, i32, device());
    const auto step = jit([&](const Tensor& x) { total.assign(total + x * stride); });
    Tensor counter = zeros({1}, i32, device());
    for (int call = 0; call < calls; ++call) step(counter = shared(counter));
    result = stack({min(total), max(total)});
  };
  Tensor first, second;
  std::thread other([&] { count_up(1, first); });
  count_up(3, second);
  other.join();
  const double sum = calls * (calls + 1.0) / 2;
  EXPECT_TRUE(holds(first, {sum, sum}));
  EXPECT_TRUE(holds(second, {3 * sum, 3 * sum}));
}

TEST_P(Replay, ALocalCopyOfACapturedTensorCanBeReboundWithoutTracingAgain) {
  const Tensor bias = tensor<float>({1}, device());
  int traces = 0;
  const auto step = jit([&](const Tensor& x, int times) {
    ++traces;
    Tensor total = bias;
    for (int time = 0; time < times; ++time) total = total + x;
    return total;
  });
  for (const int times : {1, 2, 1, 2}) EXPECT_TRUE(holds(step(bias * 2, times), {1.0 + 2 * times}));
  EXPECT_EQ(traces, 2);
}

FRIT_TEST_ON(Replay, compiled_device_names());

}  // namespace
}  // namespace frit::test
