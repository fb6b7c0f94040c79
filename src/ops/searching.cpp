#include "ops/searching.hpp"

#include <bit>
#include <cstdint>
#include <optional>

#include "ops/control.hpp"
#include "ops/indexing.hpp"
#include "ops/math.hpp"
#include "ops/views.hpp"

namespace frit::ops {
namespace {

Value sorts_before(const Value& a, const Value& b) { return less(a, b) | (isnan(b) & ~isnan(a)); }

}  // namespace

Value search_sorted(const Value& sorted, const Value& values, bool right) {
  const Value length = from_size(sorted->shape[0]);
  // Each step settles one bit of the answer, from the highest down.
  const auto advanced = [&](const Value& passed, const Term& step) {
    const Value further = passed + step, last = take(sorted, further - 1, 0);
    const Value passes = right ? ~sorts_before(values, last) : sorts_before(last, values);
    return where(less_equal(further, length) & passes, further, passed);
  };
  Value passed = full(values->shape, i64, 0);
  if (const std::optional<int64_t> known = sorted->shape[0].known()) {
    for (std::uint64_t step = std::bit_floor<std::uint64_t>(*known); step > 0; step /= 2)
      passed = advanced(passed, step);
    return passed;
  }
  // The highest bit of an open length.
  Value smeared = length;
  for (int shift = 1; shift < 64; shift *= 2)
    smeared = smeared | binary(Op::shift_right, smeared, shift);
  const Value first = smeared - binary(Op::shift_right, smeared, 1);
  const auto halve = [&](const Expr& /*trip*/, const Values& carried) -> Values {
    const Value next = binary(Op::shift_right, carried[1], 1);
    return {less(0, next), next, advanced(carried[2], carried[1])};
  };
  return loop({.conditional = true}, {less(0, first), first, passed}, halve)[2];
}

}  // namespace frit::ops
