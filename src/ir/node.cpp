// The constructors of the Tensor level. They remove empty tensors and operations that do nothing,
// so that no later stage meets either.
#include "ir/node.hpp"

#include <algorithm>
#include <atomic>

#include "ir/traverse.hpp"
#include "support/error.hpp"

namespace frit::ir {
namespace {

bool is_empty(const Shape& shape) {
  return std::any_of(shape.begin(), shape.end(),
                     [](const Expr& size) { return size.known() == 0; });
}

std::shared_ptr<Node> make(Primitive primitive, DType dtype, Shape shape, Values inputs = {}) {
  auto node = std::make_shared<Node>();
  node->primitive = primitive;
  node->dtype = dtype;
  node->shape = std::move(shape);
  node->inputs = std::move(inputs);
  return node;
}

Value zeros(DType dtype, Shape shape) { return formula(std::move(shape), number(dtype, 0)); }

/// The sizes of `shape` that are, or are not, among `axes`.
Shape sizes_of(const Shape& shape, const std::vector<int>& axes, bool among) {
  Shape sizes;
  for (int d = 0; d < count(shape); ++d) {
    if (std::binary_search(axes.begin(), axes.end(), d) == among) sizes.push_back(shape[d]);
  }
  return sizes;
}

bool all_ones(const Shape& shape) {
  return std::all_of(shape.begin(), shape.end(),
                     [](const Expr& size) { return size.known() == 1; });
}

/// The coordinates in `to` of each element of `from`. Matching runs of dimensions are taken one at
/// a time, which keeps symbolic sizes out of the divisions of their neighbours.
Exprs reshaped(const Shape& from, const Shape& to) {
  const Exprs axes = axes_of(from);
  Exprs result;
  int i = 0;
  while (count(result) < count(to)) {
    const int j = count(result);
    int i_end = count(from);
    int j_end = count(to);
    Expr left = 1;
    for (int a = i; a < i_end; ++a) {
      left = left * from[a];
      Expr right = 1;
      for (int b = j; b < count(to) && i_end != a + 1; ++b) {
        right = right * to[b];
        if (left != right) continue;
        i_end = a + 1;
        j_end = b + 1;
      }
    }
    const Expr position =
        flatten({axes.begin() + i, axes.begin() + i_end}, {from.begin() + i, from.begin() + i_end});
    for (const Expr& index : unflatten(position, {to.begin() + j, to.begin() + j_end}))
      result.push_back(index);
    i = i_end;
  }
  return result;
}

}  // namespace

std::uint64_t Node::next_serial() {
  static std::atomic<std::uint64_t> serial{0};
  return serial.fetch_add(1, std::memory_order_relaxed);
}

Node::~Node() {
  Values pending = std::move(inputs);
  while (!pending.empty()) {
    const Value last = std::move(pending.back());
    pending.pop_back();
    if (last.use_count() != 1) continue;
    Values& orphans = const_cast<Node&>(*last).inputs;
    for (Value& orphan : orphans) pending.push_back(std::move(orphan));
    orphans.clear();
  }
}

Value input(DType dtype, Shape shape, std::shared_ptr<void> binding) {
  auto node = make(Primitive::input, dtype, std::move(shape));
  node->binding = std::move(binding);
  return node;
}

Value constant(Array data) {
  auto node = make(Primitive::constant, data.dtype, to_shape(data.shape));
  node->data = std::move(data);
  return node;
}

Value formula(Shape shape, const Expr& element) {
  auto node = make(Primitive::formula, element->dtype, std::move(shape));
  node->formula = element;
  return node;
}

Value pointwise(Op op, Values operands) {
  const DType dtype = is_comparison(op) ? boolean : operands.back()->dtype;
  Shape shape = operands[0]->shape;
  for (const Value& operand : operands) FRIT_ASSERT(operand->shape == shape);
  if (is_empty(shape)) return zeros(dtype, shape);
  auto node = make(Primitive::pointwise, dtype, std::move(shape), std::move(operands));
  node->op = op;
  return node;
}

static Value retype(Op op, const Value& source, DType dtype) {
  if (source->dtype == dtype) return source;
  if (is_empty(source->shape)) return zeros(dtype, source->shape);
  auto node = make(Primitive::pointwise, dtype, source->shape, {source});
  node->op = op;
  return node;
}

Value cast(const Value& source, DType dtype) { return retype(Op::cast, source, dtype); }
Value bitcast(const Value& source, DType dtype) { return retype(Op::bitcast, source, dtype); }

Value view(const Value& source, Shape shape, ViewMap map) {
  FRIT_ASSERT(count(map.indices) == source->rank());
  map.fill = map.fill ? cast(map.fill, source->dtype) : number(source->dtype, 0);
  if (is_empty(shape) || is_empty(source->shape) || map.valid.is_false())
    return formula(std::move(shape), map.fill);
  if (shape == source->shape && map.valid.is_true() && map.indices == axes_of(shape)) return source;
  auto node = make(Primitive::view, source->dtype, std::move(shape), {source});
  node->view = std::move(map);
  return node;
}

Value marked(const Value& source, Mark mark) {
  if (is_empty(source->shape)) return source;
  auto node = make(Primitive::view, source->dtype, source->shape, {source});
  const Exprs axes = axes_of(source->shape);
  node->view = {axes, truth(true), number(source->dtype, 0), axes};
  node->axes = {static_cast<int>(mark)};
  return node;
}

Mark mark_of(const Node& node) {
  return node.primitive == Primitive::view && !node.axes.empty() ? static_cast<Mark>(node.axes[0])
                                                                 : Mark::none;
}

Value reshape(const Value& source, const Shape& shape) {
  if (shape == source->shape) return source;
  if (is_empty(shape) || is_empty(source->shape)) return zeros(source->dtype, shape);
  return view(
      source, shape,
      {.indices = reshaped(shape, source->shape), .inverse = reshaped(source->shape, shape)});
}

Value permute(const Value& source, const std::vector<int>& order) {
  const Exprs source_axes = axes_of(source->shape);
  Shape shape;
  Exprs indices(order.size());
  Exprs inverse;
  for (const int d : order) {
    indices.at(d) = axis(count(shape), source->shape.at(d));
    inverse.push_back(source_axes[d]);
    shape.push_back(source->shape[d]);
  }
  return view(source, shape, {.indices = indices, .inverse = inverse});
}

Value broadcast(const Value& source, const Shape& shape) {
  const int added = count(shape) - source->rank();
  FRIT_ASSERT(added >= 0);
  Exprs indices;
  bool grows = !all_ones({shape.begin(), shape.begin() + added});
  for (int d = 0; d < source->rank(); ++d) {
    const bool same = source->shape[d] == shape[added + d];
    FRIT_ASSERT(same || source->shape[d].known() == 1);
    grows = grows || !same;
    indices.push_back(same ? axis(added + d, shape[added + d]) : 0);
  }
  return grows ? view(source, shape, {.indices = indices}) : reshape(source, shape);
}

Value concat(Values parts, int axis) {
  const DType dtype = parts.at(0)->dtype;
  Shape shape = parts[0]->shape;
  shape.at(axis) = 0;
  for (const Value& part : parts) shape[axis] = shape[axis] + part->shape.at(axis);
  if (is_empty(shape)) return zeros(dtype, shape);
  std::erase_if(parts, [](const Value& part) { return is_empty(part->shape); });
  if (parts.size() == 1) return parts[0];
  constexpr int most_parts = 16;  // bounds the size of one kernel
  if (count(parts) > most_parts) {
    Values groups;
    for (int first = 0; first < count(parts); first += most_parts) {
      groups.push_back(concat(
          {parts.begin() + first, parts.begin() + std::min(first + most_parts, count(parts))},
          axis));
    }
    return concat(std::move(groups), axis);
  }
  auto node = make(Primitive::concat, dtype, std::move(shape), std::move(parts));
  node->axes = {axis};
  return node;
}

Value reduce(Op op, const Value& source, std::vector<int> axes) {
  std::sort(axes.begin(), axes.end());
  Shape shape = sizes_of(source->shape, axes, false);
  if (is_empty(source->shape)) return formula(shape, identity(op, source->dtype));
  if (all_ones(sizes_of(source->shape, axes, true))) return reshape(source, shape);
  auto node = make(Primitive::reduce, source->dtype, std::move(shape), {source});
  node->op = op;
  node->axes = std::move(axes);
  return node;
}

Value contract(const Value& a, const Value& b, std::vector<int> axes, std::optional<DType> wide) {
  FRIT_ASSERT(a->shape == b->shape && (wide || a->dtype == b->dtype));
  const DType dtype = wide.value_or(a->dtype);
  std::sort(axes.begin(), axes.end());
  if (is_empty(a->shape) || all_ones(sizes_of(a->shape, axes, true))) {
    return reduce(Op::add, pointwise(Op::multiply, {cast(a, dtype), cast(b, dtype)}),
                  std::move(axes));
  }
  auto node = make(Primitive::contract, dtype, sizes_of(a->shape, axes, false), {a, b});
  node->op = Op::add;
  node->axes = std::move(axes);
  return node;
}

Value scan(Op op, const Value& source, int axis) {
  if (is_empty(source->shape) || source->shape.at(axis).known() == 1) return source;
  auto node = make(Primitive::scan, source->dtype, source->shape, {source});
  node->op = op;
  node->axes = {axis};
  return node;
}

Value sort(const Value& keys, const Expr& kept) {
  Shape shape = keys->shape;
  shape.back() = kept;
  if (is_empty(shape) || keys->shape.back()->high <= 1) return zeros(u32, shape);
  return make(Primitive::sort, u32, std::move(shape), {keys});
}

Value fourier(const Value& signal, const Value& roots, int64_t kept) {
  Shape shape = signal->shape;
  shape.back() = 2;
  shape[shape.size() - 2] = kept;
  if (is_empty(shape)) return zeros(f64, shape);
  return make(Primitive::fourier, f64, std::move(shape), {signal, roots});
}

bool is_short_transform(int64_t length) {
  constexpr int64_t shortest = 8, longest = 4096, largest_factor = 13;
  if (length < shortest || length > longest) return false;
  for (int64_t factor = 2; factor <= largest_factor; ++factor) {
    while (length % factor == 0) length /= factor;
  }
  return length == 1;
}

Value gather(const Value& source, Values indices) {
  FRIT_ASSERT(!indices.empty() && count(indices) == source->rank());
  Shape shape = indices[0]->shape;
  if (is_empty(shape) || is_empty(source->shape)) return zeros(source->dtype, shape);
  indices.insert(indices.begin(), source);
  return make(Primitive::gather, source->dtype, std::move(shape), std::move(indices));
}

Value scatter(const Value& base, const Value& updates, Values indices, Op combine, bool unique) {
  FRIT_ASSERT(count(indices) == base->rank() && base->dtype == updates->dtype);
  if (is_empty(base->shape) || is_empty(updates->shape)) return base;
  indices.insert(indices.begin(), {base, updates});
  auto node = make(Primitive::scatter, base->dtype, base->shape, std::move(indices));
  node->op = combine;
  node->unique = unique;
  return node;
}

Value checked(const Value& numbers, Check check) {
  FRIT_ASSERT(is_integer(numbers->dtype));
  auto node = make(Primitive::check, numbers->dtype, numbers->shape, {numbers});
  node->formula = check.size;  // so that a search for symbols finds it
  node->check = std::make_shared<const Check>(std::move(check));
  return node;
}

Values call_foreign(std::shared_ptr<const ForeignCall> call, const Values& tensors) {
  FRIT_ASSERT(call->tensors.size() == tensors.size());
  const auto launch = make(Primitive::foreign, u8, {}, tensors);
  launch->foreign = std::move(call);
  Values results = tensors;
  for (int i = 0; i < count(tensors); ++i) {
    if (!launch->foreign->tensors[i].written) continue;
    auto result = make(Primitive::foreign_result, tensors[i]->dtype, tensors[i]->shape, {launch});
    result->axes = {i};
    results[i] = result;
  }
  return results;
}

Value control_node(Primitive primitive, Control control, Values inputs) {
  auto node = make(primitive, u8, {}, std::move(inputs));
  node->control = std::make_shared<const Control>(std::move(control));
  return node;
}

Value result_of(const Value& node, int output, DType dtype, Shape shape) {
  if (is_empty(shape)) return zeros(dtype, std::move(shape));
  auto result = make(Primitive::result, dtype, std::move(shape), {node});
  result->axes = {output};
  return result;
}

Value with_inputs(const Value& node, Values inputs) {
  if (inputs == node->inputs) return node;
  auto copy = std::make_shared<Node>(*node);
  copy->inputs = std::move(inputs);
  copy->serial = Node::next_serial();
  return copy;
}

std::optional<std::vector<int64_t>> known_shape(const Shape& shape) {
  std::vector<int64_t> sizes;
  for (const Expr& size : shape) {
    if (!size.known()) return std::nullopt;
    sizes.push_back(size->low);
  }
  return sizes;
}

Shape to_shape(const std::vector<int64_t>& sizes) { return {sizes.begin(), sizes.end()}; }

}  // namespace frit::ir
