#pragma once

#include "onnx/importer.hpp"
#include "ops/control.hpp"
#include "ops/ops.hpp"
#include "support/error.hpp"

namespace frit::onnx {

using namespace ops;  // Operators are written in terms of these.
using Reals = std::vector<double>;

/// One node as its operator sees it. Every accessor refuses what is missing or of the wrong kind.
struct Call {
  Importer& importer;
  const Importer::Scope& scope;
  const Node& node;
  int64_t opset;  ///< of the node's domain
  Importer::Attributes attributes;
  Items inputs;

  [[nodiscard]] bool has(int input) const;
  [[nodiscard]] bool wants(int output) const;
  [[nodiscard]] const Item& item(int input) const;
  const Value& operator[](int input) const;
  /// An input that must have this rank.
  const Value& operator()(int input, int rank) const;
  [[nodiscard]] Value optional(int input) const;  ///< null if it is left out
  [[nodiscard]] Values tensors() const;
  [[nodiscard]] const Items& sequence(int input) const;

  [[nodiscard]] bool has(Name attribute) const { return attributes.contains(attribute); }
  [[nodiscard]] const Attribute& attribute(Name name) const;
  [[nodiscard]] int64_t integer(Name name, std::optional<int64_t> fallback = {}) const;
  [[nodiscard]] bool flag(Name name, bool fallback = false) const;
  [[nodiscard]] double real(Name name, double fallback) const;
  [[nodiscard]] Name text(Name name, Name fallback = {}) const;
  /// The position of a text attribute among `choices`, the first of which is the default.
  [[nodiscard]] int choice(Name name, std::initializer_list<Name> choices) const;
  [[nodiscard]] Integers integers(Name name) const;  ///< empty if it is left out
  [[nodiscard]] Reals reals(Name name) const;
  [[nodiscard]] Element element(Name name, Element fallback) const;
  /// The attribute "axis", resolved against the first input.
  [[nodiscard]] int axis(int64_t fallback) const;

  // The contents of inputs that steer an operator. Lists are empty if the input is left out. With
  // a name, an attribute may stand in for the input, as in older opsets.
  [[nodiscard]] Exprs sizes(int input, Name attribute = {}, Sign sign = Sign::natural) const;
  [[nodiscard]] Integers known_integers(int input, Name attribute = {}) const;
  [[nodiscard]] Reals known_reals(int input, Name attribute = {}) const;
  [[nodiscard]] Expr size(int input) const;
  [[nodiscard]] int64_t known_integer(int input) const;
  [[nodiscard]] double known_real(int input) const;
  /// The single element of any value.
  [[nodiscard]] int64_t reveal(const Value& value) const;
  /// A scalar that counts something, as a size.
  [[nodiscard]] Expr length(const Value& number) const;

  /// ops::checked, with a message that names this node and calls each number a `noun`.
  [[nodiscard]] Value checked(Name noun, const Value& numbers, const Value& source, int axis,
                              Counting kind = Counting::position) const;
  [[nodiscard]] std::string subject(Name noun) const;

  [[nodiscard]] Items run(Name subgraph, Items arguments) const;
};

/// The outputs of an operator, in order.
struct Results {
  Results(const Value& only) : items{only} {}
  Results(const Item& only) : items{only} {}
  Results(const Values& all) : items(all.begin(), all.end()) {}
  Results(Items all) : items(std::move(all)) {}

  Items items;
};

/// Refuses the node unless `condition` holds. `needs` completes "it needs ...".
void require(bool condition, const Call& call, std::string_view needs);
/// Refuses the node with `complaint` unless a test of sizes holds: at once, or in a run that fails
/// it.
void insist(const Expr& test, const Call& call, std::string_view complaint);
/// table[numbers], where each number is a `noun` and must be a row of the table.
Value rows_of(const Call& call, Name noun, const Value& table, const Value& numbers);
/// The tensors of a sequence.
Values values_of(const Items& items);
Value combine_all(Op op, const Values& operands);
/// A value with one element, as a scalar.
Value scalar(const Value& value);
/// source[step], for an unrolled loop. The step is data, so that all steps share their kernels.
Value step_of(const Value& source, int64_t step);
/// A vector with the given elements.
Value vector_of(DType dtype, const Reals& elements);
Value vector_of(const Exprs& sizes);
/// The count in an attribute or input that sets how much work an operator unrolls.
int64_t bounded(Name what, int64_t number, int64_t low, int64_t high = int64_t{1} << 30);

}  // namespace frit::onnx
