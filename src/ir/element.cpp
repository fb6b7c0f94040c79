#include "ir/element.hpp"

#include "ir/construct.hpp"
#include "ir/traverse.hpp"
#include "support/error.hpp"

namespace frit::ir {
namespace {

Expr pointwise_element(const Node& node, DType compute, const Reader& read) {
  const Exprs axes = axes_of(node.shape);
  Exprs args;
  for (int i = 0; i < count(node.inputs); ++i) args.push_back(read(i, axes));
  if (node.op == Op::bitcast)
    return cast(bitcast(cast(args[0], node.inputs[0]->dtype), node.dtype), compute);
  if (node.op != Op::cast) return apply(node.op, std::move(args));
  // A cast to a narrower float must round, however wide the kernel's arithmetic is.
  const bool rounds = is_narrow_float(node.dtype) || node.dtype == f32;
  return cast(rounds ? cast(args[0], node.dtype) : args[0], compute);
}

Expr concat_element(const Node& node, const Reader& read) {
  const int joined = node.axes[0];
  const Exprs axes = axes_of(node.shape);
  Expr result;
  Expr end = node.shape[joined];
  for (int i = count(node.inputs) - 1; i >= 0; --i) {
    const Expr begin = end - node.inputs[i]->shape[joined];
    Exprs indices = axes;
    indices[joined] = axes[joined] - begin;
    const Expr before_end = less(axes[joined], end);
    const Expr part = guard_loads(read(i, indices), less_equal(begin, axes[joined]) & before_end);
    result = result ? select(before_end, part, result) : part;
    end = begin;
  }
  return result;
}

Expr gather_element(const Node& node, DType compute, const Reader& read) {
  const Exprs axes = axes_of(node.shape);
  Exprs indices;
  Expr valid = truth(true);
  for (int d = 0; d < node.inputs[0]->rank(); ++d) {
    const CheckedIndex checked = check_index(read(d + 1, axes), node.inputs[0]->shape[d]);
    indices.push_back(checked.index);
    valid = valid & checked.valid;
  }
  // The guard goes on the source's loads alone: those in the indices are what it is made of.
  Exprs places;
  for (int d = 0; d < count(indices); ++d) {
    places.push_back(indices[d].known() ? indices[d]
                                        : index_between(-2 - d, indices[d], indices[d]));
  }
  const Expr inside = value(-1, boolean);
  Bindings bindings = ir::bind(places, indices);
  bindings[inside] = valid;
  return select(valid, substitute(guard_loads(read(0, places), inside), bindings),
                number(compute, 0));
}

}  // namespace

CheckedIndex check_index(const Expr& index, const Expr& extent) {
  if (is_bounded(index) && in_range(index, extent).is_true()) return {index, truth(true)};
  if (index->low < 0 && extent.known() > 0) {
    // Clamping first leaves the rest to 32 bits.
    const Expr near = minimum(maximum(index, -extent), extent - 1);
    const Expr inside = select(less(near, 0), minimum(near, -1) + extent, maximum(near, 0));
    return {inside, equal(near, index)};
  }
  const Expr wrapped = select(less(index, 0), index + extent, index);
  return {maximum(minimum(wrapped, extent - 1), 0), in_range(wrapped, extent)};
}

Expr element_of(const Node& node, DType compute, const Reader& read) {
  switch (node.primitive) {
    case Primitive::formula: return cast(node.formula, compute);
    case Primitive::pointwise: return pointwise_element(node, compute, read);
    case Primitive::view:
      return select(node.view.valid, guard_loads(read(0, node.view.indices), node.view.valid),
                    cast(node.view.fill, compute));
    case Primitive::concat: return concat_element(node, read);
    case Primitive::gather: return gather_element(node, compute, read);
    default: fail("internal error: this primitive has no single element");
  }
}

}  // namespace frit::ir
