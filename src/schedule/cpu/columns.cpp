// Reduces down the columns of a matrix that is too large for the cache. Registers hold too few
// totals to use whole pages of a row, so a task keeps a wide strip of them in scratch memory and
// adds a few rows at a time.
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

/// The loads that move along both the columns and the rows, in buffers larger than the cache.
Exprs matrix_loads(const Context& context) {
  const ir::Kernel& kernel = context.kernel;
  Exprs loads = ir::collect({kernel.reductions[0].body}, ir::Op::load);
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
        reduction_(kernel_.reductions[0]),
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
    totals_ = builder_.allocate(ir::Space::shared, reduction_.body->dtype, width);
    const Expr task = builder_.block_index(batches * strips);
    const Bindings outer = context_.bind_position(batch, task / strips);
    first_ = builder_.let(task % strips * width);
    size_ = column_->extent->divisor % width == 0 ? Expr(width)
                                                  : minimum(column_->extent - first_, width);

    const Expr neutral = ir::identity(reduction_.op, reduction_.body->dtype);
    across_strip(outer, [&](const Expr& place, const Point&) {
      builder_.store(totals_, place, ir::splat(neutral, context_.lanes));
    });
    builder_.loops(
        {kernel_.inner.begin(), kernel_.inner.end() - 1}, outer, [&](const Bindings& bindings) {
          const Expr whole = row_->extent / rows_at_once * rows_at_once;
          builder_.loop(
              0, whole, [&](const Expr& row) { add_rows(bindings, row, rows_at_once); },
              rows_at_once, 1);
          builder_.loop(
              whole, row_->extent, [&](const Expr& row) { add_rows(bindings, row, 1); }, 1, 1);
        });
    across_strip(outer, [&](const Expr& place, Point point) {
      point.bindings[reduction_.result] =
          builder_.let(builder_.load(totals_, place, context_.lanes));
      context_.access.store(kernel_.stores, point);
    });
  }

 private:
  void across_strip(const Bindings& bindings,
                    const std::function<void(const Expr&, const Point&)>& body) {
    context_.for_vectors(0, size_, [&](const Expr& place, const Expr& valid) {
      Point point{bindings, context_.lanes, valid};
      point.bindings[column_] = first_ + place + context_.lane();
      body(place, point);
    });
  }

  void add_rows(const Bindings& bindings, const Expr& first_row, int rows) {
    across_strip(bindings, [&](const Expr& place, Point point) {
      Expr total = builder_.let(builder_.load(totals_, place, context_.lanes));
      for (int r = 0; r < rows; ++r) {
        point.bindings[row_] = first_row + r;
        total = builder_.let(
            accumulate(reduction_.op, total, context_.access.value(reduction_.body, point)));
        Bindings ahead = point.bindings;
        ahead[row_] = first_row + r + rows_at_once;
        ahead[column_] = first_ + place;
        for (const Expr& load : streams_)
          builder_.intrinsic(ir::Intrinsic::prefetch, {ir::substitute(load->args[1], ahead)},
                             {load->id}, {2});
      }
      builder_.store(totals_, place, total);
    });
  }

  Context& context_;
  Builder& builder_;
  const ir::Kernel& kernel_;
  const ir::Reduction& reduction_;
  Expr column_, row_;
  Exprs streams_;
  int totals_ = 0;
  Expr first_, size_;  ///< of this task's strip
};

}  // namespace

bool suits_columns(const Context& context) {
  constexpr int64_t fewest_rows = 64;  // a cache keeps fewer between two narrow tiles
  const ir::Kernel& kernel = context.kernel;
  return context.given.empty() && kernel.pattern == ir::Pattern::reduce &&
         kernel.reductions.size() == 1 && !kernel.outer.empty() && !kernel.inner.empty() &&
         kernel.outer.back()->extent->typical >= narrowest_strip &&
         kernel.inner.back()->extent->typical >= fewest_rows &&
         is_contiguous({kernel.reductions[0].body}, kernel.outer.back()) &&
         std::ranges::none_of(kernel.stores,
                              [&](const ir::Store& store) { return kernel.spans_inner(store); }) &&
         !matrix_loads(context).empty();
}

void column_skeleton(Context& context) { ColumnSkeleton(context).emit(); }

}  // namespace frit::schedule::cpu
