// One row at a time. A bound on the last key that is wanted picks the candidates, and those are
// sorted: a few by counting the keys before each, and more by an LSD radix sort.
#include "schedule/common/axis_lists.hpp"
#include "schedule/cpu/context.hpp"
#include "schedule/cpu/scheduling.hpp"

namespace frit::schedule::cpu {
namespace {

using ir::Expr;
using ir::Exprs;
using ir::Op;

/// A candidate is its key and then its position. Two lists of them take turns as the source.
constexpr int item_size = 2, item_lists = 2;
/// Whole vectors are read from the end of a list.
constexpr int spare_items = 16;
constexpr int most_counted = 64;
/// A wide digit saves a pass, once the keys outnumber its counters.
constexpr int narrow_digit = 8, wide_digit = 11;

class SortSkeleton {
 public:
  explicit SortSkeleton(Context& context)
      : context_(context),
        builder_(context.builder),
        kernel_(context.kernel),
        sort_(kernel_.sort.value()),
        type_(sort_.key->dtype),
        length_(sort_.place->extent),
        kept_(size_of(kernel_.inner)),
        lanes_(context.lanes),
        scratch_(kernel_.stores.back().buffer),
        counters_(builder_.allocate(ir::Space::shared, u32, 1 << wide_digit)) {}

  void emit() {
    const ir::Buffer& scratch = context_.buffers[scratch_];
    const Expr rows = size_of(kernel_.outer), tasks = scratch.shape[0];
    context_.for_tasks(tasks, [&](const Expr& task) {
      first_list_ = builder_.let(task * scratch.strides[0]);
      second_list_ = builder_.let(first_list_ + scratch.strides[1]);
      const auto sort_row = [&](const Expr& row) {
        const ir::Bindings bindings = context_.bind_position(kernel_.outer, row);
        compute_keys(bindings);
        write_results(bindings, sort(collect()));
      };
      builder_.loop(task * rows / tasks, minimum((task + 1) * rows / tasks, rows), sort_row, 1, 1);
    });
  }

 private:
  [[nodiscard]] Expr load(const Expr& offset, int lanes = 1) const {
    return builder_.load(scratch_, offset, lanes);
  }
  /// The keys, or with `field` 1 the positions, of a vector of items.
  [[nodiscard]] Expr fields(const Expr& list, const Expr& first, int field) const {
    return context_.access.vectorize(load(list + (first + context_.lane()) * item_size + field),
                                     lanes_);
  }
  /// Gives the body a few of [0, end) at a time. It should load for all before it stores, since a
  /// load may have to wait until the addresses of the stores before it are known.
  void in_batches(const Expr& end, const std::function<void(const Exprs&)>& body) {
    const Expr whole = end / 4 * 4;
    builder_.loop(
        0, whole,
        [&](const Expr& i) {
          body({i, i + 1, i + 2, i + 3});
        },
        4, 1);
    builder_.loop(
        whole, end, [&](const Expr& i) { body({i}); }, 1, 1);
  }
  Exprs each(Exprs exprs, const ir::Rule& change) {
    for (Expr& expr : exprs) expr = builder_.let(change(expr));
    return exprs;
  }
  Expr start_of(Op op) { return builder_.variable(ir::splat(ir::identity(op, type_), lanes_)); }

  /// They go where the second list will be.
  void compute_keys(const ir::Bindings& row) {
    const Expr low = start_of(Op::minimum), high = start_of(Op::maximum);
    context_.for_vectors(0, length_, [&](const Expr& first, const Expr& valid) {
      Point point{row, lanes_, valid};
      point.bindings[sort_.place] = first + context_.lane();
      const Expr keys = builder_.let(context_.access.value(sort_.key, point));
      const Expr inside = context_.access.vectorize(valid, lanes_);
      builder_.store(scratch_, second_list_ + first, keys);
      builder_.assign(low, select(inside, minimum(low, keys), low));
      builder_.assign(high, select(inside, maximum(high, keys), high));
    });
    lowest_ = context_.across_lanes(Op::minimum, low);
    highest_ = context_.across_lanes(Op::maximum, high);
    if (kept_ != length_) highest_ = builder_.let(minimum(highest_, bound()));
  }

