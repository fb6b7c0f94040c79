#include "schedule/common/lane_picks.hpp"

#include <algorithm>
#include <map>

#include "ir/traverse.hpp"

namespace frit::schedule {

using ir::Expr;
using ir::Exprs;

std::optional<LanePicks> find_lane_picks(const Expr& offset, const Expr& valid, int lanes,
                                         DType stored) {
  constexpr int most_vectors = 4;
  if ((offset->uses & ir::uses_load) != 0 || is_fp8(stored)) return {};
  LanePicks found;
  std::multimap<int64_t, int> readers;
  for (int lane = 0; lane < lanes; ++lane) {
    const ir::Bindings at{{ir::lane(lanes), lane}};
    const Expr reads = ir::substitute(valid, at);
    if (reads.is_false()) continue;
    const Expr place = ir::substitute(offset, at);
    if (readers.empty()) std::tie(found.origin, found.valid) = std::pair(place, reads);
    const std::optional<int64_t> distance = (place - found.origin).known();
    if (!distance || reads != found.valid) return {};
    readers.emplace(*distance, lane);
  }
  if (readers.empty()) return LanePicks{.picks = std::vector<int>(lanes)};
  const int64_t least = readers.begin()->first;
  found.origin = found.origin + least;
  found.span = readers.rbegin()->first - least + 1;
  // Few processors mask the loads of small elements.
  if (found.span < lanes && size_of(stored) < 4) return {};
  found.picks.assign(lanes, -1);
  for (const auto& [distance, lane] : readers) {
    // The last vector steps back, so that it reads nothing past the span.
    if (found.starts.empty() || distance - least >= found.starts.back() + lanes)
      found.starts.push_back(std::min(distance - least, std::max<int64_t>(found.span - lanes, 0)));
    found.picks[lane] = (count(found.starts) - 1) * lanes +
                        static_cast<int>(distance - least - found.starts.back());
  }
  const bool is_dense = found.span <= int64_t{most_vectors} * lanes;
  if (count(found.starts) > (is_dense ? most_vectors : std::min(most_vectors, lanes / 2)))
    return {};
  for (int lane = 0; lane < lanes; ++lane) {
    if (found.picks[lane] < 0) found.picks[lane] = count(found.starts) * lanes + lane;
  }
  return found;
}

DType shuffled_type(DType dtype) {
  return size_of(dtype) >= 4 ? dtype : is_float(dtype) ? f32 : i32;
}

Expr pick_lanes(const Exprs& vectors, const std::vector<int>& picks) {
  const int lanes = vectors[0]->lanes;
  std::vector<int> step = picks;
  for (int& pick : step) pick %= 2 * lanes;
  Expr result = ir::shuffle(vectors[0], vectors[vectors.size() > 1 ? 1 : 0], step);
  for (int v = 2; v < count(vectors); ++v) {
    for (int lane = 0; lane < lanes; ++lane)
      step[lane] = picks[lane] / lanes == v ? lanes + picks[lane] % lanes : lane;
    result = ir::shuffle(result, vectors[v], step);
  }
  return result;
}

}  // namespace frit::schedule
