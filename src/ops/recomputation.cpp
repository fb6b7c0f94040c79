#include "ops/recomputation.hpp"

#include <algorithm>

#include "ops/patterns.hpp"

namespace frit::ops {
namespace {

bool is_broadcast(const ir::Value& node) {
  return node->primitive == ir::Primitive::formula ||
         (node->primitive == ir::Primitive::view && !node->view.inverse &&
          ir::product(node->shape)->typical > ir::product(node->inputs[0]->shape)->typical);
}

/// Whether a product of 16-bit floats dwarfs its operands, as a language model's logits do. Tensor
/// cores compute it again, with the gradient of the loss as its epilogue, in little more time than
/// it takes to read.
bool is_cheaper_to_repeat(const ir::Value& node) {
  constexpr int64_t large = 1 << 24, ratio = 8;
  if (node->primitive != ir::Primitive::contract || !is_half(node->dtype)) return false;
  int64_t read = 0;
  for (ir::Value operand : node->inputs) {
    while (operand->primitive == ir::Primitive::view) operand = operand->inputs[0];
    read += ir::product(operand->shape)->typical;
  }
  return ir::product(node->shape)->typical >= std::max(large, ratio * read);
}

/// Whether a node is such a product, with at most a bias and a scale. Both passes compute those in
/// its epilogue, with the same bits.
bool follows_repeated_product(ir::Value node) {
  for (int step = 0; step < 2 && node->primitive == ir::Primitive::pointwise &&
                     node->inputs.size() == 2 && is_broadcast(node->inputs[1]);
       ++step)
    node = node->inputs[0];
  return is_cheaper_to_repeat(node);
}

/// The same views of a source that is marked as saved.
ir::Value saved_operand(const ir::Value& operand) {
  if (operand->primitive != ir::Primitive::view) return ir::marked(operand, ir::Mark::saved);
  return ir::with_inputs(operand, {saved_operand(operand->inputs[0])});
}

}  // namespace

Recomputation::Recomputation(const ir::Values& order) {
  copy_regions(order);
  for (const ir::Value& node : order) {
    // An exponential would magnify any difference between a row and its largest element, so both
    // passes must read the same rounding of it.
    if (node->primitive == ir::Primitive::reduce && node->op != ir::Op::add) {
      const ir::Value row = without_casts(node->inputs[0]);
      facts_[row].is_kept = facts_[twin(row)].is_kept = !follows_repeated_product(row);
    }
    if (node->primitive != ir::Primitive::contract) continue;
    for (const ir::Value& input : node->inputs) {
      ir::Value operand = input;
      while (operand->primitive == ir::Primitive::view) operand = operand->inputs[0];
      facts_[operand].is_kept = facts_[twin(operand)].is_kept = true;
    }
  }
  for (const ir::Value& node : order) {
    study(node);
    if (twins_.contains(node)) study(twin(node));
  }
}

void Recomputation::copy_regions(const ir::Values& order) {
  std::unordered_map<ir::Value, int> levels;  // how many regions a node lies in
  for (const ir::Value& node : order) {
    int level = 0;
    ir::Values inputs;
    for (const ir::Value& input : node->inputs) {
      if (const auto found = levels.find(input); found != levels.end())
        level = std::max(level, found->second);
      inputs.push_back(twin(input));
    }
    const ir::Mark mark = ir::mark_of(*node);
    const bool starts = level == 0 && mark == ir::Mark::recomputed_from;
    level += mark == ir::Mark::recomputed_from ? 1 : mark == ir::Mark::recomputed_to ? -1 : 0;
    if (level <= 0) continue;
    levels[node] = level;
    // The host's work and users' kernels are not repeated.
    if (!has_elements(*node)) continue;
    const ir::Value copy =
        starts ? ir::marked(node, ir::Mark::saved) : ir::with_inputs(node, inputs);
    if (copy == node) continue;
    twins_[node] = copy;
    originals_[copy] = node;
  }
}

void Recomputation::study(const ir::Value& node) {
  constexpr int most_work = 32;
  if (node->primitive != ir::Primitive::pointwise || !is_float(node->dtype) || facts_[node].is_kept)
    return;
  // Such a node stands for a parameter, which an enclosing gradient must still find.
  if (node->op == ir::Op::multiply && is_filled(node->inputs[1], ir::number(node->dtype, 1)))
    return;
  ir::Value source;
  int work = 1;
  for (const ir::Value& input : node->inputs) {
    if (is_broadcast(input)) continue;
    const Facts& facts = facts_[input];
    const ir::Value own = facts.source ? facts.source : input;
    // A mask is kept in any case, and is small.
    if (own->dtype == boolean) continue;
    if (source && source != own) return;
    source = own;
    work += facts.work;
  }
  if (!source || work > most_work || size_of(source->dtype) > size_of(node->dtype)) return;
  facts_[node].source = source;
  facts_[node].work = work;
}

ir::Value Recomputation::twin(const ir::Value& node) const {
  const auto found = twins_.find(node);
  return found == twins_.end() ? node : found->second;
}

ir::Value Recomputation::original(const ir::Value& node) const {
  const auto found = originals_.find(node);
  return found == originals_.end() ? node : found->second;
}

ir::Value Recomputation::again(const ir::Value& node) {
  ir::Exprs indices = ir::axes_of(node->shape);
  if (under_views(node, indices)->primitive == ir::Primitive::formula) return node;
  Facts& facts = facts_[node];
  if (facts.again) return facts.again;
  if (is_cheaper_to_repeat(node))
    return facts.again = ir::with_inputs(
               node, {saved_operand(node->inputs[0]), saved_operand(node->inputs[1])});
  if (!facts.source) return facts.again = ir::marked(node, ir::Mark::saved);
  ir::Values inputs;
  for (const ir::Value& input : node->inputs) inputs.push_back(again(input));
  return facts.again = ir::with_inputs(node, inputs);
}

}  // namespace frit::ops
