// The gradient of a branch is a branch. That of a loop is two: one runs forward again and stacks
// what each trip began with, and one runs backward, computing each trip's values again from those.
#include "ops/control_gradient.hpp"

#include <algorithm>
#include <unordered_set>

#include "ops/collectives.hpp"
#include "ops/control.hpp"
#include "ops/gradient.hpp"
#include "ops/ops.hpp"
#include "support/error.hpp"

namespace frit::ops {
namespace {

Value no_gradient(const Value& value) { return full(value->shape, value->dtype, 0); }

/// `total + part`. A scatter into zeros goes into the total instead, which it updates in place.
Value accumulated(const Value& total, const Value& part) {
  if (part->primitive == ir::Primitive::scatter && part->op == Op::add &&
      part->dtype == total->dtype &&
      uniform_element(part->inputs[0]) == ir::number(part->dtype, 0)) {
    Values inputs = part->inputs;
    inputs[0] = total;
    return ir::with_inputs(part, std::move(inputs));
  }
  return total + astype(part, total->dtype);
}

Values through_branch(const Value& node, const std::map<int, Value>& by_output,
                      const std::vector<bool>& wanted) {
  const auto side = [&](const ir::Graph& body) {
    Values inputs(node->inputs.begin() + 1, node->inputs.end()), parameters, results, seeds;
    for (int i = 0; i < count(inputs); ++i) {
      if (wanted[i + 1]) parameters.push_back(inputs[i] = distinct(inputs[i]));
    }
    const Values outputs = inlined(body, inputs);
    for (const auto& [output, seed] : by_output) {
      results.push_back(outputs[output]);
      seeds.push_back(conform(seed, outputs[output]->shape));
    }
    return gradients(results, seeds, parameters);
  };
  const std::vector<ir::Graph>& bodies = node->control->bodies;
  const Values parts = branch(
      node->inputs[0], [&] { return side(bodies[0]); }, [&] { return side(bodies[1]); });
  Values all;
  auto next = parts.begin();
  for (const bool is_wanted : wanted) all.push_back(is_wanted ? *next++ : nullptr);
  return all;
}

/// Whether a loop's body reads an input at the row of the trip alone, as a scan does. Its gradient
/// is then a row to stack, and not a sum of whole tensors.
bool is_scanned(const ir::Control& control, const Values& order, const Value& input) {
  const ir::Graph& body = control.bodies[0];
  if (input->rank() == 0 || input->shape[0] != control.trips || control.conditional ||
      std::ranges::count(body.outputs, input) > 0)
    return false;
  return std::ranges::all_of(order, [&](const Value& user) {
    if (std::ranges::count(user->inputs, input) == 0) return true;
    return user->primitive == ir::Primitive::view && user->view.valid.is_true() &&
           user->shape == part_of(input->shape, 1, input->rank()) &&
           user->view.indices == joined({control.trip}, ir::axes_of(user->shape));
  });
}

/// The nodes of a loop's body that, in some trip, depend smoothly on a wanted input.
std::unordered_set<Value> varying_in(const ir::Control& control, const Values& order,
                                     const std::vector<bool>& wanted) {
  const ir::Graph& body = control.bodies[0];
  std::unordered_set<Value> varying;
  for (int i = 0; i < count(wanted); ++i) {
    if (wanted[i]) varying.insert(body.inputs[i]);
  }
  for (std::size_t before = 0; before < varying.size();) {
    before = varying.size();
    add_varying(order, varying);
    for (int i = 0; i < control.carried; ++i) {
      if (varying.contains(body.outputs[i])) varying.insert(body.inputs[i]);
    }
  }
  return varying;
}

/// Those of the varying nodes that reach an output which has a gradient. The others must get none,
/// not even a zero, which an infinite slope would turn into NaN.
std::unordered_set<Value> active_in(const ir::Control& control, const Values& order,
                                    const std::unordered_set<Value>& varying,
                                    const std::map<int, Value>& by_output) {
  const ir::Graph& body = control.bodies[0];
  std::unordered_set<Value> active;
  const auto reach = [&](const Value& node) {
    if (varying.contains(node)) active.insert(node);
  };
  for (const auto& entry : by_output) reach(body.outputs[entry.first]);
  for (std::size_t before = 0; before < active.size();) {
    before = active.size();
    for (auto node = order.rbegin(); node != order.rend(); ++node) {
      if (active.contains(*node)) std::ranges::for_each((*node)->inputs, reach);
    }
    for (int i = 0; i < control.carried; ++i) {
      if (active.contains(body.inputs[i])) reach(body.outputs[i]);
    }
  }
  return active;
}

class LoopGradient {
 public:
  LoopGradient(const Value& node, const std::map<int, Value>& by_output,
               const std::vector<bool>& wanted)
      : inputs_(node->inputs),
        control_(*node->control),
        body_(control_.bodies[0]),
        by_output_(by_output) {
    const Values order = ir::topological_order(ir::roots_of(body_));
    const auto active = active_in(control_, order, varying_in(control_, order, wanted), by_output);
    for (int i = 0; i < count(inputs_); ++i) {
      if (i < control_.carried) {
        if (active.contains(body_.inputs[i]) || by_output.contains(i)) carried_.push_back(i);
      } else if (active.contains(body_.inputs[i])) {
        (is_scanned(control_, order, body_.inputs[i]) ? scanned_ : summed_).push_back(i);
      }
    }
  }

