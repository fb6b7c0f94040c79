#include <algorithm>

#include "onnx/operators.hpp"
#include "onnx/operators/appending.hpp"

// A body is imported once, and the plan branches or loops. Only where that cannot be, as with most
// sequences or a rank that changes, is the branch chosen or the loop unrolled while the graph is
// built.
namespace frit::onnx {
namespace {

const Graph& body_of(const Call& call) {
  if (!call.attribute("body").graph) refuse("the attribute 'body' is not a graph");
  return *call.attribute("body").graph;
}

/// The values that one output of a body took, stacked along a new first axis.
class Collector {
 public:
  explicit Collector(const Port& port) : port_(&port) {}

  void add(const Item& item) {
    if (!item.value) refuse("the scan output '{}' is not a tensor", port_->name);
    steps_.push_back(item.value);
    narrow_ = item.narrow;
  }

  [[nodiscard]] Item stacked() const {
    if (!steps_.empty()) return {stack(steps_, 0), narrow_};
    Shape shape{0};
    for (const Dimension& dimension : port_->shape.value_or(std::vector<Dimension>())) {
      shape.emplace_back(std::max<int64_t>(dimension.size, 0));
    }
    check_shape("a scan output", shape);
    const Element element = element_numbered(port_->element);
    return {full(shape, storage_type(element), 0), element};
  }

 private:
  const Port* port_;
  Values steps_;
  Element narrow_ = Element::undefined;
};

/// What a loop carries from one step to the next, and what it gathers from the other outputs.
class Iteration {
 public:
  Iteration(const Call& call, Items first) : carried(std::move(first)), call_(call) {
    const std::vector<Port>& outputs = body_of(call).outputs;
    require(outputs.size() >= carried.size(), call, "a body with an output per carried value");
    collectors_ = {outputs.begin() + count(carried), outputs.end()};
  }

  void step(Items arguments) {
    Items outputs = call_.run("body", std::move(arguments));
    for (int index = 0; index < count(collectors_); ++index) {
      collectors_[index].add(outputs[carried.size() + index]);
    }
    outputs.resize(carried.size());
    carried = std::move(outputs);
  }

  [[nodiscard]] Items results() const {
    Items all = carried;
    for (const Collector& collector : collectors_) all.push_back(collector.stacked());
    return all;
  }

  Items carried;

 private:
  const Call& call_;
  std::vector<Collector> collectors_;
};

/// Nothing if `attempt` is refused. The other way then either succeeds or names the real fault.
std::optional<Items> if_possible(const std::function<Items()>& attempt) {
  try {
    return attempt();
  } catch (const InputError&) {
    return std::nullopt;
  }
}

/// Passes items through a loop or branch, which knows only their values.
class Tensors {
 public:
  Values take(const Items& items) {
    for (int index = 0; index < count(items); ++index) {
      if (index == count(narrow_)) narrow_.push_back(items[index].narrow);
      if (!items[index].value || items[index].narrow != narrow_[index])
        refuse("a body gives no tensor, or one of another type");
    }
    return values_of(items);
  }

  [[nodiscard]] Items restore(const Values& values) const {
    Items items;
    for (const Value& value : values) items.emplace_back(value, narrow_.at(items.size()));
    return items;
  }

