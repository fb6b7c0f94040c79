// A merge sort. A block sorts a tile of a row, or several short rows, in shared memory. Then each
// launch merges pairs of runs, and keeps of each only as many keys as are wanted in the end.
// All merging is in shared memory: a thread finds where its few results begin in both runs, and
// takes them in turn.
#include <algorithm>
#include <bit>

#include "schedule/common/axis_lists.hpp"
#include "schedule/gpu/block.hpp"
#include "schedule/gpu/scheduling.hpp"
#include "schedule/gpu/skeletons.hpp"

namespace frit::schedule::gpu {
namespace {

using ir::Expr;
using ir::Exprs;
using ir::Op;

int sort_tile(const Target& target) { return target.shared_bytes >= 32768 ? 2048 : 1024; }

Expr word(int64_t number) { return ir::number(i32, static_cast<double>(number)); }
Expr power_of_two(const Expr& exponent) {
  return ir::apply(Op::shift_left, {word(1), cast(exponent, i32)});
}

int exponent_of(int64_t power) { return std::countr_zero(static_cast<std::uint64_t>(power)); }

/// The places [first, first + size) of sorted keys, in i32.
struct Run {
  Expr first, size;
};

/// A thread's keys, and the positions that they had before all sorting.
struct Items {
  Exprs keys, origins;
};

/// Items in shared memory. Their number is a power of two.
class Tile {
 public:
  Tile(Block& block, DType key_type, int slots)
      : block_(block),
        slots_(slots),
        keys_(block.allocate(ir::Space::shared, key_type, slots)),
        origins_(block.allocate(ir::Space::shared, u32, slots)) {}

  [[nodiscard]] Expr key(const Expr& slot) const { return block_.load(keys_, bounded(slot)); }
  [[nodiscard]] Expr origin(const Expr& slot) const { return block_.load(origins_, bounded(slot)); }
  void put(const Expr& slot, const Expr& key, const Expr& origin) {
    block_.store(keys_, slot, key);
    block_.store(origins_, slot, origin);
  }
  /// Puts the adjacent items of each thread, for all to read.
  void publish(const Items& items) {
    const int each = count(items.keys), lanes = std::min(each, 4);
    const auto vector = [&](const Exprs& list, int first) {
      return ir::make_vector({list.begin() + first, list.begin() + first + lanes});
    };
    for (int i = 0; i < each; i += lanes)
      put(block_.thread() * each + i, vector(items.keys, i), vector(items.origins, i));
    block_.barrier();
  }
  /// Runs a kernel's stores for the item in `slot`.
  void store(const ir::Kernel& kernel, Point point, const Expr& slot) {
    point.bindings[ir::Sort::position()] = block_.let(origin(slot));
    point.bindings[kernel.sort.value().sorted_key()] = block_.let(key(slot));
    block_.access().store(kernel.stores, point);
  }

  /// `wanted` items of the merge of two runs, from the `skipped`-th on. The shorter run has fewer
  /// than 2^steps keys. Results past the ends of both mean nothing.
  Items merge(const Run& early, const Run& late, const Expr& skipped, int wanted,
              const Expr& steps) {
    const Expr beyond = block_.let(late.first + skipped);
    const Expr most = block_.let(early.first + minimum(skipped, early.size));
    const Expr found = block_.variable(early.first + maximum(skipped - late.size, word(0)));
    const Expr sum = block_.let(beyond + early.first);
    const auto bisect = [&](const Expr& number) {
      const Expr further = block_.let(found + power_of_two(maximum(steps - 1 - number, 0)));
      const Expr fits = less_equal(key(further - word(1)), key(sum - further));
      block_.assign(found, select(less_equal(further, most) & fits, further, found));
    };
    block_.loop(0, steps, bisect, 1, 1);

    const Expr early_end = block_.let(early.first + early.size);
    const Expr late_end = block_.let(late.first + late.size);
    Expr a = block_.let(found), b = block_.let(sum - found);
    Expr a_key = block_.let(key(a)), b_key = block_.let(key(b));
    for (Items items;;) {
      const Expr is_late =
          block_.let(less(b, late_end) & (less_equal(early_end, a) | less(b_key, a_key)));
      const Expr taken = block_.let(select(is_late, b, a));
      items.keys.push_back(block_.let(select(is_late, b_key, a_key)));
      items.origins.push_back(block_.let(origin(taken)));
      if (count(items.keys) == wanted) return items;
      const Expr next = block_.let(taken + word(1)), next_key = block_.let(key(next));
      a = block_.let(select(is_late, a, next));
      b = block_.let(select(is_late, next, b));
      a_key = block_.let(select(is_late, a_key, next_key));
      b_key = block_.let(select(is_late, next_key, b_key));
    }
  }

