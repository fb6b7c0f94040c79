#pragma once

#include "ir/traverse.hpp"

namespace frit::ir {

/// The rule that integers which count along an axis must keep, and the words for one that does not.
struct Check {
  enum class Kind : std::uint8_t {
    index,     ///< in [-size, size); a negative one counts from the end
    position,  ///< in [0, size)
    length,    ///< in [0, size]
  };

  std::string subject;  ///< such as "take: index"
  Kind kind = Kind::index;
  int axis = 0;
  Expr size;

  /// Whether an i64 keeps the rule.
  [[nodiscard]] Expr admits(const Expr& number) const;
  /// The message for a number, as text, that breaks it.
  [[nodiscard]] std::string complaint(std::string_view number, const SymbolValues& symbols) const;
};

using Checks = std::vector<Check>;

/// Refuses a run in which `test` fails. The message begins with `subject`.
void require_sizes(const Expr& test, const SymbolValues& symbols, std::string_view subject);
/// Gives a symbol the value that a run has measured, or refuses a negative size.
void bind_measured(const Expr& symbol, int64_t value, SymbolValues& symbols,
                   std::string_view subject);

/// An integer of any type as an i64. The largest u64 values saturate, and so stay out of range.
Expr widened_index(const Expr& number);

/// A compiled program reports all its checks in one i64, its status. That is 0 if they hold, and
/// otherwise the largest of these codes, which pack a check's place in a list with its offender.
Expr status_code(const Expr& offender, int place, int checks);
/// The message for a status that is not 0.
std::string explain_status(int64_t status, const Checks& checks, const SymbolValues& symbols);

}  // namespace frit::ir