  /// The keys are dealt to at least `kept` groups, so that many do not exceed the largest of the
  /// groups' minima. About kept * ln(kept) keys then pass.
  Expr bound() {
    const Expr step = ir::ceil_div(kept_, lanes_) * lanes_;
    Expr worst = start_of(Op::maximum);
    const auto column = [&](const Expr& begin) {
      const Expr best = start_of(Op::minimum);
      const auto take = [&](const Expr& first) {
        builder_.assign(best, minimum(best, load(second_list_ + first, lanes_)));
      };
      builder_.loop(begin, length_ / lanes_ * lanes_, take, maximum(step, lanes_), 1);
      builder_.assign(worst, maximum(worst, best));
    };
    builder_.loop(0, step, column, lanes_, 1);
    while (worst->lanes > 2 && worst->lanes / 2 >= kept_->high)
      worst = context_.halved(Op::minimum, worst);
    return context_.across_lanes(Op::maximum, worst);
  }

  /// Fills the first list with the candidates, and returns how many there are.
  Expr collect() {
    const bool takes_all = kept_ == length_;
    const Expr found = builder_.variable(Expr(0));
    const auto consider = [&](const Expr& first, const Expr& number, const Expr& last_key) {
      in_batches(number, [&](const Exprs& steps) {
        const Exprs keys =
            each(steps, [&](const Expr& i) { return load(second_list_ + first + i); });
        for (int i = 0; i < count(steps); ++i) {
          const Expr place = first + steps[i];
          const Expr at = builder_.let(first_list_ + (takes_all ? place : found) * item_size);
          builder_.store(scratch_, at, keys[i]);
          builder_.store(scratch_, at + 1, cast(place, type_));
          if (!takes_all) builder_.assign(found, found + cast(less_equal(keys[i], last_key), i64));
        }
      });
    };
    const int block = 2 * lanes_;
    const Expr blocks_end = takes_all ? 0 : length_ / block * block;
    const Expr below =
        builder_.let(maximum(highest_, ir::identity(Op::maximum, type_) + ir::number(type_, 1)) -
                     ir::number(type_, 1));
    const auto consider_block = [&](const Expr& first) {
      const Expr at = second_list_ + first;
      const Expr best =
          context_.across_lanes(Op::minimum, minimum(load(at, lanes_), load(at + lanes_, lanes_)));
      // Once there are enough, a later key that ties with the bound cannot be wanted.
      const Expr last_key = builder_.let(select(less(found, kept_), highest_, below));
      builder_.branch(less_equal(best, last_key), [&] { consider(first, block, last_key); });
    };
    builder_.loop(0, blocks_end, consider_block, block, 1);
    consider(blocks_end, length_ - blocks_end, highest_);
    return takes_all ? length_ : builder_.let(minimum(maximum(found, 0), length_));
  }

  /// Returns the list that has the sorted positions.
  Expr sort(const Expr& items) {
    const Expr list = builder_.variable(first_list_);
    builder_.branch(
        less_equal(items, most_counted),
        [&] {
          sort_by_counting(items);
          builder_.assign(list, second_list_);
        },
        [&] { sort_by_digits(items, list); });
    return builder_.let(list);
  }

  void sort_by_counting(const Expr& items) {
    const auto rank = [&](const Expr& first) {
      const Expr own = builder_.let(fields(first_list_, first, 0));
      const Expr places =
          builder_.let(context_.access.vectorize(cast(first + context_.lane(), type_), lanes_));
      const Expr before = builder_.variable(ir::splat(ir::number(type_, 0), lanes_));
      const auto compare = [&](const Expr& place) {
        const Expr other = builder_.let(load(first_list_ + place * item_size));
        const Expr precedes =
            less(other, own) | (equal(other, own) & less(cast(place, type_), places));
        builder_.assign(before, before + cast(precedes, type_));
      };
      builder_.loop(0, items, compare, 1, 1);
      builder_.store(counters_, first, cast(before, u32));
    };
    builder_.loop(0, items, rank, lanes_, 1);
    in_batches(items, [&](const Exprs& places) {
      const Exprs ranks = each(places, [&](const Expr& i) { return builder_.load(counters_, i); });
      const Exprs positions =
          each(places, [&](const Expr& i) { return load(first_list_ + i * item_size + 1); });
      for (int i = 0; i < count(places); ++i)
        builder_.store(scratch_, second_list_ + cast(ranks[i], i64) * item_size + 1, positions[i]);
    });
  }

