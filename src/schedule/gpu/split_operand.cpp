#include "schedule/gpu/split_operand.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "schedule/common/axis_lists.hpp"

namespace frit::schedule::gpu {
namespace {

using ir::Expr;
using ir::Exprs;

/// An infinity or a NaN goes to the last part, which meets only the first part of the other
/// operand. So that first part has the number's sign, is finite, and is zero only for zero.
Exprs part_values(const Expr& x) {
  constexpr double least_bf16 = 0x1p-133, largest_bf16 = 0x1.fep127;
  const auto number = [](double value) { return ir::number(f32, value); };
  const auto rounded = [](const Expr& value) { return cast(cast(value, bf16), f32); };
  const Expr zero = number(0), scale = number(1 / part_ratio);
  const Expr size = ir::apply(ir::Op::absolute, {x});
  const Expr is_finite = less(size, number(INFINITY));
  const Expr bounded = select(
      is_finite, minimum(maximum(size, number(least_bf16)), number(largest_bf16)), number(1));
  const Expr first = rounded(select(less(zero, x), bounded, select(less(x, zero), -bounded, x)));
  const Expr rest = select(is_finite, (x - first) * scale, zero);
  const Expr second = rounded(rest);
  return {first, second, select(is_finite, (rest - second) * scale, x)};
}

template <class Buffers>
Expr sum_of(const Buffers& parts, const Exprs& indices, const Expr& valid) {
  const auto part = [&](int i) { return ir::load(parts[i], f32, indices, valid); };
  const Expr ratio = ir::number(f32, part_ratio);
  return part(0) + (part(1) + part(2) * ratio) * ratio;
}

/// Adds the stores of the parts of what `kernel` stores in `buffer`.
template <class Buffers>
void store_parts(ir::Kernel& kernel, int buffer, const Buffers& parts) {
  std::vector<ir::Store> stores;
  for (const ir::Store& store : kernel.stores) {
    if (store.buffer != parts[0]) stores.push_back(store);
    if (store.buffer != buffer) continue;
    const Exprs values = part_values(store.value);
    for (int i = 0; i < split_parts; ++i)
      stores.push_back({parts[i], store.indices, values[i], store.valid});
  }
  kernel.stores = std::move(stores);
}

bool stores_to(const ir::Kernel& kernel, int buffer) {
  return std::ranges::count(kernel.stores, buffer, &ir::Store::buffer) > 0;
}

/// Whether more stores of the values that go to `buffer` would compute the same values.
bool takes_more_stores(const ir::Kernel& kernel, int buffer, const ir::Buffers& buffers) {
  using enum ir::Pattern;
  const auto is_plain = [&](const ir::Store& store) {
    return store.combine == ir::Op::constant && !buffers[store.buffer].aliased &&
           (store.buffer != buffer || store.value->dtype == f32);
  };
  return (kernel.pattern == map || kernel.pattern == reduce || kernel.pattern == contraction ||
          kernel.pattern == attention) &&
         std::ranges::all_of(kernel.stores, is_plain) &&
         std::ranges::count(kernel.reads(), buffer) == 0;
}

}  // namespace

Exprs parts_of(const Expr& operand) {
  Exprs loads = ir::collect({operand}, ir::Op::load);
  std::map<int, double> worth;
  for (const Expr& load : loads) {
    ir::Bindings alone;
    for (const Expr& other : loads) alone[other] = ir::number(f32, other == load ? 1 : 0);
    worth[load->id] = ir::substitute(operand, alone)->scalar.real;
  }
  std::ranges::sort(loads, std::greater(), [&](const Expr& load) { return worth[load->id]; });
  return loads;
}

Expr Splitter::mirrored(const Expr& operand, int64_t elements) {
  constexpr int64_t least_share = 4;
  if (operand->op != ir::Op::load) return operand;
  const ir::Buffer source = program_.buffers[operand->id];
  if (source.dtype != f32 || source.constant ||
      ir::product(source.shape)->typical / least_share >= elements)
    return operand;
  const auto [entry, is_new] = mirrors_.try_emplace(operand->id);
  if (is_new) {
    std::vector<int> order(source.shape.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(),
                             [&](int d) { return source.strides[d]->typical; });
    entry->second = program_.add_buffer(bf16, source.shape);
    program_.buffers.back().strides = ir::dense_strides(source.shape, order);
  }
  return ir::load(entry->second, f32, indices_of(operand), operand->args[0]);
}

void Splitter::fill_mirror(int source, const Parts& parts) {
  const auto allows = [&](const ir::Kernel& kernel) {
    return !stores_to(kernel, source) || takes_more_stores(kernel, source, program_.buffers);
  };
  if (program_.buffers[source].role != ir::Role::input && std::ranges::all_of(earlier_, allows)) {
    for (ir::Kernel& kernel : earlier_) {
      if (stores_to(kernel, source)) store_parts(kernel, source, parts);
    }
    return;
  }
  const Exprs axes = ir::axes_of(program_.buffers[source].shape);
  ir::Kernel& copy = earlier_.emplace_back();
  for (const Expr& axis : axes) {
    if (axis->op == ir::Op::axis) copy.outer.push_back(axis);
  }
  copy.stores.push_back({parts[0], axes, ir::load(source, f32, axes)});
  store_parts(copy, parts[0], parts);
}

Expr Splitter::split(const Expr& load) {
  const int first = load->id;
  const auto [entry, is_new] = parts_.try_emplace(first, Parts{first});
  Parts& parts = entry->second;
  if (is_new) {
    for (int i = 1; i < split_parts; ++i) {
      parts[i] = count(program_.buffers);
      program_.buffers.push_back(ir::Buffer(program_.buffers[first]));
    }
    const auto mirror =
        std::ranges::find_if(mirrors_, [&](const auto& pair) { return pair.second == first; });
    if (mirror != mirrors_.end()) {
      fill_mirror(mirror->first, parts);
    } else {
      ir::Kernel& copy =
          *std::find_if(earlier_.rbegin(), earlier_.rend(),
                        [&](const ir::Kernel& one) { return stores_to(one, first); });
      const ir::Store whole = copy.stores.at(0);
      if (program_.buffers[first].constant)
        copy.inverse = {{whole.value, sum_of(parts, whole.indices, whole.valid)}};
      store_parts(copy, first, parts);
    }
  }
  return sum_of(parts, indices_of(load), load->args[0]);
}

void Splitter::note(const ir::Kernel& kernel) {
  for (const ir::Store& store : kernel.stores) mirrors_.erase(store.buffer);
}

}  // namespace frit::schedule::gpu
