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
  const std::shared_ptr<const Cut>& cut = call.item(0).cut;
  if (!cut) return call.sequence(0)[position_of(call, 1, count(call.sequence(0)))];
  const Exprs given = call.sizes(1, {}, Sign::any);
  require(given.size() == 1, call, "one position");
  const Expr position = ir::select(ir::less(given[0], 0), given[0] + cut->length, given[0]);
  if (!Tracing::expect(ir::in_range(position, cut->length))) {
    refuse("position {} is out of range for a sequence of {}", ir::to_string(given[0]),
           ir::to_string(cut->length));
  }
  return cut->part(ir::maximum(position, 0));
}

Results length_of(const Call& call) {
  return from_size(call.item(0).cut ? call.item(0).cut->length : count(call.sequence(0)));
}

/// The length of all parts but the last, if they are of one length.
std::optional<int64_t> common_length(const Call& call, const Expr& size) {
  if (!call.has(1)) return 1;
  if (call[1]->rank() == 0) return bounded("split", call.known_integer(1), 1);
  const std::optional<Expr> each = uniform_element(call[1]);
  const std::optional<int64_t> length = each ? each->known() : std::nullopt;
  if (!length || *length < 1) return {};
  require(same_size(ir::product(call[1]->shape) * *length, size), call,
          "lengths that add up to the size of the axis");
  return length;
}

Results split_to_sequence(const Call& call) {
  const Value source = call[0];
  const int axis = call.axis(0);
  const Expr size = source->shape[axis];
  const std::optional<int64_t> common = common_length(call, size);
  if (!common) {
    const Values parts = split(source, axis, call.sizes(1));
    return Item::sequence({parts.begin(), parts.end()});
  }
  const bool keeps_axis = call.has(1) || call.flag("keepdims", true);
  Cut cut{ir::ceil_div(size, *common)};
  cut.part = [=, length = *common](const Expr& position) {
    const Expr first = position * length;
    const Value part = narrow(source, axis, first,
                              length == 1 ? 1 : ir::maximum(ir::minimum(size - first, length), 0));
    return keeps_axis ? part : squeeze(part, {axis});
  };
  cut.listed = [length = cut.length, part = cut.part] {
    const int64_t total = bounded("the number of parts", fixed_size("split", length), 0, max_nodes);
    Items parts;
    while (count(parts) < total) parts.emplace_back(part(count(parts)));
    return Item::sequence(std::move(parts));
  };
  Item item;
  item.cut = std::make_shared<const Cut>(std::move(cut));
  return item;
}

Results join_sequence(const Call& call) {
  const int64_t axis = call.integer("axis");
  Values parts;
  for (const Item& part : call.sequence(0))
    parts.push_back(call.flag("new_axis") && !part.is_joined ? stack({part.value}, axis)
                                                             : part.value);
  return concatenate(std::move(parts), axis);
}

constexpr Operator sequence_table[] = {
    {"SequenceEmpty", [](const Call&) -> Results { return Item::sequence({}); }},
    {"SequenceConstruct", construct},
    {"SequenceInsert", insert},
    {"SequenceErase", erase},
    {"SequenceAt", element_at},
    {"SequenceLength", length_of},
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
