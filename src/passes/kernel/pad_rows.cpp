// Rows of an odd length, as logits often are, start at odd addresses and so move an element at a
// time. A few more elements in each let kernels use vectors, and tensor cores read them in place.
#include <algorithm>
#include <map>
#include <utility>

#include "passes/kernel/in_place.hpp"
#include "passes/passes.hpp"

namespace frit::passes {
namespace {

using ir::Expr;
using ir::Kernel;

constexpr int64_t multiple = 64;  // fills a line of the cache

/// By buffer: the dimension that was padded.
using Padded = std::map<int, int>;

std::optional<int> dimension_to_pad(const ir::Buffer& buffer) {
  constexpr int64_t shortest = 512, fewest_rows = 64, vector = 8;
  if (buffer.role != ir::Role::temporary || buffer.constant || buffer.fixed || buffer.aliased ||
      buffer.image_width > 0 || !is_half(buffer.dtype))
    return {};
  for (int d = 0; d < count(buffer.shape); ++d) {
    const int64_t length = buffer.shape[d].known().value_or(0);
    if (buffer.strides[d] == Expr(1) && length >= shortest && length % vector != 0 &&
        ir::product(buffer.shape)->typical / length >= fewest_rows &&
        buffer.bytes() == ir::product(buffer.shape) * static_cast<int64_t>(size_of(buffer.dtype)))
      return d;
  }
  return {};
}

/// The axis with which a kernel walks whole rows of a padded buffer, if it can walk further.
Expr row_axis(const Kernel& kernel, const ir::Buffers& buffers, const Padded& padded) {
  const auto axis_in = [&](int buffer, const ir::Exprs& indices) {
    if (!padded.contains(buffer)) return Expr();
    const Expr& index = indices[padded.at(buffer)];
    const bool is_whole =
        index->op == ir::Op::axis && index->extent == buffers[buffer].shape[padded.at(buffer)];
    return is_whole ? index : Expr();
  };
  if (kernel.pattern > ir::Pattern::contraction) return {};
  for (const ir::Store& store : kernel.stores) {
    if (Expr axis = axis_in(store.buffer, store.indices)) return axis;
  }
  if (kernel.pattern == ir::Pattern::contraction) return {};
  for (const Expr& load : ir::collect(kernel.expressions(), ir::Op::load)) {
    if (Expr axis = axis_in(load->id, {load->args.begin() + 1, load->args.end()})) return axis;
  }
  return {};
}

void extend(Kernel& kernel, const Expr& axis, const ir::Buffers& buffers, const Padded& padded) {
  const Expr longer = ir::axis(axis->id, round_up(axis->extent->low, multiple));
  const Expr inside = ir::less(longer, axis->extent);
  const auto has_room = [&](int buffer, ir::Exprs indices) {
    if (!padded.contains(buffer) || buffers[buffer].shape[padded.at(buffer)] != axis->extent)
      return false;
    return std::exchange(indices[padded.at(buffer)], 0) == longer &&
           (ir::axis_mask(indices) & longer->uses) == 0;
  };
  const auto guard = [&](const Expr& part) {
    if (part->op != ir::Op::load || !ir::depends_on(part, longer)) return part;
    const ir::Exprs indices(part->args.begin() + 1, part->args.end());
    return has_room(part->id, indices)
               ? part
               : ir::load(part->id, part->dtype, indices, part->args[0] & inside);
  };
  const bool is_reduced = std::ranges::count(kernel.inner, axis) > 0;
  kernel = kernel.transformed([&](const Expr& expr) {
    return ir::rewrite(ir::substitute(expr, {{axis, longer}}), guard);
  });
  std::ranges::replace(is_reduced ? kernel.inner : kernel.outer, axis, longer);
  for (ir::Reduction& reduction : kernel.reductions) {
    if (is_reduced)
      reduction.body =
          select(inside, reduction.body, ir::identity(reduction.op, reduction.body->dtype));
  }
  for (ir::Store& store : kernel.stores) {
    if ((!is_reduced || kernel.spans_inner(store)) && !has_room(store.buffer, store.indices))
      store.valid = store.valid & inside;
  }
}

/// An output cannot be padded. A large one whose rows a product would store in very small pieces
/// goes through a temporary, and a copy in which a warp stores adjacent elements.
void stage_odd_outputs(ir::Program& program) {
  constexpr int64_t fewest_elements = 1 << 20, shortest_piece = 4;
  const BufferUses uses(program);
  replace_kernels(program, [&](Kernel kernel, std::vector<Kernel>& kernels) {
    Kernel& product = kernels.emplace_back(std::move(kernel));
    if (product.pattern != ir::Pattern::contraction || product.stores.size() != 1) return;
    const int output = product.stores[0].buffer;
    ir::Buffer whole = program.buffers[output];
    if (std::exchange(whole.role, ir::Role::temporary) != ir::Role::output ||
        whole.strides != ir::dense_strides(whole.shape) ||
        dimension_to_pad(whole) != count(whole.shape) - 1 ||
        whole.shape.back()->low % shortest_piece == 0 ||
        ir::product(whole.shape)->typical < fewest_elements ||
        product.stores[0].indices.back() != product.outer.back() ||
        uses.writers[output].size() > 1 || !uses.readers[output].empty())
      return;
    const int staged = product.stores[0].buffer = program.add_buffer(whole.dtype, whole.shape);
    const Expr place = ir::axis(0, ir::product(whole.shape));
    const ir::Exprs indices = ir::unflatten(place, whole.shape);
    kernels.push_back(
        {.outer = {place},
         .stores = {{output, indices, ir::load(staged, compute_type(whole.dtype), indices)}},
         .origins = product.origins});
  });
}

}  // namespace

void pad_rows(ir::Program& program) {
  stage_odd_outputs(program);
  Padded padded;
  for (const Kernel& kernel : program.kernels) {
    for (const int buffer : kernel.writes()) {
      if (const auto d = dimension_to_pad(program.buffers[buffer])) padded[buffer] = *d;
    }
  }
  // The copy engine takes a convolution's zeros from beyond the shape of its input.
  for (const Kernel& kernel : program.kernels) {
    for (const Expr& load :
         ir::collect(padded.empty() ? ir::Exprs() : kernel.expressions(), ir::Op::load)) {
      if (!load->args[0].is_true()) padded.erase(load->id);
    }
  }
  if (padded.empty()) return;
  for (Kernel& kernel : program.kernels) {
    if (const Expr axis = row_axis(kernel, program.buffers, padded))
      extend(kernel, axis, program.buffers, padded);
  }
  for (const auto& [id, d] : padded) {
    ir::Buffer& buffer = program.buffers[id];
    const Expr length = std::exchange(buffer.shape[d], round_up(buffer.shape[d]->low, multiple));
    for (Expr& stride : buffer.strides) {
      if (stride != Expr(1)) stride = stride / length * buffer.shape[d];
    }
    buffer.node = nullptr;
  }
}

}  // namespace frit::passes
