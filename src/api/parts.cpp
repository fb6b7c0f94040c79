#include "api/parts.hpp"

#include <algorithm>
#include <array>

#include "api/operands.hpp"
#include "runtime/evaluate.hpp"
#include "runtime/trace.hpp"

namespace frit::api {

Tensor as_view(Tensor view, const Tensor& x) {
  const Handle& source = Access::handle(x);
  Access::handle(view)->viewed = source->viewed.expired() ? source : source->viewed.lock();
  return view;
}

Tensor view_of(const Tensor& x, ir::Value value) { return as_view(like(x, std::move(value)), x); }

Tensor part_of(const Tensor& x, const Device& device,
               const std::function<ir::Value(const ir::Value&)>& pick) {
  constexpr int64_t cheap_copy = 1 << 16;
  const Handle& handle = Access::handle(x);
  if (runtime::Trace::current() != nullptr || !runtime::is_read_at_once(handle) ||
      x.size() <= cheap_copy)
    return Access::wrap(pick(value_of(x)), device);
  Tensor part = Access::wrap(pick(handle->value()), device);
  eval({part});
  return part;
}

void check_unused(const ir::Value& indices, const Device& device) {
  const auto is_check = [](const ir::Value& node) { return node->check != nullptr; };
  if (std::ranges::none_of(ir::topological_order({indices}), is_check)) return;
  const ir::Value largest =
      ops::reduction(ir::Op::maximum, indices, ops::axis_range(0, indices->rank()));
  if (runtime::Trace* trace = runtime::Trace::current()) return trace->demand(largest);
  download(Access::wrap(largest, device));
}

ir::Op op_of(Combine combine) {
  using ir::Op;
  constexpr std::array ops{Op::constant, Op::add,     Op::multiply,
                           Op::minimum,  Op::maximum, Op::constant};
  return ops.at(static_cast<int>(combine));
}

}  // namespace frit::api
