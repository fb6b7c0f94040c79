#include <algorithm>
#include <cmath>
#include <cstring>

#include "interpret/reference.hpp"
#include "ir/element.hpp"
#include "ops/numbers.hpp"
#include "passes/passes.hpp"

namespace frit::passes {
namespace {

using ir::Op;
using ir::Primitive;
using ir::Value;

/// Beyond this many operations, computing at run time beats interpreting at compile time.
constexpr int64_t most_folded_work = int64_t{1} << 26;

bool is_broadcast(const Value& node) {
  return node->primitive == Primitive::view && !node->view.inverse;
}

/// A constant whose elements are all the same becomes a literal, which needs no memory.
Value as_literal(const Value& node) {
  const ir::Array& data = node->data;
  const auto size = static_cast<int64_t>(size_of(data.dtype));
  if (data.size() == 0) return ir::formula(node->shape, ir::number(data.dtype, 0));
  const bool varies =
      std::memcmp(data.data.get(), data.data.get() + size, data.bytes() - size) != 0;
  data.evict();
  if (varies) return node;
  // A NaN may carry bits that a bitcast reads.
  if (is_float(data.dtype) && std::isnan(data.get(0).real)) return node;
  return ir::formula(node->shape, ir::constant(data.dtype, data.get(0)));
}

/// What overflows a 16-bit float is left to a kernel, which may never round it.
Value folded(const Value& node) {
  ir::Array array = interpret::evaluate(node);
  return is_half(array.dtype) && !array.is_finite() ? node : ir::constant(std::move(array));
}

Value recognise_contraction(const Value& node) {
  const Value& product = node->inputs[0];
  if (node->op != Op::add || !is_float(node->dtype) || product->primitive != Primitive::pointwise ||
      product->op != Op::multiply ||
      !std::all_of(product->inputs.begin(), product->inputs.end(), is_broadcast)) {
    return node;
  }
  return ir::contract(product->inputs[0], product->inputs[1], node->axes);
}

class Simplifier {
 public:
  void add(const Value& original) {
    ir::Values inputs;
    for (const Value& input : original->inputs) inputs.push_back(replacement(input));
    Value node = ir::with_inputs(original, std::move(inputs));
    // A number that has not become an argument is a constant like any other.
    if (node->primitive == Primitive::formula && ops::is_users_number(node->formula))
      node = ir::formula(node->shape, ir::constant(node->dtype, node->formula->scalar));
    if (node->primitive == Primitive::reduce) node = recognise_contraction(node);
    if (is_foldable(node)) node = folded(node);
    if (node->primitive == Primitive::constant) node = as_literal(node);
    if (node != original && node->primitive > Primitive::constant && !node->origin)
      node->origin = original->origin;
    if (node->primitive > Primitive::constant && !node->foreign) node = shared(node);
    if (is_known(node)) depth_[node.get()] = 1 + deepest_input(node);
    replaced_[original.get()] = node;
  }

  [[nodiscard]] const Value& replacement(const Value& original) const {
    return replaced_.at(original.get());
  }

 private:
  Value shared(const Value& node) {
    Digest key = ir::signature_of(*node);
    for (const Value& input : node->inputs) key.add(reinterpret_cast<std::uintptr_t>(input.get()));
    return unique_.emplace(key, node).first->second;
  }

  [[nodiscard]] int deepest_input(const Value& node) const {
    int depth = 0;
    for (const Value& input : node->inputs) depth = std::max(depth, depth_.at(input.get()));
    return depth;
  }

  [[nodiscard]] bool is_known(const Value& node) const {
    ir::Exprs exprs = node->view.indices;
    exprs.insert(exprs.end(), node->shape.begin(), node->shape.end());
    exprs.push_back(node->primitive == Primitive::formula ? node->formula : node->view.valid);
    return node->primitive != Primitive::input && !node->foreign &&
           std::none_of(exprs.begin(), exprs.end(),
                        [](const ir::Expr& expr) { return (expr->uses & ir::uses_symbol) != 0; }) &&
           std::all_of(node->inputs.begin(), node->inputs.end(),
                       [&](const Value& input) { return depth_.contains(input.get()); });
  }

  /// Maps of constants are left for the Kernel level, which packs weights with no copies between.
  [[nodiscard]] bool is_foldable(const Value& node) const {
    constexpr int deepest = 64;
    if (node->primitive < Primitive::reduce || node->primitive == Primitive::gather) return false;
    if (!is_known(node) || deepest_input(node) > deepest) return false;
    const ir::Values cone = ir::topological_order({node});
    return std::all_of(cone.begin(), cone.end(), [](const Value& part) {
      return ir::product(part->shape)->high <= most_folded_work;
    });
  }

  std::unordered_map<const ir::Node*, Value> replaced_;
  std::unordered_map<Digest, Value, DigestHash> unique_;
  std::unordered_map<const ir::Node*, int> depth_;  ///< of the nodes known at compile time
};

}  // namespace

ir::Graph simplify(const ir::Graph& graph) {
  Simplifier simplifier;
  for (const Value& node : ir::topological_order(graph.outputs)) simplifier.add(node);
  ir::Graph result{graph.inputs, {}};
  for (const Value& output : graph.outputs)
    result.outputs.push_back(simplifier.replacement(output));
  return result;
}

}  // namespace frit::passes
