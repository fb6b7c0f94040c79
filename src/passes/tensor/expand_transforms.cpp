#include "passes/tensor/expand_transforms.hpp"

#include "ops/fourier.hpp"

namespace frit::passes {

ir::Graph expand_transforms(const ir::Graph& graph, const Target& target) {
  constexpr int64_t bytes_per_sample = 24;  // a complex number, and room for padding
  return ir::rewritten(graph, [&](const ir::Value& node) {
    if (node->primitive != ir::Primitive::fourier) return node;
    if (target.is_cpu || node->inputs[1]->shape[0]->low * bytes_per_sample <= target.shared_bytes)
      return node;
    ir::Value products = ops::transform_by_products(*node);
    if (node->origin) ir::label({products}, *node->origin);
    return products;
  });
}

}  // namespace frit::passes
