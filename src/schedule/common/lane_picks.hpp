#pragma once

#include <optional>

#include "ir/expr.hpp"

/// How a CPU loads lanes that lie apart: as a few whole vectors, from which it picks.
namespace frit::schedule {

struct LanePicks {
  ir::Expr origin;              ///< the least offset that a lane reads
  ir::Expr valid;               ///< of the lanes that read at all
  int64_t span = 0;             ///< from the origin to just past the largest offset
  std::vector<int64_t> starts;  ///< of the vectors, from the origin
  /// For each lane, its place in those vectors. One that reads nothing has a place in one more.
  std::vector<int> picks;
};

/// For an offset and a guard in terms of ir::lane(lanes). Nothing, unless it is known which lanes
/// read, how far apart, and that a few vectors cover them.
std::optional<LanePicks> find_lane_picks(const ir::Expr& offset, const ir::Expr& valid, int lanes,
                                         DType stored);

/// The type in which a CPU moves elements between lanes: none is narrower than 32 bits.
DType shuffled_type(DType dtype);

/// A vector of these lanes, which are counted through all the vectors.
ir::Expr pick_lanes(const ir::Exprs& vectors, const std::vector<int>& picks);

}  // namespace frit::schedule
