#include "ir/check.hpp"

#include <bit>
#include <limits>

#include "ir/polynomial.hpp"
#include "support/error.hpp"

namespace frit::ir {
namespace {

/// A code is (offender + reach) * places + place + 1, where the offender is clamped to the reach.
struct StatusLayout {
  explicit StatusLayout(int checks)
      : places(static_cast<int64_t>(std::bit_ceil(static_cast<unsigned>(checks) + 1))),
        reach((int64_t{1} << 60) / places) {}

  int64_t places, reach;
};

}  // namespace

Expr Check::admits(const Expr& number) const {
  return less_equal(kind == Kind::index ? -size : 0, number) &
         less(number, kind == Kind::length ? size + 1 : size);
}

std::string Check::complaint(std::string_view number, const SymbolValues& symbols) const {
  return fmt::format("{} {} is out of range for axis {} of size {}", subject, number, axis,
                     size.known() ? size->low : evaluate_size(size, symbols));
}

/// A test with numbers on both sides of each comparison, since its expressions mean little to
/// users.
static std::string in_numbers(const Expr& test, const SymbolValues& symbols) {
  if (test->op == Op::bit_or || test->op == Op::bit_and) {
    const std::string left = in_numbers(test->args[0], symbols),
                      right = in_numbers(test->args[1], symbols);
    if (test->op == Op::bit_or) return fmt::format("{} or {}", left, right);
    return evaluate_size(test->args[0], symbols) == 0 ? left : right;
  }
  if (!is_comparison(test->op) || test->args[0]->dtype != i64) return to_string(test);
  const Polynomial difference(test->args[0] - test->args[1]);
  std::array<int64_t, 2> sides{};
  const int64_t offset = difference.offset + (test->op == Op::less ? 1 : 0);
  sides.at(offset < 0 ? 1 : 0) = std::abs(offset);
  for (const auto& [monomial, coefficient] : difference.terms)
    sides.at(coefficient < 0 ? 1 : 0) += evaluate_size(monomial * std::abs(coefficient), symbols);
  const char* relation = test->op == Op::equal       ? "equal"
                         : test->op == Op::not_equal ? "differ from"
                                                     : "be at most";
  return fmt::format("{} to {} {}", sides[0], relation, sides[1]);
}

void require_sizes(const Expr& test, const SymbolValues& symbols, std::string_view subject) {
  if (evaluate_size(test, symbols) != 0) return;
  std::string values;
  for (const Expr& symbol : collect({test}, Op::symbol)) {
    if (!symbol->name.starts_with('#'))
      values += fmt::format("{} {} is {}", values.empty() ? ", where" : " and", symbol->name,
                            symbols.at(symbol->name));
  }
  refuse("{}: the sizes do not fit: it needs {}{}", subject, in_numbers(test, symbols), values);
}

void bind_measured(const Expr& symbol, int64_t value, SymbolValues& symbols,
                   std::string_view subject) {
  if (value < 0 && symbol->low >= 0) {
    // A subject that is a sentence belongs to a measure that is only a test of data.
    if (subject.ends_with('.')) refuse("{}", subject.substr(0, subject.size() - 1));
    refuse("{}: the size {} is negative", subject, value);
  }
  symbols[symbol->name] = value;
}

Expr widened_index(const Expr& number) {
  const Expr largest = constant(u64, Scalar{std::numeric_limits<int64_t>::max()});
  return cast(number->dtype == u64 ? minimum(number, largest) : number, i64);
}

Expr status_code(const Expr& offender, int place, int checks) {
  const auto [places, reach] = StatusLayout(checks);
  return (minimum(maximum(offender, -reach), reach) + reach) * places + (place + 1);
}

std::string explain_status(int64_t status, const Checks& checks, const SymbolValues& symbols) {
  const auto [places, reach] = StatusLayout(count(checks));
  const int64_t offender = status / places - reach, place = status % places - 1;
  FRIT_ASSERT(place >= 0 && place < count(checks));
  return checks[place].complaint(
      fmt::format("{}{}", offender, std::abs(offender) == reach ? " or beyond" : ""), symbols);
}

}  // namespace frit::ir
