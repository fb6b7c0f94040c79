#include "ops/control.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "ir/collective.hpp"
#include "ops/tracing.hpp"
#include "ops/views.hpp"
#include "support/error.hpp"

namespace frit::ops {
namespace {

using ir::Primitive;

/// Cuts bodies loose from the graph around them. What they read from there becomes their inputs,
/// but for constants and formulas, which they have for themselves, and views, which may be far
/// larger than their sources. What is computed from constants is an input too, since a gradient may
/// be taken by it; staging puts it back into the body.
class Captures {
 public:
  /// The body, whose inputs are still only its `parameters`.
  ir::Graph close(const Tracing::Body& scope, const Values& parameters, const Values& outputs) {
    const ir::Graph open{parameters, outputs, scope.effects()};
    const Values roots = ir::roots_of(open);
    const Values order = ir::topological_order(roots);
    std::unordered_set<Value> inside(roots.begin(), roots.end()), outside;
    for (auto node = order.rbegin(); node != order.rend(); ++node) {
      if (!inside.contains(*node) || std::ranges::count(parameters, *node) > 0) continue;
      const bool is_stored = !(*node)->inputs.empty() && (*node)->primitive != Primitive::view;
      if ((*node)->primitive == Primitive::input ||
          (scope.precedes(**node) && is_stored && has_elements(**node))) {
        outside.insert(*node);
      } else {
        inside.insert((*node)->inputs.begin(), (*node)->inputs.end());
      }
    }
    return ir::replaced(open, [&](const Value& node) {
      return outside.contains(node) ? stand_in(node) : inside.contains(node) ? nullptr : node;
    });
  }

  /// Completes the inputs of a body, once all bodies are closed.
  [[nodiscard]] ir::Graph completed(ir::Graph body) const {
    body.inputs.insert(body.inputs.end(), stand_ins_.begin(), stand_ins_.end());
    return body;
  }
  [[nodiscard]] Values after(Values first) const {
    first.insert(first.end(), values_.begin(), values_.end());
    return first;
  }

 private:
  Value stand_in(const Value& node) {
    const auto [entry, is_new] = positions_.emplace(node, values_.size());
    if (is_new) {
      values_.push_back(node);
      stand_ins_.push_back(ir::input(node->dtype, node->shape));
    }
    return stand_ins_[entry->second];
  }

  std::unordered_map<Value, std::size_t> positions_;
  Values values_, stand_ins_;
};

bool is_alike(const Value& a, const Value& b) {
  return a->dtype == b->dtype && a->rank() == b->rank() &&
         (Tracing::is_active() || a->shape == b->shape);
}

class LoopBuilder {
 public:
  LoopBuilder(const Trips& trips, const Values& initial)
      : initial_(initial),
        control_{.carried = count(initial),
                 .trips = trips.count,
                 .reverse = trips.reverse,
                 .conditional = trips.conditional} {
    for (const Value& value : initial) shapes_.push_back(value->shape);
  }

  /// False if a carried size turns out to change, which is a symbol in the next attempt.
  bool attempt(const LoopBody& body) {
    const Tracing::Body scope;
    control_.trip = scope.trip();
    Values parameters;
    for (int i = 0; i < control_.carried; ++i)
      parameters.push_back(ir::input(initial_[i]->dtype, shapes_[i]));
    Values outputs = body(control_.trip, parameters);
    if (count(outputs) < control_.carried)
      refuse("the body of a loop gets {} values, but gives {}", control_.carried, outputs.size());
    bool is_settled = true;
    for (int i = 0; i < control_.carried; ++i) is_settled &= keeps_sizes(i, outputs[i]);
    if (!is_settled) return false;
    for (const auto& [value, axis] : varying_)
      control_.second.push_back(outputs[value]->shape[axis]);
    for (int i = control_.carried; i < count(outputs); ++i) outputs[i] = as_row(scope, outputs[i]);
    control_.bodies = {captures_.close(scope, parameters, outputs)};
    return true;
  }

  Values finish() {
    const Values outputs = control_.bodies[0].outputs;
    control_.bodies[0] = captures_.completed(control_.bodies[0]);
    const bool is_counted = control_.conditional && count(outputs) > control_.carried;
    if (is_counted) control_.trips_made = Tracing::new_size();
    const Value node = ir::control_node(Primitive::loop, control_, captures_.after(initial_));
    if (is_counted || !varying_.empty() || ir::communicates(*node)) Tracing::add_effect(node);
    const Expr& rows = is_counted ? control_.trips_made : control_.trips;
    Values results;
    for (int i = 0; i < count(outputs); ++i) {
      const Shape shape = i < control_.carried ? shapes_[i] : joined({rows}, outputs[i]->shape);
      check_shape("the result of a loop", shape);
      results.push_back(ir::result_of(node, i, outputs[i]->dtype, shape));
    }
    return results;
  }

