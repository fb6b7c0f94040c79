#include "schedule/cpu/schedules.hpp"

#include <fmt/core.h>

namespace frit::schedule::cpu {

std::string ContractionSchedule::describe() const {
  return fmt::format(
      "register_tile(rows={}, vectors={}, block_depth={}, has_rows={}, "
      "prefers_copy={}{})",
      tile.rows, tile.vectors, block_depth, has_rows, prefers_copy,
      is_encoded ? fmt::format(", code_bits={}{}{}", code_bits, in_pairs ? ", in_pairs" : "",
                               rounds ? ", rounds" : "")
                 : "");
}

std::string AttentionSchedule::describe() const {
  return fmt::format("attention(has_queries={}, few_queries={})", has_queries, few_queries);
}

std::string WindowSchedule::describe() { return "window()"; }

std::string LongSortSchedule::describe() const {
  return fmt::format("long_sort(deals={}, part_size={}, shares={})", deals, part_size, shares);
}

std::string StripsSchedule::describe() const {
  return fmt::format("strips(image_axes={}, strips={}, stride={}, low={}, high={})", image_axes,
                     strips, stride, low, high);
}

}  // namespace frit::schedule::cpu
