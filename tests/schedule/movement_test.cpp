// The skeletons that only move or accumulate elements: transposes, borders, strided loads and
// scans.
#include <functional>

#include "tests/harness/harness.hpp"

namespace frit::test {
namespace {

class Movement : public OnDevice {
 protected:
  using Change = std::function<Tensor(const Tensor&)>;

  /// The elements are small whole numbers, so sums are exact in any order.
  void expect_as_reference(const Shape& shape, DType dtype, const Change& change,
                           const JitOptions& options = {}) const {
    const Tensor whole = sample(shape, i32, Device("reference"), 1, 0, dtype == boolean ? 2 : 6);
    const Tensor x = astype(whole, dtype);
    EXPECT_TRUE(close(jit(change, options)(x.to(device())), change(x), 0))
        << name_of(dtype) << " " << testing::PrintToString(shape);
  }
  [[nodiscard]] std::vector<DType> types() const {
    if (is_full()) return {f32, f64, f16, bf16, boolean, u8, i16, i64};
    return GetParam() == "cpu" ? std::vector{f32, f64, f16, boolean, u8, i64}
                               : std::vector{f32, u8};
  }
};
FRIT_TEST_ON(Movement, cpu_device_names());

TEST_P(Movement, TransposesOfEveryWidth) {
  const Change swap = [](const Tensor& x) { return transpose(x, {0, 2, 1}); };
  for (const DType dtype : types()) {
    for (const Shape& shape : std::vector<Shape>{{2, 37, 51},
                                                 {1, 16, 1040},
                                                 {2, 2, 35},
                                                 {2, 3, 35},
                                                 {1, 4, 32},
                                                 {2, 35, 3},
                                                 {1, 35, 4},
                                                 {1, 35, 6}})
      expect_as_reference(shape, dtype, swap);
  }
  for (const Shape& shape : std::vector<Shape>{{1, 3, 2}, {2, 35, 19}})
    expect_as_reference(shape, f32, swap, {.open_axes = {{0, 1}, {0, 2}}});
}

TEST_P(Movement, ShortLastAxes) {
  for (const DType dtype : types()) {
    expect_as_reference({3, 21}, dtype, [](const Tensor& x) {
      return broadcast_to(expand_dims(x, 2), {3, 21, 3});
    });
    expect_as_reference({41, 2}, dtype, [](const Tensor& x) { return flip(x, 1); });
    expect_as_reference({2, 100}, dtype, [](const Tensor& x) { return slice(x, 1, {}, {}, -3); });
  }
  expect_as_reference({50}, f32, [](const Tensor& x) { return stack({x * 2, x + 1, -x}, 1); });
}

TEST_P(Movement, BordersOfRows) {
  for (const DType dtype : types()) {
    for (const PadMode mode : {PadMode::constant, PadMode::edge, PadMode::reflect, PadMode::wrap}) {
      expect_as_reference({70, 61}, dtype, [&](const Tensor& x) {
        return pad(x, {1, 2}, {0, 3}, mode, 1);
      });
    }
    expect_as_reference({70, 64}, dtype, [](const Tensor& x) { return roll(x, 3, 1); });
  }
}

TEST_P(Movement, ScansAlongAndAcross) {
  for (const DType dtype : types()) {
    for (const int axis : {1, 2}) {
      if (dtype != f16 && dtype != bf16)
        expect_as_reference({2, 19, 1100}, dtype, [&](const Tensor& x) { return cumsum(x, axis); });
      expect_as_reference({1, 5, 70}, dtype, [&](const Tensor& x) { return cummax(x, axis); });
    }
  }
  for (const int axis : {0, 1}) {
    for (const Shape& shape : std::vector<Shape>{{1, 3}, {9, 1030}}) {
      expect_as_reference(shape, f32, [&](const Tensor& x) { return cumsum(x, axis); },
                          {.open_axes = {{0, 0}, {0, 1}}});
    }
  }
}

TEST_P(Movement, RowsAreAddedInOrder) {
  expect_as_reference({40, 75}, f32, [](const Tensor& x) {
    const Tensor rows = broadcast_to(astype(slice(x, 1, 0, 1), i64), x.shape());
    return put_along_axis(slice(x, 0, 0, 6), rows, x, 0, Combine::add);
  });
}

TEST_P(Movement, AConcatenationOfManyParts) {
  expect_as_reference({40, 20, 48}, f32, [](const Tensor& x) {
    std::vector<Tensor> parts;
    for (int part = 0; part < 40; ++part) parts.push_back(slice(x, 0, part, part + 1) + part);
    return concatenate(parts, 2);
  });
}

}  // namespace
}  // namespace frit::test
