#include "plan/staging.hpp"

#include <algorithm>
#include <limits>
#include <unordered_set>
#include <utility>

#include "ir/collective.hpp"
#include "support/error.hpp"

namespace frit::plan {
namespace {

using ir::Expr;
using ir::Primitive;
using ir::Value;
using ir::Values;
using Kind = Step::Kind;

Expr bytes_of(const Value& value) {
  return ir::product(value->shape) * static_cast<int64_t>(size_of(value->dtype));
}

/// A scalar that the host can work out by itself, or null.
Expr on_host(const Value& scalar) {
  return scalar->primitive == Primitive::formula ? scalar->formula : Expr();
}

/// A value and the place that it must be written to.
struct Delivery {
  Value value;
  int place = 0;
};

/// What all scopes of one graph share.
struct Staging {
  int new_register() { return count(layouts) + result.registers++; }

  ir::Layouts layouts;  ///< of the graph's inputs and outputs
  Staged result;
};

/// Stages a graph or a body.
class Scope {
 public:
  Scope(Staging& staging, const ir::Graph& graph, const std::vector<int>& inputs)
      : staging_(staging), graph_(graph) {
    for (int i = 0; i < count(inputs); ++i) {
      if (inputs[i] >= 0) places_[graph.inputs[i].get()] = inputs[i];
    }
    assign_levels();
  }

  /// The steps that leave each output in its place. One with a negative place is not needed.
  Steps run(const std::vector<int>& outputs, bool is_whole = false) {
    for (; !levels_.empty(); levels_.erase(levels_.begin())) {
      take_collectives(levels_.begin()->first);
      run_level(levels_.begin()->second);
    }
    take_collectives(std::numeric_limits<int>::max());
    std::vector<Delivery> deliveries;
    for (int o = 0; o < count(outputs); ++o) {
      if (outputs[o] >= 0) deliveries.push_back({graph_.outputs[o], outputs[o]});
    }
    if (is_whole || !deliveries.empty() || !due_.empty()) add_part(deliveries).is_last = is_whole;
    return std::move(steps_);
  }

 private:
  /// A node's level counts the decisions on the host that must come before it, one after another.
  void assign_levels() {
    std::unordered_map<const ir::Node*, int> levels;
    std::unordered_map<Expr, int, ir::ExprHash> known_from;
    int communicated = 0;  // all ranks must keep to the order of the effects
    for (const Value& node : ir::topological_order(ir::roots_of(graph_))) {
      int level = 0;
      bool is_variable = node->primitive == Primitive::input || node->control;
      for (const Value& input : node->inputs) {
        level = std::max(level, levels.at(input.get()));
        is_variable = is_variable || variable_.contains(input.get());
      }
      if (is_variable) variable_.insert(node.get());
      for (const Expr& symbol : known_from.empty() ? ir::Exprs() : symbols_in(*node)) {
        if (known_from.contains(symbol)) level = std::max(level, known_from.at(symbol));
      }
      const bool communicates = ir::communicates(*node);
      if (communicates) level = std::max(level, communicated);
      if (ir::is_collective(*node)) {
        collectives_.emplace(level, node);
      } else if (node->control) {
        levels_[level].push_back(node);
        if (!is_arithmetic(*node)) ++level;
        for (const Expr& symbol : node->control->symbols) known_from[symbol] = level;
        if (!node->control->trips_made.known()) known_from[node->control->trips_made] = level;
      }
      if (communicates) communicated = level;
      if (node->primitive == Primitive::result) results_[node->inputs[0].get()].push_back(node);
      levels[node.get()] = level;
    }
  }

  static ir::Exprs symbols_in(const ir::Node& node) {
    ir::Exprs exprs = ir::expressions_of(node);
    for (int b = 0; node.control && b < count(node.control->bodies); ++b) {
      for (const Expr& symbol : ir::symbols_of(node.control->bodies[b])) exprs.push_back(symbol);
    }
    return ir::collect(exprs, ir::Op::symbol);
  }

  /// Whether a control node needs only symbols.
  static bool is_arithmetic(const ir::Node& node) {
    return node.primitive == Primitive::require ||
           (node.primitive == Primitive::measure && on_host(node.inputs[0]));
  }

  void take_collectives(int level) {
    for (; !collectives_.empty() && collectives_.begin()->first <= level;
         collectives_.erase(collectives_.begin()))
      due_.push_back(collectives_.begin()->second);
  }

