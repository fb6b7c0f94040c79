#include "schedule/cpu/context.hpp"

#include <algorithm>
#include <numeric>

#include "passes/loop/elementary.hpp"
#include "passes/loop/vector_math.hpp"
#include "schedule/common/lane_picks.hpp"

namespace frit::schedule::cpu {

using ir::Expr;
using ir::Exprs;
using ir::Op;

namespace {

/// Leaves sines to the back end, which can branch around the reduction of huge angles.
Expr expand_but_sines(const Expr& expr) {
  return expr->op == Op::sin || expr->op == Op::cos ? expr : passes::expand_single(expr);
}

}  // namespace

Context::Context(const ir::LocalKernel& local, const Target& target)
    : target(target),
      buffers(local.buffers),
      kernel(flatten_accesses(local.kernel, local.buffers).transformed(passes::expand_logistics)),
      builder(local.buffers, local.kernel.writes(), false),
      access(builder,
             target.instruction_set == InstructionSet::portable ? passes::expand_single
                                                                : expand_but_sines,
             true),
      lanes(lane_count(local.kernel, target)),
      cores(target.cores) {}

void Context::for_vectors(const Expr& begin, const Expr& end,
                          const std::function<void(const Expr&, const Expr&)>& body) {
  const Expr rest = (end - begin) % lanes;
  builder.loop(
      begin, end - rest, [&](const Expr& first) { body(first, ir::truth(true)); }, lanes, 1);
  builder.branch(less(0, rest), [&] { body(end - rest, less(lane(), rest)); });
}

void Context::for_tasks(const Expr& tasks, const Builder::Body& body) {
  if (given.empty()) return body(builder.block_index(tasks));
  builder.loop(0, tasks, body, 1, 1);
}

void Context::for_share(const Expr& items, int64_t cycles, const Builder::Body& body) {
  // A task should outlast the microsecond that handing it to another core takes.
  constexpr int64_t shortest_task = 4000;
  constexpr int64_t tasks_per_core = 8;
  const int64_t fewest = ceil_div(shortest_task, std::max<int64_t>(cycles, 1));
  const int64_t most_tasks = cores == 1 ? 1 : tasks_per_core * cores;
  Expr tasks = maximum(minimum(items / fewest, most_tasks), 1);
  if (tasks.known() && tasks->low > cores) tasks = tasks / cores * cores;
  for_tasks(tasks, [&](const Expr& task) {
    builder.loop(task * items / tasks, minimum((task + 1) * items / tasks, items), body, 1, 1);
  });
}

ir::Bindings Context::bind_position(const Exprs& axes, const Expr& position) {
  ir::Bindings bindings = ir::bind(axes, ir::unflatten(position, ir::extents_of(axes)));
  bindings.insert(given.begin(), given.end());
  return bindings;
}

void Context::in_spans(const Expr& extent, const Exprs& totals, int64_t span,
                       const std::function<void(const Expr&, const Expr&)>& body) {
  if (totals.empty() || extent->typical == extent->high) return body(0, extent);
  builder.loop(
      0, extent,
      [&](const Expr& begin) {
        Exprs earlier;
        for (const Expr& total : totals) {
          earlier.push_back(builder.let(total));
          builder.assign(total, ir::number(total->dtype, 0));
        }
        body(begin, minimum(begin + span, extent));
        for (int t = 0; t < count(totals); ++t) builder.assign(totals[t], totals[t] + earlier[t]);
      },
      span, 1);
}

void Context::reducing_loops(const Exprs& axes, const ir::Bindings& bindings, const Exprs& sums,
                             const std::function<void(const ir::Bindings&)>& body) {
  constexpr int64_t span = 1024;
  if (axes.empty()) return body(bindings);
  in_spans(axes[0]->extent, sums, span, [&](const Expr& begin, const Expr& end) {
    builder.loop(begin, end, [&](const Expr& counter) {
      ir::Bindings inner = bindings;
      inner[axes[0]] = counter;
      reducing_loops({axes.begin() + 1, axes.end()}, inner, sums, body);
    });
  });
}

Exprs float_sums(Op op, const Exprs& totals) {
  return op == Op::add && is_float(totals.at(0)->dtype) ? totals : Exprs();
}

Expr Context::halved(Op op, Expr vector) {
  vector = builder.let(vector);
  std::vector<int> low(vector->lanes / 2);
  std::vector<int> high(low.size());
  std::iota(low.begin(), low.end(), 0);
  std::iota(high.begin(), high.end(), count(low));
  return ir::apply(op, {ir::shuffle(vector, vector, low), ir::shuffle(vector, vector, high)});
}

Expr Context::across_lanes(Op op, Expr vector) {
  while (vector->lanes > 2) vector = halved(op, vector);
  vector = builder.let(vector);
  return builder.let(vector->lanes == 1 ? vector
                                        : ir::apply(op, {extract(vector, 0), extract(vector, 1)}));
}

Expr Context::running(Op op, Expr vector) {
  const DType dtype = vector->dtype, wide = shuffled_type(dtype);
  const Expr neutral = ir::splat(cast(ir::identity(op, dtype), wide), lanes);
  vector = builder.let(vector);
  for (int gap = 1; gap < lanes; gap *= 2) {
    std::vector<int> picks(lanes);
    for (int lane = 0; lane < lanes; ++lane) picks[lane] = lane < gap ? lanes + lane : lane - gap;
    const Expr earlier = cast(ir::shuffle(cast(vector, wide), neutral, picks), dtype);
    vector = builder.let(ir::apply(op, {earlier, vector}));
  }
  return vector;
}

int lane_count(const ir::Kernel& kernel, const Target& target) {
  bool doubles = false;
  bool singles = false;
  bool longs = false;
  ir::visit(kernel.expressions(), [&](const Expr& expr) {
    doubles = doubles || expr->dtype == f64;
    singles = singles || expr->dtype == f32;
    longs = longs || (expr->op == Op::load && size_of(expr->dtype) == 8);
  });
  return target.vector_bytes / (doubles || (longs && !singles) ? 8 : 4);
}

int64_t cycle_estimate(const Exprs& exprs) {
  constexpr int64_t slow_operation = 16;
  int64_t cycles = 1;
  ir::visit(exprs, [&](const Expr& expr) {
    if (expr->op == Op::load || (!expr->args.empty() && expr->dtype != i64))
      cycles += is_transcendental(expr->op) ? slow_operation : 1;
  });
  return cycles;
}

bool has_long_chains(const std::vector<ir::Store>& stores) {
  constexpr int64_t shortest = 14;
  constexpr int64_t longest = 80;  // beyond it, more copies cost too much compile time
  Exprs values;
  for (const ir::Store& store : stores) values.push_back(store.value);
  const int64_t cycles = cycle_estimate(values);
  return cycles >= shortest && cycles <= longest;
}

bool is_contiguous(const Exprs& exprs, const Expr& axis) {
  bool moves = false;
  for (const Expr& load : ir::collect(exprs, Op::load)) {
    const std::optional<Expr> stride = ir::stride_of(load->args.at(1), axis);
    if (stride != Expr(0) && stride != Expr(1)) return false;
    moves = moves || stride == Expr(1);
  }
  return moves;
}

Expr accumulate(Op op, const Expr& total, const Expr& term) {
  if (op == Op::add && term->op == Op::multiply && is_float(term->dtype))
    return fma(term->args[0], term->args[1], total);
  return ir::apply(op, {total, term});
}

Expr enclosing_axis(int number, const Expr& extent) {
  return ir::axis(ir::max_axes - 1 - number, extent);
}

ir::Kernel within_block(ir::Kernel kernel, const Expr& block, const Exprs& merged) {
  const ir::Bindings digits = ir::bind(merged, ir::unflatten(block, ir::extents_of(merged)));
  if (!merged.empty())
    kernel = kernel.transformed([&](const Expr& expr) { return ir::substitute(expr, digits); });
  std::erase_if(kernel.outer, [&](const Expr& axis) { return digits.contains(axis); });
  kernel.outer.insert(kernel.outer.begin(), block);
  return kernel;
}

Expr merge_axes(ir::Kernel& kernel, const Exprs& axes) {
  if (axes.size() < 2) return axes.empty() ? 0 : axes[0];
  Expr merged = ir::axis(kernel.free_axis(), ir::product(ir::extents_of(axes)));
  const ir::Bindings digits = ir::bind(axes, ir::unflatten(merged, ir::extents_of(axes)));
  kernel = kernel.transformed([&](const Expr& expr) { return ir::substitute(expr, digits); });
  std::vector<Exprs*> lists{&kernel.outer, &kernel.inner};
  if (auto& attention = kernel.attention) {
    lists.push_back(&attention->depth);
    if (auto& slope = attention->slope) lists.push_back(&slope->depth);
  }
  for (Exprs* list : lists) {
    std::replace(list->begin(), list->end(), axes.back(), merged);
    std::erase_if(*list, [&](const Expr& axis) { return digits.contains(axis); });
  }
  return merged;
}

}  // namespace frit::schedule::cpu
