#include "schedule/cpu/row_copier.hpp"

#include "schedule/common/axis_lists.hpp"

namespace frit::schedule::cpu {

using ir::Bindings;
using ir::Expr;

RowCopier::RowCopier(Context& context, DType dtype)
    : context_(context), dtype_(dtype), terms_(4 / static_cast<int64_t>(size_of(dtype))) {
  const ir::Kernel& kernel = context.kernel;
  const ir::Kernel merged = simplify_inner_axes(
      {.outer = kernel.outer,
       .inner = kernel.inner,
       .reductions = {{ir::Op::add, kernel.left(), kernel.reductions[0].result}}});
  element_ = merged.reductions[0].body;
  inner_ = merged.inner;
  length_ = inner_.back()->extent->low;
  segments_ = size_of(inner_)->low / length_;
  find_source();
}

void RowCopier::find_source() {
  const Expr& along = inner_.back();
  ir::Exprs loads = ir::collect({element_}, ir::Op::load);
  std::erase_if(loads, [&](const Expr& load) { return !ir::depends_on(load, along); });
  if (loads.size() != 1 || length_ < terms_) return;
  const Expr &load = loads[0], &valid = load->args[0], &offset = load->args[1];
  if (context_.buffers[load->id].dtype != dtype_ || ir::depends_on(valid, along) ||
      !has_unit_stride(offset, along))
    return;
  const auto given = [&](bool holds) {
    return ir::substitute(element_, {{valid, ir::truth(holds)}});
  };
  padding_ = valid.is_true() ? ir::number(element_->dtype, 0) : given(false);
  for (lanes_ = context_.lanes; lanes_ * terms_ > length_;) lanes_ /= 2;
  if (given(true) == cast(ir::load(load->id, load->dtype, {offset}), element_->dtype) &&
      !ir::depends_on(padding_, along))
    source_ = load;
}

void RowCopier::copy(const Panel& row, const Bindings& bindings) {
  context_.builder.loops({inner_.begin(), inner_.end() - 1}, bindings, [&](Bindings at) {
    at[inner_.back()] = 0;
    const Expr start = row.start + ir::substitute(position_of(inner_), at);
    source_ ? copy_words(row.memory, start, at) : copy_elements(row.memory, start, at);
  });
}

void RowCopier::copy_words(int memory, const Expr& start, const Bindings& at) {
  Builder& builder = context_.builder;
  // The last vector steps back, so that nothing past the segment is read.
  const auto fill = [&](const std::function<Expr(const Expr&)>& words) {
    constexpr int most_unrolled = 4;
    const int64_t step = lanes_ * terms_;
    const auto store = [&](const Expr& first) {
      builder.intrinsic(ir::Intrinsic::store_words, {start + first, words(first)}, {memory});
    };
    builder.loop(0, length_ / step * step, store, step, most_unrolled);
    if (length_ % step != 0) store(length_ - step);
  };
  const auto inside = [&] {
    const Expr offset = builder.let(context_.access.value(source_->args[1], {at}));
    fill([&](const Expr& first) {
      return builder.intrinsic(ir::Intrinsic::load_words, {offset + first}, {source_->id}, {},
                               builder.fresh(i32, lanes_));
    });
  };
  const auto outside = [&] {
    const Expr bits = bitcast(cast(context_.access.value(padding_, {at}), dtype_),
                              unsigned_type(size_of(dtype_)));
    const Expr word = cast(bits, i32) * ir::constant(i32, {terms_ == 4 ? 0x01010101 : 0x00010001});
    const Expr filler = builder.let(ir::splat(word, lanes_));
    fill([&](const Expr&) { return Expr(filler); });
  };
  builder.branch(context_.access.value(source_->args[0], {at}), inside, outside);
}

void RowCopier::copy_elements(int memory, const Expr& start, Bindings at) {
  context_.for_vectors(0, length_, [&](const Expr& first, const Expr& valid) {
    at[inner_.back()] = first + context_.lane();
    context_.builder.store(
        memory, start + first,
        cast(context_.access.value(element_, {at, context_.lanes, valid}), dtype_));
  });
}

}  // namespace frit::schedule::cpu
