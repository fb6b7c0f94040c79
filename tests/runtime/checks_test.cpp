// Indices that are out of range at run time.
#include <frit/frit.h>

#include <cmath>
#include <frit/nn.hpp>
#include <future>
#include <limits>

#include "diagnostics/diagnostics.hpp"
#include "runtime/verdicts.hpp"
#include "tests/harness/foreign_memory.hpp"
#include "tests/harness/harness.hpp"

namespace frit::test {
namespace {

using testing::IsSubstring;

std::string complaint_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const IndexError& error) {
    return error.what();
  }
  return "no IndexError";
}

std::string complaint_of(const Tensor& result) {
  return complaint_of([&] { static_cast<void>(result.to_vector<double>()); });
}

class Checks : public OnDevice {
 protected:
  [[nodiscard]] Tensor table() const { return tensor<float>({1, 2, 3}, device()); }
  [[nodiscard]] Tensor at(const std::vector<std::int64_t>& indices) const {
    return tensor(indices, device());
  }
  [[nodiscard]] static auto lookup() {
    return jit([](const Tensor& x, const Tensor& indices) { return take(x, indices); });
  }
};

TEST_P(Checks, NameTheOperationTheIndexAndTheSize) {
  const Tensor wrong = take(table(), at({1, 3})) * 2;
  for (int read = 0; read < 2; ++read)
    EXPECT_EQ(complaint_of(wrong), "take: index 3 is out of range for axis 0 of size 3");
  EXPECT_EQ(complaint_of(take_along_axis(reshape(table(), {1, 3}), reshape(at({-4}), {1, 1}), 1)),
            "take_along_axis: index -4 is out of range for axis 1 of size 3");
  EXPECT_EQ(complaint_of(put_along_axis(table(), at({0, 7, 1}), table(), 0, Combine::add)),
            "put_along_axis: index 7 is out of range for axis 0 of size 3");
  EXPECT_TRUE(holds(take(table(), at({-3, 2})), {1, 3}));
}

TEST_P(Checks, CoverEveryIntegerTypeToItsEnds) {
  const auto refuses = [&](auto index, const std::string& shown) {
    EXPECT_PRED_FORMAT2(IsSubstring, "index " + shown,
                        complaint_of(take(table(), tensor(std::vector{index, {}}, device()))));
  };
  refuses(std::int8_t{-128}, "-128 ");
  refuses(std::uint32_t{0xFFFFFFFF}, "4294967295 ");
  refuses(std::int64_t{1} << 32, "4294967296 ");
  refuses(std::numeric_limits<std::int64_t>::min(), "-");
  refuses(std::numeric_limits<std::int64_t>::max(), "");
  refuses(std::numeric_limits<std::uint64_t>::max(), "");
  EXPECT_THROW(take(zeros({0}, f32, device()), at({0})), IndexError);
  EXPECT_EQ(take(zeros({0}, f32, device()), at({})).size(), 0);
}

TEST_P(Checks, FindOneIndexAmongManyAndOneCheckAmongSeveral) {
  std::vector<std::int64_t> many(is_simulated() ? 700 : 70001, 2);
  const auto both = jit([&](const Tensor& first, const Tensor& second) {
    return sum(take(table(), first)) + sum(take(arange(5, f32, device()), second));
  });
  EXPECT_TRUE(holds(both(at(many), at({4})), {3.0 * static_cast<double>(many.size()) + 4}));
  EXPECT_PRED_FORMAT2(IsSubstring, "index 5 is out of range for axis 0 of size 5",
                      complaint_of([&] { std::ignore = both(at(many), at({5})).item<float>(); }));
  many.back() = 4;
  EXPECT_PRED_FORMAT2(IsSubstring, "index 4 is out of range for axis 0 of size 3",
                      complaint_of([&] { std::ignore = both(at(many), at({4})).item<float>(); }));
}

TEST_P(Checks, PassToWhatIsComputedFromAResultAndToNothingElse) {
  const auto pick = lookup();
  const auto twice = jit([](const Tensor& x) { return x * 2; });
  const Tensor before = pick(table(), at({0}));
  for (const std::function<void(const Tensor&)>& use :
       std::vector<std::function<void(const Tensor&)>>{
           [&](const Tensor& x) { std::ignore = twice(twice(x)).item<float>(); },
           [&](const Tensor& x) { std::ignore = (x + before).item<float>(); },
           [&](const Tensor& x) { std::ignore = x.data(); },
           [&](const Tensor& x) { std::ignore = x.to(Device("reference")); },
           [&](const Tensor& x) { to_dlpack(x); }, [&](const Tensor& x) { constant(x); }})
    EXPECT_THROW(use(pick(table(), at({9}))), IndexError);
  EXPECT_TRUE(holds(twice(before), {2}));
  EXPECT_TRUE(holds(twice(pick(table(), at({1}))), {4}));
}

TEST_P(Checks, OutlastManyLaterCalls) {
  const auto pick = lookup();
  const Tensor x = table(), good = at({1}), bad = at({3});
  const Tensor right = pick(x, good);
  EXPECT_THROW(
      {
        const Tensor wrong = pick(x, bad);
        for (int call = 0; call < 2 * runtime::Verdicts::calls_per_round; ++call) pick(x, good);
        EXPECT_TRUE(holds(pick(x, good), {2}));
        std::ignore = wrong.item<float>();
      },
      IndexError);
  EXPECT_TRUE(holds(right, {2}));
}

