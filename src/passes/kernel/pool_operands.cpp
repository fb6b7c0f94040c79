#include <algorithm>

#include "passes/passes.hpp"

namespace frit::passes {
namespace {

using ir::Expr;
using ir::Kernel;

/// Where the row-major copy of a buffer lies.
struct Slice {
  int pool = 0;
  Expr start = 0;
};

void pool(ir::Program& program, std::vector<Kernel>& kernels, Kernel& kernel, int most) {
  constexpr int64_t alignment = 16;  // elements, so that vectors stay whole
  const std::vector<int> written = kernel.writes();
  std::vector<int> read = kernel.reads();
  std::erase_if(read, [&](int buffer) { return std::ranges::count(written, buffer) > 0; });
  std::ranges::stable_sort(read, {},
                           [&](int buffer) { return program.buffers[buffer].typical_bytes(); });
  std::map<DType, int> pools;
  std::map<int, Slice> slices;
  for (const int buffer : read) {
    if (count(written) + count(read) - count(slices) + count(pools) <= most) break;
    const DType dtype = program.buffers[buffer].dtype;
    const ir::Shape shape = program.buffers[buffer].shape;
    if (!pools.contains(dtype)) pools[dtype] = program.add_buffer(dtype, {0});
    ir::Buffer& whole = program.buffers[pools[dtype]];
    const Slice slice = slices[buffer] = {pools[dtype], whole.shape[0]};
    whole.shape = {slice.start + ir::ceil_div(ir::product(shape), alignment) * alignment};
    whole.strides = {1};

    const ir::Exprs axes = ir::axes_of(shape);
    Kernel& copy = kernels.emplace_back(Kernel{.origins = kernel.origins});
    std::ranges::copy_if(axes, std::back_inserter(copy.outer),
                         [](const Expr& axis) { return axis->op == ir::Op::axis; });
    copy.stores.push_back({slice.pool,
                           {slice.start + ir::flatten(axes, shape)},
                           ir::load(buffer, compute_type(dtype), axes)});
  }
  if (slices.empty()) return;
  const auto move = [&](const Expr& expr) {
    const auto found = expr->op == ir::Op::load ? slices.find(expr->id) : slices.end();
    if (found == slices.end()) return expr;
    const Expr position =
        ir::flatten({expr->args.begin() + 1, expr->args.end()}, program.buffers[expr->id].shape);
    return ir::load(found->second.pool, expr->dtype, {found->second.start + position},
                    expr->args[0]);
  };
  kernel = kernel.transformed([&](const Expr& root) { return ir::rewrite(root, move); });
}

}  // namespace

void pool_operands(ir::Program& program, int most) {
  replace_kernels(program, [&](Kernel kernel, std::vector<Kernel>& kernels) {
    if (!kernel.foreign && kernel.pattern != ir::Pattern::stencil &&
        !program.buffers[kernel.stores.at(0).buffer].constant) {
      pool(program, kernels, kernel, most);
    }
    kernels.push_back(std::move(kernel));
  });
}

}  // namespace frit::passes