 private:
  [[nodiscard]] Expr bounded(const Expr& slot) const {
    return slot->dtype == i64 ? slot : minimum(maximum(cast(slot, i64), 0), slots_ - 1);
  }

  Block& block_;
  int slots_, keys_, origins_;
};

/// Sorts each `span` adjacent keys in registers. Only neighbours swap, which keeps ties in order.
void sort_neighbours(Block& block, Items& own, int span) {
  for (int round = 0; round < span; ++round) {
    for (int i = round % 2; i + 1 < count(own.keys); i += 2) {
      if ((i + 1) % span == 0) continue;
      const Expr swaps = block.let(less(own.keys[i + 1], own.keys[i]));
      for (Exprs* list : {&own.keys, &own.origins}) {
        const Expr first = (*list)[i], second = (*list)[i + 1];
        (*list)[i] = block.let(select(swaps, second, first));
        (*list)[i + 1] = block.let(select(swaps, first, second));
      }
    }
  }
}

ir::Function sort_tiles(const ir::LocalKernel& local, const Target& target) {
  const ir::Kernel kernel = flatten_accesses(local.kernel, local.buffers);
  const ir::Sort& sort = kernel.sort.value();
  const Expr& length = sort.place->extent;
  const auto span = static_cast<int>(
      std::bit_ceil<std::uint64_t>(std::min<int64_t>(length->high, sort_tile(target))));
  const int slots = std::max(span, 256);
  const int threads = std::min({std::max(slots / 4, 128), 512, target.block_threads});
  const Expr spans = maximum(ir::ceil_div(length, span), 1);

  Block block(local, target, threads);
  Tile tile(block, sort.key->dtype, slots);
  const Expr first =
      block.block_index(ir::ceil_div(size_of(kernel.outer) * spans, slots / span)) * (slots / span);
  const auto for_slots = [&](int number, const Builder::Body& body) {
    block.loop(0, number / threads, [&](const Expr& i) { body(i * threads + block.thread()); });
  };
  const auto point_of = [&](const Expr& slot, const Exprs& axis) {
    const Expr group = first + slot / span;
    return advance(advance({}, kernel.outer, group / spans), axis,
                   group % spans * span + slot % span);
  };
  block.await_launches();
  for_slots(slots, [&](const Expr& slot) {
    const Point point = point_of(slot, {sort.place});
    tile.put(slot,
             select(point.valid, block.access().value(sort.key, point),
                    ir::identity(Op::minimum, sort.key->dtype)),
             cast((first + slot / span) % spans * span + slot % span, u32));
  });
  block.barrier();
  const int each = slots / threads;
  const Expr own = block.thread() * each;
  Items few;
  for (int i = 0; i < each; ++i) {
    few.keys.push_back(block.let(tile.key(own + i)));
    few.origins.push_back(block.let(tile.origin(own + i)));
  }
  sort_neighbours(block, few, std::min(each, span));
  tile.publish(few);
  const auto merge_level = [&](const Expr& level) {
    const Expr run = block.let(power_of_two(level));
    const Expr skipped = block.let(cast(own, i32) & (run - word(1) + run));
    const Expr start = block.let(cast(own, i32) - skipped);
    const Items merged = tile.merge({start, run}, {start + run, run}, skipped, each, level + 1);
    block.barrier();
    tile.publish(merged);
  };
  if (span > each) block.loop(exponent_of(each), exponent_of(span), merge_level, 1, 1);
  for_slots(slots,
            [&](const Expr& slot) { tile.store(kernel, point_of(slot, kernel.inner), slot); });
  return block.finish("sort");
}

/// How many of the first `skipped` keys of a merge come from the early run. A warp tries as many
/// numbers at once as it has threads. The runs have fewer than 2^bits keys.
Expr split_merge(Block& block, const Run& early, const Run& late, const Expr& skipped,
                 const Expr& bits,
                 const std::function<Expr(const Expr& place, const Expr& valid)>& key_at) {
  const int bits_at_once = exponent_of(warp_size);
  const Expr most = block.let(minimum(skipped, early.size));
  const Expr taken = block.variable(maximum(skipped - late.size, word(0)));
  const Expr gaps = cast(block.thread() % warp_size + 1, i32);
  const auto narrow = [&](const Expr& round) {
    const Expr shift = block.let(cast(maximum(bits - (round + 1) * bits_at_once, 0), i32));
    const Expr exists =
        block.let(less_equal(gaps, ir::apply(Op::shift_right, {most - taken, shift})));
    const Expr further =
        block.let(taken + ir::apply(Op::shift_left, {select(exists, gaps, word(0)), shift}));
    const Expr fits = less_equal(key_at(early.first + further - word(1), exists),
                                 key_at(late.first + (skipped - further), exists));
    const Expr passed = block.combine_in_warp(Op::add, cast(exists & fits, i32), 1, warp_size);
    block.assign(taken, taken + ir::apply(Op::shift_left, {passed, shift}));
  };
  block.loop(0, ir::ceil_div(bits, bits_at_once), narrow, 1, 1);
  return block.let(taken);
}

/// A block finds the keys that make a piece of the result, and merges those in shared memory.
ir::Function merge_runs(const ir::LocalKernel& local, const Target& target) {
  constexpr int threads = 128, keys_per_core = 4096;
  const ir::Kernel kernel = flatten_accesses(local.kernel, local.buffers);
  const ir::Sort& sort = kernel.sort.value();
  const Expr& rank = kernel.inner[0];
  const bool is_large =
      (size_of(kernel.outer) * rank->extent)->typical >= int64_t{target.cores} * keys_per_core;
  const int each = is_large ? 8 : 4, slots = threads * each;
  const Expr pieces = maximum(ir::ceil_div(rank->extent, slots), 1);

  Block block(local, target, threads);
  Tile tile(block, sort.key->dtype, slots);
  const int splits = block.allocate(ir::Space::shared, i32, 2);
  const Expr index = block.block_index(size_of(kernel.outer) * pieces);
  const Point row{advance({}, kernel.outer, block.let(index / pieces)).bindings};
  const auto at = [&](const Expr& expr, const Expr& place, const Expr& valid) {
    Point point{row.bindings, 1, valid};
    point.bindings[sort.place] =
        block.let(minimum(maximum(cast(place, i64), 0), maximum(sort.place->extent, 1) - 1));
    return block.access().value(expr, point);
  };
  block.await_launches();
  const Expr level = block.let(block.access().value(sort.level, {}));
  const Expr run = block.let(power_of_two(level)), kept = block.let(cast(sort.kept, i32));
  const Expr piece = block.let(index % pieces), first = block.let(cast(piece * slots, i32));
  const Expr end = block.let(cast(sort.place->extent, i32));
  const Expr skipped = block.let(first & (run - word(1) + run)), start = block.let(first - skipped);
  block.branch(less(first, end) & less(skipped, kept), [&] {
    const auto run_from = [&](const Expr& place) {
      return Run{block.let(place), block.let(minimum(end - place, minimum(run, kept)))};
    };
    const Run early = run_from(start), late = run_from(start + minimum(run, end - start));
    const Expr size = block.let(minimum(early.size + late.size - skipped, word(slots)));
    const Expr side = block.thread() / warp_size % 2;
    const int bits = std::max<int>(std::bit_width<std::uint64_t>(sort.kept->high), 1);
    const Expr split = split_merge(
        block, early, late, block.let(skipped + select(equal(side, 1), size, word(0))),
        block.let(minimum(maximum(cast(level, i64), 0) + 1, bits)),
        [&](const Expr& place, const Expr& valid) { return at(sort.key, place, valid); });
    block.store(splits, side, split, equal(block.thread(), side * warp_size));
    block.barrier();
    const Expr before = block.let(block.load(splits, 0));
    const Expr from_early = block.let(block.load(splits, 1) - before);
    Items loaded;
    for (int slot = 0; slot < slots; slot += threads) {
      const Expr own = cast(block.thread() + slot, i32);
      const Expr place = block.let(select(less(own, from_early), early.first + before + own,
                                          late.first + (skipped - before) + (own - from_early)));
      loaded.keys.push_back(block.let(at(sort.key, place, less(own, size))));
      loaded.origins.push_back(block.let(at(sort.origin, place, less(own, size))));
    }
    for (int i = 0; i < each; ++i)
      tile.put(block.thread() + i * threads, loaded.keys[i], loaded.origins[i]);
    block.barrier();
    const Items merged = tile.merge(
        {word(0), from_early}, {from_early, block.let(size - from_early)},
        block.let(minimum(cast(block.thread() * each, i32), size)), each, exponent_of(slots));
    block.barrier();
    tile.publish(merged);
    for (int slot = 0; slot < slots; slot += threads) {
      const Expr own = block.thread() + slot;
      tile.store(kernel, advance(row, {rank}, piece * slots + own), own);
    }
  });
  return block.finish("merge");
}

}  // namespace

void split_sorts(ir::Program& program, const Target& target) {
  const int64_t tile = sort_tile(target);
  passes::replace_kernels(program, [&](ir::Kernel kernel, std::vector<ir::Kernel>& kernels) {
    if (!kernel.sort || kernel.sort->place->extent->high <= tile)
      return kernels.push_back(std::move(kernel));
    ir::Sort sort = *kernel.sort;
    const Expr kept = size_of(kernel.inner), length = sort.place->extent;
    const Expr rank = ir::axis(kernel.free_axis(), length);
    const Exprs from = joined(kernel.outer, {sort.place}), to = joined(kernel.outer, {rank});
    int positions = 0;
    // Returns the buffer of the keys.
    const auto add_stage = [&](const Expr& valid) {
      const int keys = program.add_buffer(sort.key->dtype, ir::extents_of(to));
      positions = program.add_buffer(u32, ir::extents_of(to));
      kernels.push_back({.pattern = ir::Pattern::sort,
                         .outer = kernel.outer,
                         .inner = {rank},
                         .sort = sort,
                         .stores = {{keys, to, sort.sorted_key(), valid},
                                    {positions, to, ir::Sort::position(), valid}},
                         .origins = kernel.origins});
      return keys;
    };
    int keys = add_stage(less(rank % tile, kept));
    sort.kept = kept;
    for (int64_t run = tile; run < std::min(length->high, ir::longest_sort); run *= 2) {
      // The level is in memory, so that all merges have the same code.
      const Expr level = ir::number(i32, exponent_of(run));
      sort.level = ir::load(ir::materialize(program, kernels, {}, level, i32), i32, {});
      sort.key = ir::load(keys, sort.key->dtype, from);
      sort.origin = ir::load(positions, u32, from);
      keys = add_stage(ir::truth(true));
    }
    const Exprs place = joined(kernel.outer, {position_of(kernel.inner)});
    const ir::Bindings results{{ir::Sort::position(), ir::load(positions, u32, place)},
                               {sort.sorted_key(), ir::load(keys, sort.key->dtype, place)}};
    const ir::Kernel map{.outer = joined(kernel.outer, kernel.inner),
                         .stores = kernel.stores,
                         .origins = kernel.origins};
    kernels.push_back(
        map.transformed([&](const Expr& expr) { return ir::substitute(expr, results); }));
  });
}

ir::Function lower_sort(const ir::LocalKernel& local, const Target& target) {
  return (local.kernel.sort.value().level ? merge_runs : sort_tiles)(local, target);
}

}  // namespace frit::schedule::gpu
