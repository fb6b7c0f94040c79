#include "onnx/constant_folder.hpp"

#include <algorithm>

#include "interpret/reference.hpp"
#include "ir/arithmetic.hpp"
#include "ir/construct.hpp"
#include "ir/element.hpp"
#include "ir/traverse.hpp"
#include "ops/pointwise.hpp"
#include "ops/shape.hpp"
#include "support/error.hpp"

namespace frit::onnx {
namespace {

using ir::Expr;
using ir::Exprs;
using ir::Primitive;
using ir::Value;

/// Enough for a pair of pads on every axis of the highest rank.
constexpr int64_t most_folded = 64;
/// Beyond this many elements, the compiled code is quicker than the interpreter.
constexpr int64_t most_interpreted = 1 << 16;
constexpr int max_steps = 512;

/// Writes single elements of a graph without inputs as expressions of symbols.
class ElementReader {
 public:
  /// Null if the element has no short expression.
  Expr read(const Value& node, const Exprs& at) {
    if (--steps_ < 0) return {};
    const auto here = [&](const Expr& expr) {
      return ir::substitute(expr, ir::bind(ir::axes_of(node->shape), at));
    };
    switch (node->primitive) {
      case Primitive::constant: {
        const auto position = ir::flatten(at, node->shape).known();
        if (!position || *position < 0 || *position >= node->data.size()) return {};
        return ir::constant(node->dtype, node->data.get(*position));
      }
      case Primitive::formula: return here(node->formula);
      case Primitive::pointwise: {
        const Exprs operands = read_all(node->inputs, at);
        if (operands.empty()) return {};
        if (node->op == ir::Op::cast) return ir::cast(operands[0], node->dtype);
        if (node->op == ir::Op::bitcast) return ir::bitcast(operands[0], node->dtype);
        if (node->op == ir::Op::divide && node->dtype == i64 && operands[1]->low > 0 &&
            ir::is_bounded(operands[0]))
          return size_quotient(operands[0], operands[1]);
        return ir::apply(node->op, operands);
      }
      case Primitive::view: {
        const Expr valid = here(node->view.valid);
        if (!valid.is_true()) return valid.is_false() ? node->view.fill : Expr();
        Exprs indices;
        for (const Expr& index : node->view.indices) indices.push_back(here(index));
        return read(node->inputs[0], indices);
      }
      case Primitive::concat: return read_concat(*node, at);
      case Primitive::reduce: return read_reduce(*node, at);
      case Primitive::check: {
        const Expr number = read(node->inputs[0], at);
        return number && node->check->admits(ir::widened_index(number)).is_true() ? number : Expr();
      }
      case Primitive::gather: {
        const Value& source = node->inputs[0];
        Exprs indices = read_all({node->inputs.begin() + 1, node->inputs.end()}, at);
        if (count(indices) != source->rank()) return {};
        for (int axis = 0; axis < source->rank(); ++axis) {
          if (indices[axis]->high < 0) indices[axis] = indices[axis] + source->shape[axis];
          if (!ir::in_range(indices[axis], source->shape[axis]).is_true()) return {};
        }
        return read(source, indices);
      }
      default: return {};
    }
  }

 private:
  /// Rounding down is the same for a size, and has a simpler algebra. But a difference of like
  /// sizes has either sign.
  static Expr size_quotient(const Expr& a, const Expr& b) {
    if (a->low >= 0 || (a->typical > 1 && ops::Tracing::decide(ir::less_equal(0, a)) == true))
      return a / b;
    return ir::maximum(a, 0) / b - ir::maximum(-a, 0) / b;
  }

  Exprs read_all(const ir::Values& nodes, const Exprs& at) {
    Exprs elements;
    for (const Value& node : nodes) {
      elements.push_back(read(node, at));
      if (!elements.back()) return {};
    }
    return elements;
  }

  Expr read_concat(const ir::Node& node, Exprs at) {
    Expr& position = at[node.axes[0]];
    for (const Value& part : node.inputs) {
      const Expr inside = ir::less(position, part->shape[node.axes[0]]);
      if (!inside.is_false()) return inside.is_true() ? read(part, at) : Expr();
      position = position - part->shape[node.axes[0]];
    }
    return {};
  }

  Expr read_reduce(const ir::Node& node, Exprs at) {
    const auto length = node.inputs[0]->shape[node.axes[0]].known();
    if (node.axes.size() != 1 || !length) return {};
    Expr& position = *at.insert(at.begin() + node.axes[0], 0);
    Expr total = ir::identity(node.op, node.dtype);
    for (int64_t next = 0; next < *length; ++next) {
      position = next;
      const Expr element = read(node.inputs[0], at);
      if (!element) return {};
      total = ir::apply(node.op, {total, element});
    }
    return total;
  }

