#include "passes/passes.hpp"

namespace frit::passes {
namespace {

using ir::Expr;
using ir::Kernel;

/// Whether a kernel is a contraction with weights along one column axis, a multiple of `multiple`.
bool can_merge(const Kernel& kernel, const ir::Buffers& buffers, int64_t multiple) {
  if (kernel.pattern != ir::Pattern::contraction || !ir::is_constant(kernel.right(), buffers))
    return false;
  const ir::Exprs columns = ir::contraction_axes(kernel).columns;
  return columns.size() == 1 && columns[0] == kernel.outer.back() &&
         columns[0]->extent->low % multiple == 0;
}

Digest sibling_key(const Kernel& kernel) {
  Digest key = kernel.left()->digest;
  key.add(static_cast<std::uint64_t>(kernel.operand_type)).add(kernel.outer.back()->id);
  for (int i = 0; i + 1 < count(kernel.outer); ++i)
    key.add(kernel.outer[i]->digest).add(ir::depends_on(kernel.right(), kernel.outer[i]) ? 1 : 0);
  for (const Expr& axis : kernel.inner) key.add(axis->digest);
  return key;
}

/// The loads in a sibling's stored values of constants that have one element per column.
ir::Exprs column_constants(const Kernel& kernel, const Expr& column, const ir::Buffers& buffers) {
  ir::Exprs values;
  for (const ir::Store& store : kernel.stores) values.push_back(store.value);
  ir::Exprs loads = ir::collect(values, ir::Op::load);
  std::erase_if(loads, [&](const Expr& load) {
    return load->dtype != f32 || (load->uses & ir::uses_axes) != ir::axis_mask({column}) ||
           !ir::is_constant(load, buffers);
  });
  return loads;
}

/// Joins the siblings' first such constants, usually their biases, so that a column loads one.
void join_biases(std::vector<Kernel>& moved, const ir::Exprs& ranges, const Expr& column,
                 ir::Program& program) {
  ir::Exprs biases;
  Expr joined = ir::number(f32, 0);
  for (int i = 0; i < count(moved); ++i) {
    const ir::Exprs loads = column_constants(moved[i], column, program.buffers);
    if (loads.empty()) return;
    joined = select(ranges[i], biases.emplace_back(loads[0]), joined);
  }
  const Expr bias =
      ir::load(ir::materialize(program, program.kernels, {column}, joined, f32), f32, {column});
  for (int i = 0; i < count(moved); ++i) {
    for (ir::Store& store : moved[i].stores) {
      store.value = ir::substitute(store.value, {{biases[i], bias}});
    }
  }
}

Kernel merge(const std::vector<Kernel>& siblings, ir::Program& program) {
  Kernel merged = siblings[0];
  Expr end = 0;
  for (const Kernel& sibling : siblings) end = end + sibling.outer.back()->extent;
  const Expr column = merged.outer.back() = ir::axis(merged.outer.back()->id, end);
  merged.stores.clear();
  merged.origins.clear();
  Expr weights;
  std::vector<Kernel> parts;
  ir::Exprs ranges;
  for (auto sibling = siblings.rbegin(); sibling != siblings.rend(); ++sibling) {
    const Expr begin = end - sibling->outer.back()->extent;
    const Expr inside = less_equal(begin, column) & less(column, end);
    const ir::Bindings shift{{sibling->outer.back(), column - begin}};
    Kernel moved = sibling->transformed(
        [&](const Expr& expr) { return ir::guard_loads(ir::substitute(expr, shift), inside); });
    weights = weights ? select(less(column, end), moved.right(), weights) : moved.right();
    for (ir::Store& store : moved.stores) store.valid = store.valid & inside;
    parts.push_back(std::move(moved));
    ranges.push_back(inside);
    end = begin;
  }
  join_biases(parts, ranges, column, program);
  for (const Kernel& part : parts) {
    merged.stores.insert(merged.stores.begin(), part.stores.begin(), part.stores.end());
    merged.origins.insert(merged.origins.begin(), part.origins.begin(), part.origins.end());
  }
  merged.reductions[0].body = siblings[0].left() * weights;
  return merged;
}

}  // namespace

void merge_siblings(ir::Program& program, int64_t multiple) {
  constexpr std::size_t most_siblings = 8;
  std::vector<std::vector<Kernel>> families;
  std::vector<int> written_by(program.buffers.size(), -1);
  std::unordered_map<Digest, int, DigestHash> firsts;
  for (Kernel& kernel : program.kernels) {
    int family = count(families);
    if (can_merge(kernel, program.buffers, multiple)) {
      int& first = firsts.emplace(sibling_key(kernel), family).first->second;
      bool movable = first < family && families[first].size() < most_siblings;
      for (const int buffer : kernel.reads())
        movable = movable && (program.buffers[buffer].constant || written_by[buffer] < first);
      for (const int buffer : kernel.writes())
        movable = movable && !program.buffers[buffer].aliased;
      family = first = movable ? first : family;
    }
    if (family == count(families)) families.emplace_back();
    // The parts of a concatenation have several writers, of which an earlier one may run last.
    for (const int buffer : kernel.writes())
      written_by[buffer] = std::max(written_by[buffer], family);
    families[family].push_back(std::move(kernel));
  }
  program.kernels.clear();
  for (const bool constants : {true, false}) {
    for (const std::vector<Kernel>& family : families) {
      if (program.buffers[family[0].stores[0].buffer].constant == constants)
        program.kernels.push_back(family.size() == 1 ? family[0] : merge(family, program));
    }
  }
}

}  // namespace frit::passes
