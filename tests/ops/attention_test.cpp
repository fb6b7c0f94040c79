// Attention over ranges of keys, grouped heads and few queries, on every device against
// `reference`.
#include <cmath>
#include <limits>

#include "tests/harness/harness.hpp"

namespace frit::test {
namespace {

using std::int64_t;

struct Heads {
  int64_t heads, groups, queries, keys, depth, width;
};

/// Given the position of each query [queries, 1] and of each key [keys].
using MaskOf = std::function<Tensor(const Tensor& queries, const Tensor& keys)>;

class KeyRanges : public OnDevice {
 protected:
  /// With NaN in the keys and values that the mask hides from all queries.
  void check(const Heads& shape, int64_t batch, const MaskOf& mask_of, bool causal = false) const {
    const auto on = [&](const Device& where_to, DType dtype, DType rounding) {
      const auto noise = [&](const Shape& sizes, unsigned seed) {
        return astype(sample(sizes, rounding, where_to, seed), dtype);
      };
      AttentionOptions options{.causal = causal};
      const Tensor queries = noise({batch, shape.heads, shape.queries, shape.depth}, 1) * 4;
      Tensor keys = noise({batch, shape.groups, shape.keys, shape.depth}, 2);
      Tensor values = noise({batch, shape.groups, shape.keys, shape.width}, 3);
      const auto mask = [&] {
        return mask_of(expand_dims(arange(shape.queries, i64, where_to), 1),
                       arange(shape.keys, i64, where_to));
      };
      if (mask_of) {
        const Tensor all = broadcast_to(mask(), {batch, 1, shape.queries, shape.keys});
        const Tensor seen = expand_dims(any(all, {2}), 3);
        keys = where(seen, keys, NAN);
        values = where(seen, values, NAN);
        options.mask = mask();
      }
      eval({queries, keys, values});
      return astype(attention(queries, keys, values, options), f32);
    };
    for (const auto& [dtype, tolerance] : {std::pair(f32, 1e-5), {f16, 2e-3}}) {
      if (dtype == f16 && is_brief()) continue;
      EXPECT_TRUE(close(on(device(), dtype, dtype), on(Device("reference"), f32, dtype), tolerance))
          << shape.queries << " queries of " << shape.keys << " keys, tolerance " << tolerance;
    }
  }

  /// Each sequence's first query stands at its entry of `starts`, which no pass can know.
  static MaskOf cache(const std::vector<int64_t>& starts, int64_t window = 0) {
    return [=](const Tensor& queries, const Tensor& keys) {
      const Tensor places = tensor(starts, {std::ssize(starts), 1, 1, 1}, keys.device()) + queries;
      return window == 0 ? keys <= places : (keys <= places) & (keys > places - window);
    };
  }
};

TEST_P(KeyRanges, CausalMasks) {
  check({2, 2, 301, 301, 24, 40}, 1, nullptr, true);
  check({2, 1, 45, 290, 16, 16}, 1, nullptr, true);
  if (!is_brief()) check({1, 1, 150, 37, 19, 7}, 2, nullptr, true);
}

TEST_P(KeyRanges, Windows) {
  const MaskOf around = [](const Tensor& queries, const Tensor& keys) {
    return (keys >= queries - 21) & (keys < queries + 9);
  };
  check({2, 2, 333, 300, 16, 16}, 1, around);
  if (is_brief()) return;
  check({1, 1, 70, 600, 8, 8}, 1,
        [](const Tensor& queries, const Tensor& keys) { return keys + queries > 400; });
}

TEST_P(KeyRanges, ARangeAndAnotherMask) {
  check({2, 1, 40, 300, 16, 16}, 1, [](const Tensor& queries, const Tensor& keys) {
    return (keys < queries + 230) & (remainder(keys + queries, 3) != 0);
  });
}

TEST_P(KeyRanges, OneQueryInAPartlyFilledCache) {
  check({3, 3, 1, 300, 64, 64}, 4, cache({0, 128, 299, -1}));
  check({6, 2, 1, 2100, 40, 24}, 2, cache({1999, 3}));
  if (!is_brief()) check({1, 1, 1, 1500, 21, 9}, 1, cache({1300}));
}

TEST_P(KeyRanges, SeveralQueriesInAPartlyFilledCache) {
  check({4, 2, 3, 1400, 32, 32}, 2, cache({1201, -2}));
  check({2, 1, 75, 400, 32, 16}, 3, cache({0, 301, -80}));
  if (!is_brief()) check({2, 2, 40, 1300, 16, 16}, 1, cache({1111}));
}

TEST_P(KeyRanges, AWindowInACache) {
  check({4, 2, 1, 1500, 32, 32}, 3, cache({1400, 5, 1700}, 150));
  if (!is_brief()) check({2, 2, 50, 700, 16, 16}, 2, cache({600, 3}, 45));
}

TEST_P(KeyRanges, PositionsFarOutsideTheCache) {
  constexpr int64_t most = std::numeric_limits<int64_t>::max();
  check({2, 2, 1, 70, 8, 8}, 4,
        cache({most, -most - 1, int64_t{1} << 32, -(int64_t{1} << 32) + 5}));
}

TEST_P(KeyRanges, FewQueriesWithNoMask) {
  check({2, 2, 1, 3001, 128, 128}, 1, nullptr);
  if (!is_brief()) check({5, 1, 2, 1100, 200, 3}, 1, nullptr);
}

TEST_P(KeyRanges, GroupedHeadsAreRepeatedHeads) {
  const Tensor queries = sample({2, 6, 5, 8}, f32, device(), 1);
  const Tensor shared = sample({2, 2, 7, 8}, f32, device(), 2);
  const auto repeated = [&] { return take(shared, tensor<int>({0, 0, 0, 1, 1, 1}, device()), 1); };
  const auto grouped = [&] { return attention(queries, shared, shared, {.causal = true}); };
  const auto plain = [&] { return attention(queries, repeated(), repeated(), {.causal = true}); };
  EXPECT_TRUE(close(grouped(), plain(), 1e-5));
  EXPECT_TRUE(close(grad([&] { return sum(exp(grouped())); }, {shared})[0],
                    grad([&] { return sum(exp(plain())); }, {shared})[0], 1e-5));
  const Tensor four = zeros({2, 4, 7, 8}, f32, device());
  EXPECT_NE(refusal_of([&] { (void)attention(queries, four, four); }).find("not a multiple"),
            std::string::npos);
}

FRIT_TEST_ON(KeyRanges, with_cpu_variants(compiled_device_names()));

}  // namespace
}  // namespace frit::test
