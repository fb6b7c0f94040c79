// A row that is too long for one core, or for its cache, is sorted in two kernels. In the first,
// each part of the row deals its items to buckets by their leading bits. In the second, a task
// collects a few adjacent buckets from all the parts, sorts them, and goes on to the next few.
#include <algorithm>

#include "schedule/common/axis_lists.hpp"
#include "schedule/cpu/item_lists.hpp"
#include "schedule/cpu/scheduling.hpp"

namespace frit::schedule::cpu {
namespace {

using ir::Expr;
using ir::Exprs;
using ir::Op;

constexpr int bucket_bits = 11, buckets = 1 << bucket_bits;
/// A part's items are followed by a zero, and then by the end of each bucket among them.
constexpr int64_t table_size = buckets + spare_items;

/// The items that are sorted together, unless one bucket has more.
constexpr int64_t usual_batch = 5000;

int bits_in(DType dtype) { return 8 * static_cast<int>(size_of(dtype)); }

/// Appends the reduction that finds the range of each row. Returns keys in the same order that fill
/// their type, as if it were unsigned, so that the leading bits tell them apart.
Expr spread_keys(ir::Program& program, std::vector<ir::Kernel>& kernels, const ir::Kernel& kernel) {
  const ir::Sort& sort = kernel.sort.value();
  const DType type = sort.key->dtype;
  const Expr least = ir::value(0, type), most = ir::value(1, type);
  const auto row = [&](int which) { return joined(kernel.outer, {which}); };
  const int ranges = program.add_buffer(type, joined(ir::extents_of(kernel.outer), {3}));
  const Expr length = bit_length(cast(most - least, unsigned_type(size_of(type))));
  kernels.push_back({.pattern = ir::Pattern::reduce,
                     .outer = kernel.outer,
                     .inner = {sort.place},
                     .reductions = {{Op::minimum, sort.key, least}, {Op::maximum, sort.key, most}},
                     .stores = {{ranges, row(0), least},
                                {ranges, row(1), most},
                                {ranges, row(2), cast(bits_in(type) - maximum(length, 1), type)}},
                     .origins = kernel.origins});
  const auto range = [&](int which) { return ir::load(ranges, type, row(which)); };
  // Under fast math, two kernels may not compute quite the same key.
  const Expr inside = minimum(maximum(sort.key, range(0)), range(1));
  return ir::apply(Op::shift_left, {inside - range(0), range(2)});
}

void deal_parts(Context& context, int64_t part_size) {
  const ir::Kernel& kernel = context.kernel;
  const ir::Sort& sort = kernel.sort.value();
  Builder& builder = context.builder;
  const int lanes = context.lanes, dealt = kernel.stores[0].buffer;
  const DType type = sort.key->dtype;
  const Expr &length = sort.place->extent, parts = ir::ceil_div(length, part_size);
  const int keys = builder.allocate(ir::Space::shared, type, part_size + lanes);
  ItemLists lists(context, dealt);
  context.for_tasks(size_of(kernel.outer) * parts, [&](const Expr& task) {
    const Expr start = task % parts * part_size;
    const Expr items = builder.let(minimum(maximum(length - start, 0), part_size));
    context.for_vectors(0, items, [&](const Expr& first, const Expr& valid) {
      Point point{context.bind_position(kernel.outer, task / parts), lanes, valid};
      point.bindings[sort.place] = start + first + context.lane();
      builder.store(keys, first, context.access.value(sort.key, point));
    });
    const Expr list = builder.let(task * (part_size * item_size + table_size));
    const DType word = unsigned_type(size_of(type));
    const Expr shift = ir::number(word, bits_in(type) - bucket_bits);
    lists.deal(
        {items, buckets, list,
         [&](const Expr& i) {
           return cast(ir::apply(Op::shift_right, {cast(builder.load(keys, i), word), shift}), i64);
         },
         [&](const Expr& i) {
           return ir::make_vector({builder.load(keys, i), cast(start + i, type)});
         }});
    const Expr table = list + part_size * item_size;
    builder.store(dealt, table, ir::number(type, 0));
    context.for_vectors(0, buckets, [&](const Expr& first, const Expr& /*valid*/) {
      builder.store(dealt, table + 1 + first, cast(lists.ends(first, lanes), type));
    });
  });
}

class BucketSorter {
 public:
  BucketSorter(Context& context, const LongSortSchedule& schedule)
      : context_(context),
        builder_(context.builder),
        kernel_(context.kernel),
        type_(kernel_.sort.value().key->dtype),
        lanes_(context.lanes),
        part_size_(schedule.part_size),
        length_(kernel_.inner.at(0)->extent),
        shares_(maximum(minimum(length_ / usual_batch, schedule.shares), 1)),
        parts_(ir::ceil_div(length_, part_size_)),
        dealt_(kernel_.sort.value().key->id),
        scratch_(kernel_.stores.back().buffer),
        starts_(builder_.allocate(ir::Space::shared, type_, table_size)),
        lists_(context, scratch_) {}

