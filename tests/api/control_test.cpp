// tests/python/test_module_control.py has more cases, and the gradients' finite differences.
#include "tests/harness/harness.hpp"

namespace frit::test {
namespace {

using testing::IsSubstring;
using Tensors = std::vector<Tensor>;

class Control : public OnDevice {
 protected:
  [[nodiscard]] Tensor integer(std::int64_t number) const {
    return tensor<std::int64_t>({number}, {}, device());
  }
};

Tensor count_to(const Tensor& limit) {
  return while_loop([&](const Tensors& n) { return n[0] < limit; },
                    [](const Tensors& n) { return Tensors{n[0] + 1}; }, {limit * 0})[0];
}

TEST_P(Control, AScanAndItsGradientMatchTheUnrolledLoop) {
  const Tensor xs = sample({6, 2, 3}, f32, device(), 1), weights = sample({3, 3}, f32, device(), 2);
  const auto step = [&](const Tensors& carry, const Tensors& x) {
    const Tensor next = tanh(matmul(carry[0], weights) + x[0]);
    return CarryAndRows{{next}, {sum(next * next, {1})}};
  };
  const Tensor first = zeros({2, 3}, f32, device());
  const auto scanned = [&] { return scan(step, {first}, {xs}, {.reverse = true}).ys[0]; };
  const auto unrolled = [&] {
    Tensors carry{first}, ys(6);
    for (int row = 5; row >= 0; --row) {
      const CarryAndRows next = step(carry, {squeeze(slice(xs, 0, row, row + 1), 0)});
      carry = next.carry;
      ys[row] = next.ys[0];
    }
    return stack(ys);
  };
  EXPECT_TRUE(close(scanned(), unrolled(), 1e-5));
  EXPECT_TRUE(close(jit(scanned)(), unrolled(), 1e-5));
  const Tensors actual = grad([&] { return sum(sin(scanned())); }, {xs, weights});
  const Tensors expected = grad([&] { return sum(sin(unrolled())); }, {xs, weights});
  for (int i = 0; i < 2; ++i) EXPECT_TRUE(close(actual[i], expected[i], 1e-5));
}

TEST_P(Control, ARunTimeScalarDecidesTripsAndBranches) {
  const Tensor x = tensor<float>({1, 2}, device());
  const auto function = jit([&](const Tensor& trips) {
    const Tensors last =
        while_loop([&](const Tensors& now) { return now[0] < trips; },
                   [](const Tensors& now) {
                     const Tensors next = cond(
                         remainder(now[0], 2), [](const Tensors& v) { return Tensors{v[0] * 3}; },
                         [](const Tensors& v) { return Tensors{v[0] + 1}; }, {now[1]});
                     return Tensors{now[0] + 1, next[0]};
                   },
                   {trips * 0, x});
    return std::pair(last[1], grad([&] { return sum(last[1] * x); }, {x})[0]);
  });
  EXPECT_TRUE(holds(function(0).first, {1, 2}));
  EXPECT_TRUE(holds(function(3).first, {7, 10}));
  EXPECT_TRUE(holds(function(3).second, {7, 10}));
}

TEST_P(Control, AWhileLoopOfAnyNumberOfTripsHasAGradient) {
  const Tensor x = tensor<float>({2}, {}, device());
  const auto slope = jit([&](const Tensor& limit) {
    const auto power = [&] {
      return while_loop([&](const Tensors& now) { return now[0] < limit; },
                        [&](const Tensors& now) { return Tensors{now[0] * x}; }, {x})[0];
    };
    return grad(power, {x})[0];
  });
  EXPECT_TRUE(holds(slope(1.0F), {1}));
  EXPECT_TRUE(holds(slope(1000.0F), {5120}));
}

TEST_P(Control, BadBodiesAreRefused) {
  const Tensor x = ones({3}, f32, device()), state = zeros({3}, f32, device());
  Tensor kept;
  const auto refusal_with = [&](const Body& body) {
    return refusal_of([&] {
      scan([&](const Tensors& carry, const Tensors&) { return CarryAndRows{body(carry)}; }, {x},
           {x});
    });
  };
  const std::vector<std::pair<std::string, Body>> cases{
      {"f32[3] and f32[]", [](const Tensors& c) { return Tensors{sum(c[0])}; }},
      {"numbers of tensors", [](const Tensors&) { return Tensors{}; }},
      {"cannot read", [](const Tensors& c) { return Tensors{c[0] * sum(c[0]).item<float>()}; }},
      {"assigns to a tensor", [&](const Tensors& c) { return state.assign(c[0]), c; }},
      {"kept outside", [&](const Tensors& c) { return kept = c[0], c; }},
  };
  for (const auto& [message, body] : cases)
    EXPECT_PRED_FORMAT2(IsSubstring, message, refusal_with(body));
  EXPECT_PRED_FORMAT2(IsSubstring, "empty", refusal_of([&] { scan({}, {x}, {x}); }));
  EXPECT_TRUE(holds(state, {0, 0, 0}));
}

TEST_P(Control, AnInterruptCheckEndsALoopAndLeavesTheState) {
  const Tensor total = integer(0);
  const auto add = jit([&](const Tensor& limit) { total.assign(total + 100 + count_to(limit)); });
  add(integer(3));
  {
    int checks = 0;
    const InterruptCheck check([&] {
      if (++checks == 2) throw std::logic_error("enough");
    });
    EXPECT_THROW(add(integer(std::int64_t{1} << 46)), std::logic_error);
  }
  add(integer(4));
  EXPECT_TRUE(holds(total, {207}));
}

FRIT_TEST_ON(Control, device_names());

}  // namespace
}  // namespace frit::test
