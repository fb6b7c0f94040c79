// Scans and scatters that read their memory in order. A scan along rows takes the running results
// of each vector in registers. Down columns, whole rows pass by the columns' totals.
#include <algorithm>

#include "schedule/common/axis_lists.hpp"
#include "schedule/common/lane_picks.hpp"
#include "schedule/cpu/context.hpp"

namespace frit::schedule::cpu {
namespace {

using ir::Bindings;
using ir::Expr;
using ir::Exprs;

bool is_long_and_stored_along(const Context& context, const Exprs& axes, int vectors) {
  return !axes.empty() && axes.back()->extent->typical >= int64_t{vectors} * context.lanes &&
         std::ranges::all_of(context.kernel.stores, [&](const ir::Store& store) {
           return has_unit_stride(store.indices[0], axes.back());
         });
}

bool scans_rows(const Context& context) {
  return context.kernel.reductions.size() == 1 && context.kernel.inner.size() == 1 &&
         is_long_and_stored_along(context, context.kernel.inner, 1);
}

void scan_rows(Context& context) {
  const ir::Kernel& kernel = context.kernel;
  const ir::Reduction& reduction = kernel.reductions[0];
  Builder& builder = context.builder;
  const int lanes = context.lanes;
  const Expr &along = kernel.inner[0], neutral = ir::identity(reduction.op, reduction.body->dtype);
  const DType wide = shuffled_type(neutral->dtype);
  const int64_t cycles =
      cycle_estimate(kernel.expressions()) * std::min<int64_t>(along->extent->typical, 1 << 20) / 2;
  context.for_share(size_of(kernel.outer), cycles, [&](const Expr& row) {
    const Expr total = builder.variable(ir::splat(neutral, lanes));
    context.for_vectors(0, along->extent, [&](const Expr& first, const Expr& valid) {
      Point point{context.bind_position(kernel.outer, row), lanes, valid};
      point.bindings[along] = first + context.lane();
      const Expr sums = context.running(reduction.op, context.access.value(reduction.body, point));
      const Expr results = builder.let(ir::apply(reduction.op, {total, sums}));
      const Expr widened = cast(results, wide);
      builder.assign(total, cast(ir::shuffle(widened, widened, std::vector<int>(lanes, lanes - 1)),
                                 neutral->dtype));
      point.bindings[reduction.result] = results;
      context.access.store(kernel.stores, point);
    });
  });
}

void scan_columns(Context& context) {
  const ir::Kernel& kernel = context.kernel;
  // Cores that write the same pages prefetch each other's lines, which costs more than a cheap
  // scan gains from them.
  constexpr int64_t widest = 1024, cheap = 12;
  const int64_t narrowest = cycle_estimate(kernel.expressions()) < cheap ? widest : 32;
  Builder& builder = context.builder;
  const int lanes = context.lanes;
  const Expr& along = kernel.outer.back();
  const Exprs rest(kernel.outer.begin(), kernel.outer.end() - 1);
  const int64_t shares = ceil_div(context.cores, size_of(rest)->typical);
  const int64_t width =
      std::min(round_up(ceil_div(along->extent->typical, shares), narrowest), widest);
  const Expr blocks = ir::ceil_div(along->extent, width);
  std::vector<int> totals;
  for (const ir::Reduction& reduction : kernel.reductions)
    totals.push_back(builder.allocate(ir::Space::shared, reduction.body->dtype, width));
  const int64_t cycles = cycle_estimate(kernel.expressions()) * width / lanes *
                         std::min<int64_t>(size_of(kernel.inner)->typical, 1 << 20);
  context.for_share(size_of(rest) * blocks, cycles, [&](const Expr& item) {
    const Expr begin = item % blocks * width;
    const Expr columns =
        along->extent->divisor % width == 0 ? width : minimum(along->extent - begin, width);
    for (int r = 0; r < count(totals); ++r) {
      const ir::Reduction& reduction = kernel.reductions[r];
      const Expr neutral = ir::splat(ir::identity(reduction.op, reduction.body->dtype), lanes);
      builder.loop(
          0, width, [&](const Expr& first) { builder.store(totals[r], first, neutral); }, lanes, 1);
    }
    builder.loops(
        kernel.inner, context.bind_position(rest, item / blocks), [&](const Bindings& row) {
          context.for_vectors(0, columns, [&](const Expr& first, const Expr& valid) {
            Point point{row, lanes, valid};
            point.bindings[along] = begin + first + context.lane();
            for (int r = 0; r < count(totals); ++r) {
              const ir::Reduction& reduction = kernel.reductions[r];
              const Expr total =
                  builder.let(accumulate(reduction.op, builder.load(totals[r], first, lanes),
                                         context.access.value(reduction.body, point)));
              builder.store(totals[r], first, total);
              point.bindings[reduction.result] = total;
            }
            context.access.store(kernel.stores, point);
          });
        });
  });
}

}  // namespace

bool suits_scans(const Context& context) {
  return context.kernel.pattern == ir::Pattern::ordered &&
         (scans_rows(context) || is_long_and_stored_along(context, context.kernel.outer, 4));
}

void scan_skeleton(Context& context) { (scans_rows(context) ? scan_rows : scan_columns)(context); }

}  // namespace frit::schedule::cpu
