// Reduces down the columns of a matrix that is too large for the cache. Registers hold too few
// totals to use whole pages of a row, so a task keeps a wide strip of them in scratch memory and
// adds a few rows at a time. Reductions that wait for each other, as a variance's do, take turns.
#include <algorithm>

#include "schedule/cpu/context.hpp"

namespace frit::schedule::cpu {
namespace {

using ir::Bindings;
using ir::Expr;
using ir::Exprs;

constexpr int64_t widest_strip = 4096;
constexpr int64_t narrowest_strip = 128;
constexpr int rows_at_once = 8;

Exprs terms_of(const ir::Kernel& kernel) {
  Exprs terms;
  for (const ir::Reduction& reduction : kernel.reductions) terms.push_back(reduction.body);
  return terms;
}

/// The loads that move along both the columns and the rows, in buffers larger than the cache.
Exprs matrix_loads(const Context& context) {
  const ir::Kernel& kernel = context.kernel;
  Exprs loads = ir::collect(terms_of(kernel), ir::Op::load);
  std::erase_if(loads, [&](const Expr& load) {
    const Expr& offset = load->args[1];
    return (offset->uses & ir::uses_load) != 0 || !ir::depends_on(offset, kernel.outer.back()) ||
           !ir::depends_on(offset, kernel.inner.back()) ||
           context.buffers[load->id].typical_bytes() <= context.target.cache_bytes;
  });
  return loads;
}

class ColumnSkeleton {
 public:
  explicit ColumnSkeleton(Context& context)
      : context_(context),
        builder_(context.builder),
        kernel_(context.kernel),
        column_(kernel_.outer.back()),
        row_(kernel_.inner.back()),
        streams_(matrix_loads(context)) {}

  void emit() {
    const Exprs batch(kernel_.outer.begin(), kernel_.outer.end() - 1);
    const Expr batches = ir::product(ir::extents_of(batch));
    const int64_t columns = column_->extent->typical;
    const int64_t sharers = ceil_div(context_.target.cores, std::max<int64_t>(batches->low, 1));
    const int64_t even = ceil_div(columns, round_up(ceil_div(columns, widest_strip), sharers));
    const int64_t width = round_up(std::max(even, narrowest_strip), 2 * context_.lanes);
    const Expr strips = ir::ceil_div(column_->extent, width);
    for (const ir::Reduction& reduction : kernel_.reductions)
      totals_.push_back(builder_.allocate(ir::Space::shared, reduction.body->dtype, width));
    const Expr task = builder_.block_index(batches * strips);
    const Bindings outer = context_.bind_position(batch, task / strips);
    first_ = builder_.let(task % strips * width);
    size_ = column_->extent->divisor % width == 0 ? Expr(width)
                                                  : minimum(column_->extent - first_, width);

    const int reductions = count(kernel_.reductions);
    for (const int together = kernel_.revisits_row() ? 1 : reductions; finished_ < reductions;
         finished_ += together)
      reduce(outer, finished_ + together);
    store(outer, false);
    builder_.loops(kernel_.inner, outer, [&](const Bindings& row) { store(row, true); });
  }

 private:
  void across_strip(const Bindings& bindings,
                    const std::function<void(const Expr&, const Point&)>& body) {
    context_.for_vectors(0, size_, [&](const Expr& place, const Expr& valid) {
      Point point{bindings, context_.lanes, valid};
      point.bindings[column_] = first_ + place + context_.lane();
      for (int r = 0; r < finished_; ++r) {
        point.bindings[kernel_.reductions[r].result] =
            builder_.let(builder_.load(totals_[r], place, context_.lanes));
      }
      body(place, point);
    });
  }

  /// Runs the reductions from the first that is not finished up to `end`.
  void reduce(const Bindings& outer, int end) {
    across_strip(outer, [&](const Expr& place, const Point&) {
      for (int r = finished_; r < end; ++r) {
        const ir::Reduction& reduction = kernel_.reductions[r];
        builder_.store(
            totals_[r], place,
            ir::splat(ir::identity(reduction.op, reduction.body->dtype), context_.lanes));
      }
    });
    builder_.loops(
        {kernel_.inner.begin(), kernel_.inner.end() - 1}, outer, [&](const Bindings& bindings) {
          const Expr whole = row_->extent / rows_at_once * rows_at_once;
          builder_.loop(
              0, whole, [&](const Expr& row) { add_rows(bindings, row, rows_at_once, end); },
              rows_at_once, 1);
          builder_.loop(
              whole, row_->extent, [&](const Expr& row) { add_rows(bindings, row, 1, end); }, 1, 1);
        });
  }

  void store(const Bindings& bindings, bool in_rows) {
    std::vector<ir::Store> stores = kernel_.stores;
    std::erase_if(stores,
                  [&](const ir::Store& one) { return kernel_.spans_inner(one) != in_rows; });
    if (stores.empty()) return;
    across_strip(bindings,
                 [&](const Expr&, const Point& point) { context_.access.store(stores, point); });
  }

  void add_rows(const Bindings& bindings, const Expr& first_row, int rows, int end) {
    across_strip(bindings, [&](const Expr& place, Point point) {
      Exprs totals(end);
      for (int t = finished_; t < end; ++t)
        totals[t] = builder_.let(builder_.load(totals_[t], place, context_.lanes));
      for (int r = 0; r < rows; ++r) {
        point.bindings[row_] = first_row + r;
        for (int t = finished_; t < end; ++t) {
          const ir::Reduction& reduction = kernel_.reductions[t];
          totals[t] = builder_.let(
              accumulate(reduction.op, totals[t], context_.access.value(reduction.body, point)));
        }
        Bindings ahead = point.bindings;
        ahead[row_] = first_row + r + rows_at_once;
        ahead[column_] = first_ + place;
        for (const Expr& load : streams_)
          builder_.intrinsic(ir::Intrinsic::prefetch, {ir::substitute(load->args[1], ahead)},
                             {load->id}, {2});
      }
      for (int t = finished_; t < end; ++t) builder_.store(totals_[t], place, totals[t]);
    });
  }

  Context& context_;
  Builder& builder_;
  const ir::Kernel& kernel_;
  Expr column_, row_;
  Exprs streams_;
  std::vector<int> totals_;  ///< the memory of each reduction
  int finished_ = 0;         ///< how many of the reductions are
  Expr first_, size_;        ///< of this task's strip
};

}  // namespace

bool suits_columns(const Context& context) {
  constexpr int64_t fewest_rows = 64;  // a cache keeps fewer between two narrow tiles
  constexpr int most_reductions = 4;
  const ir::Kernel& kernel = context.kernel;
  return context.given.empty() && kernel.pattern == ir::Pattern::reduce &&
         !kernel.reductions.empty() && count(kernel.reductions) <= most_reductions &&
         !kernel.outer.empty() && !kernel.inner.empty() &&
         kernel.outer.back()->extent->typical >= narrowest_strip &&
         kernel.inner.back()->extent->typical >= fewest_rows &&
         is_contiguous(terms_of(kernel), kernel.outer.back()) && !matrix_loads(context).empty();
}

void column_skeleton(Context& context) { ColumnSkeleton(context).emit(); }

}  // namespace frit::schedule::cpu
