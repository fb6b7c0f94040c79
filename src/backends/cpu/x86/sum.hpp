#pragma once

#include <optional>
#include <span>

#include "backends/cpu/x86/writer.hpp"
#include "support/integer.hpp"

namespace frit::x86 {

/// An integer that has not been computed yet: a constant plus multiples of registers, modulo 2^64.
/// Where it is needed, the part that the loop does not change is added up in front of the loop.
struct Sum {
  struct Term {
    Register reg;
    int64_t factor;
  };
  static constexpr int most_terms = 8;

  Sum() = default;
  Sum(int64_t number) : constant(number) {}
  static Sum of(Register reg) {
    Sum sum;
    sum.terms[sum.size++] = {reg, 1};
    return sum;
  }
  [[nodiscard]] std::span<const Term> all() const { return {terms.data(), terms.data() + size}; }
  [[nodiscard]] std::optional<int64_t> known() const {
    return size == 0 ? std::optional(constant) : std::nullopt;
  }

  int64_t constant = 0;
  int size = 0;
  std::array<Term, most_terms> terms;
};

constexpr bool fits_immediate(int64_t number) {
  return number == static_cast<std::int32_t>(number);
}

Sum operator*(Sum sum, int64_t factor);
Sum add(Writer& writer, Sum a, const Sum& b);
/// A register that holds the sum.
Register hold(Writer& writer, const Sum& sum);
/// An operation on integer registers whose second source may be an immediate.
Instruction with_operands(Writer& writer, Code code, const Sum& a, const Sum& b);
/// Gives an instruction the address that is `bytes` from the start of `area`.
void set_address(Writer& writer, Instruction& instruction, Area area, Sum bytes);

}  // namespace frit::x86
