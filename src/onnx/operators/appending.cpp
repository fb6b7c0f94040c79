#include "onnx/operators/appending.hpp"

#include <algorithm>

#include "onnx/operators.hpp"
#include "onnx/order.hpp"

namespace frit::onnx {
namespace {

int times_given(const Graph& graph, Name name) {
  return static_cast<int>(std::ranges::count(graph.outputs, name, &Port::name));
}

/// Null unless exactly one node reads the value, once, and it is no output.
const Node* only_reader(const Graph& graph, Name name) {
  const Node* reader = nullptr;
  int64_t reads = times_given(graph, name);
  for (const Node& node : graph.nodes) {
    const auto own = std::ranges::count(uses_of(node), name);
    reads += own;
    if (own > 0) reader = &node;
  }
  return reads == 1 && reader != nullptr && !reader->inputs.empty() && reader->inputs[0] == name &&
                 reader->outputs.size() == 1
             ? reader
             : nullptr;
}

bool only_appends(const Graph& body, Name name, Name last) {
  for (std::size_t steps = 0; name != last; ++steps) {
    const Node* node = only_reader(body, name);
    if (node == nullptr || steps > body.nodes.size()) return false;
    const bool has_position = node->inputs.size() > 2 && !node->inputs[2].empty();
    if (node->op != "Identity" && (node->op != "SequenceInsert" || has_position)) return false;
    name = node->outputs[0];
  }
  return times_given(body, last) == 1 && std::ranges::none_of(body.nodes, [&](const Node& node) {
           return std::ranges::count(uses_of(node), last) > 0;
         });
}

}  // namespace

std::optional<Appending> Appending::find(const Call& loop, const Graph& body, int position) {
  if (position + 2 >= count(body.inputs) || position + 1 >= count(body.outputs) ||
      position >= count(loop.node.outputs) ||
      !only_appends(body, body.inputs[position + 2].name, body.outputs[position + 1].name))
    return {};
  const Node* reader = only_reader(*loop.scope.graph, loop.node.outputs[position]);
  if (reader == nullptr || reader->op != "ConcatFromSequence") return {};
  Appending appending;
  for (const Attribute& attribute : reader->attributes) {
    if (attribute.integers.size() != 1) return {};
    if (attribute.name == "axis") appending.given_axis_ = attribute.integers[0];
    if (attribute.name == "new_axis") appending.new_axis_ = attribute.integers[0] != 0;
  }
  return appending;
}

Value Appending::joined_parts(const Item& sequence) {
  if (!sequence.parts) refuse("a body gives no sequence where it got one");
  example_ = (new_axis_ ? stack : concatenate)(values_of(*sequence.parts), given_axis_);
  axis_ = resolve_axis("a sequence", given_axis_, example_->rank());
  return example_;
}

Value Appending::nothing() const {
  if (!example_) refuse("a loop's body appends nothing");
  Shape shape = example_->shape;
  shape[axis_] = 0;
  // Those of another attempt at the body would be unbound.
  if (std::ranges::any_of(shape, Tracing::is_measured))
    refuse("the parts of a sequence differ in size");
  return full(shape, example_->dtype, 0);
}

Value Appending::extended(const Value& earlier, const Value& part) const {
  return concatenate({earlier, part}, axis_);
}

Value Appending::from_rows(const Value& rows) const {
  Shape shape = part_of(rows->shape, 1, rows->rank());
  shape[axis_] = shape[axis_] * rows->shape[0];
  return reshape_to(move_axis(rows, 0, axis_), shape);
}

Item Appending::after(const Item& first, const Value& all) {
  Items parts = *first.parts;
  parts.emplace_back(all).is_joined = true;
  return Item::sequence(std::move(parts));
}

}  // namespace frit::onnx
