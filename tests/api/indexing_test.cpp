// What C++ spells in its own way. tests/python/ compares the same operations with NumPy at length.
#include <sstream>

#include "tests/harness/harness.hpp"

namespace frit::test {
namespace {

class Indexing : public OnDevice {};

template <class Target>
concept TakesAdding = requires(Target&& target) {
  std::forward<Target>(target) += 1;
};
template <class Target>
concept HasPlaces = requires(Target&& target) {
  std::forward<Target>(target).at(0);
};

TEST_P(Indexing, KeysReadAsInNumPy) {
  const Tensor x = arange(24, f32, device()).reshape({2, 3, 4});
  EXPECT_TRUE(holds(x(1, -1, Slice{.step = 2}), {20, 22}));
  EXPECT_TRUE(holds(x(ellipsis, Slice{1}, 0), {4, 8, 16, 20}));
  EXPECT_TRUE(holds(x(0, Slice{.stop = 0, .step = -1}, Slice{1, 2}), {9, 5}));
  EXPECT_EQ(x(Slice{}, newaxis, 0).shape(), (Shape{2, 1, 4}));
  EXPECT_TRUE(holds(x(std::vector{1, 0}, 2, tensor<int>({-1, 1}, device())), {23, 9}));
  EXPECT_TRUE(holds(x(std::vector{false, true}, 0), {12, 13, 14, 15}));
  EXPECT_TRUE(holds(x(x > 21), {22, 23}));
  EXPECT_THROW(static_cast<void>(x(0, 3)), IndexError);
  EXPECT_THROW(static_cast<void>(x(x)), IndexError);
  EXPECT_THROW(static_cast<void>(x(IndexArray{{0}, {2}})), InputError);
}

TEST_P(Indexing, APlaceWritesThroughAndANamedSliceIsAValue) {
  static_assert(TakesAdding<const Tensor&> && !TakesAdding<Tensor> && TakesAdding<Place>);
  static_assert(HasPlaces<const Tensor&> && !HasPlaces<Tensor>);
  static_assert(!std::is_constructible_v<Index, double>);
  const Tensor x = zeros({2, 3}, f32, device()), before = x + 0;
  const std::vector<Tensor> copies{x};
  x.at(0, Slice{1}) = tensor<int>({1, 2}, device());
  x.at(1) = x(0, Slice{.step = -1});
  x.at(ellipsis, std::vector{0, 0}) += 10;
  x.at(x == 1) = -1;
  x *= 2;
  Tensor row = x(0);
  row -= 1;
  EXPECT_TRUE(holds(copies[0], {20, -2, 4, 24, -2, 0}));
  EXPECT_TRUE(holds(row, {19, -3, 3}));
  EXPECT_TRUE(holds(before.sum(), {0}));
  EXPECT_TRUE(holds(scatter(row, {std::vector{0, 0}}, 1, Combine::add), {21, -3, 3}));
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "temporary slice",
                      refusal_of([&] { x(0).assign(row); }));
}

TEST_P(Indexing, AWriteKeepsTheDtypeOrIsRefused) {
  const Tensor x = tensor<int>({1, 2}, device());
  x += tensor<std::int8_t>({1, 1}, device());
  x.at(0) <<= 2;
  x.at(1) = 5.0;
  for (const std::function<void()>& write :
       std::vector<std::function<void()>>{[&] { x /= 2; }, [&] { x.at(0) += 0.5; },
                                          [&] { x.at(0) = 1.5; }, [&] { x.at(0) = 1e10; },
                                          [&] {
                                            x += ones({2, 2}, i32, device());
                                          }})
    EXPECT_THROW(write(), InputError);
  EXPECT_EQ(x.dtype(), i32);
  EXPECT_TRUE(holds(x, {8, 5}));
}

TEST_P(Indexing, KeysKeepSizesOpen) {
  int traces = 0;
  const auto shifted = jit(
      [&](const Tensor& x) {
        ++traces;
        const Size rows = sizes_of(x)[0];
        const Tensor y = zeros_like(x);
        y.at(Slice{1}) = x(Slice{.stop = rows - 1});
        y.at(-1) += 100;
        return y.reshape({rows, 1});
      },
      {.open_axes = {{0, 0}}});
  EXPECT_TRUE(holds(shifted(arange(3, 6, 1, f32, device())), {0, 3, 104}));
  EXPECT_TRUE(holds(shifted(arange(0.5, 2.5, 0.5, f32, device())), {0, 0.5, 1, 101.5}));
  EXPECT_EQ(traces, 1);
}

FRIT_TEST_ON(Indexing, device_names());

TEST(Methods, AreTheFunctionsOfTheirNames) {
  const Tensor x = tensor<float>({1, 7, 4, 0, 2, 4}, {2, 3}, Device("reference"));
  EXPECT_TRUE(holds(x.transpose().flatten().clip(1, 5).astype(i8), {1, 1, 5, 2, 4, 4}));
  EXPECT_TRUE(holds(x.reshape({1, 6}).swapaxes(0, 1).squeeze(1).cumsum(0), {1, 8, 12, 12, 14, 18}));
  EXPECT_TRUE(holds(stack({x.sum(), x.prod(), x.min(), x.max(), x.mean()}), {18, 0, 0, 7, 3}));
  EXPECT_TRUE(holds(concatenate({x.var({1}, false, 2), x.stddev({0})}), {18, 8, 0.5, 2.5, 0}));
  EXPECT_TRUE(holds(concatenate({x.any({1}), x.all({1})}), {1, 1, 1, 0}));
  EXPECT_TRUE(holds(concatenate({x.argmin(1), x.argmax(1)}), {0, 0, 1, 2}));
  EXPECT_TRUE(holds(x.cumprod(1)(0), {1, 7, 28}));
  EXPECT_TRUE(allclose(linalg::solve(x(Slice{}, Slice{1}), x(Slice{}, 0)) * 10,
                       tensor<float>({2, -1}, x.device())));
}

TEST(Printing, ShowsTheElementsOrTheirEnds) {
  const Device device("reference");
  std::ostringstream text;
  text << tensor<float>({0.1F, -2, 30, 4}, {2, 2}, device);
  EXPECT_EQ(text.str(), "Tensor([[0.1,  -2],\n        [ 30,   4]], f32)");
  EXPECT_EQ(to_string(arange(2, i8, device).reshape({2, 1, 1}) > 0),
            "Tensor([[[false]],\n\n        [[ true]]], bool)");
  EXPECT_EQ(to_string(full({}, ~std::uint64_t{0}, u64, device)),
            "Tensor(18446744073709551615, u64)");
  EXPECT_EQ(to_string(arange(1001, i64, device)),
            "Tensor([   0,    1,    2, ...,  998,  999, 1000], i64)");
  EXPECT_EQ(to_string(zeros({2, 0}, f16, device)), "Tensor(f16[2, 0])");
  std::string traced;
  jit([&](const Tensor& x) { return traced = to_string(x), x; })(ones({3}, f32, device));
  EXPECT_EQ(traced, "Tensor(f32[3])");
}

}  // namespace
}  // namespace frit::test
