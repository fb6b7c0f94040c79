// A few items are sorted by counting the keys before each, and more by an LSD radix sort. Of long
// keys that first takes only the leading digits, which mostly leave few items out of place.
#include "schedule/cpu/item_lists.hpp"

namespace frit::schedule::cpu {

using ir::Expr;
using ir::Exprs;
using ir::Op;

namespace {

constexpr int most_counted = 64;
/// A wider digit saves passes, as long as it has only a few counters for each key.
constexpr int narrowest_digit = 8, widest_digit = 12;

Expr shifted_down(const Expr& word, const Expr& bits) {
  return ir::apply(Op::shift_right, {word, cast(bits, word->dtype)});
}

}  // namespace

Expr bit_length(const Expr& word) {
  Expr rest = word, length = 0;
  for (int step = 4 * static_cast<int>(size_of(word->dtype)); step > 0; step /= 2) {
    const Expr upper = shifted_down(rest, step), has_upper = cast(upper, boolean);
    length = length + select(has_upper, step, 0);
    rest = select(has_upper, upper, rest);
  }
  return length + select(cast(rest, boolean), 1, 0);
}

ir::Store add_item_lists(ir::Program& program, DType dtype, const Expr& number, const Expr& items) {
  const int buffer = program.add_buffer(dtype, {number, 2, items * item_size});
  program.buffers[buffer].scratch = true;
  return {buffer, {0, 0, 0}, ir::number(dtype, 0)};
}

ItemLists::ItemLists(Context& context, int memory)
    : context_(context),
      builder_(context.builder),
      memory_(memory),
      counters_(builder_.allocate(ir::Space::shared, u32, 1 << widest_digit)),
      type_(context.buffers[memory].dtype),
      lanes_(context.lanes) {}

Expr ItemLists::load(const Expr& offset, int lanes) const {
  return builder_.load(memory_, offset, lanes);
}

Expr ItemLists::fields(const Expr& list, const Expr& first, int field) const {
  return context_.access.vectorize(load(list + (first + context_.lane()) * item_size + field),
                                   lanes_);
}

void ItemLists::in_batches(const Expr& end, const std::function<void(const Exprs&)>& body) {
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

Exprs ItemLists::each(Exprs exprs, const ir::Rule& change) {
  for (Expr& expr : exprs) expr = builder_.let(change(expr));
  return exprs;
}

void ItemLists::deal(const Pass& pass) {
  // Returns the counters of the items' digits, and adds 1 to each.
  const auto count_items = [&](const Exprs& places) {
    return each(each(places, pass.digit), [&](const Expr& digit) {
      Expr before = builder_.let(builder_.load(counters_, digit));
      builder_.store(counters_, digit, before + ir::number(u32, 1));
      return before;
    });
  };
  const Expr zeros = ir::splat(ir::number(u32, 0), lanes_);
  builder_.loop(
      0, pass.digits, [&](const Expr& d) { builder_.store(counters_, d, zeros); }, lanes_, 1);
  in_batches(pass.items, count_items);

  const Expr total = builder_.variable(zeros);
  const auto start_digits = [&](const Expr& first) {
    const Expr numbers = builder_.let(builder_.load(counters_, first, lanes_));
    const Expr sums = context_.running(Op::add, numbers);
    builder_.store(counters_, first, total + (sums - numbers));
    builder_.assign(total, total + ir::shuffle(sums, sums, std::vector<int>(lanes_, lanes_ - 1)));
  };
  builder_.loop(0, pass.digits, start_digits, lanes_, 1);

  in_batches(pass.items, [&](const Exprs& places) {
    const Exprs moved = each(places, pass.item), ranks = count_items(places);
    for (int i = 0; i < count(places); ++i)
      builder_.store(memory_, pass.to + cast(ranks[i], i64) * item_size, moved[i]);
  });
}

Expr ItemLists::ends(const Expr& first_digit, int lanes) const {
  return builder_.load(counters_, first_digit, lanes);
}

Expr ItemLists::sort(const Expr& list, const Expr& spare, const Expr& items, const Range& range) {
  const Expr sorted = builder_.variable(list);
  builder_.branch(
      less_equal(items, most_counted),
      [&] {
        sort_by_counting(list, spare, items);
        builder_.assign(sorted, spare);
      },
      [&] { sort_by_digits(sorted, list + spare, items, range); });
  return builder_.let(sorted);
}

void ItemLists::sort_by_counting(const Expr& from, const Expr& to, const Expr& items) {
  const auto rank = [&](const Expr& first) {
    const Expr own = builder_.let(fields(from, first, 0));
    const Expr places =
        builder_.let(context_.access.vectorize(cast(first + context_.lane(), type_), lanes_));
    const Expr before = builder_.variable(ir::splat(ir::number(type_, 0), lanes_));
    const auto compare = [&](const Expr& place) {
      const Expr other = builder_.let(load(from + place * item_size));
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
        each(places, [&](const Expr& i) { return load(from + i * item_size + 1); });
    for (int i = 0; i < count(places); ++i)
      builder_.store(memory_, to + cast(ranks[i], i64) * item_size + 1, positions[i]);
  });
}

/// `list` is a variable, and `both` the sum of the two lists. The digits are those of a key's
/// distance from the lowest, so leading zeros cost no pass.
void ItemLists::sort_by_digits(const Expr& list, const Expr& both, const Expr& items,
                               const Range& range) {
  const DType word = unsigned_type(size_of(type_));
  const auto distance = [&](const Expr& key) { return cast(key - range.lowest, word); };
  const Expr end_bit = builder_.let(bit_length(distance(range.highest)));
  const Expr item_bits = builder_.let(bit_length(cast(items, u32)));
  const Expr widest = builder_.let(minimum(maximum(item_bits + 1, narrowest_digit), widest_digit));
  const auto sort_from = [&](const Expr& first_bit) {
    const Expr bits = builder_.let(maximum(end_bit - first_bit, 1));
    const Expr width = builder_.let(
        minimum(maximum(ir::ceil_div(bits, maximum(ir::ceil_div(bits, widest), 1)), 1), widest));
    const Expr digits = builder_.let(ir::apply(Op::shift_left, {Expr(1), width}));
    const Expr mask = builder_.let(cast(digits - 1, word));
    const auto pass = [&](const Expr& shift) {
      const Expr from = builder_.let(list), to = builder_.let(both - from);
      deal({items, digits, to,
            [&](const Expr& i) {
              return cast(shifted_down(distance(load(from + i * item_size)), shift) & mask, i64);
            },
            [&](const Expr& i) { return load(from + i * item_size, item_size); }});
      builder_.assign(list, to);
    };
    builder_.loop(first_bit, end_bit, pass, width, 1);
  };
  if (size_of(type_) < sizeof(int64_t)) return sort_from(range.first_bit);

  // These bits give each key room, and leave some for the exponent of a float.
  constexpr int further_bits = 11;
  const Expr leading = ir::ceil_div(item_bits + further_bits, widest) * widest;
  const Expr first_bit = builder_.variable(select(less(leading + widest, end_bit - range.first_bit),
                                                  end_bit - leading, range.first_bit));
  const Expr is_sorted = builder_.variable(ir::truth(false));
  const auto attempt = [&](const Expr& /*number*/) {
    builder_.branch(~is_sorted, [&] {
      const Expr from = builder_.let(minimum(maximum(first_bit, 0), 8 * sizeof(int64_t)));
      sort_from(from);
      builder_.assign(is_sorted, equal(from, range.first_bit));
      builder_.branch(~is_sorted, [&] {
        builder_.assign(is_sorted, insert_strays(builder_.let(list), items));
      });
      builder_.assign(first_bit, range.first_bit);
    });
  };
  builder_.loop(0, 2, attempt, 1, 1);
}

/// An insertion sort that gives up once it has to move many items, or one far. Equal keys keep
/// their order even then. Returns whether the list is sorted.
Expr ItemLists::insert_strays(const Expr& list, const Expr& items) {
  constexpr int farthest = 12, items_per_stray = 6;
  const auto key = [&](const Expr& place) { return load(list + place * item_size); };
  const Expr allowed = builder_.variable(items / items_per_stray);
  const auto insert = [&](const Expr& place) {
    const Expr own = builder_.let(key(place));
    builder_.branch(less(own, key(place - 1)) & less(0, allowed), [&] {
      const Expr item = builder_.let(load(list + place * item_size, item_size));
      const Expr larger = builder_.variable(Expr(0));
      const auto compare = [&](const Expr& other) {
        builder_.assign(larger, larger + cast(less(own, key(other)), i64));
      };
      builder_.loop(maximum(place - farthest, 0), place, compare, 1, 1);
      const Expr steps = builder_.let(minimum(maximum(larger, 0), farthest));
      const auto move_up = [&](const Expr& step) {
        const Expr at = list + (place - step) * item_size;
        builder_.store(memory_, at, load(at - item_size, item_size));
      };
      builder_.loop(0, steps, move_up, 1, 1);
      builder_.store(memory_, list + (place - steps) * item_size, item);
      builder_.assign(allowed, select(less(steps, farthest), allowed - 1, 0));
    });
  };
  builder_.loop(1, items, insert, 1, 1);
  return builder_.let(less(0, allowed));
}

void ItemLists::write_results(const ir::Bindings& row, const Expr& list, const Expr& start,
                              const Expr& number) {
  const ir::Kernel& kernel = context_.kernel;
  const std::vector<ir::Store> stores(kernel.stores.begin(), kernel.stores.end() - 1);
  context_.for_vectors(0, number, [&](const Expr& first, const Expr& valid) {
    Point point{row, lanes_, valid};
    if (kernel.inner.empty()) {
      point = {row};
    } else {
      point.bindings[kernel.inner[0]] = start + first + context_.lane();
    }
    point.bindings[ir::Sort::position()] =
        builder_.let(cast(point.lanes == 1 ? load(list + 1) : fields(list, first, 1), u32));
    context_.access.store(stores, point);
  });
}

}  // namespace frit::schedule::cpu
