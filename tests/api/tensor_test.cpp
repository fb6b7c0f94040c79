#include <thread>

#include "diagnostics/diagnostics.hpp"
#include "support/file.hpp"
#include "tests/harness/harness.hpp"

namespace frit::test {
namespace {

class Tensors : public OnDevice {};

TEST_P(Tensors, AssignReachesCopiesButNotEarlierResults) {
  const Tensor x = tensor<float>({1, 2, 3}, device());
  const std::vector<Tensor> copies{x};
  const Tensor doubled = x * 2;
  const Tensor reversed = flip(x, 0);
  x.assign(x + reversed);
  EXPECT_TRUE(holds(copies[0], {4, 4, 4}));
  EXPECT_TRUE(holds(doubled, {2, 4, 6}));
  EXPECT_TRUE(holds(reversed, {3, 2, 1}));
}

TEST_P(Tensors, AWriteIntoATemporarySliceIsRefused) {
  static_assert(!std::is_assignable_v<Tensor, Tensor> && std::is_assignable_v<Tensor&, Tensor>);
  const Tensor x = tensor<float>({0, 0, 0, 0}, {2, 2}, device()), one = ones({1, 2}, f32, device());
  const auto fill = jit([&](const Tensor& out) { out.assign(one); });
  const auto inside = jit([&](const Tensor& out) { slice(out, 0, 0, 1).assign(one); });
  for (const std::function<void()>& write : std::vector<std::function<void()>>{
           [&] { slice(x, 0, 0, 1).assign(one); }, [&] { transpose(flip(x, 0)).assign(one); },
           [&] { fill(slice(x, 0, 0, 1)); }, [&] { inside(x); }})
    EXPECT_PRED_FORMAT2(testing::IsSubstring, "temporary slice", refusal_of(write));
  const Tensor row = slice(x, 0, 0, 1), other = slice(x, 0, 1, 2);
  Tensor(row).assign(one * 2);
  fill(other);
  EXPECT_TRUE(holds(concatenate({row, other, x}), {2, 2, 1, 1, 0, 0, 0, 0}));
}

TEST_P(Tensors, AWriteIntoATemporarySliceInAContainerIsRefused) {
  using List = std::vector<Tensor>;
  const Tensor x = tensor<float>({0, 0, 0, 0}, {2, 2}, device()), one = ones({1, 2}, f32, device());
  const auto part = [&] { return slice(x, 0, 0, 1); };
  const auto add = [](const Tensor& out) { out.assign(out + 1); };
  const auto list = jit([&](const List& all) { add(all[0]); });
  const auto lists = jit([&](const std::vector<List>& all) { add(all[0][0]); });
  const auto map = jit([&](const NamedTensors& all) { add(all.at("a")); });
  const auto array = jit([&](const std::array<Tensor, 2>& all) { add(all[0]); });
  const auto tuple = jit([&](const std::tuple<Tensor, List>& all) { add(std::get<0>(all)); });
  const auto maybe = jit([&](const std::optional<Tensor>& out) { add(out.value_or(one * 1)); });
  for (const std::function<void()>& write : std::vector<std::function<void()>>{
           [&] {
             list({part(), one});
           },
           [&] { list(List{part()}); },
           [&] {
             lists({{part(), one}});
           },
           [&] {
             map({{"a", part()}});
           },
           [&] {
             array({part(), one});
           },
           [&] {
             array({{part(), one}});
           },
           [&] {
             tuple({part(), {one}});
           },
           [&] { maybe(part()); }, [&] { jit([&] { list({part()}); })(); }})
    EXPECT_PRED_FORMAT2(testing::IsSubstring, "temporary slice", refusal_of(write));
  const Tensor row = part();
  list({row, part()}), list(List{row}), lists({{row, one}}), map({{"a", row}});
  array({row, part()}), tuple({row, {part()}}), maybe(row), maybe({}), maybe(std::nullopt);
  List named{part()};
  std::optional<Tensor> other = part();
  const std::tuple<Tensor, List> both{part(), {}};
  std::array<Tensor, 2> two{part(), one};
  list(named), maybe(other), tuple(both), array(two), tuple(std::tie(named[0], named));
  EXPECT_TRUE(holds(concatenate({row, named[0], *other, x}), {7, 7, 2, 2, 1, 1, 0, 0, 0, 0}));
}

TEST_P(Tensors, AModelRefusesATemporarySliceAsAnOutput) {
  if (GetParam() == "reference") GTEST_SKIP() << "the interpreter has no plans of its own";
  const Tensor x = tensor<float>({0, 0, 0, 0}, {2, 2}, device()), one = ones({1, 2}, f32, device());
  const auto twice = jit([](const Tensor& in) { return in * 2; });
  twice(one);
  const Model model = load_from_memory(twice.to_bytes(), {device()});
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "'output0' is a temporary slice", refusal_of([&] {
                        model.run({{"input0", one}}, {{"output0", slice(x, 0, 0, 1)}});
                      }));
  const Tensor row = slice(x, 0, 0, 1);
  model.run({{"input0", one}}, {{"output0", row}});
  EXPECT_TRUE(holds(concatenate({row, x}), {2, 2, 0, 0, 0, 0}));
}

TEST_P(Tensors, MovesBetweenDevices) {
  const Tensor there = (arange(3, i32, device()) + 1).to(Device("reference"));
  EXPECT_EQ(there.device().name(), "reference");
  EXPECT_TRUE(holds(there.to(device()) * 2, {2, 4, 6}));
}

TEST_P(Tensors, SurvivesAFailedAllocation) {
  const Tensor x = tensor<float>({1, 2}, device());
  EXPECT_THROW(eval({broadcast_to(x, {std::int64_t{1} << 45, 2})}), OutOfMemory);
  EXPECT_TRUE(holds(x + 1, {2, 3}));
}

TEST_P(Tensors, ThreadsEvaluateAtOnce) {
  const Tensor shared = tensor<int>({1, 2, 3}, device()) * 2;
  std::vector<std::int64_t> totals(4);
  {
    std::vector<std::jthread> threads;
    for (int thread = 0; thread < 4; ++thread) {
      threads.emplace_back([&, thread] {
        for (int turn = 0; turn < 50; ++turn) {
          totals[thread] += sum(shared + tensor<int>({thread}, device())).item<std::int64_t>();
        }
        totals[thread] += shared.to_vector<int>()[0];
      });
    }
  }
  EXPECT_EQ(totals, (std::vector<std::int64_t>{602, 752, 902, 1052}));
}

TEST_P(Tensors, AModelRepeatsItsBitsAndKeepsEarlierResults) {
  const Model model = diagnostics::demo_model({.device = device()});
  const NamedTensors inputs = diagnostics::random_inputs(model);
  const Tensor first = model(inputs).at("probabilities");
  const Tensor other = model({{"image", -inputs.at("image")}}).at("probabilities");
  EXPECT_EQ(model(inputs).at("probabilities").to_vector<float>(), first.to_vector<float>());
  EXPECT_NE(other.to_vector<float>(), first.to_vector<float>());
}

FRIT_TEST_ON(Tensors, device_names());

Tensor blank(const Shape& shape, DType dtype = f32) {
  return zeros(shape, dtype, Device("reference"));
}

TEST(Tensor, TypesPromoteAsInTheArrayApi) {
  for (const auto& [a, b, result] : {std::tuple{i8, u8, i16},
                                     {u32, i32, i64},
                                     {u8, u64, u64},
                                     {boolean, i16, i16},
                                     {i64, f16, f16},
                                     {f16, bf16, f32},
                                     {f32, f64, f64},
                                     {boolean, boolean, boolean}}) {
    EXPECT_EQ((blank({}, a) + blank({}, b)).dtype(), result) << name_of(a) << " " << name_of(b);
  }
  EXPECT_EQ((blank({}, u8) + 1).dtype(), u8);
  EXPECT_EQ((blank({}, f16) * 0.5).dtype(), f16);
  EXPECT_EQ((blank({}, i64) * 0.5).dtype(), f32);
  EXPECT_EQ(sum(blank({2}, boolean)).dtype(), i64);
}

TEST(Tensor, ErrorsNameTheOperationAndTheShapes) {
  const Tensor x = blank({2, 3});
  const std::vector<std::pair<std::function<void()>, std::string>> cases{
      {[&] { x + blank({4}); }, "add: cannot broadcast [2, 3] with [4]"},
      {[&] { matmul(x, x); }, "matmul: cannot multiply f32[2, 3] by f32[2, 3]"},
      {[&] {
         reshape(x, {4, -1});
       },
       "reshape: cannot make [4, -1] from f32[2, 3]"},
      {[&] { sum(x, {2}); }, "sum: axis 2 is out of range for rank 2"},
      {[&] { max(blank({0})); }, "max: axis 0 of f32[0] is empty"},
      {[&] { x& x; }, "is not defined for f32[2, 3]"},
      {[&] { blank({1}, u8) + 256; }, "does not fit in u8"},
      {[&] { blank({1}, u64) + blank({1}, i8); }, "have no common type"},
      {[&] { take(x, full({}, 2, i64, x.device())); }, "take: index 2 is out of range"},
      {[&] { take(x, x); }, "indices must be integers"},
      {[&] { einsum("ij->k", {x}); }, "unknown label"},
      {[&] {
         conv(blank({1, 3, 4}), blank({2, 2, 1}));
       },
       "do not fit the input f32[1, 3, 4]"},
      {[&] {
         max_pool(blank({1, 1, 2}), {3});
       },
       "larger than the padded input"},
      {[&] { topk(x, 4); }, "cannot take 4 elements"},
      {[&] {
         x.assign(blank({2, 3}, i32));
       },
       "assign: cannot store i32[2, 3] in f32[2, 3]"},
      {[&] { x + zeros({}, f32, Device("cpu")); }, "different devices"},
      {[&] { (void)x.item<float>(); }, "item: needs one element"},
      {[&] {
         tensor<float>({1, 2}, {3}, x.device());
       },
       "2 elements do not fill the shape [3]"},
      {[] { blank({-1}); }, "negative size"},
      {[] { blank(Shape(17, 1)); }, "rank 17 is past the limit of 16"},
      {[] {
         blank({1 << 30, 1 << 30, 1 << 30});
       },
       "past the limit of 2^48 elements"},
      {[] { -Tensor(); }, "the Tensor is empty"},
      {[] { Device("abacus"); }, "abacus"},
      {[] { load_from_memory("<!DOCTYPE html>", {.device = Device("reference")}); }, "HTML page"},
  };
  for (const auto& [action, wanted] : cases) {
    EXPECT_PRED_FORMAT2(testing::IsSubstring, wanted, refusal_of(action));
  }
}

TEST(Tensor, ALongChainDoesNotOverflowTheStack) {
  Tensor x = tensor<int>({0}, Device("reference"));
  for (int step = 0; step < 100000; ++step) x = x + 1;
  EXPECT_EQ(x.item<int>(), 100000);
}

TEST(Tensor, ArraysSurviveAFile) {
  const Device device("reference");
  NamedTensors saved{{"empty", blank({0, 2})}, {"sp\xC3\xA9 cial/name", blank({})}};
  for (const DType dtype : {boolean, i8, i16, i32, i64, u8, u16, u32, u64, f16, f32, f64}) {
    saved[std::string(name_of(dtype))] = sample({3, 5}, dtype, device, 1, 0, 3);
  }
  const TemporaryFolder folder;
  save_arrays(folder.path() + "/a.npz", saved);
  const NamedTensors loaded = load_arrays(folder.path() + "/a.npz", device);
  ASSERT_EQ(loaded.size(), saved.size());
  for (const auto& [name, tensor] : saved) EXPECT_TRUE(close(loaded.at(name), tensor, 0)) << name;
}

}  // namespace
}  // namespace frit::test