 private:
  std::vector<Element> narrow_;
};

Value truth_of(const Value& condition) { return astype(scalar(condition), boolean); }

Results choose_branch(const Call& call) {
  if (!call.importer.constant_folder().is_constant(call[0])) {
    Tensors tensors;
    const auto side = [&](Name name) {
      return [&, name] { return tensors.take(call.run(name, {})); };
    };
    const auto both = if_possible([&] {
      const Value condition = call.importer.constant_folder().fold(truth_of(call[0]));
      return tensors.restore(branch(condition, side("then_branch"), side("else_branch")));
    });
    if (both) return *both;
  }
  return call.run(call.reveal(call[0]) != 0 ? "then_branch" : "else_branch", {});
}

/// Whether a body hands its condition on unchanged.
bool keeps_condition(const Graph& body) {
  if (body.inputs.size() < 2 || body.outputs.empty()) return false;
  Name name = body.outputs[0].name;
  for (auto node = body.nodes.rbegin(); node != body.nodes.rend(); ++node) {
    if (node->op == "Identity" && node->outputs == Names{name} && !node->inputs.empty()) {
      name = node->inputs[0];
    }
  }
  return name == body.inputs[1].name;
}

/// The number of a trip, in the shape that the body declares: some exporters make it a list of one.
Value counter_of(const Call& call, const Expr& trip) {
  const std::vector<Port>& inputs = body_of(call).inputs;
  const std::size_t rank = inputs.empty() || !inputs[0].shape ? 0 : inputs[0].shape->size();
  return ir::formula(Shape(std::min<std::size_t>(rank, max_rank), 1), trip);
}

Expr trip_count(const Call& call) {
  const Exprs sizes = call.sizes(0, {}, Sign::any);
  require(sizes.size() == 1, call, "one trip count");
  return ir::maximum(sizes[0].known() ? ir::minimum(sizes[0], max_elements) : sizes[0], 0);
}

/// By carried value, with the condition as the first.
using Appendings = std::map<int, Appending>;

/// The outputs of a Loop whose body is imported once. What it appends to a sequence becomes rows to
/// stack or, if `is_ragged`, a carried tensor that grows.
Items rolled_loop(const Call& call, Appendings& appendings, bool is_ragged) {
  const std::optional<Expr> start = call.has(1) ? uniform_element(call[1]) : ir::truth(true);
  // Without a first condition, the body's is ignored.
  const bool is_conditional =
      call.has(1) && !(start && start->is_true() && keeps_condition(body_of(call)));
  const Expr trips = call.has(0) ? trip_count(call) : max_elements;
  Items first{call.has(1) ? truth_of(call[1]) : full({}, boolean, 1)};
  first.insert(first.end(), call.inputs.begin() + std::min(2, count(call.inputs)),
               call.inputs.end());
  for (const auto& [place, appending] : appendings)
    first[place] = is_ragged ? appending.nothing() : full({}, boolean, 0);
  Tensors tensors;
  const auto body = [&](const Expr& trip, const Values& carried) {
    Items arguments = tensors.restore(carried);
    if (call.has(1)) arguments[0] = full(call[1]->shape, boolean, 1);
    for (const auto& entry : appendings) arguments[entry.first] = Item::sequence({});
    arguments.insert(arguments.begin(), counter_of(call, trip));
    Items items = call.importer.in_trip(trip, [&] { return call.run("body", arguments); });
    require(items.size() >= carried.size(), call, "a body with an output per carried value");
    for (auto& [place, appending] : appendings) {
      const Value part = appending.joined_parts(items[place]);
      items[place] = is_ragged ? appending.extended(carried[place], part) : carried[place];
      if (!is_ragged) items.emplace_back(part);
    }
    Values outputs = tensors.take(items);
    outputs[0] = call.has(1) && !is_conditional ? carried[0] : truth_of(outputs[0]);
    return outputs;
  };
  Items outputs = tensors.restore(
      loop({.count = trips, .conditional = is_conditional}, tensors.take(first), body));
  int row = count(outputs) - (is_ragged ? 0 : count(appendings));
  const int own = row;
  for (const auto& [place, appending] : appendings) {
    outputs[place] = Appending::after(
        call.inputs[place + 1],
        is_ragged ? outputs[place].value : appending.from_rows(outputs[row++].value));
  }
  return {outputs.begin() + 1, outputs.begin() + own};
}

Results any_loop(const Call& call) {
  require(call.has(0) || call.has(1), call, "a trip count or a condition");
  Appendings appendings;
  for (int input = 2; input < count(call.inputs); ++input) {
    if (!call.inputs[input].parts) continue;
    if (const auto found = Appending::find(call, body_of(call), input - 2))
      appendings.emplace(input - 1, *found);
  }
  for (const bool is_ragged : {false, true}) {
    if (is_ragged && appendings.empty()) break;
    if (const auto outputs = if_possible([&] { return rolled_loop(call, appendings, is_ragged); }))
      return *outputs;
  }
  const int64_t trips = call.has(0) ? call.reveal(call[0]) : max_elements;
  Items first{call.has(1) ? call[1] : full({}, boolean, 1)};
  for (int input = 2; input < count(call.inputs); ++input) first.push_back(call.inputs[input]);
  Iteration iteration(call, std::move(first));
  for (int64_t trip = 0; trip < trips; ++trip) {
    if (call.has(1) && call.reveal(iteration.carried[0].value) == 0) break;
    if (trip == 0 && (!call.has(1) || keeps_condition(body_of(call))) &&
        trips > max_nodes / std::max(count(body_of(call).nodes), 1)) {
      refuse("it unrolls past the limit of {} nodes", max_nodes);
    }
    Items arguments = iteration.carried;
    arguments.insert(arguments.begin(), counter_of(call, trip));
    iteration.step(std::move(arguments));
  }
  Items outputs = iteration.results();
  outputs.erase(outputs.begin());
  return outputs;
}

/// Entry `index` of a list attribute whose entries default to 0.
int64_t entry(const Call& call, Name name, int index) {
  const Integers list = call.integers(name);
  return index < count(list) ? list[index] : 0;
}

Items rolled_scan(const Call& call, const Values& first, const Values& scanned) {
  Tensors tensors;
  return tensors.restore(
      loop({scanned[0]->shape[0]}, first, [&](const Expr& trip, const Values& carried) {
        Items arguments(carried.begin(), carried.end());
        for (const Value& input : scanned) arguments.emplace_back(row_of(input, trip));
        return tensors.take(
            call.importer.in_trip(trip, [&] { return call.run("body", arguments); }));
      }));
}

Items unrolled_scan(const Call& call, const Values& first, const Values& scanned) {
  Iteration iteration(call, {first.begin(), first.end()});
  const int64_t length = fixed_size("scan", scanned[0]->shape[0]);
  for (int64_t step = 0; step < length; ++step) {
    Items arguments = iteration.carried;
    for (const Value& input : scanned) arguments.emplace_back(step_of(input, step));
    iteration.step(std::move(arguments));
  }
  return iteration.results();
}

Items scan_once(const Call& call, const Values& inputs) {
  const auto states =
      static_cast<int>(count(inputs) - bounded("num_scan_inputs", call.integer("num_scan_inputs"),
                                               1, count(inputs)));
  Values scanned(inputs.begin() + states, inputs.end());
  for (int index = 0; index < count(scanned); ++index) {
    Value& input = scanned[index];
    input = move_axis(
        input, resolve_axis("a scan input", entry(call, "scan_input_axes", index), input->rank()),
        0);
    const Name directions = call.opset < 9 ? "directions" : "scan_input_directions";
    if (entry(call, directions, index) != 0) input = flip(input, 0);
    require(same_size(input->shape[0], scanned[0]->shape[0]), call, "scan inputs of one length");
  }
  const Values first(inputs.begin(), inputs.begin() + states);
  std::optional<Items> rolled = if_possible([&] { return rolled_scan(call, first, scanned); });
  Items outputs = rolled ? std::move(*rolled) : unrolled_scan(call, first, scanned);
  for (int index = 0; states + index < count(outputs); ++index) {
    Value& output = outputs[states + index].value;
    if (entry(call, "scan_output_directions", index) != 0) output = flip(output, 0);
    output = move_axis(
        output, 0,
        resolve_axis("a scan output", entry(call, "scan_output_axes", index), output->rank()));
  }
  return outputs;
}

/// Runs `each` for every position below `total`, and regroups the results by output.
std::vector<Items> map_outputs(const Call& call, int64_t total,
                               const std::function<Items(int64_t)>& each) {
  std::vector<Items> lists(body_of(call).outputs.size());
  for (int64_t position = 0; position < total; ++position) {
    const Items outputs = each(position);
    for (int index = 0; index < count(lists); ++index) {
      require(outputs[index].value != nullptr, call, "a body that gives tensors");
      lists[index].push_back(outputs[index]);
    }
  }
  return lists;
}

Results scan_inputs(const Call& call) {
  if (call.opset >= 9) return scan_once(call, call.tensors());
  // Opset 8 has a leading batch axis.
  require(!call.has(0) && call[1]->rank() > 0, call, "a batch axis and no sequence lengths");
  Values outputs;
  for (const Items& list :
       map_outputs(call, fixed_size("scan", call[1]->shape[0]), [&](int64_t batch) {
         Values inputs;
         for (int input = 1; input < count(call.inputs); ++input) {
           check_rank("a scan input", call[input], 1, max_rank);
           inputs.push_back(pick(call[input], 0, batch));
         }
         return scan_once(call, inputs);
       })) {
    outputs.push_back(stack(values_of(list), 0));
  }
  return outputs;
}

Results map_sequence(const Call& call) {
  const std::size_t length = call.sequence(0).size();
  Items outputs;
  for (const Items& list : map_outputs(call, count(call.sequence(0)), [&](int64_t position) {
         Items arguments;
         for (const Item& input : call.inputs) {
           require(!input.parts || input.parts->size() == length, call, "sequences of one length");
           arguments.push_back(input.parts ? (*input.parts)[position] : input);
         }
         return call.run("body", arguments);
       })) {
    outputs.push_back(Item::sequence(list));
  }
  return outputs;
}

constexpr Operator control_table[] = {
    {"If", choose_branch},
    {"Loop", any_loop, Narrow::handled},
    {"Scan", scan_inputs},
    {"SequenceMap", map_sequence},
};

}  // namespace

Operators control_operators() { return control_table; }

}  // namespace frit::onnx
