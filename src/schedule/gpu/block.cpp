#include "schedule/gpu/block.hpp"

#include <algorithm>
#include <cmath>

namespace frit::schedule::gpu {

using ir::Expr;
using ir::Intrinsic;

namespace {

/// Whether the smallest error in an operand can make a large one in the result.
bool is_discontinuous(const Expr& expr) {
  if (expr->args.empty() || !is_float(expr->args[0]->dtype)) return false;
  return !is_float(expr->dtype) || (expr->op >= ir::Op::floor && expr->op <= ir::Op::trunc) ||
         expr->op == ir::Op::fmod || expr->op == ir::Op::power;
}

bool has_narrow_results(const ir::LocalKernel& local) {
  bool is_smooth = true;
  ir::visit(local.kernel.expressions(),
            [&](const Expr& expr) { is_smooth = is_smooth && !is_discontinuous(expr); });
  return is_smooth && std::ranges::all_of(local.kernel.stores, [&](const ir::Store& store) {
           return is_half(local.buffers[store.buffer].dtype);
         });
}

/// An ulp of f32 off, which rounding to 16 bits hides.
Expr multiply_by_inverse(const Expr& expr) {
  if (expr->op != ir::Op::divide || expr->dtype != f32) return expr;
  const Expr& divisor = expr->args[1]->op == ir::Op::splat ? expr->args[1]->args[0] : expr->args[1];
  if (divisor->op != ir::Op::constant) return expr;
  const Expr inverse = ir::number(f32, 1 / divisor->scalar.real);
  return std::isnormal(static_cast<float>(inverse->scalar.real)) ? expr->args[0] * inverse : expr;
}

}  // namespace

Block::Block(const ir::LocalKernel& local, const Target& target, int threads)
    : Builder(local.buffers, local.kernel.writes(), true),
      buffers_(local.buffers),
      subgroup_(threads % target.subgroup == 0 ? target.subgroup : 1),
      access_(*this, has_narrow_results(local) ? multiply_by_inverse : ir::Rule()) {
  function().block[0] = threads;
  function().starts_early = target.overlaps_launches;
  function().narrow_results = has_narrow_results(local);
  thread_ = intrinsic(Intrinsic::thread_index, {}, {}, {}, fresh_index(0, threads - 1));
}

void Block::await_launches() {
  if (!function().starts_early) return;
  // In this order at most two launches are resident. The other lets many pile up on whichever
  // multiprocessors are idle, and measured slower.
  intrinsic(Intrinsic::await_launches);
  intrinsic(Intrinsic::allow_launches);
}

void Block::barrier() { intrinsic(Intrinsic::barrier); }

ir::Exprs Block::exchange(const Expr& value, const ir::Exprs& indices) {
  const int lanes = value->lanes;
  const auto [entry, is_new] = exchanges_.try_emplace({value->dtype, lanes});
  if (is_new)
    entry->second = allocate(ir::Space::shared, value->dtype, int64_t{function().block[0]} * lanes);
  store(entry->second, thread_ * lanes, value);
  barrier();
  ir::Exprs values;
  for (const Expr& index : indices)
    values.push_back(let(load(entry->second, index * lanes, lanes)));
  barrier();
  return values;
}

Expr Block::shuffle_xor(const Expr& value, int mask) {
  if (mask >= subgroup_) return exchange(value, {ir::apply(ir::Op::bit_xor, {thread_, mask})})[0];
  return intrinsic(Intrinsic::shuffle_xor, {value}, {}, {mask}, fresh(value->dtype, value->lanes));
}

Expr Block::combine_in_warp(ir::Op op, Expr value, int first, int last) {
  constexpr int most_read = 8;
  last = std::min(last, warp_size);
  for (; first < std::min(last, subgroup_); first *= 2) {
    value = let(value);
    value = ir::apply(op, {value, shuffle_xor(value, first)});
  }
  for (; first < last; first *= most_read) {
    const int group = std::min(last, first * most_read);
    ir::Exprs indices;
    for (int member = 0; member < group; member += first)
      indices.push_back(thread_ / group * group + member + thread_ % first);
    const ir::Exprs values = exchange(let(value), indices);
    value = values[0];
    for (int i = 1; i < count(values); ++i) value = ir::apply(op, {value, values[i]});
  }
  return let(value);
}

void Block::preload(const ir::Exprs& exprs, const Point& point, Loads which) {
  for (const Expr& load : ir::collect(exprs, ir::Op::load)) {
    if ((load->uses & ir::uses_value) != 0) continue;
    const auto is_settled = [&](const Expr& part) { return buffers_[part->id].settled; };
    if (which == Loads::settled &&
        !std::ranges::all_of(ir::collect({load}, ir::Op::load), is_settled)) {
      continue;
    }
    for (const Expr& part : ir::collect({access_.value(load, point)}, ir::Op::load)) {
      if (which == Loads::all || is_settled(part)) let(part);
    }
  }
}

void Block::prefetch(const ir::Exprs& exprs, const Point& point) {
  constexpr int level = 2;
  for (const Expr& load : ir::collect(exprs, ir::Op::load)) {
    const bool is_indirect = ir::collect({load}, ir::Op::load).size() > 1;
    if ((load->uses & ir::uses_value) != 0 || is_indirect || buffers_[load->id].constant) continue;
    for (const Expr& part : ir::collect({access_.value(load, point)}, ir::Op::load)) {
      if (part->lanes == 1 || part->args[0]->lanes > 1 || part->args[1]->lanes > 1) continue;
      intrinsic(Intrinsic::prefetch, {ir::select(part->args[0], part->args[1], 0)}, {part->id},
                {level});
    }
  }
}

ir::Exprs expressions_of(const std::vector<ir::Store>& stores) {
  ir::Kernel kernel;
  kernel.stores = stores;
  return kernel.expressions();
}

}  // namespace frit::schedule::gpu