TEST_P(Checks, ReachOnlyTheThreadThatErred) {
  const auto pick = lookup();
  const Tensor x = table(), good = at({2}), bad = at({3});
  const int calls = is_simulated() ? 20 : 400;
  std::future<void> erring = std::async(std::launch::async, [&] {
    for (int call = 0; call < calls; ++call)
      EXPECT_THROW(std::ignore = pick(x, bad).item<float>(), IndexError);
  });
  for (int call = 0; call < calls; ++call) ASSERT_EQ(pick(x, good).item<float>(), 3);
  erring.get();
}

TEST_P(Checks, LeaveStateWithinItsBoundsAndUsable) {
  const Tensor cache = zeros({3}, f32, device());
  const auto write = jit([&](const Tensor& place, const Tensor& value) {
    cache.assign(put_along_axis(cache, reshape(place, {1}), reshape(value, {1}), 0));
  });
  write(0, 5.0F);
  EXPECT_THROW((write(3, 6.0F), std::ignore = cache.to_vector<float>()), IndexError);
  write(2, 7.0F);
  EXPECT_TRUE(holds(cache, {5, 0, 7}));
  EXPECT_THROW(cache.assign(put_along_axis(cache, at({1, 3}), ones({2}, f32, device()), 0)),
               IndexError);
  EXPECT_TRUE(holds(cache, {5, 0, 7}));
}

TEST_P(Checks, FailTheCallThatWritesOtherCodesMemory) {
  const ForeignMemory<float> memory(device(), {0});
  const Tensor out = memory.wrap();
  const auto into = jit([](const Tensor& x, const Tensor& indices, const Tensor& result) {
    result.assign(take(x, indices));
  });
  EXPECT_THROW(into(table(), at({3}), out), IndexError);
  EXPECT_THROW(out.assign(lookup()(table(), at({3}))), IndexError);
  into(table(), at({2}), out);
  EXPECT_EQ(memory.read(), Floats{3});
}

TEST_P(Checks, HoldForAGradientWhoseValueIsNotUsed) {
  const Tensor x = table();
  const auto slope = jit(
      [&](const Tensor& indices) { return grad([&] { return sum(take(x, indices)); }, {x})[0]; });
  EXPECT_TRUE(holds(slope(at({2, 2})), {0, 0, 2}));
  EXPECT_THROW(std::ignore = slope(at({2, 3})).to_vector<float>(), IndexError);
}

TEST_P(Checks, AreSavedInAPlanAndReachTheCInterface) {
  if (GetParam() == "reference") GTEST_SKIP() << "the interpreter has no plans of its own";
  const auto pick = lookup();
  pick(table(), at({0}));
  const std::string bytes = pick.to_bytes({.self_test = true, .input_names = {"x", "at"}});
  frit_model* model = nullptr;
  ASSERT_EQ(frit_load_from_memory(bytes.data(), bytes.size(), GetParam().c_str(), &model), FRIT_OK);
  const ForeignMemory<float> x(device(), {1, 2, 3}), y(device(), {0});
  const ForeignMemory<std::int64_t> index(device(), {-4});
  const std::int64_t one = 1, three = 3;
  frit_bind_input(model, "x", x.get(), FRIT_F32, 1, &three, nullptr);
  frit_bind_input(model, "at", index.get(), FRIT_I64, 1, &one, nullptr);
  frit_bind_output(model, "output0", y.get(), FRIT_F32, 1, &one, nullptr);
  EXPECT_EQ(frit_run(model), FRIT_BAD_INPUT);
  EXPECT_PRED_FORMAT2(IsSubstring, "take: index -4 is out of range", frit_last_error());
  index.write({-1});
  EXPECT_EQ(frit_run(model), FRIT_OK);
  EXPECT_EQ(y.read(), Floats{3});
  frit_free(model);
}

TEST_P(Checks, CrossEntropyIgnoresOneLabelAndRefusesOtherStrays) {
  const Tensor logits = tensor<float>({1, 2, 3, 1, NAN, 0}, {2, 3}, device());
  const auto [loss, gradients] = value_and_grad(
      [&] {
        return nn::cross_entropy(logits, at({2, -100}));
      },
      {logits});
  EXPECT_NEAR(loss.item<float>(), 0.40761, 1e-5);
  EXPECT_TRUE(close(gradients[0],
                    tensor<float>({0.09003F, 0.24473F, -0.33476F, 0, 0, 0}, {2, 3}, device()),
                    2e-5));
  EXPECT_NEAR(nn::cross_entropy(logits, at({2, 0}), 0).item<float>(), 0.40761, 1e-5);
  EXPECT_EQ(complaint_of(nn::cross_entropy(logits, at({2, -1}))),
            "cross_entropy: label -1 is out of range for axis 1 of size 3");
  EXPECT_PRED_FORMAT2(IsSubstring, "label 3 is",
                      complaint_of(nn::cross_entropy(logits, at({3, 0}))));
}

TEST_P(Checks, AnEmbeddingHasNoNegativeRows) {
  const nn::Embedding embedding(nn::Parameters(device()), 4, 2);
  EXPECT_PRED_FORMAT2(IsSubstring, "Embedding: index -1 is", complaint_of(embedding(at({-1}))));
}

FRIT_TEST_ON(Checks, device_names());

}  // namespace
}  // namespace frit::test
