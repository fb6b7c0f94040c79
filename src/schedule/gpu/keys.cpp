#include "schedule/gpu/keys.hpp"

#include <algorithm>

#include "schedule/common/axis_lists.hpp"
#include "schedule/common/encoded_operand.hpp"

namespace frit::schedule::gpu {
namespace {

using ir::Expr;
using ir::Exprs;

std::optional<Keys> describe_in_pages(const ir::Kernel& kernel, Expr element, const Exprs& features,
                                      bool keys_are_rows, const ir::Buffers& buffers) {
  if (element->op != ir::Op::load) return {};
  Exprs batch = attention_axes(kernel).batch, indices = indices_of(element);
  if (kernel.inner.empty()) return {};
  Expr key = kernel.inner[0];
  Keys keys;
  const auto is_looked_up = [](const Expr& index) { return (index->uses & ir::uses_load) != 0; };
  if (const auto found = std::ranges::find_if(indices, is_looked_up); found != indices.end()) {
    keys.lookup = select(element->args[0], *found, -1);
    keys.page_size = period_along(keys.lookup, key);
    if (keys.page_size < instruction_depth || keys.page_size % instruction_depth != 0 ||
        kernel.attention.value().filled || !used_by(keys.lookup, features).empty())
      return {};
    const int id = kernel.free_axis();
    keys.page = *found = ir::axis(id, buffers[element->id].shape[found - indices.begin()]);
    const Expr within = ir::axis(id + 1, keys.page_size);
    indices = ir::substitute(indices, {{key % keys.page_size, within}});
    element = ir::load(element->id, element->dtype, indices);
    if (keys.page->op != ir::Op::axis || ir::depends_on(element, key) ||
        std::ranges::any_of(indices, is_looked_up))
      return {};
    batch.insert(batch.begin(), keys.page);
    key = within;
  }
  const std::optional<Operand> operand =
      describe_matrix(element,
                      keys_are_rows ? MatrixAxes{batch, {key}, {}, features}
                                    : MatrixAxes{batch, features, {}, {key}},
                      kernel.operand_type, buffers);
  if (!operand) return {};
  keys.operand = *operand;
  return keys;
}

}  // namespace

std::optional<Keys> describe_keys(const ir::Kernel& kernel, const ir::Buffers& buffers) {
  const ir::Attention& attention = kernel.attention.value();
  return describe_in_pages(kernel, attention.key, attention.depth, true, buffers);
}

std::optional<Keys> describe_values(const ir::Kernel& kernel, const ir::Buffers& buffers) {
  return describe_in_pages(kernel, kernel.attention.value().value, attention_axes(kernel).columns,
                           false, buffers);
}

}  // namespace frit::schedule::gpu
