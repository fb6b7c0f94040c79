#include "onnx/operators.hpp"

namespace frit::onnx {
namespace {

/// The position in `input`, or else the last, among `places`.
int64_t position_of(const Call& call, int input, int64_t places) {
  const int64_t length = count(call.sequence(0));
  const int64_t given = call.has(input) ? call.known_integer(input) : places - 1;
  const int64_t position = given < 0 ? given + length : given;
  if (position < 0 || position >= places) {
    refuse("position {} is out of range for a sequence of {}", given, length);
  }
  return position;
}

Results construct(const Call& call) {
  const Values parts = call.tensors();
  return Item::sequence({parts.begin(), parts.end()});
}

Results insert(const Call& call) {
  Items parts = call.sequence(0);
  parts.insert(parts.begin() + position_of(call, 2, count(parts) + 1), call[1]);
  return Item::sequence(std::move(parts));
}

Results erase(const Call& call) {
  Items parts = call.sequence(0);
  parts.erase(parts.begin() + position_of(call, 1, count(parts)));
  return Item::sequence(std::move(parts));
}

Results element_at(const Call& call) {
  return call.sequence(0)[position_of(call, 1, count(call.sequence(0)))];
}

Results split_to_sequence(const Call& call) {
  const int axis = call.axis(0);
  Exprs lengths = call.sizes(1);
  if (!call.has(1) || call[1]->rank() == 0) {
    const int64_t size = fixed_size("split", call[0]->shape[axis]);
    const int64_t length = call.has(1) ? bounded("split", call.known_integer(1), 1) : 1;
    bounded("the number of parts", ceil_div(size, length), 0, max_nodes);
    lengths.clear();
    for (int64_t left = size; left > 0; left -= length)
      lengths.emplace_back(std::min(left, length));
  }
  Items parts;
  for (const Value& part : split(call[0], axis, lengths)) {
    parts.emplace_back(call.has(1) || call.flag("keepdims", true) ? part : squeeze(part, {axis}));
  }
  return Item::sequence(std::move(parts));
}

Results join_sequence(const Call& call) {
  return (call.flag("new_axis") ? stack : concatenate)(values_of(call.sequence(0)),
                                                       call.integer("axis"));
}

constexpr Operator sequence_table[] = {
    {"SequenceEmpty", [](const Call&) -> Results { return Item::sequence({}); }},
    {"SequenceConstruct", construct},
    {"SequenceInsert", insert},
    {"SequenceErase", erase},
    {"SequenceAt", element_at},
    {"SequenceLength",
     [](const Call& call) -> Results { return from_size(count(call.sequence(0))); }},
    {"SplitToSequence", split_to_sequence},
    {"ConcatFromSequence", join_sequence},
    {"Optional", [](const Call& call) -> Results { return call.has(0) ? call.item(0) : Item(); }},
    {"OptionalHasElement",
     [](const Call& call) -> Results { return full({}, boolean, call.has(0) ? 1 : 0); }},
    {"OptionalGetElement", [](const Call& call) -> Results { return call.item(0); }},
};

}  // namespace

Operators sequence_operators() { return sequence_table; }

}  // namespace frit::onnx