 private:
  bool keeps_sizes(int i, const Value& next) {
    if (!is_alike(initial_[i], next)) {
      refuse("a loop carries {}, but its body gives {} in that place", describe(initial_[i]),
             describe(next));
    }
    bool keeps = true;
    for (int axis = 0; axis < next->rank(); ++axis) {
      Expr& size = shapes_[i][axis];
      if (size == next->shape[axis] || std::ranges::count(varying_, std::pair(i, axis)) > 0)
        continue;
      varying_.emplace_back(i, axis);
      control_.first.push_back(size);
      size = control_.symbols.emplace_back(Tracing::new_size());
      keeps = false;
    }
    return keeps;
  }

  /// With sizes that hold outside the loop: those of the first trip, which all must share.
  [[nodiscard]] Value as_row(const Tracing::Body& scope, const Value& row) const {
    ir::Bindings at_first = ir::bind(control_.symbols, control_.first);
    at_first[control_.trip] = 0;
    const Shape shape = ir::substitute(row->shape, at_first);
    if (std::ranges::any_of(shape, [&](const Expr& size) { return scope.binds(size); }) ||
        !same_shape(shape, row->shape))
      refuse("a loop stacks {}, whose sizes change from trip to trip", describe(row));
    return conform(row, shape);
  }

  const Values& initial_;
  ir::Control control_;
  std::vector<Shape> shapes_;
  std::vector<std::pair<int, int>> varying_;  ///< for each symbol, its carried value and axis
  Captures captures_;
};

}  // namespace

Values loop(const Trips& trips, const Values& initial, const LoopBody& body) {
  if (trips.conditional &&
      (initial.empty() || initial[0]->dtype != boolean || initial[0]->rank() != 0))
    refuse("the condition of a loop must be a bool scalar");
  LoopBuilder builder(trips, initial);
  while (!builder.attempt(body)) {
  }
  return builder.finish();
}

Values branch(const Value& condition, const std::function<Values()>& if_true,
              const std::function<Values()>& if_false) {
  if (condition->dtype != boolean || condition->rank() != 0)
    refuse("the condition of a branch must be a bool scalar, but is {}", describe(condition));
  if (const auto known = uniform_element(condition))
    return known->is_true() ? if_true() : if_false();
  ir::Control control;
  Captures captures;
  for (const auto* body : {&if_true, &if_false}) {
    const Tracing::Body scope;
    const Values outputs = (*body)();
    control.bodies.push_back(captures.close(scope, {}, outputs));
  }
  for (ir::Graph& body : control.bodies) body = captures.completed(body);
  const Values &one = control.bodies[0].outputs, &other = control.bodies[1].outputs;
  if (one.size() != other.size())
    refuse("one side of a branch gives {} values, and the other {}", one.size(), other.size());
  std::vector<Shape> shapes;
  for (int i = 0; i < count(one); ++i) {
    if (!is_alike(one[i], other[i]))
      refuse("one side of a branch gives {}, and the other {}", describe(one[i]),
             describe(other[i]));
    Shape& shape = shapes.emplace_back(one[i]->shape);
    for (int axis = 0; axis < count(shape); ++axis) {
      const Expr &first = one[i]->shape[axis], &second = other[i]->shape[axis];
      if (first == second) continue;
      int known = 0;
      while (known < count(control.first) &&
             (control.first[known] != first || control.second[known] != second))
        ++known;
      if (known == count(control.first)) {
        control.symbols.push_back(Tracing::new_size());
        control.first.push_back(first);
        control.second.push_back(second);
      }
      shape[axis] = control.symbols[known];
    }
  }
  const Value node = ir::control_node(Primitive::branch, control, captures.after({condition}));
  if (!control.symbols.empty() || ir::communicates(*node)) Tracing::add_effect(node);
  Values results;
  for (int i = 0; i < count(one); ++i)
    results.push_back(ir::result_of(node, i, one[i]->dtype, shapes[i]));
  return results;
}

Values inlined(const ir::Graph& body, const Values& inputs, ir::Bindings trip,
               std::map<Value, Value> given) {
  for (int i = 0; i < count(inputs); ++i) given[body.inputs.at(i)] = inputs[i];
  // The loops inside must not hide the trips of those that now enclose them.
  ir::visit_nodes(body, [&](const ir::Node& node) {
    if (node.primitive != Primitive::loop) return;
    const Expr& own = node.control->trip;
    trip[own] = ir::open_symbol(own->name + "'", 0, typical_length);
  });
  const ir::Graph copy = ir::with_symbols(
      body, [&](const Expr& symbol) { return trip.contains(symbol) ? trip.at(symbol) : symbol; },
      given);
  for (const Value& effect : copy.effects) Tracing::add_effect(effect);
  return copy.outputs;
}

}  // namespace frit::ops