  /// A task has the buckets that start in its share of the row.
  void emit() {
    context_.for_tasks(size_of(kernel_.outer) * shares_, [&](const Expr& task) {
      row_ = builder_.let(task / shares_);
      const Expr share = task % shares_;
      add_up_tables();
      const Expr first = first_bucket_from(share * length_ / shares_);
      const Expr end = first_bucket_from((share + 1) * length_ / shares_);
      // All its batches use the start of its part of the lists, which thus stays in the cache.
      const Exprs& strides = context_.buffers[scratch_].strides;
      list_ = builder_.let(row_ * strides[0] + (start_of(first) + share * spare_items) * item_size);
      spare_ = builder_.let(list_ + strides[1]);

      const Expr begin = builder_.variable(first);
      const auto extend = [&](const Expr& last) {
        const Expr from = builder_.let(minimum(maximum(begin, 0), buckets));
        const Expr start = start_of(from), items = builder_.let(start_of(last + 1) - start);
        builder_.branch(less_equal(usual_batch, items) | equal(last + 1, end), [&] {
          sort_batch(from, last + 1, start, maximum(items, 0));
          builder_.assign(begin, last + 1);
        });
      };
      builder_.loop(first, end, extend, 1, 1);
    });
  }

 private:
  [[nodiscard]] Expr part_at(const Expr& part) const {
    return (row_ * parts_ + part) * (part_size_ * item_size + table_size);
  }
  [[nodiscard]] Expr table_at(const Expr& part) const {
    return part_at(part) + part_size_ * item_size;
  }
  /// Where a bucket starts in the sorted row.
  Expr start_of(const Expr& bucket) {
    return builder_.let(minimum(maximum(cast(builder_.load(starts_, bucket), i64), 0), length_));
  }

  void add_up_tables() {
    const auto over_buckets = [&](const ir::Rule& value) {
      context_.for_vectors(0, buckets, [&](const Expr& first, const Expr& /*valid*/) {
        builder_.store(starts_, first + 1, value(first + 1));
      });
    };
    builder_.store(starts_, 0, ir::number(type_, 0));
    over_buckets([&](const Expr&) { return ir::splat(ir::number(type_, 0), lanes_); });
    const auto add = [&](const Expr& part) {
      over_buckets([&](const Expr& at) {
        return builder_.load(starts_, at, lanes_) +
               builder_.load(dealt_, table_at(part) + at, lanes_);
      });
    };
    builder_.loop(0, parts_, add, 1, 1);
  }

  /// The number of buckets that start before a place.
  Expr first_bucket_from(const Expr& place) {
    const Expr limit = builder_.let(cast(place, type_));
    const Expr before = builder_.variable(ir::splat(ir::number(type_, 0), lanes_));
    context_.for_vectors(0, buckets, [&](const Expr& first, const Expr& /*valid*/) {
      builder_.assign(before,
                      before + cast(less(builder_.load(starts_, first, lanes_), limit), type_));
    });
    return builder_.let(
        minimum(maximum(cast(context_.across_lanes(Op::add, before), i64), 0), buckets));
  }

  void sort_batch(const Expr& first, const Expr& end, const Expr& start, const Expr& items) {
    collect(first, end);
    const Expr sorted = lists_.sort(list_, spare_, items, range_of(items));
    lists_.write_results(context_.bind_position(kernel_.outer, row_), sorted, start, items);
  }