  int steps_ = max_steps;
};

bool mentions_symbol(const ir::Node& node) {
  const auto has = [](const Expr& expr) { return expr && (expr->uses & ir::uses_symbol) != 0; };
  return has(node.formula) || has(node.view.valid) || has(node.view.fill) ||
         std::ranges::any_of(node.shape, has) || std::ranges::any_of(node.view.indices, has);
}

/// Arithmetic that exporters do on sizes in 32 bits, as the same in 64. Null for anything else.
Expr widened(const Expr& expr) {
  using ir::Op;
  if (expr->op == Op::constant && is_integer(expr->dtype)) return ir::cast(expr, i64);
  if (expr->op == Op::symbol) return expr;
  const bool is_arithmetic = expr->op == Op::add || expr->op == Op::subtract ||
                             expr->op == Op::multiply || expr->op == Op::minimum ||
                             expr->op == Op::maximum || expr->op == Op::divide ||
                             expr->op == Op::floor_divide || expr->op == Op::remainder;
  if ((expr->dtype != i32 && expr->dtype != i64) || (!is_arithmetic && expr->op != Op::cast))
    return {};
  Exprs args;
  for (const Expr& arg : expr->args) {
    const bool is_plain = arg->dtype == i64 && ir::collect({arg}, Op::cast).empty();
    if (!args.emplace_back(is_plain ? arg : widened(arg))) return {};
  }
  Expr wide = expr->op == Op::cast ? args[0] : ir::apply(expr->op, args);
  const Expr fits = ir::less_equal(ir::lowest(i32), wide) & ir::less_equal(wide, ir::highest(i32));
  return expr->dtype == i64 || (ir::is_bounded(wide) && ops::Tracing::expect(fits)) ? wide : Expr();
}

/// An element as a size whose bounds the simplifier can use.
Expr as_size(const Expr& element, Sign sign) {
  Expr size = ir::cast(element, i64);
  if (size.known()) return size;
  const bool is_open = std::ranges::any_of(ir::collect({size}, ir::Op::symbol),
                                           [](const Expr& symbol) { return symbol->ceiling != 0; });
  if (is_open && !ir::collect({size}, ir::Op::cast).empty()) {
    const Expr wide = widened(size);
    if (!wide) return ops::Tracing::define(size, sign);
    size = wide;
  }
  const bool is_moderate = (size->is_open_above() || size->high <= ops::max_elements) &&
                           (size->is_open_below() || size->low >= -ops::max_elements);
  return is_moderate ? size : ops::Tracing::define(size, sign);
}

Exprs pinned_shape(const Value& list) {
  Exprs shape;
  for (const Expr& size : list->shape) shape.emplace_back(ops::fixed_size("a list", size));
  return shape;
}

Value from_array(const ir::Array& array) {
  if (array.size() != 1) return ir::constant(array);
  return ir::formula(ir::to_shape(array.shape), ir::constant(array.dtype, array.get(0)));
}

}  // namespace

Value from_elements(const ir::Shape& shape, DType dtype, const Exprs& elements) {
  const auto is_constant = [](const Expr& element) { return element->op == ir::Op::constant; };
  if (std::ranges::all_of(elements, is_constant)) {
    const ir::Array array = ir::Array::allocate(dtype, ir::known_shape(shape).value());
    for (int position = 0; position < count(elements); ++position) {
      array.set(position, elements[position]->scalar);
    }
    return from_array(array);
  }
  const Expr position = ir::flatten(ir::axes_of(shape), shape);
  Expr element = elements.back();
  for (int earlier = count(elements) - 2; earlier >= 0; --earlier) {
    element = ir::select(ir::equal(position, earlier), elements[earlier], element);
  }
  return ir::formula(shape, element);
}

ConstantFolder::Facts& ConstantFolder::facts_of(const Value& value) {
  const auto is_known = [&](const Value& node) {
    const auto found = facts_.find(node.get());
    return found != facts_.end() && !found->second.node.expired();
  };
  for (std::vector pending{&value}; !pending.empty();) {
    const Value& node = *pending.back();
    const std::size_t before = pending.size();
    if (is_known(node)) {
      pending.pop_back();
      continue;
    }
    for (const Value& input : node->inputs) {
      if (!is_known(input)) pending.push_back(&input);
    }
    if (pending.size() != before) continue;
    Facts facts{node, node->primitive == Primitive::input || node->control, mentions_symbol(*node)};
    const bool is_unique = node->primitive <= Primitive::constant || node->control;
    facts.key = is_unique ? Digest().add(node->serial) : ir::signature_of(*node);
    if (node->primitive != Primitive::constant) facts.largest = ir::product(node->shape)->high;
    for (const Value& input : node->inputs) {
      const Facts& below = facts_.at(input.get());
      facts.key.add(below.key);
      facts.uses_input |= below.uses_input;
      facts.uses_symbol |= below.uses_symbol;
      facts.largest = std::max(facts.largest, below.largest);
    }
    facts_[node.get()] = facts;
  }
  return facts_.at(value.get());
}

bool ConstantFolder::is_constant(const Value& value) {
  const Facts& facts = facts_of(value);
  return !facts.uses_input && !facts.uses_symbol;
}

std::optional<Exprs> ConstantFolder::symbolic_elements(const Value& value) {
  if (facts_of(value).uses_input || !ir::known_shape(value->shape)) return std::nullopt;
  const int64_t size = ir::product(value->shape)->high;
  if (size > most_folded) return std::nullopt;
  Exprs elements;
  for (int64_t position = 0; position < size; ++position) {
    elements.push_back(ElementReader().read(value, ir::unflatten(position, value->shape)));
    if (!elements.back()) return std::nullopt;
  }
  return elements;
}

Value ConstantFolder::fold(const Value& value) {
  const Facts& facts = facts_of(value);
  if (facts.answer) return facts.answer;
  const int64_t size = ir::product(value->shape)->high;
  if (size == 0 && ir::known_shape(value->shape) && facts.uses_input) {
    return ir::formula(value->shape, ir::number(value->dtype, 0));
  }
  if (facts.uses_input || value->inputs.empty() || size > most_folded) return value;
  if (facts.uses_symbol) {
    const auto elements = symbolic_elements(value);
    return elements ? from_elements(value->shape, value->dtype, *elements) : value;
  }
  if (facts.largest > most_interpreted) return value;
  // What overflows a 16-bit float may come back into range in a later node.
  const ir::Array array = interpret::evaluate(value);
  return is_half(array.dtype) && !array.is_finite() ? value : from_array(array);
}

ir::Array ConstantFolder::contents(const Value& value) {
  if (value->primitive == Primitive::constant) return value->data;
  Facts& facts = facts_of(value);
  if (facts.answer) return contents(facts.answer);
  const Exprs shape = pinned_shape(value);
  if (ir::product(shape)->high > most_interpreted) {
    refuse("a list of {} numbers is too long to steer an operator", ir::to_string(shape));
  }
  if (is_constant(value) && facts.largest <= most_interpreted) return interpret::evaluate(value);
  if (const std::optional<Exprs> elements = symbolic_elements(value)) {
    const ir::Array array = ir::Array::allocate(value->dtype, *ir::known_shape(shape));
    ir::SymbolChange pinned(
        [](const Expr& symbol) { return ops::fixed_size("a constant", symbol); });
    for (int position = 0; position < count(*elements); ++position) {
      const Expr& element = (*elements)[position];
      const std::optional<bool> outcome =
          element->dtype == boolean ? ops::Tracing::decide(element) : std::nullopt;
      array.set(position, (outcome ? ir::truth(*outcome) : pinned(element))->scalar);
    }
    return array;
  }
  ir::Array array = ops::Tracing::contents(value);
  if (ir::known_shape(value->shape)) facts.answer = from_array(array);
  return array;
}

Expr ConstantFolder::measured(Value value, Exprs at, Sign sign) {
  // The same number has the same symbol, in whichever list it stands.
  for (bool moves = true; moves;) {
    const ir::Node& node = *value;
    const bool is_view = node.primitive == Primitive::view && node.view.valid.is_true();
    const bool widens = node.op == ir::Op::cast && node.dtype == i64;
    moves = is_view || widens;
    if (is_view) at = ir::substitute(node.view.indices, ir::bind(ir::axes_of(node.shape), at));
    if (moves) value = Value(node.inputs[0]);
    if (moves || node.primitive != Primitive::concat) continue;
    Exprs inside = at;
    Expr& position = inside[node.axes[0]];
    for (const Value& part : ir::Values(node.inputs)) {
      const Expr size = part->shape[&position - inside.data()];
      const Expr is_here = ir::less(position, size);
      if (is_here.is_true()) std::tie(value, at, moves) = std::tuple(part, inside, true);
      if (!is_here.is_false()) break;
      position = position - size;
    }
  }
  Digest key = facts_of(value).key;
  for (const Expr& index : at) key.add(index->digest);
  return ops::Tracing::measure(
      key, [&] { return ops::astype(ir::view(value, {}, {.indices = at}), i64); }, sign);
}

Exprs ConstantFolder::unmeasured_sizes(const Value& value, Sign sign) {
  const Exprs shape = pinned_shape(value);
  Exprs elements;
  const int64_t length = ir::product(shape)->high;
  if (length > most_folded || facts_of(value).answer ||
      (is_constant(value) && facts_of(value).largest <= most_interpreted)) {
    const ir::Array array = contents(value);
    while (count(elements) < length) elements.emplace_back(array.integer(count(elements)));
    return elements;
  }
  while (count(elements) < length) {
    const Expr element = ElementReader().read(value, ir::unflatten(count(elements), shape));
    elements.push_back(element ? as_size(element, sign) : element);
  }
  return elements;
}

Exprs ConstantFolder::sizes(const Value& value, Sign sign) {
  Exprs elements = unmeasured_sizes(value, sign);
  const Exprs shape = pinned_shape(value);
  for (int position = 0; position < count(elements); ++position) {
    if (!elements[position])
      elements[position] = measured(value, ir::unflatten(position, shape), sign);
  }
  return elements;
}

}  // namespace frit::onnx
