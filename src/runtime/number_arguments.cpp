#include "runtime/number_arguments.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "ir/arithmetic.hpp"
#include "ops/numbers.hpp"
#include "ops/views.hpp"
#include "plan/scalars.hpp"

namespace frit::runtime {
namespace {

using ir::Op;
using ir::Primitive;

bool holds_users_number(const ir::Value& node) {
  return node->primitive == Primitive::formula && ops::is_users_number(node->formula);
}

bool is_pointwise(const ir::Node& node, Op op) {
  return node.primitive == Primitive::pointwise && node.op == op;
}

/// What a node's elements are used for, by any of its users.
struct Role {
  bool is_literal = false;  ///< if they are one number, the code needs to know it
  bool is_index = false;    ///< they go into the index of a gather or a scatter
  bool is_operand = false;  ///< but for views, casts and a mask, they are a contraction's operand
  bool is_score = false;    ///< they go into the softmax of such an operand, as in attention
};

/// Whether the code for a pointwise node is much quicker for knowing this operand.
bool gains_from_literal(const ir::Node& user, const Role& role, int position,
                        const ir::Expr& number, const Target& target) {
  const bool is_second = position == 1;
  if (!is_float(number->dtype)) {
    // Below this size, the slower instructions cost less than one compilation.
    constexpr int64_t many_elements = 4096;
    const bool divides = is_second && (user.op == Op::floor_divide || user.op == Op::remainder);
    const bool strides = role.is_index && user.op == Op::multiply;
    return (divides || strides) && ir::product(user.shape)->high >= many_elements;
  }
  const double value = number->scalar.real;
  constexpr double multiplied_powers = 32;
  switch (user.op) {
    case Op::power:
      return is_second && value == std::floor(value) && value >= 0 && value < multiplied_powers;
    case Op::add: return value == 1 && is_pointwise(*user.inputs[1 - position], Op::exp);
    // A GPU's matrix instructions read an operand as it lies in memory, and scale the result.
    case Op::multiply:
    case Op::divide: return role.is_operand && !target.is_cpu && is_half(user.dtype);
    default: return false;
  }
}

/// `nodes` are in topological order.
std::unordered_map<const ir::Node*, Role> roles_of(const ir::Values& nodes, const Target& target) {
  std::unordered_map<const ir::Node*, Role> roles;
  for (auto place = nodes.rbegin(); place != nodes.rend(); ++place) {
    const ir::Node& node = **place;
    Role role = roles[&node];
    const bool is_view = node.primitive == Primitive::view;
    const bool is_map = is_view || node.primitive == Primitive::pointwise;
    const bool is_masked = is_pointwise(node, Op::select);
    const auto is_softmax = [](const ir::Node& quotient) {
      return is_pointwise(quotient, Op::divide) && is_pointwise(*quotient.inputs[0], Op::exp);
    };
    role.is_score |=
        role.is_operand && (is_softmax(node) || (is_masked && is_softmax(*node.inputs[2])));
    const int first_index = node.primitive == Primitive::gather    ? 1
                            : node.primitive == Primitive::scatter ? 2
                                                                   : count(node.inputs);
    for (int i = 0; i < count(node.inputs); ++i) {
      Role& input = roles[node.inputs[i].get()];
      input.is_index |= i >= first_index || (role.is_index && (is_map || node.check));
      input.is_operand |=
          node.primitive == Primitive::contract ||
          (role.is_operand && (is_view || is_masked || is_pointwise(node, Op::cast)));
      input.is_score |= role.is_score && is_map;
      input.is_literal |= role.is_literal && is_view;
      if (node.primitive != Primitive::pointwise) continue;
      if (const std::optional<ir::Expr> number = ops::uniform_element(node.inputs[i]))
        input.is_literal |= gains_from_literal(node, role, i, *number, target);
    }
  }
  return roles;
}

/// Hands out the symbols of one graph.
class NumberSymbols {
 public:
  /// Every back end can pass a kernel this many.
  static constexpr int most = plan::longest_scalar_vector;

  /// If `shares`, equal numbers get one symbol. The graph then depends on which are equal.
  NumberSymbols(ir::SymbolValues& values, bool shares) : values_(values), shares_(shares) {}

  /// The number itself, once the symbols have run out.
  ir::Expr operator()(const ir::Expr& number, bool is_index) {
    if (const auto found = shared_.find(number); found != shared_.end()) return found->second;
    if (used_ == most) return number;
    const ir::Expr symbol = fresh(number, is_index);
    if (shares_) shared_.emplace(number, symbol);
    return symbol;
  }

 private:
  ir::Expr fresh(const ir::Expr& number, bool is_index) {
    const DType dtype = number->dtype;
    // Bounds show that an index does not count from the end, so adjacent elements load together.
    constexpr int64_t usual_index = 1 << 30;
    if (is_index && dtype == i64 && number->low >= 0 && number->low <= usual_index) {
      const std::string name = "#index" + std::to_string(used_++);
      values_[name] = number->low;
      return ir::symbol(name, 0, usual_index);
    }
    const plan::Scalars scalar{.dtype = dtype, .first = used_++};
    const ir::Scalar bits = ir::reinterpret(number->scalar, dtype, signed_type(size_of(dtype)));
    scalar.bind(&bits.integer, values_);
    return scalar.value()->formula;
  }

  ir::SymbolValues& values_;
  bool shares_;
  int used_ = 0;
  ir::Bindings shared_;
};

}  // namespace

ir::Graph with_number_arguments(const ir::Graph& graph, const Target& target,
                                ir::SymbolValues& symbols) {
  const ir::Values nodes = ir::topological_order(ir::roots_of(graph));
  const auto numbers = std::ranges::count_if(nodes, holds_users_number);
  if (numbers == 0 || target.interprets) return graph;
  // The host decides on control with what it knows, and does f64 for a device that has none.
  const bool keeps_all = std::ranges::any_of(nodes, [&](const ir::Value& node) {
    return node->control || (node->dtype == f64 && !target.has_f64);
  });
  const auto roles = roles_of(nodes, target);
  NumberSymbols symbol_for(symbols, numbers > NumberSymbols::most);
  return ir::replaced(graph, [&](const ir::Value& node) -> ir::Value {
    if (!holds_users_number(node)) return nullptr;
    const Role& role = roles.at(node.get());
    const ir::Expr number = ir::constant(node->dtype, node->formula->scalar);
    // Attention's kernels look for its scale, and for the infinities of its mask.
    const bool is_sought =
        is_float(node->dtype) && (role.is_score || std::isinf(number->scalar.real));
    const bool stays = keeps_all || role.is_literal || is_sought || node->dtype == boolean;
    // An integer in attention's mask is a position, which may bound the range of keys.
    return ir::formula(node->shape,
                       stays ? number : symbol_for(number, role.is_index || role.is_score));
  });
}

}  // namespace frit::runtime
