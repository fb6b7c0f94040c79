// One row at a time: a vectorised walk for each reduction, then one for the stores.
#include <algorithm>

#include "schedule/common/axis_lists.hpp"
#include "schedule/cpu/context.hpp"

namespace frit::schedule::cpu {
namespace {

using ir::Bindings;
using ir::Expr;
using ir::Exprs;
using ir::Op;

class RowSkeleton {
 public:
  explicit RowSkeleton(Context& context)
      : context_(context),
        builder_(context.builder),
        kernel_(context.kernel),
        along_(kernel_.inner.back()),
        looped_(kernel_.inner.begin(), kernel_.inner.end() - 1),
        length_(ir::product(ir::extents_of(kernel_.inner))->typical) {}

  void emit() {
    constexpr int64_t plenty = int64_t{1} << 20;
    constexpr int64_t cycles_to_finish = 20;
    const int64_t cycles =
        cycle_estimate(kernel_.expressions()) * std::min(plenty, length_ / context_.lanes + 1) +
        cycles_to_finish;
    context_.for_share(ir::product(ir::extents_of(kernel_.outer)), cycles, [&](const Expr& row) {
      Bindings bindings = context_.bind_position(kernel_.outer, row);
      for (int r = 0; r < count(kernel_.reductions); ++r) {
        const Expr total = reduce(r, bindings);
        bindings[kernel_.reductions[r].result] = total;
      }
      store(bindings);
    });
  }

 private:
  [[nodiscard]] Point at(const Bindings& bindings, const Expr& first,
                         const Expr& valid = ir::truth(true)) const {
    Point point{bindings, context_.lanes, valid};
    point.bindings[along_] = first + context_.lane();
    return point;
  }

  /// A store to scratch memory for a costly term that later walks need, which then load it.
  std::optional<ir::Store> keep(const ir::Reduction& reduction) {
    constexpr int64_t costly = 12;
    constexpr int64_t longest = 65536;
    const Expr term = reduction.body;
    const int64_t most = ir::product(ir::extents_of(kernel_.inner))->high;
    int uses = 0;
    ir::visit(kernel_.expressions(), [&](const Expr& expr) {
      uses += static_cast<int>(std::count(expr->args.begin(), expr->args.end(), term));
    });
    if (uses == 0 || cycle_estimate({term}) < costly || most > longest) return std::nullopt;
    const int memory = builder_.allocate(ir::Space::shared, term->dtype, most);
    const Expr position = ir::flatten(kernel_.inner, ir::extents_of(kernel_.inner));
    kernel_ = kernel_.transformed([&](const Expr& expr) {
      return ir::substitute(expr, {{term, ir::load(memory, term->dtype, {position})}});
    });
    return ir::Store{memory, {position}, term};
  }

  /// The last part of a split reduction has a guard against the end of the whole. This takes it out
  /// of the terms, and returns where the walk must stop in its stead.
  Expr stop_early(ir::Reduction& reduction) const {
    const Expr body = reduction.body;
    if (body->op != Op::select || body->args[2] != ir::identity(reduction.op, body->dtype) ||
        !looped_.empty())
      return along_->extent;
    const Expr& guard = body->args[0];
    if (guard->op != Op::less || guard->args[0]->dtype != i64 ||
        (guard->uses & ~(ir::uses_axes | ir::uses_symbol)) != 0)
      return along_->extent;
    const Expr room = guard->args[1] - guard->args[0];
    if (ir::stride_of(room, along_) != Expr(-1)) return along_->extent;
    reduction.body = ir::substitute(body, {{guard, ir::truth(true)}});
    return maximum(minimum(ir::substitute(room, {{along_, 0}}), along_->extent), 0);
  }

  /// The walks of a softmax only read, or compute, or write. So the one that computes fetches the
  /// lines that this row's stores and the next row's loads will want.
  void prefetch(Bindings row, const Expr& first) {
    const int64_t cache = context_.target.cache_bytes;
    constexpr int64_t cache_per_element = 64;
    if (!kernel_.revisits_row() || kernel_.outer.empty() || length_ > cache / cache_per_element)
      return;
    row[along_] = first;
    const auto fetch = [&](int memory, const Expr& offset, int rows_ahead) {
      const std::optional<Expr> pitch = ir::stride_of(offset, kernel_.outer.back());
      if (memory >= count(context_.buffers) ||
          context_.buffers[memory].typical_bytes() <= 2 * context_.cores * cache ||
          (offset->uses & (ir::uses_load | ir::uses_value)) != 0 || !pitch ||
          !has_unit_stride(offset, along_))
        return;
      builder_.intrinsic(ir::Intrinsic::prefetch,
                         {ir::substitute(offset + *pitch * rows_ahead, row)}, {memory}, {1});
    };
    for (const Expr& load : ir::collect({kernel_.reductions[0].body}, Op::load))
      fetch(load->id, load->args[1], 1);
    for (const ir::Store& store : kernel_.stores) fetch(store.buffer, store.indices[0], 0);
  }

