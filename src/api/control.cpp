#include <frit/control.hpp>

#include "api/grad.hpp"
#include "api/operands.hpp"
#include "api/traced.hpp"
#include "ops/control.hpp"
#include "ops/control_gradient.hpp"
#include "runtime/trace.hpp"
#include "support/error.hpp"

namespace frit {
namespace {

using runtime::Trace;
using TensorList = std::vector<Tensor>;

TensorList tensors_for(const ir::Values& values) {
  const std::shared_ptr<runtime::Stream>& stream = Trace::current()->stream();
  const Device device = api::Access::wrap(stream ? stream : Trace::any_stream());
  TensorList tensors;
  for (const ir::Value& value : values) tensors.push_back(api::Access::wrap(value, device));
  return tensors;
}

/// Calls a user's function on tensors of its own.
ir::Values call_body(std::string_view name, const Body& body, const ir::Values& arguments) {
  Trace::Body scope(*Trace::current());
  const TensorList given = tensors_for(arguments);
  ir::Values results = api::values_of(body(given));
  for (int i = 0; i < count(given); ++i) {
    const api::Handle& tensor = api::Access::handle(given[i]);
    if (!scope.is_unread(tensor) || tensor->value() == arguments[i]) continue;
    refuse(
        "{}: the function assigns to an argument ({}), which is a copy, and does not use it. "
        "Return the new value",
        name, ops::describe(arguments[i]));
  }
  if (const ir::Value changed = scope.changed()) {
    refuse(
        "{}: the function assigns to a tensor ({}) from outside it. Return the new value instead",
        name, ops::describe(changed));
  }
  return results;
}

/// Gives the first `wanted.size()` of `values` the very shapes of those.
void match(std::string_view what, const ir::Values& wanted, ir::Values& values) {
  for (int i = 0; i < count(wanted); ++i) {
    if (values[i]->dtype != wanted[i]->dtype ||
        !ops::same_shape(values[i]->shape, wanted[i]->shape)) {
      refuse("{} in tensor {}: {} and {}", what, i, ops::describe(wanted[i]),
             ops::describe(values[i]));
    }
    values[i] = ops::conform(values[i], wanted[i]->shape);
  }
}

void match_count(std::string_view what, std::size_t wanted, std::size_t actual) {
  if (wanted != actual) refuse("{} in their numbers of tensors: {} and {}", what, wanted, actual);
}

ir::Expr length_of(const ir::Values& xs, const ScanOptions& options) {
  ir::Expr length;
  if (options.length) length = api::checked_sizes("scan", {*options.length})[0];
  for (const ir::Value& x : xs) {
    if (x->rank() == 0) refuse("scan: {} has no rows", ops::describe(x));
    if (!length) length = x->shape[0];
    if (!ops::same_size(length, x->shape[0]))
      refuse("scan: {} does not have {} rows", ops::describe(x), ir::to_string(length));
  }
  if (!length) refuse("scan: needs xs or a length");
  return length;
}

TensorList trace_scan(const ScanBody& body, const TensorList& init, const TensorList& xs,
                      const ScanOptions& options) {
  constexpr std::string_view differ = "scan: the carry and the body's new one differ";
  const ir::Values first = api::values_of(init);
  ir::Values stacks = api::values_of(xs);
  const ir::Expr length = length_of(stacks, options);
  // Keeping the rows apart may cost a copy, which only a gradient repays.
  const auto kept_apart = [](const ir::Value& value) {
    return api::is_differentiating() ? ops::distinct(value) : value;
  };
  for (ir::Value& stack : stacks)
    stack = kept_apart(
        ops::conform(stack, ops::joined({length}, ops::part_of(stack->shape, 1, stack->rank()))));
  const Body joint = [&](const TensorList& given) {
    const auto rows = given.begin() + count(first);
    CarryAndRows next = body({given.begin(), rows}, {rows, given.end()});
    match_count(differ, first.size(), next.carry.size());
    next.carry.insert(next.carry.end(), next.ys.begin(), next.ys.end());
    return next.carry;
  };
  const auto step = [&](const ir::Expr& trip, ir::Values arguments) {
    for (const ir::Value& stack : stacks) arguments.push_back(kept_apart(ops::row_of(stack, trip)));
    ir::Values outputs = call_body("scan", joint, arguments);
    match(differ, first, outputs);
    return outputs;
  };
  return tensors_for(ops::loop({length, options.reverse}, first, step));
}

TensorList trace_while(const Condition& condition, const Body& body, const TensorList& init) {
  constexpr std::string_view differ = "while_loop: the carry and the body's new one differ";
  const auto with_test = [&](ir::Values carried) {
    const ir::Value test = call_body(
        "while_loop", [&](const TensorList& given) { return TensorList{condition(given)}; },
        carried)[0];
    if (test->dtype != boolean || test->rank() != 0)
      refuse("while_loop: the condition must be a bool scalar, but is {}", ops::describe(test));
    carried.insert(carried.begin(), test);
    return carried;
  };
  const ir::Values first = api::values_of(init);
  const auto step = [&](const ir::Expr& /*trip*/, const ir::Values& carried) {
    ir::Values next = call_body("while_loop", body, {carried.begin() + 1, carried.end()});
    match_count(differ, first.size(), next.size());
    match(differ, first, next);
    return with_test(next);
  };
  const ir::Values last = ops::loop({.conditional = true}, with_test(first), step);
  return tensors_for({last.begin() + 1, last.end()});
}

TensorList trace_cond(const Tensor& predicate, const Body& if_true, const Body& if_false,
                      const TensorList& operands) {
  constexpr std::string_view differ = "cond: the results of the two functions differ";
  const ir::Value test = api::value_of(predicate);
  if (is_float(test->dtype) || test->rank() != 0)
    refuse("cond: the predicate must be a bool or integer scalar, but is {}", ops::describe(test));
  const ir::Values arguments = api::values_of(operands);
  std::optional<ir::Values> one;
  const auto other = [&] {
    ir::Values results = call_body("cond", if_false, arguments);
    if (!one) return results;
    match_count(differ, one->size(), results.size());
    match(differ, *one, results);
    return results;
  };
  return tensors_for(ops::branch(
      ops::astype(test, boolean), [&] { return *(one = call_body("cond", if_true, arguments)); },
      other));
}

}  // namespace

CarryAndRows scan(const ScanBody& body, const TensorList& init, const TensorList& xs,
                  const ScanOptions& options) {
  if (!body) refuse("scan: the body is an empty function");
  const TensorList all = api::traced([&] { return trace_scan(body, init, xs, options); });
  const auto rows = all.begin() + count(init);
  return {{all.begin(), rows}, {rows, all.end()}};
}

TensorList while_loop(const Condition& condition, const Body& body, const TensorList& init) {
  if (!condition || !body) refuse("while_loop: a function is empty");
  return api::traced([&] { return trace_while(condition, body, init); });
}

TensorList cond(const Tensor& predicate, const Body& if_true, const Body& if_false,
                const TensorList& operands) {
  if (!if_true || !if_false) refuse("cond: a function is empty");
  return api::traced([&] { return trace_cond(predicate, if_true, if_false, operands); });
}

}  // namespace frit
