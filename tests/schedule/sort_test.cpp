// Sorting and selection, beside std::stable_sort.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>
#include <random>

#include "tests/harness/harness.hpp"

namespace frit::test {
namespace {

class Sorts : public OnDevice {};
FRIT_TEST_ON(Sorts, with_cpu_variants(device_names()));

/// The first `kept` positions of each row.
template <class Key>
std::vector<std::int64_t> stable_order(const std::vector<Key>& keys, std::int64_t length,
                                       std::int64_t kept, bool descending) {
  const auto precedes = [](Key a, Key b) { return a < b || (std::isnan(b) && !std::isnan(a)); };
  std::vector<std::int64_t> all, order(length);
  for (auto row = keys.begin(); row != keys.end(); row += length) {
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, [&](std::int64_t a, std::int64_t b) {
      return descending ? precedes(row[b], row[a]) : precedes(row[a], row[b]);
    });
    all.insert(all.end(), order.begin(), order.begin() + kept);
  }
  return all;
}

/// Any bits, with many ties and the extremes among them.
template <class Key>
std::vector<Key> awkward_keys(std::int64_t count) {
  using Limits = std::numeric_limits<Key>;
  std::mt19937_64 engine(count);
  std::vector<Key> keys{Limits::max(),
                        Limits::lowest(),
                        Limits::quiet_NaN(),
                        Limits::infinity(),
                        Limits::denorm_min(),
                        static_cast<Key>(-0.0),
                        0};
  while (std::ssize(keys) < count) {
    const std::uint64_t bits = engine();
    Key key = keys[bits % keys.size()];
    if (bits % 3 != 0) std::memcpy(&key, &bits, sizeof key);
    keys.push_back(key);
  }
  std::shuffle(keys.begin(), keys.end(), engine);
  keys.resize(count);
  return keys;
}

template <class Key>
void expect_stable(const Device& device, std::int64_t rows, std::int64_t length, std::int64_t kept,
                   bool descending) {
  const std::vector<Key> keys = awkward_keys<Key>(rows * length);
  const Tensor x = tensor(keys, {rows, length}, device);
  EXPECT_EQ(topk(x, kept, 1, descending).indices.to_vector<std::int64_t>(),
            stable_order(keys, length, kept, descending))
      << name_of(x.dtype()) << " " << rows << "x" << length << ", " << kept;
}

TEST_P(Sorts, RowsOfEveryRegime) {
  expect_stable<float>(device(), 70, 3, 1, false);
  expect_stable<float>(device(), 3, 65, 65, true);
  expect_stable<float>(device(), 2, 4500, 50, true);
  expect_stable<std::int64_t>(device(), 1, 2100, 2100, false);
  if (is_brief()) return;
  for (const std::int64_t length : {2, 9, 64, 300, 2048, 2049, 9000}) {
    for (const std::int64_t kept : {std::int64_t{2}, length / 3 + 1, length})
      expect_stable<float>(device(), 3, length, std::max<std::int64_t>(kept, 2), length % 2 == 0);
  }
  expect_stable<std::uint32_t>(device(), 2, 300, 300, false);
  expect_stable<std::uint64_t>(device(), 2, 300, 7, true);
  expect_stable<std::int8_t>(device(), 2, 3000, 3000, true);
  expect_stable<double>(device(), 2, 5000, 20, false);
  if (!is_simulated()) expect_stable<float>(device(), 1, 600001, 600001, false);
}

TEST_P(Sorts, LongRows) {
  if (is_brief()) return;
  expect_stable<float>(device(), 1, 70001, 70001, true);
  expect_stable<std::int16_t>(device(), 1, 20000, 20000, false);
  expect_stable<double>(device(), 3, 66000, 66000, false);
}

/// Keys whose leading bits tell nearly all of them apart, or few, or none.
TEST_P(Sorts, LongKeysInClusters) {
  if (is_brief()) return;
  for (const std::int64_t length : {3000, 30000}) {
    const auto order = jit([](const Tensor& x) { return argsort(x); });
    for (const std::int64_t cluster : {1, 2, 5, 13, 40, 30000}) {
      for (const std::int64_t clustered : {length / 20, length}) {
        std::mt19937_64 engine(cluster);
        std::vector<std::int64_t> keys;
        for (std::uint64_t leading = 0; std::ssize(keys) < length;) {
          if (std::ssize(keys) % cluster == 0 || std::ssize(keys) >= clustered) leading = engine();
          keys.push_back(static_cast<std::int64_t>(leading ^ engine() % 16));
        }
        std::shuffle(keys.begin(), keys.end(), engine);
        EXPECT_EQ(order(tensor(keys, device())).to_vector<std::int64_t>(),
                  stable_order(keys, length, length, false))
            << length << " keys, " << clustered << " in clusters of " << cluster;
      }
    }
    const std::vector<std::int64_t> equal(length, -7);
    EXPECT_EQ(order(tensor(equal, device())).to_vector<std::int64_t>(),
              stable_order(equal, length, length, false));
  }
}

TEST_P(Sorts, OneRowOfAnyLength) {
  if (is_brief()) return;
  const auto order = jit([](const Tensor& x) { return argsort(x); }, {.open_axes = {{0, 0}}});
  for (const std::int64_t length : {50000, 0, 1, 70, 120000}) {
    const std::vector<float> keys = awkward_keys<float>(length);
    EXPECT_EQ(order(tensor(keys, {length}, device())).to_vector<std::int64_t>(),
              stable_order(keys, length, length, false))
        << length;
  }
}

TEST_P(Sorts, OneCodeServesEveryLength) {
  const auto order =
      jit([](const Tensor& x) { return argsort(x, 1); }, {.open_axes = {{0, 0}, {0, 1}}});
  for (const std::int64_t length : {5, 0, 1, 70, 5000}) {
    const std::vector<float> keys = awkward_keys<float>(2 * length);
    EXPECT_EQ(order(tensor(keys, {2, length}, device())).to_vector<std::int64_t>(),
              stable_order(keys, length, length, false))
        << length;
  }
}

TEST_P(Sorts, SelectionOfRisingFallingAndEqualKeys) {
  constexpr std::int64_t length = 2000, kept = 9;
  std::vector<std::int32_t> keys(4 * length);
  for (std::int32_t i = 0; i < length; ++i) {
    keys[i] = i;
    keys[length + i] = -i;
    keys[2 * length + i] = i % 8 == 0 ? -1 : i;
  }
  EXPECT_EQ(topk(tensor(keys, {4, length}, device()), kept).indices.to_vector<std::int64_t>(),
            stable_order(keys, length, kept, true));
}

TEST_P(Sorts, LongScattersKeepTheOrderOfTheirUpdates) {
  struct Sizes {
    Shape base, updates, indices;
    int axis;
    Combine combine;
    DType dtype = f32;
  };
  const std::vector<Sizes> cases{{{50, 6}, {2500, 6}, {2500, 1}, 0, Combine::add},
                                 {{3, 700}, {3, 300}, {3, 300}, 1, Combine::replace},
                                 {{1}, {400}, {400}, 0, Combine::maximum},
                                 {{40, 5}, {900, 5}, {900, 1}, 0, Combine::replace},
                                 {{30}, {500}, {500}, 0, Combine::add, i64},
                                 {{2, 30}, {2, 500}, {2, 500}, 1, Combine::minimum, i32},
                                 {{3, 90}, {3, 40}, {3, 40}, 1, Combine::add, f16},
                                 {{2, 30}, {2, 4500}, {2, 4500}, 1, Combine::add},
                                 {{7000}, {4200}, {4200}, 0, Combine::replace},
                                 {{9000}, {300}, {300}, 0, Combine::replace},
                                 {{9000}, {300}, {300}, 0, Combine::add},
                                 {{60, 8}, {300, 8}, {300, 1}, 0, Combine::add}};
  for (const Sizes& sizes : cases) {
    const auto scattered = [&](const Device& on) {
      const auto reach = static_cast<double>(sizes.base[sizes.axis] + 2);
      const Tensor indices = sample(sizes.indices, i64, on, 1, -reach, reach);
      // Sums of these are exact.
      const Tensor updates = astype(sample(sizes.updates, i32, on, 2, -99, 99), sizes.dtype);
      return put_along_axis(ones(sizes.base, sizes.dtype, on), broadcast_to(indices, sizes.updates),
                            updates, sizes.axis, sizes.combine, IndexMode::fill);
    };
    EXPECT_TRUE(close(scattered(device()), scattered(Device("reference")), 0)) << sizes.base[0];
  }
}

}  // namespace
}  // namespace frit::test