  Values run() {
    if (!control_.symbols.empty())
      refuse("grad: a loop whose carried values change their sizes has no gradient");
    const Values first(inputs_.begin(), inputs_.begin() + control_.carried);
    const Values forward = loop({control_.trips, control_.reverse, control_.conditional}, first,
                                [&](const Expr& trip, const Values& carried) {
                                  Values outputs = trip_from(trip, carried, inputs_, {});
                                  outputs.resize(carried.size());
                                  outputs.insert(outputs.end(), carried.begin(), carried.end());
                                  return outputs;
                                });
    history_.assign(forward.begin() + control_.carried, forward.end());
    Values initial;
    for (const int i : carried_)
      initial.push_back(by_output_.contains(i) ? by_output_.at(i) : no_gradient(inputs_[i]));
    for (const int i : summed_)
      initial.push_back(full(inputs_[i]->shape, compute_type(inputs_[i]->dtype), 0));
    for (const auto& [output, stack] : by_output_) {
      // That of a sum is a number that is broadcast, and needs no copy.
      const bool is_view = stack->primitive == ir::Primitive::view && !uniform_element(stack);
      if (output >= control_.carried) stacks_[output] = is_view ? distinct(stack) : stack;
    }
    const Values results = loop(
        {control_.conditional ? history_[0]->shape[0] : control_.trips, !control_.reverse}, initial,
        [&](const Expr& trip, const Values& later) { return step_back(trip, later); });
    Values all(inputs_.size());
    auto next = results.begin();
    for (const std::vector<int>* list : {&carried_, &summed_, &scanned_}) {
      for (const int i : *list) all[i] = astype(*next++, inputs_[i]->dtype);
    }
    return all;
  }

 private:
  /// The body's outputs. `rows` stand for what it reads of the scanned inputs.
  [[nodiscard]] Values trip_from(const Expr& trip, const Values& carried, Values inputs,
                                 const std::map<Value, Value>& rows) const {
    std::ranges::copy(carried, inputs.begin());
    std::map<Value, Value> views;
    for (const Value& node : ir::topological_order(ir::roots_of(body_))) {
      if (node->inputs.size() == 1 && rows.contains(node->inputs[0]))
        views[node] = rows.at(node->inputs[0]);
    }
    return inlined(body_, inputs, {{control_.trip, trip}}, views);
  }

  [[nodiscard]] Values step_back(const Expr& trip, const Values& later) const {
    Values carried, inputs = inputs_, parameters, results, seeds;
    for (const Value& stack : history_) carried.push_back(distinct(row_of(stack, trip)));
    for (const int i : carried_) parameters.push_back(carried[i]);
    for (const int i : summed_) parameters.push_back(inputs[i] = distinct(inputs[i]));
    std::map<Value, Value> rows;
    for (const int i : scanned_)
      parameters.push_back(rows[body_.inputs[i]] = distinct(row_of(inputs[i], trip)));
    const Values outputs = trip_from(trip, carried, inputs, rows);
    for (int c = 0; c < count(carried_); ++c) {
      results.push_back(outputs[carried_[c]]);
      seeds.push_back(later[c]);
    }
    for (const auto& [output, stack] : stacks_) {
      results.push_back(outputs[output]);
      seeds.push_back(distinct(row_of(stack, trip)));
    }
    Values parts = gradients(results, seeds, parameters);
    for (int s = count(carried_); s < count(later); ++s) parts[s] = accumulated(later[s], parts[s]);
    return parts;
  }

  const Values& inputs_;
  const ir::Control& control_;
  const ir::Graph& body_;
  const std::map<int, Value>& by_output_;
  std::vector<int> carried_, summed_, scanned_;  ///< the inputs that get a gradient, by kind
  Values history_;
  std::map<int, Value> stacks_;  ///< the gradients by the stacked outputs
};

}  // namespace

Value distinct(const Value& value) {
  if (!is_float(value->dtype)) return value;
  return ir::pointwise(Op::multiply, {value, full(value->shape, value->dtype, 1)});
}

Values through_control(const Value& node, const std::map<int, Value>& by_output,
                       const std::vector<bool>& wanted) {
  if (ir::is_collective(*node)) return through_collective(node, by_output, wanted);
  if (node->primitive == ir::Primitive::branch) return through_branch(node, by_output, wanted);
  return LoopGradient(node, by_output, wanted).run();
}

}  // namespace frit::ops