  /// Copies the items of some buckets to the list, with keys that compare as signed numbers.
  void collect(const Expr& first, const Expr& end) {
    const Expr signs = builder_.let(
        context_.access.vectorize(select(equal(context_.lane() % item_size, 0),
                                         ir::identity(Op::maximum, type_), ir::number(type_, 0)),
                                  lanes_));
    const Expr filled = builder_.variable(list_);
    const auto copy_run = [&](const Expr& part) {
      const auto place = [&](const Expr& bucket) {
        return builder_.let(cast(builder_.load(dealt_, table_at(part) + bucket), i64) * item_size);
      };
      const Expr begin = place(first), size = builder_.let(place(end) - begin);
      const Expr from = builder_.let(part_at(part) + begin), to = builder_.let(filled);
      const auto copy = [&](const Expr& at) {
        builder_.store(scratch_, to + at,
                       ir::apply(Op::bit_xor, {builder_.load(dealt_, from + at, lanes_), signs}));
      };
      builder_.loop(0, size, copy, lanes_, 1);
      builder_.assign(filled, to + size);
    };
    builder_.loop(0, parts_, copy_run, 1, 1);
  }

  ItemLists::Range range_of(const Expr& items) {
    const Expr some = builder_.let(ir::splat(builder_.load(scratch_, list_), lanes_));
    const Expr low = builder_.variable(some), high = builder_.variable(some);
    const Expr changes = builder_.variable(ir::splat(ir::number(type_, 0), lanes_));
    context_.for_vectors(0, items, [&](const Expr& first, const Expr& valid) {
      const Expr keys = builder_.let(
          select(context_.access.vectorize(valid, lanes_), lists_.fields(list_, first, 0), some));
      builder_.assign(low, minimum(low, keys));
      builder_.assign(high, maximum(high, keys));
      builder_.assign(changes, changes | ir::apply(Op::bit_xor, {keys, some}));
    });
    const Expr changed = context_.across_lanes(Op::bit_or, changes);
    const Expr lowest_bit = cast(changed & -changed, unsigned_type(size_of(type_)));
    return {context_.across_lanes(Op::minimum, low), context_.across_lanes(Op::maximum, high),
            builder_.let(maximum(bit_length(lowest_bit) - 1, 0))};
  }

  Context& context_;
  Builder& builder_;
  const ir::Kernel& kernel_;
  DType type_;
  int lanes_;
  int64_t part_size_;
  Expr length_, shares_, parts_;
  int dealt_, scratch_, starts_;
  ItemLists lists_;
  Expr row_, list_, spare_;
};

}  // namespace

bool append_long_sort(ir::Program& program, std::vector<ir::Kernel>& kernels, ir::Kernel kernel,
                      const Target& target) {
  constexpr int64_t shortest = 20000, longest_part = 32768, shares_per_core = 4;
  const Expr place = kernel.sort.value().place, length = place->extent;
  const Expr rows = size_of(kernel.outer);
  const DType type = kernel.sort.value().key->dtype;
  const int64_t item_bytes = item_size * static_cast<int64_t>(size_of(type));
  // One row of an open length may turn out long, and loses only microseconds if it is short.
  const int64_t usual = length->is_open_above() && rows == Expr(1)
                            ? std::max(length->typical, longest_part)
                            : length->typical;
  if (size_of(kernel.inner) != length || usual < shortest ||
      (rows->typical >= target.cores && usual <= target.cache_bytes / item_bytes))
    return false;
  const int64_t sharers = ceil_div(target.cores, std::max<int64_t>(rows->typical, 1));
  const int64_t parts = round_up(ceil_div(usual, longest_part), sharers);
  LongSortSchedule schedule{.deals = true,
                            .part_size = round_up(ceil_div(usual, parts), spare_items),
                            .shares = sharers * shares_per_core};

  const int dealt = program.add_buffer(type, {rows, ir::ceil_div(length, schedule.part_size),
                                              schedule.part_size * item_size + table_size});
  ir::Kernel dealer{.pattern = ir::Pattern::sort,
                    .outer = kernel.outer,
                    .sort = ir::Sort{place, spread_keys(program, kernels, kernel)},
                    .stores = {{dealt, {0, 0, 0}, ir::number(type, 0)}},
                    .schedule = ir::Schedule(schedule),
                    .origins = kernel.origins};
  kernels.push_back(std::move(dealer));

  schedule.deals = false;
  kernel.schedule = ir::Schedule(schedule);
  kernel.sort = {place, ir::load(dealt, type, {0, 0, 0})};
  kernel.stores.push_back(
      add_item_lists(program, type, rows, length + schedule.shares * spare_items));
  kernels.push_back(std::move(kernel));
  return true;
}

void long_sort_skeleton(Context& context) {
  const auto schedule = context.kernel.schedule.as<LongSortSchedule>();
  if (schedule.deals) return deal_parts(context, schedule.part_size);
  BucketSorter(context, schedule).emit();
}

}  // namespace frit::schedule::cpu
