#include "plan/unpacking.hpp"

#include <algorithm>
#include <cstring>

#include "interpret/machine.hpp"
#include "support/error.hpp"

namespace frit::plan {
namespace {

using ir::Expr;
using ir::Op;

/// Adds the stores that follow from `source` being `value` wherever `valid` holds.
void solve(const Expr& source, const Expr& value, const Expr& valid,
           std::vector<ir::Store>& stores) {
  const ir::Exprs& args = source->args;
  const auto reads = [](const Expr& expr) { return (expr->uses & ir::uses_load) != 0; };
  if (source->op == Op::load && std::none_of(args.begin(), args.end(), reads)) {
    stores.push_back({source->id, {args.begin() + 1, args.end()}, value, valid & args[0]});
  } else if (source->op == Op::select && !reads(args[0])) {
    solve(args[1], value, valid & args[0], stores);
    solve(args[2], value, valid & ~args[0], stores);
  } else if (source->op == Op::cast) {
    solve(args[0], cast(value, args[0]->dtype), valid, stores);
  }
}

}  // namespace

Unpacking invert_packing(const Weights& weights, const ir::Buffers& buffers) {
  Unpacking unpacking{buffers, weights.offsets, {}};
  std::vector<bool> known(buffers.size());
  for (int b = 0; b < count(buffers); ++b) known[b] = weights.offsets[b] >= 0;
  for (auto packing = weights.kernels.rbegin(); packing != weights.kernels.rend(); ++packing) {
    const std::vector<int> written = packing->writes();
    if (!std::all_of(written.begin(), written.end(), [&](int buffer) { return known[buffer]; }))
      continue;
    ir::Kernel kernel{.outer = packing->outer};
    for (const auto& [source, value] : packing->inverse)
      solve(source, value, ir::truth(true), kernel.stores);
    for (const ir::Store& store : packing->stores) {
      solve(store.value, ir::load(store.buffer, store.value->dtype, store.indices, store.valid),
            store.valid, kernel.stores);
    }
    std::erase_if(kernel.stores,
                  [&](const ir::Store& store) { return weights.offsets[store.buffer] >= 0; });
    for (const int buffer : kernel.writes()) known[buffer] = true;
    if (!kernel.stores.empty()) unpacking.kernels.push_back(std::move(kernel));
  }
  return unpacking;
}

std::vector<ir::Array> unpack(const Unpacking& unpacking, const ir::Array& block) {
  const ir::Buffers& buffers = unpacking.buffers;
  std::vector<ir::Array> arrays(buffers.size());
  std::vector<std::byte*> addresses(buffers.size());
  const auto sizes_of = [&](int buffer) {
    return ir::known_shape(buffers[buffer].shape).value_or(std::vector<int64_t>());
  };
  for (int b = 0; b < count(buffers); ++b) {
    const int64_t offset = unpacking.offsets.at(b);
    if (offset < 0) continue;
    FRIT_ASSERT(offset <= block.bytes() && buffers[b].max_bytes() <= block.bytes() - offset);
    arrays[b] = {buffers[b].dtype, sizes_of(b), {block.data, block.data.get() + offset}};
    addresses[b] = arrays[b].writable();
  }
  for (const ir::Kernel& kernel : unpacking.kernels) {
    for (const int buffer : kernel.reads()) FRIT_ASSERT(addresses.at(buffer) != nullptr);
    for (const int buffer : kernel.writes()) {
      FRIT_ASSERT(unpacking.offsets.at(buffer) < 0);
      if (addresses[buffer] != nullptr) continue;
      arrays[buffer] = ir::Array::allocate(buffers[buffer].dtype, sizes_of(buffer));
      addresses[buffer] = arrays[buffer].writable();
      std::memset(addresses[buffer], 0, arrays[buffer].bytes());
    }
    interpret::run_map(kernel, buffers, addresses);
  }
  return arrays;
}

}  // namespace frit::plan