  void run_level(Values& nodes) {
    for (const Value& node : nodes) {
      if (!is_arithmetic(*node)) continue;
      const ir::Control& control = *node->control;
      steps_.push_back(node->inputs.empty()
                           ? Step{Kind::require, {}, {}, {control.test}}
                           : Step{Kind::assign, {}, control.symbols, {on_host(node->inputs[0])}});
      steps_.back().subject = control.subject;
    }
    std::erase_if(nodes, [](const Value& node) { return is_arithmetic(*node); });
    if (nodes.empty()) return;
    std::vector<Delivery> deliveries;
    std::unordered_map<const ir::Node*, int> shared;
    std::vector<std::vector<int>> arguments;
    for (const Value& node : nodes) {
      std::vector<int>& places = arguments.emplace_back();
      for (const Value& input : node->inputs) {
        const bool is_carried = count(places) < node->control->carried;
        const bool is_scalar = places.empty() && node->primitive != Primitive::loop;
        if (is_carried) {
          deliveries.push_back({input, places.emplace_back(staging_.new_register())});
        } else if (is_scalar ? !!on_host(input) : !variable_.contains(input.get())) {
          places.push_back(-1);
        } else if (places_.contains(input.get())) {
          places.push_back(places_.at(input.get()));
        } else {
          const auto [entry, is_new] = shared.try_emplace(input.get());
          if (is_new) deliveries.push_back({input, entry->second = staging_.new_register()});
          places.push_back(entry->second);
        }
      }
    }
    if (!deliveries.empty() || !due_.empty()) {
      add_exports(deliveries, shared);
      add_part(deliveries);
      places_.merge(shared);
    }
    for (int n = 0; n < count(nodes); ++n) {
      const ir::Node& node = *nodes[n];
      if (node.primitive == Primitive::loop) {
        add_loop(node, arguments[n]);
      } else if (node.primitive == Primitive::branch) {
        add_branch(node, arguments[n]);
      } else {
        steps_.push_back({.kind = Kind::read,
                          .places = arguments[n],
                          .symbols = node.control->symbols,
                          .subject = node.control->subject});
      }
    }
  }

  /// The nodes between the places and `roots`, inputs before users. `enters` may end a path.
  template <class Predicate>
  Values between(const Values& roots, const Predicate& enters) const {
    Values order;
    std::unordered_set<const ir::Node*> seen;
    std::vector<std::pair<Value, std::size_t>> path;
    const auto enter = [&](const Value& value) {
      if (!places_.contains(value.get()) && seen.insert(value.get()).second && enters(value))
        path.emplace_back(value, 0);
    };
    for (const Value& root : roots) {
      for (enter(root); !path.empty();) {
        const Value node = path.back().first;
        if (path.back().second < node->inputs.size()) {
          enter(node->inputs[path.back().second++]);
        } else {
          order.push_back(node);
          path.pop_back();
        }
      }
    }
    return order;
  }

  [[nodiscard]] Values needed_for(const std::vector<Delivery>& deliveries) const {
    Values roots = due_;
    for (const Delivery& delivery : deliveries) roots.push_back(delivery.value);
    return between(roots, [](const Value& /*node*/) { return true; });
  }

  /// Adds what a part computes on its way and later parts need. A view may be far larger than its
  /// source, and is free to make again, as is what depends on no input.
  void add_exports(std::vector<Delivery>& deliveries,
                   std::unordered_map<const ir::Node*, int>& shared) {
    const Values order = needed_for(deliveries);
    std::unordered_set<Value> computed(order.begin(), order.end());
    for (const Value& node : due_)
      computed.insert(results_[node.get()].begin(), results_[node.get()].end());
    Values later = graph_.outputs;
    for (const auto& entry : collectives_) later.push_back(entry.second);
    for (auto level = std::next(levels_.begin()); level != levels_.end(); ++level)
      later.insert(later.end(), level->second.begin(), level->second.end());
    between(later, [&](const Value& node) {
      if (shared.contains(node.get()) || !variable_.contains(node.get()) ||
          (node->control && std::ranges::count(levels_.begin()->second, node) > 0))
        return false;
      if (!computed.contains(node) || node->primitive == Primitive::view || !has_elements(*node))
        return true;
      deliveries.push_back({node, shared[node.get()] = staging_.new_register()});
      return false;
    });
  }

  Step& add_part(const std::vector<Delivery>& deliveries) {
    Step step{.part = count(staging_.result.parts)};
    Staged::Part part;
    const auto layout_of = [&](int place) {
      return place < count(staging_.layouts) ? staging_.layouts[place] : ir::Layout();
    };
    std::unordered_map<const ir::Node*, Value> copies;
    const auto copy_of = [&](const Value& value) {
      Value& copy = copies[value.get()];
      if (!copy) {
        part.graph.inputs.push_back(copy = ir::input(value->dtype, value->shape));
        part.layouts.push_back(layout_of(step.places.emplace_back(places_.at(value.get()))));
      }
      return copy;
    };
    for (const Value& node : needed_for(deliveries)) {
      FRIT_ASSERT((!node->control || ir::is_collective(*node)) &&
                  node->primitive != Primitive::input);
      Values inputs;
      for (const Value& input : node->inputs) inputs.push_back(copy_of(input));
      copies[node.get()] = ir::with_inputs(node, std::move(inputs));
    }
    for (const Delivery& delivery : deliveries)
      part.graph.outputs.push_back(copy_of(delivery.value));
    for (const Value& node : std::exchange(due_, {})) part.graph.effects.push_back(copy_of(node));
    const std::vector<int> read = step.places;
    for (const auto& [value, place] : deliveries) {
      ir::Layout& layout = part.layouts.emplace_back(layout_of(place));
      const auto same = std::ranges::find(read, layout.replaces >= 0 ? layout.replaces : place);
      layout.replaces = same == read.end() ? -1 : static_cast<int>(same - read.begin());
      step.places.push_back(place);
      step.sizes.push_back(bytes_of(value));
    }
    staging_.result.parts.push_back(std::move(part));
    return steps_.emplace_back(std::move(step));
  }