  Expr reduce(int number, const Bindings& row) {
    ir::Reduction reduction = kernel_.reductions[number];
    const std::optional<ir::Store> kept = keep(reduction);
    const Expr length = kept ? along_->extent : ir::substitute(stop_early(reduction), row);
    const int lanes = context_.lanes;
    const Expr neutral = ir::identity(reduction.op, reduction.body->dtype);
    // Several totals hide the latency of the combining operation.
    constexpr int64_t cheap = 8;
    const bool in_step = has_long_chains({{.value = reduction.body}});
    const int ways = (in_step || cycle_estimate({reduction.body}) <= cheap) &&
                             along_->extent->typical >= int64_t{8} * lanes &&
                             (along_->extent.known() || is_float(neutral->dtype))
                         ? 4
                         : 1;
    Exprs totals;
    for (int way = 0; way < ways; ++way)
      totals.push_back(builder_.variable(ir::splat(neutral, lanes)));
    const auto add = [&](int way, const Point& point) {
      const Expr term = select(context_.access.vectorize(point.valid, lanes),
                               context_.access.value(reduction.body, point), neutral);
      builder_.assign(totals[way], accumulate(reduction.op, totals[way], term));
      if (kept) context_.access.store(*kept, point);
    };
    const auto walk = [&](const Bindings& bindings, const Expr& begin, const Expr& end) {
      const Expr unrolled =
          ways == 1 ? begin : begin + (end - begin) / (ways * lanes) * (ways * lanes);
      builder_.loop(
          begin, unrolled,
          [&](const Expr& first) {
            Exprs terms;
            for (int way = 0; in_step && way < ways; ++way)
              terms.push_back(
                  context_.access.value(reduction.body, at(bindings, first + way * lanes)));
            builder_.compute_in_step(terms);
            for (int way = 0; in_step && way < ways; ++way) prefetch(bindings, first + way * lanes);
            for (int way = 0; way < ways; ++way) add(way, at(bindings, first + way * lanes));
          },
          ways * lanes, 1);
      context_.for_vectors(unrolled, end, [&](const Expr& first, const Expr& valid) {
        add(0, at(bindings, first, valid));
      });
    };
    constexpr int64_t span = 16384;
    const Exprs sums = float_sums(reduction.op, totals);
    context_.reducing_loops(looped_, row, sums, [&](const Bindings& bindings) {
      context_.in_spans(length, sums, span,
                        [&](const Expr& begin, const Expr& end) { walk(bindings, begin, end); });
    });
    Expr total = totals[0];
    for (int way = 1; way < ways; ++way) total = ir::apply(reduction.op, {total, totals[way]});
    return context_.across_lanes(reduction.op, total);
  }

  void store(const Bindings& row) {
    std::vector<ir::Store> once;
    std::vector<ir::Store> throughout;
    for (const ir::Store& store : kernel_.stores)
      (kernel_.spans_inner(store) ? throughout : once).push_back(store);
    context_.access.store(once, {row});
    if (throughout.empty()) return;
    builder_.loops(looped_, row, [&](const Bindings& bindings) {
      context_.for_vectors(0, along_->extent, [&](const Expr& first, const Expr& valid) {
        context_.access.store(throughout, at(bindings, first, valid));
      });
    });
  }

  Context& context_;
  Builder& builder_;
  ir::Kernel& kernel_;
  Expr along_;
  Exprs looped_;
  int64_t length_;
};

}  // namespace

void row_skeleton(Context& context) {
  // A row that fills a narrower vector needs no masks in that.
  constexpr int narrowest = 4;
  const int lanes = context.lanes;
  while (context.lanes > narrowest &&
         context.kernel.inner.back()->extent->high <= context.lanes / 2)
    context.lanes /= 2;
  RowSkeleton(context).emit();
  context.lanes = lanes;
}

}  // namespace frit::schedule::cpu
