#include "plan/unpacking.hpp"

#include <algorithm>
#include <cstring>

#include "support/error.hpp"

namespace frit::plan {
namespace {

using ir::Expr;
using ir::Op;

bool reads_memory(const Expr& expr) { return (expr->uses & ir::uses_load) != 0; }

/// Where a product scales a large buffer by a much smaller one, the position of the factor, or -1.
int factor_of(const Expr& product, const ir::Buffers& buffers) {
  constexpr int64_t least_ratio = 4;
  if (product->op != Op::multiply || !is_float(product->dtype)) return -1;
  for (const int side : {0, 1}) {
    const Expr& factor = product->args[side];
    if (factor->op != Op::load || std::ranges::any_of(factor->args, reads_memory)) continue;
    const auto is_larger = [&](const Expr& load) {
      return is_float(buffers[load->id].dtype) &&
             buffers[load->id].typical_bytes() >= least_ratio * buffers[factor->id].typical_bytes();
    };
    if (std::ranges::any_of(ir::collect({product->args[1 - side]}, Op::load), is_larger))
      return side;
  }
  return -1;
}

/// If `source` masks, flips or shifts its first operand: the bits of that which `value` reveals.
Expr bits_before(const Expr& source, const Expr& value) {
  if (!is_integer(source->dtype) || !is_binary(source->op) || reads_memory(source->args[1]))
    return {};
  switch (source->op) {
    case Op::bit_and:
    case Op::bit_xor: return ir::apply(source->op, {value, source->args[1]});
    case Op::shift_left: return ir::apply(Op::shift_right, {value, source->args[1]});
    case Op::shift_right: return ir::apply(Op::shift_left, {value, source->args[1]});
    default: return {};
  }
}

/// Adds the stores that follow from `source` being `value` wherever `valid` holds.
void solve(const Expr& source, const Expr& value, const Expr& valid, Weights& weights,
           std::vector<ir::Store>& stores) {
  const ir::Exprs& args = source->args;
  if (source->op == Op::load && std::ranges::none_of(args, reads_memory)) {
    stores.push_back({source->id, {args.begin() + 1, args.end()}, value, valid & args[0]});
  } else if (source->op == Op::select && !reads_memory(args[0])) {
    solve(args[1], value, valid & args[0], weights, stores);
    solve(args[2], value, valid & ~args[0], weights, stores);
  } else if (source->op == Op::cast) {
    solve(args[0], cast(value, args[0]->dtype), valid, weights, stores);
  } else if (source->op == Op::bit_or && is_integer(source->dtype)) {
    for (const Expr& arg : args) solve(arg, value, valid, weights, stores);
  } else if (const Expr bits = bits_before(source, value)) {
    solve(args[0], bits, valid, weights, stores);
  } else if (const int side = factor_of(source, weights.buffers); side >= 0) {
    if (weights.offsets[args[side]->id] < 0) weights.append(args[side]->id);
    solve(args[1 - side], value / ir::guard_loads(args[side], valid), valid, weights, stores);
  }
}

}  // namespace

Unpacking invert_packing(Weights& weights) {
  std::vector<ir::Kernel> kernels;
  std::vector<bool> solved(weights.buffers.size());
  const auto is_stored = [&](int buffer) { return weights.offsets[buffer] >= 0; };
  for (auto packing = weights.kernels.rbegin(); packing != weights.kernels.rend(); ++packing) {
    if (!std::ranges::all_of(packing->writes(),
                             [&](int buffer) { return is_stored(buffer) || solved[buffer]; }))
      continue;
    ir::Kernel& kernel = kernels.emplace_back(ir::Kernel{.outer = packing->outer});
    for (const auto& [source, value] : packing->inverse)
      solve(source, value, ir::truth(true), weights, kernel.stores);
    for (const ir::Store& store : packing->stores) {
      solve(store.value, ir::load(store.buffer, store.value->dtype, store.indices, store.valid),
            store.valid, weights, kernel.stores);
    }
    for (const int buffer : kernel.writes()) solved[buffer] = true;
  }
  for (ir::Kernel& kernel : kernels)
    std::erase_if(kernel.stores, [&](const ir::Store& store) { return is_stored(store.buffer); });
  std::erase_if(kernels, [](const ir::Kernel& kernel) { return kernel.stores.empty(); });
  return {weights.buffers, weights.offsets, std::move(kernels)};
}

std::vector<ir::Array> unpack(const Unpacking& unpacking, const ir::Array& block,
                              const MapRunner& run_map) {
  const ir::Buffers& buffers = unpacking.buffers;
  std::vector<ir::Array> arrays(buffers.size());
  std::vector<std::byte*> addresses(buffers.size());
  const auto sizes_of = [&](int buffer) {
    return ir::known_shape(buffers[buffer].shape).value_or(std::vector<int64_t>());
  };
  for (int b = 0; b < count(buffers); ++b) {
    const int64_t offset = unpacking.offsets.at(b);
    if (offset < 0) continue;
    FRIT_ASSERT(offset <= block.bytes() && buffers[b].typical_bytes() <= block.bytes() - offset);
    arrays[b] = {buffers[b].dtype, sizes_of(b), {block.data, block.data.get() + offset}};
    addresses[b] = arrays[b].writable();
  }
  for (ir::Kernel kernel : unpacking.kernels) {
    // An integer may come back a few bits at a time.
    for (ir::Store& store : kernel.stores) {
      if (is_integer(buffers.at(store.buffer).dtype)) store.combine = Op::bit_or;
    }
    for (const int buffer : kernel.reads()) FRIT_ASSERT(addresses.at(buffer) != nullptr);
    for (const int buffer : kernel.writes()) {
      FRIT_ASSERT(unpacking.offsets.at(buffer) < 0);
      if (addresses[buffer] != nullptr) continue;
      arrays[buffer] = ir::Array::allocate(buffers[buffer].dtype, sizes_of(buffer));
      addresses[buffer] = arrays[buffer].writable();
      std::memset(addresses[buffer], 0, arrays[buffer].bytes());
    }
    run_map(kernel, buffers, addresses);
  }
  return arrays;
}

}  // namespace frit::plan
