#include "ir/kernel.hpp"

#include <algorithm>

#include "ir/construct.hpp"
#include "support/error.hpp"

namespace frit::ir {
namespace {

/// Calls `action` on a reference to each expression of a kernel, which may be const.
template <class AnyKernel, class Action>
void for_each_expression(AnyKernel& kernel, const Action& action) {
  for (auto& feeder : kernel.feeders) for_each_expression(feeder, action);
  if (kernel.rare_case) action(kernel.rare_case);
  if (kernel.steps) action(kernel.steps);
  for (auto& stage : kernel.stages) {
    for (auto& value : stage.values) action(value);
  }
  for (auto& reduction : kernel.reductions) action(reduction.body);
  if (kernel.attention) {
    action(kernel.attention->query);
    action(kernel.attention->key);
    action(kernel.attention->score);
    action(kernel.attention->value);
    action(kernel.attention->first);
    action(kernel.attention->end);
    if (kernel.attention->filled) action(kernel.attention->filled);
    if (kernel.attention->weight) action(kernel.attention->weight);
    if (auto& slope = kernel.attention->slope) {
      action(slope->query);
      action(slope->key);
    }
  }
  if (kernel.sort) {
    auto& sort = *kernel.sort;
    for (auto* part : {&sort.place, &sort.key, &sort.level, &sort.kept, &sort.origin}) {
      if (*part) action(*part);
    }
  }
  if (auto& fourier = kernel.fourier) {
    for (auto* part : {&fourier->place, &fourier->real, &fourier->imaginary, &fourier->root_real,
                       &fourier->root_imaginary}) {
      if (*part) action(*part);
    }
  }
  for (auto& store : kernel.stores) {
    action(store.value);
    for (auto& index : store.indices) action(index);
    action(store.valid);
  }
}

void add_once(std::vector<int>& list, int item) {
  if (std::find(list.begin(), list.end(), item) == list.end()) list.push_back(item);
}

void add_all(Digest& digest, const Exprs& exprs) {
  digest.add(exprs.size());
  for (const Expr& expr : exprs) digest.add(expr->digest);
}

Digest digest_of(const Kernel& kernel, const Buffers& buffers) {
  Digest digest;
  digest.add(static_cast<std::uint64_t>(kernel.pattern))
      .add(static_cast<std::uint64_t>(kernel.operand_type));
  add_all(digest, kernel.outer);
  add_all(digest, kernel.inner);
  add_all(digest, kernel.expressions());
  for (const Reduction& reduction : kernel.reductions)
    digest.add(static_cast<std::uint64_t>(reduction.op)).add(reduction.result->digest);
  for (const Store& store : kernel.stores)
    digest.add(store.buffer).add(static_cast<std::uint64_t>(store.combine));
  if (kernel.attention) {
    add_all(digest, kernel.attention->depths());
    digest.add(static_cast<std::uint64_t>(kernel.attention->zeroed));
  }
  for (const Stage& stage : kernel.stages)
    digest.add(stage.halo[0]).add(stage.halo[1]).add(stage.values.size());
  for (const Tap& tap : kernel.taps)
    digest.add(tap.stage).add(tap.value).add(tap.shift[0]).add(tap.shift[1]);
  for (const Kernel& feeder : kernel.feeders) digest.add(digest_of(feeder, {}));
  if (!kernel.schedule.empty()) digest.add(kernel.schedule.text());
  for (const Buffer& buffer : buffers) {
    digest.add(static_cast<std::uint64_t>(buffer.dtype))
        .add(buffer.alignment)
        .add(buffer.image_width)
        .add((buffer.constant ? 1 : 0) + (buffer.settled ? 2 : 0));
    add_all(digest, buffer.shape);
    add_all(digest, buffer.strides);
  }
  return digest;
}

void change_axes(Kernel& kernel, SymbolChange& change) {
  std::vector<Exprs*> lists{&kernel.outer, &kernel.inner};
  if (auto& attention = kernel.attention) {
    lists.push_back(&attention->depth);
    if (auto& slope = attention->slope) lists.push_back(&slope->depth);
  }
  for (Stage& stage : kernel.stages) lists.push_back(&stage.axes);
  for (Exprs* list : lists) {
    for (Expr& axis : *list) axis = change(axis);
  }
  for (Kernel& feeder : kernel.feeders) change_axes(feeder, change);
}

/// Names the open symbols by their order, so that kernels which differ only in them share code.
void number_symbols(LocalKernel& local) {
  Exprs exprs = local.kernel.expressions();
  for (const Exprs& more : {extents_of(local.kernel.outer), extents_of(local.kernel.inner)})
    exprs.insert(exprs.end(), more.begin(), more.end());
  if (local.kernel.sort) exprs.push_back(local.kernel.sort->place->extent);
  for (const Buffer& buffer : local.buffers)
    exprs.insert(exprs.end(), buffer.shape.begin(), buffer.shape.end());
  if (std::ranges::none_of(exprs, [](const Expr& expr) { return (expr->uses & uses_symbol) != 0; }))
    return;
  SymbolChange change([&](const Expr& symbol) {
    if (symbol->ceiling == 0) return symbol;
    Expr numbered = open_symbol(fmt::format("#open{}", local.symbols.size()), symbol->low,
                                symbol->typical, symbol->ceiling);
    local.symbols[numbered] = symbol;
    return numbered;
  });
  change_axes(local.kernel, change);
  for (Buffer& buffer : local.buffers) {
    for (Expr& size : buffer.shape) size = change(size);
    for (Expr& stride : buffer.strides) stride = change(stride);
  }
  local.kernel = local.kernel.transformed(std::ref(change));
}

}  // namespace

Expr Buffer::offset(const Exprs& indices) const {
  FRIT_ASSERT(indices.size() == strides.size());
  Expr result = 0;
  for (int d = 0; d < count(indices); ++d) result = result + indices[d] * strides[d];
  return result;
}

Expr Buffer::bytes() const {
  const auto element = static_cast<int64_t>(size_of(dtype));
  Expr last = 0;
  for (int d = 0; d < count(shape); ++d)
    last = last + (shape[d] - 1) * maximum(strides[d], -strides[d]);
  return maximum((last + 1) * element, 0);
}

int64_t Buffer::typical_bytes() const {
  constexpr int64_t beyond_any_memory = int64_t{1} << 56;
  int64_t last = 0;
  for (int d = 0; d < count(shape); ++d) {
    if (shape[d]->high == 0) return 0;
    int64_t span = 0;
    if (__builtin_mul_overflow(shape[d]->typical - 1, std::abs(strides[d]->typical), &span) ||
        span >= beyond_any_memory - last) {
      if (!known_shape(shape)) return beyond_any_memory;
      throw OutOfMemory(
          fmt::format("out of memory: a tensor of shape {} is too large", to_string(shape)));
    }
    last += span;
  }
  return (last + 1) * static_cast<int64_t>(size_of(dtype));
}

Exprs dense_strides(const Shape& shape, const std::vector<int>& order) {
  Exprs strides(shape.size());
  Expr stride = 1;
  for (int i = count(shape) - 1; i >= 0; --i) {
    const int d = order.empty() ? i : order[i];
    strides[d] = stride;
    stride = stride * shape[d];
  }
  return strides;
}

Expr Attention::counts(const Expr& sum, const Expr& keys) const {
  const Expr zero = number(sum->dtype, 0);
  if (zeroed == Zeroed::none) return less(0, keys->extent);
  return zeroed == Zeroed::masked ? apply(Op::not_equal, {sum, zero}) : less(zero, sum);
}

bool Attention::weighs_along(const Expr& axis) const {
  Exprs parts{query, key, score, first, end};
  if (weight) parts.push_back(weight);
  if (slope) parts.insert(parts.end(), {slope->query, slope->key});
  return std::ranges::any_of(parts, [&](const Expr& part) { return depends_on(part, axis); });
}

Exprs Attention::depths() const {
  Exprs axes = depth;
  if (slope) axes.insert(axes.end(), slope->depth.begin(), slope->depth.end());
  return axes;
}

void Attention::guard_value(const Expr& keys) {
  if (filled) value = guard_loads(value, less(keys, filled));
  filled = {};
}

Exprs Kernel::expressions() const {
  Exprs result;
  for_each_expression(*this, [&](const Expr& expr) { result.push_back(expr); });
  return result;
}

Kernel Kernel::transformed(const Rule& change) const {
  Kernel result = *this;
  for_each_expression(result, [&](Expr& expr) { expr = change(expr); });
  if (pattern == Pattern::contraction && result.reductions[0].body->op != Op::multiply)
    result.pattern = Pattern::reduce;
  return result;
}

std::vector<int> Kernel::reads() const {
  std::vector<int> buffers = foreign_buffers;
  for (const Expr& load : collect(expressions(), Op::load)) add_once(buffers, load->id);
  return buffers;
}

std::vector<int> Kernel::writes() const {
  std::vector<int> buffers;
  for (const Store& store : stores) add_once(buffers, store.buffer);
  for (const Kernel& part : feeders) {
    for (const Store& store : part.stores) add_once(buffers, store.buffer);
  }
  return buffers;
}

bool Kernel::spans_inner(const Store& store) const {
  return ((axis_mask(store.indices) | store.value->uses | store.valid->uses) & axis_mask(inner)) !=
         0;
}

bool Kernel::revisits_row() const {
  const auto is_along_row = [&](const Store& store) {
    return (axis_mask(store.indices) & axis_mask(inner)) != 0;
  };
  const auto uses_result = [](const Reduction& reduction) {
    return (reduction.body->uses & uses_value) != 0;
  };
  return std::ranges::any_of(stores, is_along_row) || std::ranges::any_of(reductions, uses_result);
}

int Kernel::free_axis() const {
  const std::uint64_t used = axis_mask(outer) | axis_mask(inner) |
                             (attention ? axis_mask(attention->depths()) : 0) |
                             (sort ? axis_mask({sort->place}) : 0);
  int id = 0;
  while ((used >> id) != 0) ++id;
  return id;
}

int Program::add_buffer(DType dtype, const Shape& shape, bool constant) {
  buffers.push_back(
      {.dtype = dtype, .shape = shape, .strides = dense_strides(shape), .constant = constant});
  return count(buffers) - 1;
}

ContractionAxes contraction_axes(const Kernel& kernel) {
  ContractionAxes axes;
  for (const Expr& axis : kernel.outer) {
    const bool left = depends_on(kernel.left(), axis);
    const bool right = depends_on(kernel.right(), axis);
    (left == right ? axes.batch : left ? axes.rows : axes.columns).push_back(axis);
  }
  return axes;
}

bool is_constant(const Expr& expr, const Buffers& buffers) {
  if ((expr->uses & (uses_symbol | uses_value)) != 0) return false;
  bool constant = true;
  ir::visit({expr}, [&](const Expr& node) {
    if (node->op == Op::load) constant = constant && buffers[node->id].constant;
    if (node->op == Op::axis) constant = constant && node->extent.known();
  });
  return constant;
}

int materialize(Program& program, std::vector<Kernel>& kernels, const Exprs& axes,
                const Expr& element, DType dtype) {
  const Shape shape = extents_of(axes);
  const int buffer =
      program.add_buffer(dtype, shape, is_constant(element, program.buffers) && known_shape(shape));
  Kernel kernel;
  std::copy_if(axes.begin(), axes.end(), std::back_inserter(kernel.outer),
               [](const Expr& axis) { return axis->op == Op::axis; });
  kernel.stores.push_back({buffer, axes, element});
  kernels.push_back(std::move(kernel));
  return buffer;
}

LocalKernel localize(const Kernel& kernel, const Buffers& buffers) {
  LocalKernel local;
  local.global = kernel.reads();
  for (const int buffer : kernel.writes()) add_once(local.global, buffer);
  const auto number_of = [&](int buffer) {
    return static_cast<int>(std::find(local.global.begin(), local.global.end(), buffer) -
                            local.global.begin());
  };
  // One table for all expressions, since renumbering is not idempotent.
  Bindings renumbered;
  ir::visit(kernel.expressions(), [&](const Expr& expr) {
    ExprNode node = *expr;
    for (Expr& arg : node.args) arg = renumbered.at(arg);
    if (node.op == Op::load) node.id = number_of(node.id);
    if ((node.uses & uses_load) == 0) {
      renumbered[expr] = expr;
    } else {
      renumbered[expr] =
          node.op == Op::load ? make_node(std::move(node)) : rebuild(expr, std::move(node.args));
    }
  });
  local.kernel = kernel.transformed([&](const Expr& expr) { return renumbered.at(expr); });
  for (Store& store : local.kernel.stores) store.buffer = number_of(store.buffer);
  for (Kernel& part : local.kernel.feeders) {
    for (Store& store : part.stores) store.buffer = number_of(store.buffer);
  }
  for (const int buffer : local.global) local.buffers.push_back(buffers[buffer]);
  number_symbols(local);
  local.digest = digest_of(local.kernel, local.buffers);
  return local;
}

}  // namespace frit::ir
