#include "onnx/call.hpp"

#include <algorithm>
#include <array>

namespace frit::onnx {
namespace {

template <class List>
auto only_element(const List& list, int input) {
  if (list.size() != 1) refuse("input {} needs one element, but has {}", input, list.size());
  return list[0];
}

template <class List>
auto only_value(const List& list, Name name) {
  if (list.size() != 1) refuse("the attribute '{}' has the wrong type", name);
  return list[0];
}

}  // namespace

bool Call::has(int input) const { return input < count(inputs) && inputs[input].present(); }

bool Call::wants(int output) const {
  return output < count(node.outputs) && !node.outputs[output].empty();
}

const Item& Call::item(int input) const {
  if (!has(input)) refuse("input {} is missing", input);
  return inputs[input];
}

const Value& Call::operator[](int input) const {
  if (!item(input).value) refuse("input {} is a sequence, not a tensor", input);
  return inputs[input].value;
}

const Value& Call::operator()(int input, int rank) const {
  check_rank(fmt::format("input {}", input), (*this)[input], rank, rank);
  return inputs[input].value;
}

Value Call::optional(int input) const { return has(input) ? (*this)[input] : nullptr; }

Values Call::tensors() const {
  Values values{(*this)[0]};
  for (int input = 1; input < count(inputs); ++input) values.push_back((*this)[input]);
  return values;
}

const Items& Call::sequence(int input) const {
  if (!item(input).parts) refuse("input {} is a tensor, not a sequence", input);
  return *inputs[input].parts;
}

const Attribute& Call::attribute(Name name) const {
  if (!has(name)) refuse("the attribute '{}' is missing", name);
  return *attributes.at(name);
}

int64_t Call::integer(Name name, std::optional<int64_t> fallback) const {
  return fallback && !has(name) ? *fallback : only_value(attribute(name).integers, name);
}

bool Call::flag(Name name, bool fallback) const { return integer(name, fallback ? 1 : 0) != 0; }

double Call::real(Name name, double fallback) const {
  return has(name) ? only_value(attribute(name).reals, name) : fallback;
}

Name Call::text(Name name, Name fallback) const {
  return has(name) ? only_value(attribute(name).texts, name) : fallback;
}

int Call::choice(Name name, std::initializer_list<Name> choices) const {
  const auto* found = std::ranges::find(choices, text(name, *choices.begin()));
  if (found == choices.end()) refuse("the {} '{}' is not supported", name, text(name));
  return static_cast<int>(found - choices.begin());
}

Integers Call::integers(Name name) const {
  return has(name) ? attribute(name).integers : Integers{};
}

Reals Call::reals(Name name) const { return has(name) ? attribute(name).reals : Reals{}; }

Element Call::element(Name name, Element fallback) const {
  const int64_t number = integer(name, 0);
  return element_numbered(number == 0 ? static_cast<int>(fallback) : number);
}

int Call::axis(int64_t fallback) const {
  return resolve_axis("input 0", integer("axis", fallback), (*this)[0]->rank());
}

Exprs Call::sizes(int input, Name attribute, Sign sign) const {
  if (!has(input)) return ir::to_shape(attribute.empty() ? Integers{} : integers(attribute));
  return importer.constant_folder().sizes((*this)[input], sign);
}

Integers Call::known_integers(int input, Name attribute) const {
  if (!has(input)) return attribute.empty() ? Integers{} : integers(attribute);
  const ir::Array array = importer.constant_folder().contents((*this)[input]);
  Integers result(array.size());
  for (int position = 0; position < count(result); ++position) {
    result[position] = array.integer(position);
  }
  return result;
}

Reals Call::known_reals(int input, Name attribute) const {
  if (!has(input)) return attribute.empty() ? Reals{} : reals(attribute);
  const ir::Array array = importer.constant_folder().contents((*this)[input]);
  Reals result(array.size());
  for (int position = 0; position < count(result); ++position) {
    result[position] = array.real(position);
  }
  return result;
}

Expr Call::size(int input) const { return only_element(sizes(input), input); }
int64_t Call::known_integer(int input) const { return only_element(known_integers(input), input); }
double Call::known_real(int input) const { return only_element(known_reals(input), input); }

int64_t Call::reveal(const Value& value) const {
  if (!value) refuse("a condition or count is not a tensor");
  const ir::Array array = importer.constant_folder().contents(value);
  if (array.size() != 1) refuse("a condition or count is {}, not one element", describe(value));
  return array.integer(0);
}

Expr Call::length(const Value& number) const { return importer.constant_folder().length(number); }

std::string Call::subject(Name noun) const {
  return fmt::format("node '{}' ({}): {}", title_of(node), node.op, noun);
}

Value Call::checked(Name noun, const Value& numbers, const Value& source, int axis,
                    Counting kind) const {
  if (!is_integer(numbers->dtype))
    refuse("each {} must be an integer, but got {}", noun, describe(numbers));
  return ops::checked(subject(noun), numbers, source, axis, kind);
}

Items Call::run(Name subgraph, Items arguments) const {
  if (!attribute(subgraph).graph) refuse("the attribute '{}' is not a graph", subgraph);
  return importer.run(*attribute(subgraph).graph, std::move(arguments), scope);
}

void require(bool condition, const Call& call, std::string_view needs) {
  if (condition) return;
  std::string got;
  for (const Item& input : call.inputs) {
    got += got.empty() ? "" : ", ";
    got += input.value ? describe(input.value) : input.parts ? "a sequence" : "nothing";
  }
  refuse("it needs {}; its inputs are {}", needs, got);
}

void insist(const Expr& test, const Call& call, std::string_view complaint) {
  Tracing::set_subject(call.subject(complaint));
  const bool holds = Tracing::expect(test);
  Tracing::set_subject(fmt::format("node '{}' ({})", title_of(call.node), call.node.op));
  if (!holds) refuse("{}", complaint);
}

Values values_of(const Items& items) {
  Values values;
  for (const Item& item : items) values.push_back(item.value);
  return values;
}

Value combine_all(Op op, const Values& operands) {
  Value result = operands.at(0);
  for (int next = 1; next < count(operands); ++next) result = binary(op, result, operands[next]);
  return result;
}

Value scalar(const Value& value) { return reshape_to(value, {}); }

Value rows_of(const Call& call, Name noun, const Value& table, const Value& numbers) {
  return take(table, call.checked(noun, numbers, table, 0), 0);
}

Value step_of(const Value& source, int64_t step) {
  // A constant of one element would be folded into the code.
  const std::array<int64_t, 2> table{step, -1};
  return take(source, pick(ir::constant(ir::Array::copy_of(i64, {2}, table.data())), 0, 0), 0);
}

Value vector_of(DType dtype, const Reals& elements) {
  Exprs constants;
  for (const double element : elements) constants.push_back(ir::number(dtype, element));
  return from_elements({count(elements)}, dtype, constants);
}

Value vector_of(const Exprs& sizes) { return from_elements({count(sizes)}, i64, sizes); }

int64_t bounded(Name what, int64_t number, int64_t low, int64_t high) {
  if (number < low || number > high) refuse("{} is {}, outside {} to {}", what, number, low, high);
  return number;
}

}  // namespace frit::onnx
