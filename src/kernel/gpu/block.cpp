#include "kernel/gpu/block.hpp"

#include <algorithm>

namespace frit::kernel::gpu {

using ir::Expr;
using ir::Intrinsic;

Block::Block(const ir::LocalKernel& local, const Target& target, int threads)
    : Builder(local.buffers, local.kernel.writes(), true), buffers_(local.buffers), access_(*this) {
  function().block[0] = threads;
  function().starts_early = target.capability >= 90;
  function().narrow_results = std::ranges::all_of(local.kernel.stores, [&](const ir::Store& store) {
    return is_half(buffers_[store.buffer].dtype);
  });
  thread_ = intrinsic(Intrinsic::thread_index, {}, {}, {}, fresh_index(0, threads - 1));
}

void Block::await_launches() {
  if (!function().starts_early) return;
  // In this order at most two launches are resident. The other lets many pile up on whichever
  // multiprocessors are idle, and measured slower.
  if (getenv("X_EARLY")) intrinsic(Intrinsic::allow_launches);
  intrinsic(Intrinsic::await_launches);
  if (!getenv("X_LATE")) intrinsic(Intrinsic::allow_launches);
}

void Block::barrier() { intrinsic(Intrinsic::barrier); }

Expr Block::shuffle_xor(const Expr& value, int mask) {
  return intrinsic(Intrinsic::shuffle_xor, {value}, {}, {mask}, fresh(value->dtype, value->lanes));
}

Expr Block::combine_in_warp(ir::Op op, Expr value, int first, int last) {
  for (int mask = first; mask < std::min(last, warp_size); mask *= 2) {
    value = let(value);
    value = ir::apply(op, {value, shuffle_xor(value, mask)});
  }
  return let(value);
}

void Block::preload(const ir::Exprs& exprs, const Point& point, Loads which) {
  for (const Expr& load : ir::collect(exprs, ir::Op::load)) {
    if ((load->uses & ir::uses_value) != 0) continue;
    const auto is_constant = [&](const Expr& part) { return buffers_[part->id].constant; };
    if (which == Loads::constant &&
        !std::ranges::all_of(ir::collect({load}, ir::Op::load), is_constant)) {
      continue;
    }
    for (const Expr& part : ir::collect({access_.value(load, point)}, ir::Op::load)) {
      if (which == Loads::all || is_constant(part)) let(part);
    }
  }
}

ir::Exprs expressions_of(const std::vector<ir::Store>& stores) {
  ir::Kernel kernel;
  kernel.stores = stores;
  return kernel.expressions();
}

}  // namespace frit::kernel::gpu
