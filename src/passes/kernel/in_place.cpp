#include "passes/kernel/in_place.hpp"

#include <algorithm>

#include "passes/passes.hpp"

namespace frit::passes {
namespace {

using ir::Expr;
using ir::Kernel;
using ir::Role;

/// The buffer that a kernel does nothing but copy whole, or -1.
int copied_buffer(const Kernel& kernel, const ir::Buffers& buffers) {
  if (kernel.pattern != ir::Pattern::map || kernel.stores.size() != 1) return -1;
  const ir::Store& store = kernel.stores[0];
  if (store.value->op != ir::Op::load || store.combine != ir::Op::constant ||
      !store.valid.is_true())
    return -1;
  const ir::Buffer& from = buffers[store.value->id];
  const ir::Buffer& to = buffers[store.buffer];
  const bool same = from.dtype == to.dtype && from.shape == to.shape &&
                    store.indices == ir::axes_of(to.shape) &&
                    store.value == ir::load(store.value->id, store.value->dtype, store.indices);
  return same && !from.constant && !to.constant ? store.value->id : -1;
}

void rename(ir::Program& program, const BufferUses& uses, int from, int to) {
  for (const int k : uses.readers[from]) {
    program.kernels[k] = program.kernels[k].transformed([&](const Expr& root) {
      return ir::rewrite(root, [&](const Expr& expr) {
        return expr->op == ir::Op::load && expr->id == from
                   ? ir::load(to, expr->dtype, {expr->args.begin() + 1, expr->args.end()},
                              expr->args[0])
                   : expr;
      });
    });
    std::replace(program.kernels[k].foreign_buffers.begin(),
                 program.kernels[k].foreign_buffers.end(), from, to);
  }
  for (const int k : uses.writers[from]) {
    for (ir::Store& store : program.kernels[k].stores)
      store.buffer = store.buffer == from ? to : store.buffer;
    std::replace(program.kernels[k].foreign_buffers.begin(),
                 program.kernels[k].foreign_buffers.end(), from, to);
  }
}

/// Makes a temporary one buffer with its copy, unless it is read after that has changed.
void elide_copies(ir::Program& program, BufferUses& uses, const std::vector<int>& replaced) {
  for (int k = 0; k < count(program.kernels); ++k) {
    const int from = copied_buffer(program.kernels[k], program.buffers);
    if (from < 0 || program.buffers[from].role != Role::temporary) continue;
    const int to = program.kernels[k].stores[0].buffer;
    const ir::Buffer& source = program.buffers[from];
    ir::Buffer& target = program.buffers[to];
    const bool target_is_bound = target.fixed || target.role == Role::output;
    // Other temporaries are better off in a layout of their own.
    const bool is_update = target.aliased || uses.writers[from].size() > 1;
    const bool target_never_changes = uses.writers[to].back() == k && is_update && !source.fixed;
    const bool old_value_is_needed = uses.last_reader(from) != k && !target_never_changes;
    const bool lifetimes_overlap = uses.writers[from].back() > k || uses.writers[to].front() != k;
    const bool may_overlap_any_input = target.aliased && replaced[to] < 0;
    const bool strides_clash = source.fixed && target_is_bound && source.strides != target.strides;
    if (old_value_is_needed || lifetimes_overlap || may_overlap_any_input || strides_clash) {
      continue;
    }
    if (source.fixed) target.strides = source.strides;
    target.fixed = target.fixed || source.fixed;
    rename(program, uses, from, to);
    program.kernels[k].stores.clear();
    std::erase(uses.readers[from], k);
    uses.writers[to].erase(uses.writers[to].begin());
    uses.readers[to].insert(uses.readers[to].begin(), uses.readers[from].begin(),
                            uses.readers[from].end());
    std::ranges::sort(uses.readers[to]);
    uses.writers[to].insert(uses.writers[to].begin(), uses.writers[from].begin(),
                            uses.writers[from].end());
  }
}

/// Has a scatter into a flat temporary write the dense output that is only a reshaped copy of it.
void elide_reshapes(ir::Program& program, BufferUses& uses) {
  for (int k = 0; k < count(program.kernels); ++k) {
    Kernel& copy = program.kernels[k];
    if (copy.pattern != ir::Pattern::map || copy.stores.size() != 1) continue;
    const ir::Store store = copy.stores[0];
    if (store.value->op != ir::Op::load) continue;
    const int from = store.value->id, to = store.buffer;
    const ir::Buffer &source = program.buffers[from], &target = program.buffers[to];
    const auto is_plain = [&](int writer) {
      const ir::Pattern pattern = program.kernels[writer].pattern;
      return writer < k && (pattern == ir::Pattern::map || pattern == ir::Pattern::ordered);
    };
    const bool is_scattered = source.role == Role::temporary && !source.fixed && !source.constant &&
                              uses.writers[from].size() > 1 && uses.readers[from].size() == 1 &&
                              std::ranges::all_of(uses.writers[from], is_plain);
    const bool is_dense_output = target.role == Role::output && !target.aliased &&
                                 uses.writers[to].size() == 1 && ir::known_shape(target.shape) &&
                                 target.strides == ir::dense_strides(target.shape);
    if (!is_scattered || !is_dense_output || source.dtype != target.dtype ||
        source.shape != ir::Shape{ir::product(target.shape)} ||
        store.indices != ir::axes_of(target.shape) ||
        store.value != ir::load(from, store.value->dtype, {target.offset(store.indices)}))
      continue;
    for (const int writer : uses.writers[from]) {
      for (ir::Store& each : program.kernels[writer].stores) {
        if (each.buffer != from) continue;
        each.buffer = to;
        each.indices = ir::unflatten(each.indices[0], target.shape);
      }
    }
    copy.stores.clear();
    uses.writers[to] = uses.writers[from];
  }
}

/// For a map that repeats `input` as far as that reaches, and may go on along one dimension as a
/// growing cache does: the map for the rest alone. It has no store if there is no rest.
std::optional<Kernel> rest_after(int input, const Kernel& kernel, const ir::Buffers& buffers) {
  if (kernel.pattern != ir::Pattern::map || kernel.stores.size() != 1) return {};
  const ir::Store& store = kernel.stores[0];
  const ir::Buffer &from = buffers[input], &to = buffers[store.buffer];
  if (from.dtype != to.dtype || from.shape.size() != to.shape.size() ||
      store.combine != ir::Op::constant || !store.valid.is_true() ||
      store.indices != ir::axes_of(to.shape))
    return {};
  const ir::Exprs inside = ir::axes_of(from.shape);
  if (ir::substitute(store.value, ir::bind(store.indices, inside)) !=
      ir::load(input, store.value->dtype, inside))
    return {};
  if (from.shape == to.shape) return Kernel();
  const auto d =
      static_cast<int>(std::ranges::mismatch(from.shape, to.shape).in1 - from.shape.begin());
  const Expr& axis = store.indices[d];
  ir::Shape grown = from.shape;
  grown[d] = to.shape[d];
  if (axis->op != ir::Op::axis || grown != to.shape) return {};
  const Expr length = maximum(to.shape[d] - from.shape[d], 0);
  if (length->high == 0) return Kernel();
  const Expr within = ir::axis(d, length);
  Kernel rest = kernel.transformed([&](const Expr& expr) {
    return ir::substitute(expr, {{axis, within + from.shape[d]}});
  });
  std::ranges::replace(rest.outer, axis, within);
  std::erase(rest.outer, Expr(0));
  return rest;
}

}  // namespace

BufferUses::BufferUses(const ir::Program& program)
    : readers(program.buffers.size()), writers(program.buffers.size()) {
  for (int k = 0; k < count(program.kernels); ++k) {
    for (const int buffer : program.kernels[k].reads()) readers[buffer].push_back(k);
    for (const int buffer : program.kernels[k].writes()) writers[buffer].push_back(k);
  }
}

void write_output_last(ir::Program& program, const BufferUses& uses, int output) {
  const ir::Buffer place = program.buffers[output];
  const int temporary = program.add_buffer(place.dtype, place.shape);
  program.buffers[temporary].fixed = place.fixed;
  if (place.fixed) program.buffers[temporary].strides = place.strides;
  rename(program, uses, output, temporary);
  const ir::Exprs axes = ir::axes_of(place.shape);
  ir::materialize(program, program.kernels, axes,
                  ir::load(temporary, compute_type(place.dtype), axes), place.dtype);
  program.kernels.back().stores[0].buffer = output;
}

void update_in_place(ir::Program& program, const ir::Layouts& layouts) {
  std::vector<int> inputs;
  std::vector<int> replaced(program.buffers.size(), -1);
  for (int b = 0; b < count(program.buffers); ++b) {
    ir::Buffer& buffer = program.buffers[b];
    if (buffer.role == Role::input) inputs.push_back(b);
    if (buffer.role != Role::output || layouts.empty()) continue;
    const ir::Layout& layout = layouts.at(inputs.size() + buffer.position);
    buffer.aliased = layout.overlaps || layout.replaces >= 0;
    if (buffer.aliased && !layout.overlaps) replaced[b] = inputs.at(layout.replaces);
  }
  BufferUses uses(program);
  elide_copies(program, uses, replaced);
  elide_reshapes(program, uses);
  for (int b = 0; b < count(replaced); ++b) {
    if (!program.buffers[b].aliased || uses.writers[b].empty()) continue;
    const int first = uses.writers[b].front();
    const std::optional<Kernel> rest =
        replaced[b] < 0 ? std::nullopt
                        : rest_after(replaced[b], program.kernels[first], program.buffers);
    // With no later writer, the input keeps its elements for whoever else reads them.
    if (rest && (uses.writers[b].size() == 1 || uses.last_reader(replaced[b]) == first)) {
      program.kernels[first] = *rest;
    } else if (replaced[b] < 0 || uses.last_reader(replaced[b]) >= first) {
      write_output_last(program, uses, b);
    }
  }
  std::erase_if(program.kernels, [](const Kernel& kernel) { return kernel.stores.empty(); });
}

}  // namespace frit::passes
