#include "ops/contractions.hpp"

#include <algorithm>
#include <cctype>
#include <limits>
#include <map>
#include <utility>

#include "ir/traverse.hpp"
#include "ops/math.hpp"
#include "ops/reductions.hpp"
#include "ops/views.hpp"
#include "support/error.hpp"

namespace frit::ops {
namespace {

DType product_type(std::string_view name, const Values& operands) {
  DType dtype = boolean;
  for (const Value& operand : operands) dtype = promote(name, dtype, operand->dtype);
  if (dtype == boolean) refuse("{}: is not defined for bool; convert the operands first", name);
  return is_fp8(dtype) ? f32 : dtype;
}

/// An einsum operand with one label per axis. The axes under "..." get the labels 1, 2, ...,
/// counted from the last.
struct Labelled {
  Value value;
  std::string labels;
};

using Extents = std::map<char, Expr>;

bool has(std::string_view labels, char label) { return labels.find(label) != labels.npos; }

std::string expand_labels(std::string_view term, int hidden) {
  std::string labels;
  bool seen = false;
  for (std::size_t position = 0; position < term.size(); ++position) {
    if (term.substr(position, 3) == "..." && !std::exchange(seen, true)) {
      for (int label = hidden; label > 0; --label) labels += static_cast<char>(label);
      position += 2;
    } else if (std::isalpha(static_cast<unsigned char>(term[position])) != 0) {
      labels += term[position];
    } else {
      refuse("einsum: cannot read the term '{}'", term);
    }
  }
  return labels;
}

Shape shape_of(const std::string& labels, const Extents& extents) {
  Shape shape;
  for (const char label : labels) shape.push_back(extents.at(label));
  return shape;
}

/// The operand as a view with the axes `labels`, which include all of its own.
Value arrange(Labelled operand, const std::string& labels, const Extents& extents) {
  std::string distinct;
  for (const char label : operand.labels) {
    if (!has(distinct, label)) distinct += label;
  }
  if (distinct != operand.labels) {
    const Shape shape = shape_of(distinct, extents);
    const Exprs axes = ir::axes_of(shape);
    Exprs indices;
    for (const char label : operand.labels) indices.push_back(axes[distinct.find(label)]);
    const Value whole = broadcast_to(operand.value, shape_of(operand.labels, extents));
    operand.value = ir::view(whole, shape, {indices, ir::truth(true), ir::number(whole->dtype, 0)});
  }
  Axes order, missing;
  for (int axis = 0; axis < count(labels); ++axis) {
    if (has(distinct, labels[axis])) {
      order.push_back(static_cast<int>(distinct.find(labels[axis])));
    } else {
      missing.push_back(axis);
    }
  }
  return broadcast_to(expand_dims(transpose(operand.value, order), missing),
                      shape_of(labels, extents));
}

/// The distinct labels of `present`: first those in `wanted`, in its order, then the rest.
std::pair<std::string, std::string> partition(const std::string& present,
                                              const std::string& wanted) {
  std::string kept, summed;
  for (const char label : wanted) {
    if (has(present, label) && !has(kept, label)) kept += label;
  }
  for (const char label : present) {
    if (!has(kept, label) && !has(summed, label)) summed += label;
  }
  return {kept, summed};
}

Labelled sum_unwanted(const Labelled& operand, const std::string& wanted, const Extents& extents) {
  const auto [kept, summed] = partition(operand.labels, wanted);
  if (summed.empty()) return operand;
  return {
      sum(arrange(operand, kept + summed, extents), axis_range(count(kept), count(kept + summed))),
      kept};
}

Labelled contract_pair(Labelled a, Labelled b, const std::string& wanted, const Extents& extents) {
  a = sum_unwanted(a, wanted + b.labels, extents);
  b = sum_unwanted(b, wanted + a.labels, extents);
  const auto [kept, summed] = partition(a.labels + b.labels, wanted);
  const Value left = arrange(a, kept + summed, extents);
  const Value right = arrange(b, kept + summed, extents);
  if (summed.empty()) return {left * right, kept};
  return {ir::contract(left, right, axis_range(count(kept), left->rank())), kept};
}

}  // namespace

Value matmul(const Value& a, const Value& b) {
  if (a->rank() == 0 || b->rank() == 0 ||
      !same_size(a->shape.back(), b->shape[std::max(b->rank() - 2, 0)])) {
    refuse("matmul: cannot multiply {} by {}", describe(a), describe(b));
  }
  const DType dtype = product_type("matmul", {a, b});
  Value left = astype(a, dtype);
  Value right = astype(b, dtype);
  if (b->rank() > 1) right = move_axis(right, -2, -1);
  if (a->rank() > 1 && b->rank() > 1) {
    left = expand_dims(left, {left->rank() - 1});
    right = expand_dims(right, {right->rank() - 2});
    broadcast_shapes("matmul", part_of(a->shape, 0, a->rank() - 2),
                     part_of(b->shape, 0, b->rank() - 2));
  }
  const Shape joint = broadcast_shapes("matmul", left->shape, right->shape);
  return ir::contract(broadcast_to(left, joint), broadcast_to(right, joint), {count(joint) - 1});
}

Value einsum(std::string_view equation, const Values& operands) {
  std::string text(equation);
  std::erase(text, ' ');
  const std::size_t arrow = text.find("->");
  const std::string terms = text.substr(0, arrow) + ",";
  if (std::ranges::count(terms, ',') != count(operands)) {
    refuse("einsum: '{}' does not fit {} operands", equation, operands.size());
  }
  const DType dtype = product_type("einsum", operands);
  std::vector<Labelled> parts;
  Extents extents;
  std::string all;
  int most_hidden = 0;
  std::size_t start = 0;
  for (const Value& operand : operands) {
    const std::string term = terms.substr(start, terms.find(',', start) - start);
    start += term.size() + 1;
    const int hidden = operand->rank() - count(expand_labels(term, 0));
    const std::string labels = expand_labels(term, hidden);
    if (count(labels) != operand->rank()) {
      refuse("einsum: the term '{}' does not fit {}", term, describe(operand));
    }
    for (int axis = 0; axis < operand->rank(); ++axis) {
      Expr& extent = extents.try_emplace(labels[axis], 1).first->second;
      extent = broadcast_shapes("einsum", {extent}, {operand->shape[axis]})[0];
    }
    most_hidden = std::max(most_hidden, hidden);
    parts.push_back({astype(operand, dtype), labels});
    all += labels;
  }
  if (count(extents) > 2 * max_rank) refuse("einsum: more than {} labels", 2 * max_rank);
  std::string output =
      expand_labels(arrow == text.npos ? "..." : text.substr(arrow + 2), most_hidden);
  for (const auto& [label, extent] : extents) {
    if (arrow == text.npos && label > max_rank && std::ranges::count(all, label) == 1) {
      output += label;
    }
  }
  if (partition(all, output).first != output) {
    refuse("einsum: the output of '{}' has a repeated or unknown label", equation);
  }
  Labelled result = parts[0];
  for (int next = 1; next < count(parts); ++next) {
    std::string wanted = output;
    for (int later = next + 1; later < count(parts); ++later) wanted += parts[later].labels;
    result = contract_pair(result, parts[next], wanted, extents);
  }
  return arrange(sum_unwanted(result, output, extents), output, extents);
}

Value attention_scores(const Value& query, const Value& key, const Value& scale) {
  check_rank("attention", query, 2, max_rank);
  check_rank("attention", key, 2, max_rank);
  const Value product = widen(matmul(query, move_axis(key, -2, -1)));
  if (scale) return product * astype(scale, product->dtype);
  // An open size leaves this to the device, which may lack f64.
  const Expr& size = query->shape.back();
  const Expr depth = ir::cast(size, size.known() ? f64 : product->dtype);
  const Expr inverse_root =
      ir::apply(Op::divide, {ir::number(depth->dtype, 1), ir::apply(Op::sqrt, {depth})});
  return product * ir::formula({}, ir::cast(inverse_root, product->dtype));
}

Value mask_scores(const Value& scores, const Value& mask) {
  if (mask->dtype != boolean) return affine(scores, nullptr, mask);
  return where(broadcast_to(mask, scores->shape), scores, -std::numeric_limits<double>::infinity());
}

Value causal_mask(const Value& scores, const Expr& offset) {
  const Shape shape = part_of(scores->shape, scores->rank() - 2, scores->rank());
  const Exprs axes = ir::axes_of(shape);
  return ir::formula(shape, ir::less_equal(axes[1], axes[0] + offset));
}

Value chosen_by(const Value& mask) {
  if (mask->dtype == boolean) return mask;
  return not_equal(mask, -std::numeric_limits<double>::infinity());
}

Value without_hidden_keys(const Value& values, const Value& mask) {
  if (mask->rank() == 0 || values->rank() < 2) return values;
  const Value seen = mask->rank() == 1 ? mask : reduction(Op::bit_or, mask, {mask->rank() - 2});
  return where(expand_dims(seen, {seen->rank()}), values, 0);
}

Value without_later_keys(const Value& values, const Expr& end) {
  if (values->rank() < 2) return values;
  const Expr& keys = values->shape.end()[-2];
  if (ir::less_equal(keys, end).is_true()) return values;
  return without_hidden_keys(values, ir::formula({keys}, ir::less(ir::axis(0, keys), end)));
}

Value attention_weights(const Value& scores, bool masked) {
  const Value weights = softmax(scores, {scores->rank() - 1});
  if (!masked) return weights;
  const Value largest = broadcast_to(
      reduction(Op::maximum, widen(scores), {scores->rank() - 1}, true), scores->shape);
  return where(equal(largest, -std::numeric_limits<double>::infinity()), 0, weights);
}

}  // namespace frit::ops
