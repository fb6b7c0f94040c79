#include "passes/tensor/fusion_state.hpp"

#include <algorithm>

#include "passes/decoding.hpp"

namespace frit::passes {

using ir::Expr;
using ir::Exprs;
using ir::Value;

namespace {

/// Whether storing a constant of this shape is within the memory budget for folding.
bool is_affordable(const ir::Shape& shape, const Expr& element, const ir::Buffers& buffers) {
  constexpr int64_t always = int64_t{1} << 24;
  constexpr int64_t most_growth = 8;
  int64_t budget = always;
  for (const Expr& load : ir::collect({element}, ir::Op::load)) {
    budget = std::max(budget, most_growth * ir::product(buffers[load->id].shape)->high);
  }
  return ir::known_shape(shape) && ir::product(shape)->high <= budget &&
         ir::is_constant(element, buffers);
}

void add_origins(ir::Kernel& kernel, Lowered& lowered) {
  for (const auto& origin : lowered.origins) {
    if (std::find(kernel.origins.begin(), kernel.origins.end(), *origin) == kernel.origins.end())
      kernel.origins.push_back(*origin);
  }
  lowered.origins.clear();
}

/// A stand-in with one element along each axis that `element` ignores, as a broadcast mask does.
/// Null if there is no such axis.
Value without_repeats(const Value& node, const Expr& element) {
  ir::Shape shape = node->shape;
  const Exprs axes = ir::axes_of(shape);
  for (int d = 0; d < node->rank(); ++d) {
    if (shape[d]->high > 1 && !ir::depends_on(element, axes[d]))
      shape[d] = ir::minimum(shape[d], 1);
  }
  if (shape == node->shape) return nullptr;
  const Value core = ir::input(node->dtype, shape);
  core->origin = node->origin;
  return core;
}

}  // namespace

Exprs pick(const Exprs& items, const std::vector<int>& positions, bool among) {
  Exprs result;
  for (int d = 0; d < count(items); ++d) {
    if (std::binary_search(positions.begin(), positions.end(), d) == among)
      result.push_back(items[d]);
  }
  return result;
}

Exprs real_axes(const Exprs& axes) {
  Exprs result = axes;
  std::erase_if(result, [](const Expr& axis) { return axis->op != ir::Op::axis; });
  return result;
}

Exprs strides_for(const Value& node, const std::vector<int64_t>& strides) {
  return strides.empty() ? ir::dense_strides(node->shape) : ir::to_shape(strides);
}

int operation_count(const Expr& expr) {
  int operations = 0;
  ir::visit({expr}, [&](const Expr& node) { operations += node->args.empty() ? 0 : 1; });
  return operations;
}

DType FusionState::compute(DType dtype) const { return compute_type(operand_type(dtype)); }

DType FusionState::operand_type(DType dtype) const {
  return is_float(dtype) && !is_fp8(dtype) ? precision_.value_or(dtype) : dtype;
}

Expr FusionState::read(const Value& node, const Exprs& indices) {
  const Exprs axes = ir::axes_of(node->shape);
  const Expr& element = (*this)[node].element;
  return indices == axes ? element : ir::substitute(element, ir::bind(axes, indices));
}

Encoded FusionState::encoding_of(const Value& node) {
  if (node->inputs.empty()) return Encoded::no;
  const Encoded first = (*this)[node->inputs[0]].encoded;
  if (node->primitive == ir::Primitive::view) return first;
  if (first != Encoded::no && node->op == ir::Op::cast) return first;
  // A look-up in a stack of matrices, such as experts, gives weights. One in a table does not.
  if (first != Encoded::no && node->primitive == ir::Primitive::gather)
    return node->inputs[0]->rank() > 2 ? first : Encoded::no;
  const Lowered& lowered = (*this)[node];
  const ir::Buffer* source =
      Place{} < lowered.ready ? nullptr : encoded_source(lowered.element, program_.buffers);
  if (source == nullptr) return Encoded::no;
  const int64_t elements = ir::product(node->shape)->high, bytes = source->typical_bytes();
  const bool widens = size_of(node->dtype) > size_of(source->dtype) ||
                      !ir::collect({lowered.element}, ir::Op::shift_right).empty();
  const bool is_broadcast = elements / 8 > bytes;
  if (!widens || is_broadcast) return Encoded::no;
  if (source->constant) return lowered.ready.step < 0 ? Encoded::in_constant : Encoded::no;
  return elements >= bytes / 2 ? Encoded::in_input : Encoded::no;
}

void FusionState::add_source(const Value& node, ir::Buffer buffer) {
  Lowered& lowered = (*this)[node];
  lowered.element =
      ir::load(count(program_.buffers), compute(node->dtype), ir::axes_of(node->shape));
  lowered.ready = buffer.constant ? at_compile_time : Place{};
  program_.buffers.push_back(std::move(buffer));
}

int FusionState::add_temporary(const Value& node, Place ready) {
  Lowered& lowered = (*this)[node];
  // Masks and positions, which no contraction feeds, often hold values beyond the range of f16.
  DType dtype = operand_type(node->dtype);
  if (is_half(dtype) && !lowered.narrow && dtype != node->dtype) dtype = f32;
  const int buffer = program_.add_buffer(dtype, node->shape, ready.step < 0);
  lowered.element = ir::load(buffer, compute(node->dtype), ir::axes_of(node->shape));
  lowered.ready = ready;
  lowered.work = 0;
  lowered.encoded = Encoded::no;
  lowered.stored = true;
  program_.buffers[buffer].node = node;
  return buffer;
}

Group& FusionState::add_anchor(ir::Pattern pattern, const Exprs& outer, const Exprs& inner) {
  const Place place{last_anchor_ == nullptr ? 1 : last_anchor_->place.step + 1, 0};
  last_anchor_ = &groups_.emplace_back(Group{{pattern, real_axes(outer), real_axes(inner)}, place});
  return *last_anchor_;
}

void FusionState::join(const Value& node, Membership member, bool stored) {
  Lowered& lowered = (*this)[node];
  Group& group = *member.group;
  if (stored)
    group.kernel.stores.push_back(
        {add_temporary(node, group.place), member.coordinates, member.value});
  add_origins(group.kernel, lowered);
  lowered.member = std::move(member);
}

Membership FusionState::add_map(const Value& node, Place after) {
  const Exprs axes = ir::axes_of(node->shape);
  Lowered& lowered = (*this)[node];
  if (lowered.origins.empty() && node->origin) lowered.origins = {node->origin};
  Group& group = groups_.emplace_back(
      Group{{.outer = real_axes(axes)}, {after.step, count(groups_) + 1}, lowered.work});
  return {&group, lowered.element, axes, group.kernel.outer};
}

void FusionState::materialize(const Value& node, std::string_view rule) {
  const Lowered& lowered = (*this)[node];
  if (lowered.stored) return;
  if (lowered.member) {
    join(node, *lowered.member);
  } else if (const Value core = without_repeats(node, lowered.element)) {
    (*this)[core] = lowered;
    materialize(core, rule);
    Exprs indices = ir::axes_of(core->shape);
    for (int d = 0; d < node->rank(); ++d) {
      if (core->shape[d] != node->shape[d]) indices[d] = 0;
    }
    (*this)[core].element = read(core, indices);
    Lowered& whole = (*this)[node] = (*this)[core];
    whole.member.reset();
    whole.stored = false;
    nodes_.erase(core.get());
    program_.buffers.back().node = nullptr;
  } else {
    const bool folds =
        lowered.ready.step < 0 && is_affordable(node->shape, lowered.element, program_.buffers);
    join(node, add_map(node, folds ? at_compile_time : std::max(lowered.ready, lowered.earliest)));
  }
  program_.buffers.back().stored_by = rule;
}

void FusionState::add_foreign(const Value& node) {
  ir::Kernel kernel{
      .pattern = ir::Pattern::foreign, .origins = {node->foreign->name}, .foreign = node->foreign};
  for (int i = 0; i < count(node->foreign->tensors); ++i) {
    const Value& tensor = node->inputs[i];
    const ir::ForeignCall::Operand& use = node->foreign->tensors[i];
    const Expr element = (*this)[tensor].element;
    const Exprs axes = ir::axes_of(tensor->shape);
    const Exprs strides = strides_for(tensor, use.strides);
    const bool is_whole =
        element->op == ir::Op::load && element == ir::load(element->id, element->dtype, axes);
    const ir::Buffer* source = is_whole ? &program_.buffers[element->id] : nullptr;
    if (!use.written && source != nullptr && source->dtype == tensor->dtype &&
        source->shape == tensor->shape && source->strides == strides) {
      kernel.foreign_buffers.push_back(element->id);
    } else {
      kernel.foreign_buffers.push_back(program_.add_buffer(tensor->dtype, tensor->shape));
      program_.buffers.back().strides = strides;
      if (ir::product(tensor->shape) != Expr(0))
        add_anchor(ir::Pattern::map, axes, {}).kernel.stores = {
            {kernel.foreign_buffers.back(), axes, element}};
    }
    program_.buffers[kernel.foreign_buffers.back()].fixed = true;
    if (use.written)
      kernel.stores.push_back({kernel.foreign_buffers.back(), Exprs(axes.size(), 0),
                               ir::number(compute(tensor->dtype), 0)});
  }
  Group& group = add_anchor(kernel.pattern, {}, {});
  group.kernel = std::move(kernel);
  (*this)[node].member = Membership{&group};
}

void FusionState::add_foreign_result(const Value& node) {
  const Group& group = *(*this)[node->inputs[0]].member.value_or(Membership()).group;
  Lowered& lowered = (*this)[node];
  lowered.element = ir::load(group.kernel.foreign_buffers.at(node->axes.at(0)),
                             compute(node->dtype), ir::axes_of(node->shape));
  lowered.ready = group.place;
  lowered.stored = true;
}

void FusionState::add_output(const Value& node, ir::Buffer buffer) {
  Lowered& lowered = (*this)[node];
  buffer.node = node;
  program_.buffers.push_back(std::move(buffer));
  if (ir::product(node->shape).known() == 0) return;
  const bool computed = lowered.member && lowered.member->group->place.step >= 0;
  const Membership member =
      computed ? *lowered.member : add_map(node, std::max(lowered.ready, Place{}));
  member.group->kernel.stores.push_back(
      {count(program_.buffers) - 1, member.coordinates, member.value});
  add_origins(member.group->kernel, lowered);
}

ir::Program FusionState::finish() {
  std::vector<Group*> order;
  for (Group& group : groups_) order.push_back(&group);
  std::sort(order.begin(), order.end(),
            [](const Group* a, const Group* b) { return a->place < b->place; });
  for (Group* group : order) program_.kernels.push_back(std::move(group->kernel));
  return std::move(program_);
}

}  // namespace frit::passes
