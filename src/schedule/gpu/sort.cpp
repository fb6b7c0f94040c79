// A merge sort. A block sorts a tile of a row, or several short rows, in shared memory. Then each
// launch merges pairs of runs, and keeps of each only as many keys as are wanted in the end.
// In a merge each key finds its own place, by counting the keys of the other run that precede it.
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

/// A key's search in the run that its own is merged with. Places are i32.
struct Search {
  Expr key;
  Expr is_later;  ///< whether it goes after equal keys
  Expr first;     ///< of the other run
  Expr keys;      ///< that the other run has
  Expr place;     ///< where the key goes if none of them precedes it
  Expr passed;    ///< a variable: the keys that are known to precede it
};

Search start_search(Block& block, const Expr& key, const Expr& place, const Expr& run) {
  const Expr other = ir::apply(Op::bit_xor, {place, run});
  return {.key = block.let(key),
          .is_later = block.let(less(other, place)),
          .first = block.let(other & -run),
          .keys = run,
          .place = block.let(minimum(place, other)),
          .passed = block.variable(word(0))};
}

/// Bisects runs of fewer than 2^steps keys. The searches go in step, so that their loads overlap.
void bisect(Block& block, const std::vector<Search>& searches, const Expr& steps,
            const std::function<Expr(int search, const Expr& place, const Expr& valid)>& key_at) {
  const auto step = [&](const Expr& number) {
    const Expr gap = block.let(power_of_two(maximum(steps - 1 - number, 0)));
    for (int i = 0; i < count(searches); ++i) {
      const Search& search = searches[i];
      const Expr further = block.let(search.passed + gap);
      const Expr exists = block.let(less_equal(further, search.keys));
      const Expr other = block.let(key_at(i, search.first + further - word(1), exists));
      const Expr precedes = less(other, search.key) | (search.is_later & equal(other, search.key));
      block.assign(search.passed, select(exists & precedes, further, search.passed));
    }
  };
  block.loop(0, steps, step, 1, 1);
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
  const int keys = block.allocate(ir::Space::shared, sort.key->dtype, slots);
  const int places = block.allocate(ir::Space::shared, u32, slots);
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
    block.store(keys, slot,
                select(point.valid, block.access().value(sort.key, point),
                       ir::identity(Op::minimum, sort.key->dtype)));
    block.store(places, slot, cast((first + slot / span) % spans * span + slot % span, u32));
  });
  block.barrier();
  const auto in_tile = [&](const Expr& place) {
    return minimum(maximum(cast(place, i64), 0), slots - 1);
  };
  const auto merge = [&](const Expr& level) {
    const Expr run = block.let(power_of_two(level));
    std::vector<Search> searches;
    Exprs origins;
    for (int slot = 0; slot < slots; slot += threads) {
      const Expr own = block.thread() + slot;
      searches.push_back(start_search(block, block.load(keys, own), cast(own, i32), run));
      origins.push_back(block.let(block.load(places, own)));
    }
    bisect(block, searches, level + 1,
           [&](int, const Expr& place, const Expr&) { return block.load(keys, in_tile(place)); });
    block.barrier();
    for (int i = 0; i < count(searches); ++i) {
      const Expr slot = block.let(in_tile(searches[i].place + searches[i].passed));
      block.store(keys, slot, searches[i].key);
      block.store(places, slot, origins[i]);
    }
    block.barrier();
  };
  block.loop(0, std::countr_zero(static_cast<unsigned>(span)), merge, 1, 1);
  for_slots(slots, [&](const Expr& slot) {
    Point point = point_of(slot, kernel.inner);
    point.bindings[ir::Sort::position()] = block.let(block.load(places, slot));
    point.bindings[sort.sorted_key()] = block.let(block.load(keys, slot));
    block.access().store(kernel.stores, point);
  });
  return block.finish("sort");
}

ir::Function merge_runs(const ir::LocalKernel& local, const Target& target) {
  constexpr int threads = 128, threads_per_core = 2048;
  const ir::Kernel kernel = flatten_accesses(local.kernel, local.buffers);
  const ir::Sort& sort = kernel.sort.value();
  const Expr length = maximum(sort.place->extent, 1), all = size_of(kernel.outer) * length;
  const int per_thread = all->typical > int64_t{target.cores} * threads_per_core ? 4 : 1;

  Block block(local, target, threads);
  const Expr first = block.block_index(ir::ceil_div(all, threads * per_thread)) * per_thread;
  std::vector<Point> rows;
  const auto at = [&](int row, const Expr& place, const Expr& valid) {
    Point point = rows[row];
    point.bindings[sort.place] = point.bindings[kernel.inner[0]] =
        block.let(minimum(maximum(cast(place, i64), 0), length - 1));
    point.valid = valid;
    return point;
  };
  const auto key_at = [&](int row, const Expr& place, const Expr& valid) {
    return block.access().value(sort.key, at(row, place, valid));
  };
  block.await_launches();
  const Expr level = block.let(block.access().value(sort.level, {}));
  const Expr run = block.let(power_of_two(level)), kept = block.let(cast(sort.kept, i32));
  const Expr end = block.let(cast(sort.place->extent, i32));
  std::vector<Search> searches;
  Exprs origins;
  for (int i = 0; i < per_thread; ++i) {
    const Expr number = block.let((first + i) * threads + block.thread());
    const Expr place = block.let(cast(number % length, i32));
    Point& row = rows.emplace_back(advance({}, kernel.outer, number / length));
    row.valid = block.let(row.valid & less(place, end) & less(place & (run - word(1)), kept));
    Search& search =
        searches.emplace_back(start_search(block, key_at(i, place, row.valid), place, run));
    search.keys =
        block.let(select(row.valid, minimum(end - search.first, minimum(run, kept)), word(0)));
    origins.push_back(block.let(block.access().value(sort.origin, at(i, place, row.valid))));
  }
  const int steps = std::bit_width(static_cast<std::uint64_t>(sort.kept->high));
  bisect(block, searches, block.let(minimum(maximum(cast(level, i64), 0) + 1, steps)), key_at);
  for (int i = 0; i < per_thread; ++i) {
    const Expr place = block.let(searches[i].place + searches[i].passed);
    Point point = at(i, place, rows[i].valid & less(place & (run - word(1) + run), kept));
    point.bindings[sort.sorted_key()] = searches[i].key;
    point.bindings[ir::Sort::position()] = origins[i];
    block.access().store(kernel.stores, point);
  }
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
      const Expr level = ir::number(i32, std::countr_zero(static_cast<std::uint64_t>(run)));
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
