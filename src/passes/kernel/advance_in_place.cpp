#include "passes/kernel/advance_in_place.hpp"

#include <algorithm>

#include "ir/advances.hpp"
#include "passes/kernel/in_place.hpp"

namespace frit::passes {
namespace {

using ir::Expr;
using ir::Kernel;

ir::Exprs loads_of(int buffer, const ir::Exprs& roots) {
  ir::Exprs loads = ir::collect(roots, ir::Op::load);
  std::erase_if(loads, [&](const Expr& load) { return load->id != buffer; });
  return loads;
}

/// Whether a kernel has one load of `input`, of the element that it overwrites with a value made
/// from it. A skeleton's builder then loads that once, before the store, for all that use it.
bool reads_before_it_writes(const Kernel& kernel, int input, int output) {
  if (kernel.pattern > ir::Pattern::contraction ||
      std::ranges::count(kernel.stores, output, &ir::Store::buffer) != 1)
    return false;
  const ir::Store& store = *std::ranges::find(kernel.stores, output, &ir::Store::buffer);
  const ir::Exprs loads = loads_of(input, kernel.expressions());
  const auto reads_it = [&](const ir::Reduction& sum) {
    return !loads_of(input, {sum.body}).empty();
  };
  const auto spans_inner = [&](const ir::Store& each) { return kernel.spans_inner(each); };
  return loads.size() == 1 && loads == loads_of(input, {store.value}) &&
         ir::Exprs(loads[0]->args.begin() + 1, loads[0]->args.end()) == store.indices &&
         ir::axis_mask(store.indices) == ir::axis_mask(kernel.outer) &&
         std::ranges::none_of(kernel.reductions, reads_it) &&
         std::ranges::none_of(kernel.stores, spans_inner);
}

}  // namespace

Advances take_advances(const ir::Graph& graph, ir::Layouts& layouts) {
  if (std::ranges::all_of(layouts, [](const ir::Layout& layout) { return layout.replaces < 0; }))
    return {};
  const std::vector<std::vector<int>> candidates = ir::advanced_inputs(graph);
  Advances advances;
  for (int o = 0; o < count(candidates); ++o) {
    ir::Layout& layout = layouts.at(graph.inputs.size() + o);
    const int input = layout.replaces;
    if (layout != ir::Layout{.replaces = input} || std::ranges::count(candidates[o], input) == 0)
      continue;
    advances[o] = input;
    layout = {};
  }
  return advances;
}

void advance_in_place(ir::Program& program, const Advances& advances) {
  std::map<std::pair<ir::Role, int>, int> ports;
  for (int b = 0; b < count(program.buffers); ++b)
    ports[{program.buffers[b].role, program.buffers[b].position}] = b;
  const BufferUses uses(program);
  for (const auto& [position, source] : advances) {
    const int input = ports.at({ir::Role::input, source});
    const int output = ports.at({ir::Role::output, position});
    if (std::ranges::all_of(
            uses.readers[input],
            [&](int k) { return reads_before_it_writes(program.kernels[k], input, output); }) &&
        uses.readers[input] == uses.writers[output])
      continue;
    program.buffers[output].aliased = true;
    write_output_last(program, uses, output);
  }
}

}  // namespace frit::passes
