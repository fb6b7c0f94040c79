// A group norm sees a convolution's result as [images, groups, channels * pixels]. No strides make
// that channels-last, as the convolutions on both sides of it want. Two dimensions can.
#include <algorithm>
#include <map>

#include "passes/passes.hpp"

namespace frit::passes {
namespace {

using ir::Expr;
using ir::Exprs;
using ir::Kernel;

/// A dimension of a buffer, whose index is channel * pixels + pixel.
struct Mixed {
  int dimension = 0;
  int64_t channels = 1;
  Expr pixels;
};

std::optional<Mixed> mixed_dimension(const Kernel& kernel, const ir::Store& store,
                                     const ir::Buffer& buffer) {
  const Exprs columns = ir::contraction_axes(kernel).columns;
  if (columns.size() != 1 || buffer.role != ir::Role::temporary || buffer.fixed || buffer.aliased)
    return {};
  for (int d = 0; d < count(store.indices); ++d) {
    const Expr& index = store.indices[d];
    if (!ir::depends_on(index, columns[0]) || (index->uses & ir::uses_load) != 0) continue;
    const Expr pixel = ir::substitute(index, {{columns[0], 0}});
    const Expr pixels = ir::product(ir::extents_of(ir::collect({pixel}, ir::Op::axis)));
    if (pixels.known() == 1 || pixel->low < 0 || !less(pixel, pixels).is_true()) continue;
    const auto channels = (buffer.shape[d] / pixels).known();
    if (channels && *channels * pixels == buffer.shape[d] && (index - pixel) % pixels == Expr(0))
      return Mixed{d, *channels, pixels};
  }
  return {};
}

Exprs separated(Exprs indices, const Mixed& mixed) {
  const auto place = indices.begin() + mixed.dimension;
  const Expr channel = *place / mixed.pixels;
  *place = *place % mixed.pixels;
  indices.insert(place, channel);
  return indices;
}

/// Makes two axes of one that walks a whole mixed dimension.
void separate_axis(Kernel& kernel, const Expr& index, const Mixed& mixed) {
  if (index->op != ir::Op::axis || index->extent != mixed.channels * mixed.pixels ||
      (kernel.pattern != ir::Pattern::map && kernel.pattern != ir::Pattern::reduce))
    return;
  Exprs& axes = std::ranges::count(kernel.outer, index) > 0 ? kernel.outer : kernel.inner;
  const auto place = std::ranges::find(axes, index);
  if (place == axes.end()) return;
  const Expr channel = ir::axis(kernel.free_axis(), mixed.channels);
  const Expr pixel = *place = ir::axis(channel->id + 1, mixed.pixels);
  axes.insert(place, channel);
  kernel = kernel.transformed([&](const Expr& expr) {
    return ir::substitute(expr, {{index, channel * mixed.pixels + pixel}});
  });
}

void separate_accesses(Kernel& kernel, const std::map<int, Mixed>& all) {
  for (const Expr& load : ir::collect(kernel.expressions(), ir::Op::load)) {
    if (const auto found = all.find(load->id); found != all.end())
      separate_axis(kernel, load->args[1 + found->second.dimension], found->second);
  }
  const auto reindex = [&](const Expr& expr) {
    const auto found = expr->op == ir::Op::load ? all.find(expr->id) : all.end();
    if (found == all.end()) return expr;
    return ir::load(expr->id, expr->dtype,
                    separated({expr->args.begin() + 1, expr->args.end()}, found->second),
                    expr->args[0]);
  };
  kernel = kernel.transformed([&](const Expr& expr) { return ir::rewrite(expr, reindex); });
  for (ir::Store& store : kernel.stores) {
    if (const auto found = all.find(store.buffer); found != all.end())
      store.indices = separated(store.indices, found->second);
  }
}

}  // namespace

void separate_channels(ir::Program& program) {
  std::map<int, Mixed> all;
  const auto is_mixed = [&](int buffer) { return all.contains(buffer); };
  for (const Kernel& kernel : program.kernels) {
    for (const ir::Store& store : kernel.stores) {
      if (kernel.pattern != ir::Pattern::contraction || kernel.inner.size() < 2 ||
          !ir::is_constant(kernel.right(), program.buffers))
        break;
      if (const auto mixed = mixed_dimension(kernel, store, program.buffers[store.buffer]))
        all[store.buffer] = *mixed;
    }
    if (kernel.pattern <= ir::Pattern::contraction) continue;
    for (const std::vector<int>& used : {kernel.reads(), kernel.writes()}) {
      for (const int buffer : used) all.erase(buffer);
    }
  }
  if (all.empty()) return;
  for (Kernel& kernel : program.kernels) {
    if (std::ranges::any_of(kernel.reads(), is_mixed) ||
        std::ranges::any_of(kernel.writes(), is_mixed))
      separate_accesses(kernel, all);
  }
  for (const auto& [id, mixed] : all) {
    ir::Buffer& buffer = program.buffers[id];
    buffer.shape[mixed.dimension] = mixed.pixels;
    buffer.shape.insert(buffer.shape.begin() + mixed.dimension, mixed.channels);
    buffer.strides = ir::dense_strides(buffer.shape);
    buffer.node = nullptr;
  }
}

}  // namespace frit::passes