  /// The digits are those of a key's distance from the lowest, so leading zeros cost no pass.
  void sort_by_digits(const Expr& items, const Expr& list) {
    const DType word = unsigned_type(size_of(type_));
    const Expr width = builder_.let(select(less(items, 1 << wide_digit), narrow_digit, wide_digit));
    const Expr digits =
        builder_.let(select(less(items, 1 << wide_digit), 1 << narrow_digit, 1 << wide_digit));
    const Expr mask = builder_.let(cast(digits - 1, word));
    const auto pass = [&](const Expr& shift) {
      const auto leading = [&](const Expr& key) {
        return ir::apply(Op::shift_right, {cast(key - lowest_, word), cast(shift, word)});
      };
      builder_.branch(less(ir::number(word, 0), leading(highest_)), [&] {
        const Expr from = builder_.let(list), to = builder_.let(first_list_ + second_list_ - from);
        // Returns the counters of the items' digits, and adds 1 to each.
        const auto count_items = [&](const Exprs& places) {
          const auto digit_of = [&](const Expr& i) {
            return cast(leading(load(from + i * item_size)) & mask, i64);
          };
          return each(each(places, digit_of), [&](const Expr& digit) {
            Expr before = builder_.let(builder_.load(counters_, digit));
            builder_.store(counters_, digit, before + ir::number(u32, 1));
            return before;
          });
        };
        const Expr zeros = ir::splat(ir::number(u32, 0), lanes_);
        builder_.loop(
            0, digits, [&](const Expr& d) { builder_.store(counters_, d, zeros); }, lanes_, 1);
        in_batches(items, count_items);
        const Expr total = builder_.variable(ir::number(u32, 0));
        const auto start_digit = [&](const Expr& digit) {
          const Expr number = builder_.let(builder_.load(counters_, digit));
          builder_.store(counters_, digit, total);
          builder_.assign(total, total + number);
        };
        builder_.loop(0, digits, start_digit, 1, 1);
        in_batches(items, [&](const Exprs& places) {
          const Exprs moved =
              each(places, [&](const Expr& i) { return load(from + i * item_size, item_size); });
          const Exprs ranks = count_items(places);
          for (int i = 0; i < count(places); ++i)
            builder_.store(scratch_, to + cast(ranks[i], i64) * item_size, moved[i]);
        });
        builder_.assign(list, to);
      });
    };
    builder_.loop(0, 8 * size_of(type_), pass, width, 1);
  }

  void write_results(const ir::Bindings& row, const Expr& list) {
    const std::vector<ir::Store> stores(kernel_.stores.begin(), kernel_.stores.end() - 1);
    context_.for_vectors(0, kept_, [&](const Expr& first, const Expr& valid) {
      Point point{row, lanes_, valid};
      if (kernel_.inner.empty()) {
        point = {row};
      } else {
        point.bindings[kernel_.inner[0]] = first + context_.lane();
      }
      point.bindings[ir::Sort::position()] =
          builder_.let(cast(point.lanes == 1 ? load(list + 1) : fields(list, first, 1), u32));
      context_.access.store(stores, point);
    });
  }

  Context& context_;
  Builder& builder_;
  const ir::Kernel& kernel_;
  const ir::Sort& sort_;
  DType type_;
  Expr length_, kept_;
  int lanes_;
  int scratch_, counters_;
  Expr first_list_, second_list_;  ///< offsets in the scratch memory
  Expr lowest_, highest_;          ///< of the candidates' keys
};

}  // namespace

void schedule_sorts(ir::Program& program, const Target& target) {
  constexpr int64_t keys_per_task = 1024;
  for (ir::Kernel& kernel : program.kernels) {
    if (!kernel.sort) continue;
    const Expr rows = size_of(kernel.outer), length = kernel.sort->place->extent;
    const Expr tasks =
        minimum(minimum(rows, target.cores), ir::ceil_div(rows * length, keys_per_task));
    const DType type = kernel.sort->key->dtype;
    const int buffer =
        program.add_buffer(type, {tasks, item_lists, (length + spare_items) * item_size});
    program.buffers[buffer].scratch = true;
    kernel.stores.push_back({buffer, {0, 0, 0}, ir::number(type, 0)});
  }
}

void sort_skeleton(Context& context) { SortSkeleton(context).emit(); }

}  // namespace frit::schedule::cpu
