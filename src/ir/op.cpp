#include "ir/op.hpp"

#include <array>

namespace frit::ir {

std::string_view name_of(Op op) {
  static constexpr auto names = std::to_array<std::string_view>(
      {"constant", "symbol",    "axis",       "lane",        "value",        "variable",
       "cast",     "bitcast",   "negate",     "absolute",    "bit_not",      "sqrt",
       "exp",      "expm1",     "log",        "log1p",       "sin",          "cos",
       "tanh",     "erf",       "floor",      "ceil",        "round",        "trunc",
       "add",      "subtract",  "multiply",   "divide",      "floor_divide", "remainder",
       "fmod",     "power",     "atan2",      "minimum",     "maximum",      "bit_and",
       "bit_or",   "bit_xor",   "shift_left", "shift_right", "less",         "less_equal",
       "equal",    "not_equal", "select",     "fma",         "load",         "splat",
       "ramp",     "extract",   "vector",     "shuffle"});
  static_assert(names.size() == static_cast<std::size_t>(Op::shuffle) + 1);
  return names.at(static_cast<std::size_t>(op));
}

}  // namespace frit::ir
