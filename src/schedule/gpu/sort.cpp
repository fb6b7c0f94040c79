// A merge sort. A block sorts a tile of a row, or several short rows, in shared memory. Then each
// launch merges pairs of runs, and keeps of each only as many keys as are wanted in the end.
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

Expr power_of_two(const Expr& exponent) { return ir::apply(Op::shift_left, {1, exponent}); }

/// Batcher's bitonic network, in the form in which every comparison puts the smaller key first.
ir::Function sort_tiles(const ir::LocalKernel& local, const Target& target) {
  const ir::Kernel kernel = flatten_accesses(local.kernel, local.buffers);
  const ir::Sort& sort = kernel.sort.value();
  const Expr& length = sort.place->extent;
  const auto span = static_cast<int>(
      std::bit_ceil<std::uint64_t>(std::min<int64_t>(length->high, sort_tile(target))));
  const int slots = std::max(span, 256);
  const int threads = std::min({slots / 2, 512, target.block_threads});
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
  const auto compare = [&](const Expr& pair, const Expr& gap, const Expr& flipped) {
    const Expr low = block.let((pair * 2 - (pair & (gap - 1))) % slots);
    const Expr high = block.let(ir::apply(Op::bit_xor, {low, flipped}) % slots);
    const Expr a = block.let(block.load(keys, low)), b = block.let(block.load(keys, high));
    const Expr from = block.let(block.load(places, low)), to = block.let(block.load(places, high));
    block.branch(less(b, a) | (equal(a, b) & less(to, from)), [&] {
      block.store(keys, low, b);
      block.store(keys, high, a);
      block.store(places, low, to);
      block.store(places, high, from);
    });
  };
  const auto merge = [&](const Expr& stage) {
    const auto step = [&](const Expr& number) {
      const Expr gap =
          block.let(minimum(maximum(power_of_two(maximum(stage - number, 0)), 1), span));
      // The first step of a merge mirrors each pair of runs.
      const Expr flipped = block.let(select(equal(number, 0), gap * 2 - 1, gap));
      for_slots(slots / 2, [&](const Expr& pair) { compare(pair, gap, flipped); });
      block.barrier();
    };
    block.loop(0, stage + 1, step, 1, 1);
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

/// A thread makes a few adjacent results. It finds by bisection how many keys of each run come
/// before those (the merge path).
ir::Function merge_runs(const ir::LocalKernel& local, const Target& target) {
  constexpr int per_thread = 8, threads = 128;
  const ir::Kernel kernel = flatten_accesses(local.kernel, local.buffers);
  const ir::Sort& sort = kernel.sort.value();
  const Expr& length = sort.place->extent;
  const Expr chunks = maximum(ir::ceil_div(length, per_thread), 1);

  Block block(local, target, threads);
  const Expr number =
      block.let(block.block_index(ir::ceil_div(size_of(kernel.outer) * chunks, threads)) * threads +
                block.thread());
  const Point row = advance({}, kernel.outer, number / chunks);
  const auto small = [&](const Expr& index) { return block.let(cast(index, i32)); };
  const Expr zero = ir::number(i32, 0), one = ir::number(i32, 1);
  const auto at = [&](const Expr& place, const Expr& valid) {
    Point point = row;
    point.bindings[sort.place] = point.bindings[kernel.inner[0]] =
        block.let(minimum(maximum(cast(place, i64), 0), length - 1));
    point.valid = valid;
    return point;
  };
  const auto key_at = [&](const Expr& place, const Expr& valid) {
    return block.let(block.access().value(sort.key, at(place, valid)));
  };
  block.await_launches();
  const Expr level = block.let(block.access().value(sort.level, {}));
  const Expr run = block.let(ir::apply(Op::shift_left, {one, level})), kept = small(sort.kept);
  const Expr first = small(number % chunks * per_thread);
  const Expr rank = block.let(first & (run - one + run)), left = block.let(first - rank);
  const Expr rest = block.let(small(length) - left), most = minimum(run, kept);
  const Expr left_keys = block.let(minimum(rest, most));
  const Expr right_keys = block.let(maximum(minimum(rest - run, most), zero));
  const Expr right = block.let(left + minimum(run, rest));
  const Expr results = block.let(minimum(left_keys + right_keys, kept));
  block.branch(row.valid & less(rank, results), [&] {
    const Expr low = block.variable(maximum(rank - right_keys, zero));
    const Expr high = block.variable(minimum(rank, left_keys));
    const auto halve = [&](const Expr& /*step*/) {
      block.branch(less(low, high), [&] {
        const Expr middle = block.let(low + ir::apply(Op::shift_right, {high - low, one}));
        const Expr is_taken =
            block.let(less_equal(key_at(left + middle, ir::truth(true)),
                                 key_at(right + rank - middle - one, ir::truth(true))));
        block.assign(low, select(is_taken, middle + one, low));
        block.assign(high, select(is_taken, high, middle));
      });
    };
    const int steps = std::bit_width(static_cast<std::uint64_t>(sort.kept->high));
    block.loop(0, minimum(maximum(cast(level, i64), 0) + 1, steps), halve, 1, 1);
    block.loop(0, per_thread, [&](const Expr& step) {
      const Expr taken = block.let(low), others = block.let(rank + cast(step, i32) - taken);
      const Expr has_left = less(taken, left_keys), has_right = less(others, right_keys);
      const Expr a = key_at(left + taken, has_left), b = key_at(right + others, has_right);
      const Expr is_left = block.let(has_left & (~has_right | less_equal(a, b)));
      const Expr is_wanted = less(rank + cast(step, i32), results);
      Point point = at(first + cast(step, i32), is_wanted);
      point.bindings[sort.sorted_key()] = block.let(select(is_left, a, b));
      point.bindings[ir::Sort::position()] = block.let(block.access().value(
          sort.origin, at(select(is_left, left + taken, right + others), is_wanted)));
      block.access().store(kernel.stores, point);
      block.assign(low, taken + cast(is_left, i32));
    });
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
