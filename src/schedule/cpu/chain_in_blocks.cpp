// A map that fills a large temporary and the kernel that reads it, as the two steps of a resize or
// the padding and the window of a convolution, often work on each image or plane by itself. They
// then take one at a time through both steps, and the temporary stays in the cache.
#include <algorithm>

#include "schedule/common/axis_lists.hpp"
#include "schedule/cpu/context.hpp"
#include "schedule/cpu/scheduling.hpp"

namespace frit::schedule::cpu {
namespace {

using ir::Expr;
using ir::Exprs;
using ir::Kernel;

bool can_chain(const Kernel& first, const Kernel& second, const ir::Buffers& buffers,
               const Target& target) {
  constexpr int64_t longest_sum = 4096;  // a longer one is split
  const auto is_plain = [](const Kernel& kernel) {
    return kernel.feeders.empty() && !kernel.rare_case &&
           std::ranges::all_of(kernel.stores, [](const ir::Store& store) {
             return store.combine == ir::Op::constant;
           });
  };
  if (first.pattern != ir::Pattern::map || first.stores.size() != 1 || !is_plain(first) ||
      !first.stores[0].valid.is_true() || !is_plain(second) ||
      (second.pattern != ir::Pattern::map && second.pattern != ir::Pattern::reduce) ||
      size_of(second.inner)->high > longest_sum ||
      lane_count(first, target) != lane_count(second, target))
    return false;
  const std::vector<int> reads = first.reads();
  return std::ranges::none_of(second.writes(), [&](int buffer) {
    return buffers[buffer].aliased || std::ranges::count(reads, buffer) > 0;
  });
}

/// Makes `first` the feeder of `second`, if their leading axes cut the buffer between them into
/// pieces that suit the cache.
bool chain(ir::Program& program, Kernel first, Kernel& second, const Target& target) {
  const ir::Store store = first.stores[0];
  const ir::Buffer whole = program.buffers[store.buffer];
  Exprs loads = ir::collect(second.expressions(), ir::Op::load);
  std::erase_if(loads, [&](const Expr& load) { return load->id != store.buffer; });
  if (loads.empty() || !ir::known_shape(whole.shape) ||
      whole.strides != ir::dense_strides(whole.shape) ||
      whole.typical_bytes() <= 2 * target.cores * target.cache_bytes)
    return false;

  Exprs written, read;
  int64_t blocks = 1;
  for (int d = 0;
       d + 1 < count(whole.shape) && whole.typical_bytes() / blocks > target.cache_bytes / 4; ++d) {
    const Expr &own = store.indices[d], &theirs = loads[0]->args[1 + d];
    const auto spans = [&](const Kernel& kernel, const Exprs& earlier, const Expr& axis) {
      return kernel.outer.size() > 1 && axis->op == ir::Op::axis &&
             axis->extent == whole.shape[d] &&
             std::count(kernel.outer.begin(), kernel.outer.end() - 1, axis) > 0 &&
             std::ranges::count(earlier, axis) == 0;
    };
    const auto is_alike = [&](const Expr& load) { return load->args[1 + d] == theirs; };
    if (whole.shape[d] != Expr(1) && !(spans(first, written, own) && spans(second, read, theirs) &&
                                       std::ranges::all_of(loads, is_alike)))
      break;
    written.push_back(whole.shape[d] == Expr(1) ? 0 : own);
    read.push_back(whole.shape[d] == Expr(1) ? 0 : theirs);
    blocks *= whole.shape[d]->low;
  }
  // The cores must end at about the same time.
  const bool is_even = blocks > 1 && 8 * (round_up(blocks, target.cores) - blocks) <= blocks;
  if (!is_even || whole.typical_bytes() / blocks > 2 * target.cache_bytes) return false;

  const int leading = count(written);
  const int piece =
      program.add_buffer(whole.dtype, {whole.shape.begin() + leading, whole.shape.end()});
  first.stores[0] = {piece, {store.indices.begin() + leading, store.indices.end()}, store.value};
  second = second.transformed([&](const Expr& root) {
    return ir::rewrite(root, [&](const Expr& expr) {
      if (expr->op != ir::Op::load || expr->id != store.buffer) return expr;
      return ir::load(piece, expr->dtype, {expr->args.begin() + 1 + leading, expr->args.end()},
                      expr->args[0]);
    });
  });
  const Expr block = enclosing_axis(0, blocks);
  second = within_block(std::move(second), block, read);
  second.feeders = {within_block(std::move(first), block, written)};
  second.pattern = ir::Pattern::blocks;
  return true;
}

}  // namespace

void chain_in_blocks(ir::Program& program, const Target& target) {
  std::vector<int> users(program.buffers.size());
  for (const Kernel& kernel : program.kernels) {
    for (const int buffer : kernel.reads()) ++users[buffer];
    for (const int buffer : kernel.writes()) ++users[buffer];
  }
  const auto is_launched = [&](const Kernel& kernel) {
    return kernel.stores.empty() || !program.buffers[kernel.stores[0].buffer].constant;
  };
  passes::replace_kernels(program, [&](Kernel second, std::vector<Kernel>& kernels) {
    const auto first = std::find_if(kernels.rbegin(), kernels.rend(), is_launched);
    if (first != kernels.rend() && is_launched(second) &&
        can_chain(*first, second, program.buffers, target)) {
      const int between = first->stores[0].buffer;
      const ir::Buffer& buffer = program.buffers[between];
      if (buffer.role == ir::Role::temporary && !buffer.fixed && users[between] == 2 &&
          chain(program, *first, second, target))
        kernels.erase(std::next(first).base());
    }
    kernels.push_back(std::move(second));
  });
}

}  // namespace frit::schedule::cpu
