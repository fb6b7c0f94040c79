#include "ir/program_verifier.hpp"

#include <algorithm>

#include "support/error.hpp"

namespace frit::ir {

const Exprs& ProgramVerifier::axes_and_loads(const Kernel& kernel) {
  const Exprs roots = kernel.expressions();
  Digest key;
  for (const Expr& root : roots) key.add(root->digest);
  const auto [entry, is_new] = found_.try_emplace(key);
  Exprs& found = entry->second;
  if (is_new) {
    ir::visit(roots, [&](const Expr& expr) {
      if (expr->op == Op::axis || expr->op == Op::load) found.push_back(expr);
    });
  }
  return found;
}

void ProgramVerifier::verify(const Program& program) {
  std::vector<bool> written(program.buffers.size());
  for (const Kernel& kernel : program.kernels) {
    Exprs axes = kernel.outer;
    axes.insert(axes.end(), kernel.inner.begin(), kernel.inner.end());
    if (kernel.attention) std::ranges::copy(kernel.attention->depths(), std::back_inserter(axes));
    if (kernel.sort) axes.push_back(kernel.sort->place);
    if (kernel.fourier) axes.push_back(kernel.fourier->place);
    for (const Kernel& part : kernel.feeders) {
      axes.insert(axes.end(), part.outer.begin(), part.outer.end());
      axes.insert(axes.end(), part.inner.begin(), part.inner.end());
      FRIT_ASSERT(part.writes().size() == 1 || kernel.pattern == Pattern::recurrence);
      for (const int buffer : part.writes()) written[buffer] = true;
    }
    for (const Expr& axis : axes) FRIT_ASSERT(axis->op == Op::axis);
    for (const Stage& stage : kernel.stages)
      axes.insert(axes.end(), stage.axes.begin(), stage.axes.end());
    for (const Tap& tap : kernel.taps)
      FRIT_ASSERT(kernel.stages.at(tap.stage).values.at(tap.value)->dtype == tap.result->dtype);
    for (const Expr& expr : axes_and_loads(kernel)) {
      if (expr->op == Op::axis) {
        FRIT_ASSERT(std::find(axes.begin(), axes.end(), expr) != axes.end());
        continue;
      }
      const Buffer& buffer = program.buffers.at(expr->id);
      FRIT_ASSERT(expr->args.size() == buffer.shape.size() + 1);
      FRIT_ASSERT(written[expr->id] || buffer.role == Role::input || buffer.constant ||
                  buffer.aliased);
    }
    FRIT_ASSERT(kernel.pattern != Pattern::map ||
                (kernel.inner.empty() && kernel.reductions.empty()));
    FRIT_ASSERT(kernel.pattern != Pattern::contraction ||
                kernel.reductions.at(0).body->op == Op::multiply);
    FRIT_ASSERT((kernel.pattern == Pattern::attention) == kernel.attention.has_value());
    FRIT_ASSERT((kernel.pattern == Pattern::sort) == kernel.sort.has_value());
    FRIT_ASSERT((kernel.pattern == Pattern::fourier) == kernel.fourier.has_value());
    for (const Store& store : kernel.stores) {
      FRIT_ASSERT(store.indices.size() == program.buffers.at(store.buffer).shape.size());
      written[store.buffer] = true;
    }
  }
}

void verify(const Program& program) { ProgramVerifier().verify(program); }

}  // namespace frit::ir