  /// A body with the values that have no place put into it. `first` is its first input's number
  /// among the node's.
  static ir::Graph with_constants(const ir::Graph& body, const ir::Node& node,
                                  const std::vector<int>& places, int first) {
    std::unordered_map<Value, Value> constants;
    for (int i = first; i < count(places); ++i) {
      if (places[i] < 0) constants[body.inputs[i - first]] = node.inputs[i];
    }
    return ir::replaced(body, [&](const Value& inner) {
      return constants.contains(inner) ? constants.at(inner) : nullptr;
    });
  }

  void place_results(const ir::Node& node, const std::vector<int>& places) {
    for (const Value& result : results_[&node]) places_[result.get()] = places.at(result->axes[0]);
  }

  [[nodiscard]] bool is_used(const ir::Node& node, int output) {
    return std::ranges::any_of(results_[&node],
                               [&](const Value& result) { return result->axes[0] == output; });
  }

  void add_branch(const ir::Node& node, const std::vector<int>& places) {
    const ir::Control& control = *node.control;
    std::vector<int> outputs;
    for (int o = 0; o < count(control.bodies[0].outputs); ++o)
      outputs.push_back(is_used(node, o) ? staging_.new_register() : -1);
    const auto side = [&](int number, const ir::Exprs& sizes) {
      const ir::Graph body = with_constants(control.bodies[number], node, places, 1);
      Steps steps = Scope(staging_, body, {places.begin() + 1, places.end()}).run(outputs);
      if (!sizes.empty()) steps.push_back({Kind::assign, {}, control.symbols, sizes});
      return steps;
    };
    Step step{
        .kind = Kind::branch, .body = side(0, control.first), .otherwise = side(1, control.second)};
    if (places[0] < 0) {
      step.sizes = {on_host(node.inputs[0])};
    } else {
      step.places = {places[0]};
    }
    steps_.push_back(std::move(step));
    place_results(node, outputs);
  }

  void add_loop(const ir::Node& node, const std::vector<int>& places) {
    const ir::Control& control = *node.control;
    const ir::Graph body = with_constants(control.bodies[0], node, places, 0);
    std::vector<int> outputs, results(places.begin(), places.begin() + control.carried);
    Steps after;
    for (int o = 0; o < count(body.outputs); ++o) {
      const Value& output = body.outputs[o];
      if (o >= control.carried) {
        results.push_back(is_used(node, o) ? staging_.new_register() : -1);
        const int row = outputs.emplace_back(results[o] < 0 ? -1 : staging_.new_register());
        const Expr rows = control.conditional ? 0 : control.trips;
        if (row >= 0)
          after.push_back(
              {Kind::stack, {row, results[o]}, {}, {bytes_of(output), control.trip, rows}});
      } else if (output == body.inputs[o]) {
        outputs.push_back(-1);
      } else if (ir::updated_input(output) == body.inputs[o]) {
        outputs.push_back(places[o]);
      } else {
        after.push_back({Kind::swap, {places[o], outputs.emplace_back(staging_.new_register())}});
      }
    }
    Step step{.kind = Kind::loop,
              .symbols = {control.trip},
              .sizes = {control.trips},
              .reverse = control.reverse,
              .body = Scope(staging_, body, places).run(outputs)};
    if (control.conditional) step.places = {places[0]};
    if (!control.trips_made.known()) step.symbols.push_back(control.trips_made);
    step.body.insert(step.body.end(), after.begin(), after.end());
    if (!control.symbols.empty()) {
      steps_.push_back({Kind::assign, {}, control.symbols, control.first});
      step.body.push_back({Kind::assign, {}, control.symbols, control.second});
    }
    steps_.push_back(std::move(step));
    place_results(node, results);
  }

  Staging& staging_;
  const ir::Graph& graph_;
  std::unordered_map<const ir::Node*, int> places_;
  std::unordered_set<const ir::Node*> variable_;  ///< those that depend on an input or on control
  std::map<int, Values> levels_;                  ///< the control nodes that have yet to be staged
  std::unordered_map<const ir::Node*, Values> results_;  ///< of each loop and branch
  std::multimap<int, Value> collectives_;  ///< that have yet to be staged, by their levels
  Values due_;                             ///< the collectives of the next part
  Steps steps_;
};

}  // namespace

Staged stage(const ir::Graph& graph, const ir::Layouts& layouts) {
  Staging staging{layouts};
  staging.layouts.resize(graph.inputs.size() + graph.outputs.size());
  std::vector<int> inputs, outputs;
  for (int place = 0; place < count(staging.layouts); ++place)
    (place < count(graph.inputs) ? inputs : outputs).push_back(place);
  Steps steps = Scope(staging, graph, inputs).run(outputs, true);
  staging.result.steps = std::move(steps);
  return std::move(staging.result);
}

}  // namespace frit::plan
