// A channel shuffle, or a chain of them, moves the elements of every row in one irregular way. With
// the row written out, the compiler knows where each lane reads, and needs no gather.
#include <algorithm>

#include "schedule/common/axis_lists.hpp"
#include "schedule/common/lane_picks.hpp"
#include "schedule/cpu/context.hpp"

namespace frit::schedule::cpu {

using ir::Expr;
using ir::Exprs;

std::vector<int64_t> shuffled_vectors(const Context& context, const Exprs& exprs,
                                      const Expr& axis) {
  constexpr int64_t most_loads = 512;
  const int64_t length = axis->extent.known().value_or(0), lanes = context.lanes;
  Exprs loads = ir::collect(exprs, ir::Op::load);
  if (length < lanes || length / lanes * count(loads) > most_loads) return {};
  std::erase_if(loads,
                [&](const Expr& load) { return ir::stride_of(load->args[1], axis).has_value(); });
  std::vector<int64_t> firsts;
  for (int64_t first = 0; first < length && !loads.empty(); first += lanes) {
    // The last vector steps back, which needs no masks.
    firsts.push_back(std::min(first, length - lanes));
    for (const Expr& load : loads) {
      const Exprs at = ir::substitute(load->args, {{axis, firsts.back() + context.lane()}});
      if (!find_lane_picks(at[1], at[0], context.lanes, context.buffers[load->id].dtype)) return {};
    }
  }
  return firsts;
}

bool suits_shuffles(const Context& context) {
  constexpr int64_t fewest_rows = 16, most_cycles = 128;
  const ir::Kernel& kernel = context.kernel;
  if (kernel.pattern != ir::Pattern::map || kernel.rare_case || kernel.outer.size() < 2)
    return false;
  const Expr &along = kernel.outer.back(), rows = size_of(kernel.outer) / along->extent;
  const auto fills_row = [&](const ir::Store& store) {
    return store.combine == ir::Op::constant && has_unit_stride(store.indices[0], along) &&
           !context.buffers[store.buffer].aliased;
  };
  return (!rows.known() || rows->low >= fewest_rows) &&
         std::ranges::all_of(kernel.stores, fills_row) &&
         cycle_estimate(kernel.expressions()) <= most_cycles &&
         !shuffled_vectors(context, kernel.expressions(), along).empty();
}

void shuffle_skeleton(Context& context) {
  const ir::Kernel& kernel = context.kernel;
  const Expr& along = kernel.outer.back();
  const Exprs rest(kernel.outer.begin(), kernel.outer.end() - 1);
  const std::vector<int64_t> firsts = shuffled_vectors(context, kernel.expressions(), along);
  context.for_share(size_of(rest), cycle_estimate(kernel.expressions()) * count(firsts),
                    [&](const Expr& row) {
                      Point point{context.bind_position(rest, row), context.lanes};
                      for (const int64_t first : firsts) {
                        point.bindings[along] = first + context.lane();
                        context.access.store(kernel.stores, point);
                      }
                    });
}

}  // namespace frit::schedule::cpu
