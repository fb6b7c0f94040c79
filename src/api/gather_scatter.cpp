#include <algorithm>
#include <cmath>
#include <frit/indexing.hpp>

#include "api/key.hpp"
#include "api/numbers.hpp"
#include "api/operands.hpp"
#include "api/parts.hpp"
#include "ops/scatter.hpp"
#include "ops/tracing.hpp"
#include "runtime/trace.hpp"
#include "support/error.hpp"

// x[key] and x[key] = updates.
namespace frit {
namespace {

using api::like;
using api::Pick;
using api::value_of;

bool is_traced() { return runtime::Trace::current() != nullptr; }

/// Those of a range or a position. Outside jit all starts, 0 among them, share one kernel.
ir::Value positions_of(const Pick& pick) {
  const ir::Value start =
      pick.start.known() ? api::filled({pick.length}, pick.start) : ops::from_size(pick.start);
  if (pick.length.known() == 1) return ops::broadcast_to(start, {1});
  ir::Value steps = ops::iota({pick.length});
  if (pick.step != 1) steps = ops::binary(ir::Op::multiply, steps, pick.step);
  return ops::binary(ir::Op::add, steps, start);
}

/// Applies a range or a position to one axis, which stays.
Tensor narrowed(const Tensor& x, int axis, const Pick& pick) {
  if (is_traced()) {
    const ir::Value source = value_of(x);
    return like(x, pick.kind == Pick::Kind::position
                       ? ops::expand_dims(ops::pick(source, axis, pick.start), {axis})
                       : ops::narrow(source, axis, pick.start, pick.length, pick.step));
  }
  // A slice that leaves out no more than this may be a stencil's shift, so its start is compiled
  // into the kernel. The start of a narrower one is an argument.
  constexpr int64_t widest_halo = 16;
  const int64_t start = pick.start->low, length = pick.length->low;
  const bool is_shift = length > 1 && x.shape()[axis] - length * std::abs(pick.step) <= widest_halo;
  if (start != 0 && length > 0 && !is_shift)
    return take(x, like(x, positions_of(pick)), axis, IndexMode::fill);
  if (length == 1) return slice(x, axis, start, start + 1);
  return slice(x, axis, pick.slice.start, pick.slice.stop, pick.step);
}

/// For a selection whose axes keep their order. The array comes last, since it moves later axes.
Tensor gather_by_axes(const Tensor& x, const api::Selection& chosen) {
  // Giving a variable that holds `x` another tensor would make jit functions that captured it
  // stale.
  std::vector<Tensor> parts{x};
  for (int axis = 0; axis < count(chosen.picks); ++axis) {
    const Pick& pick = chosen.picks[axis];
    if (pick.kind != Pick::Kind::array && !pick.is_whole)
      parts.push_back(narrowed(parts.back(), axis, pick));
  }
  for (int axis = 0; axis < count(chosen.picks); ++axis) {
    const Pick& pick = chosen.picks[axis];
    const IndexMode mode = pick.is_checked ? IndexMode::fill : IndexMode::raise;
    if (pick.kind == Pick::Kind::array)
      parts.push_back(take(parts.back(), pick.indices, axis, mode));
  }
  return like(parts.back(), ops::reshape_to(value_of(parts.back()), chosen.shape));
}

/// For each axis of `source`, the coordinate of each selected element.
ir::Values coordinates_in(const ir::Value& source, const api::Selection& chosen,
                          std::string_view name, const Device& device) {
  const int rank = count(chosen.shape), behind = rank - chosen.group_place - count(chosen.group);
  ir::Values all;
  for (const Pick& pick : chosen.picks) {
    ir::Value numbers;
    if (pick.is_whole) {
      numbers = ops::iota(chosen.shape, pick.place);
    } else if (pick.kind == Pick::Kind::range) {
      numbers = ops::along(positions_of(pick), pick.place, rank);
    } else if (pick.kind == Pick::Kind::position) {
      numbers = ops::reshape_to(positions_of(pick), {});
    } else {
      numbers = value_of(pick.indices);
      if (!pick.is_checked) {
        numbers = ops::checked(fmt::format("{}: index", name), numbers, source, count(all));
        if (ir::product(chosen.shape).known() == 0) api::check_unused(numbers, device);
      }
      // The largest u64 values must not turn into negative indices.
      if (numbers->dtype == u64) numbers = ops::minimum(numbers, ops::max_elements);
      numbers =
          ops::expand_dims(numbers, ops::axis_range(numbers->rank(), numbers->rank() + behind));
    }
    all.push_back(ops::astype(ops::broadcast_to(numbers, chosen.shape), i64));
  }
  return all;
}

/// In the dtype of `x`, with no more axes than `rank` unless they are longer than 1.
Tensor updates_for(const Tensor& x, const Operand& updates, int rank) {
  const auto* given = std::get_if<Tensor>(&updates.value);
  if (given == nullptr) {
    const auto* real = std::get_if<double>(&updates.value);
    if (real == nullptr || is_float(x.dtype())) return full({}, updates, x.dtype(), x.device());
    if (*real != std::trunc(*real) || std::abs(*real) >= 0x1p63)
      refuse("assignment: {} cannot hold {}", name_of(x.dtype()), *real);
    return full({}, static_cast<int64_t>(*real), x.dtype(), x.device());
  }
  Tensor values = astype(*given, x.dtype());
  while (values.rank() > rank &&
         ops::Tracing::decide(ir::equal(value_of(values)->shape[0], 1)) == true)
    values = squeeze(values, 0);
  return values;
}

bool is_one_value(const Operand& updates) {
  const auto* given = std::get_if<Tensor>(&updates.value);
  return given == nullptr || ir::product(api::exprs_of(sizes_of(*given))).known() == 1;
}

/// Whether to replace a block through `where`, which fuses with what computes the block, and not by
/// a scatter, which a jit function does in place and whose position is an argument elsewhere.
bool suits_where(const ir::Value& base, const api::Selection& chosen) {
  const auto is_dense = [](const Pick& pick) { return pick.step == 1; };
  if (chosen.arrays > 0 || !std::ranges::all_of(chosen.picks, is_dense)) return false;
  const auto whole = std::ranges::count(chosen.picks, true, &Pick::is_whole);
  const bool is_small = ir::product(chosen.shape)->typical <= ir::product(base->shape)->typical / 8;
  return !is_small || (is_traced() && base->rank() - whole != 1);
}

ir::Value with_block(const ir::Value& base, const api::Selection& chosen, const ir::Value& block) {
  ir::Shape shape;
  ir::Exprs before, after;
  for (const Pick& pick : chosen.picks) {
    after.push_back(base->shape[count(shape)] - pick.start - pick.length);
    before.push_back(pick.start);
    shape.push_back(pick.length);
  }
  const auto placed = [&](const ir::Value& part) {
    return ops::conform(ops::pad(part, before, after), base->shape);
  };
  return ops::where(placed(ops::full(shape, boolean, 1)), placed(ops::reshape_to(block, shape)),
                    base);
}

void check_kind(const Tensor& x, const Tensor& result) {
  const auto kind = [](DType dtype) {
    return is_float(dtype) ? 3 : is_signed(dtype) ? 2 : is_unsigned(dtype) ? 1 : 0;
  };
  if (kind(result.dtype()) > kind(x.dtype()))
    refuse("cannot store a result of {} in {}", name_of(result.dtype()), name_of(x.dtype()));
}

}  // namespace

Tensor gather(const Tensor& x, const Key& key, IndexMode mode) {
  const api::Selection chosen = api::select(x, key, mode);
  if (chosen.arrays == 0) return api::as_view(gather_by_axes(x, chosen), x);
  const auto with_axes = std::ranges::count(chosen.picks, Pick::Kind::array, &Pick::kind);
  if (chosen.arrays == 1 && with_axes == 1 && !chosen.group_leads) return gather_by_axes(x, chosen);
  if (x.rank() == 0) return like(x, ops::broadcast_to(value_of(x), chosen.shape));
  return api::part_of(x, x.device(), [&](const ir::Value& source) {
    return ir::gather(source, coordinates_in(source, chosen, "gather", x.device()));
  });
}

Tensor scatter(const Tensor& x, const Key& key, const Operand& updates, Combine combine,
               IndexMode mode) {
  const ir::Op op = api::op_of(combine);
  const bool replaces = op == ir::Op::constant;
  // One value under a mask needs no list of positions.
  if (const auto mask = replaces && is_one_value(updates) ? api::sole_mask(x, key) : std::nullopt)
    return where(*mask, updates_for(x, updates, 0), x);
  const api::Selection chosen = api::select(x, key, mode);
  const Tensor given = updates_for(x, updates, count(chosen.shape));
  const ir::Value base = value_of(x), values = ops::broadcast_to(value_of(given), chosen.shape);
  const bool is_empty = ir::product(chosen.shape).known() == 0;
  if (replaces && !is_empty && suits_where(base, chosen))
    return api::among({x, given}, with_block(base, chosen, values));
  ir::Values places = coordinates_in(base, chosen, "scatter", x.device());
  if (is_empty) return api::among({x, given}, base);
  if (places.empty()) places = {ops::full(chosen.shape, i64, 0)};
  const ir::Value changed =
      ops::scatter_into(base->rank() == 0 ? ops::expand_dims(base, {0}) : base, values, places, op,
                        !chosen.may_repeat || combine == Combine::replace_distinct);
  return api::among({x, given}, ops::reshape_to(changed, base->shape));
}

void detail::store(const Tensor& x, const Tensor& result) {
  check_kind(x, result);
  x.assign(astype(result, x.dtype()));
}

void Place::store(const Tensor& result) const {
  check_kind(whole_, result);
  *this = result;
}

}  // namespace frit
