// Fusion is one walk over the graph. A reduction, contraction, scan, sort, transform or scatter
// starts a kernel, unless one of these rules puts it in a kernel that exists:
//
//   join_pointwise  a pointwise node joins the last kernel that it reads, as its epilogue
//   join_view       so does a view that rearranges, or that spreads a result back over its row
//   join_row        a reduction joins the kernel that computes its input along the same rows
//   join_sibling    a reduction joins the previous one, if both reduce the same shape alike
//   match_attention a contraction of a softmax of a contraction takes over both
//
// A node that joins no kernel stays an expression that its users inline, until one of the rules in
// store_rules.cpp has it stored.
#include <algorithm>
#include <bit>

#include "ir/element.hpp"
#include "ops/patterns.hpp"
#include "passes/passes.hpp"
#include "passes/tensor/fusion_state.hpp"
#include "passes/tensor/stencils.hpp"
#include "passes/tensor/store_rules.hpp"

namespace frit::passes {
namespace {

using ir::Expr;
using ir::Exprs;
using ir::Op;
using ir::Pattern;
using ir::Primitive;
using ir::Value;

/// A longer row is reduced in parts by several threads, which rules out a second pass over it.
constexpr int64_t longest_revisited_row = 65536;

/// The joint axes of a reduction, numbered so that the kept ones are the axes of its result.
Exprs joint_axes(const ir::Node& node) {
  const ir::Shape& shape = node.inputs[0]->shape;
  Exprs axes;
  int kept = 0;
  int reduced = node.rank();
  for (int d = 0; d < count(shape); ++d) {
    axes.push_back(ir::axis(
        std::binary_search(node.axes.begin(), node.axes.end(), d) ? reduced++ : kept++, shape[d]));
  }
  return axes;
}

/// If `view` spreads a result of a reduce kernel over the row that it came from, moves `member` to
/// the view's coordinates.
bool broadcast_over_row(const ir::Node& view, Membership& member) {
  const ir::Kernel& kernel = member.group->kernel;
  if (kernel.pattern != Pattern::reduce || !view.view.valid.is_true() ||
      (ir::axis_mask(member.coordinates) & ir::axis_mask(kernel.inner)) != 0 ||
      ir::product(ir::extents_of(kernel.inner))->typical > longest_revisited_row) {
    return false;
  }
  Exprs coordinates(view.shape.size());
  for (int d = 0; d < count(view.view.indices); ++d) {
    const Expr& index = view.view.indices[d];
    const Expr& size = view.inputs[0]->shape[d];
    if (size.known() == 1) continue;
    if (index->op != Op::axis || index->extent != size || coordinates[index->id]) return false;
    coordinates[index->id] = member.coordinates[d];
  }
  int next = 0;
  for (int d = 0; d < view.rank(); ++d) {
    if (view.shape[d].known() == 1) coordinates[d] = 0;
    if (coordinates[d]) continue;
    if (next == count(kernel.inner) || kernel.inner[next]->extent != view.shape[d]) return false;
    coordinates[d] = kernel.inner[next++];
  }
  member.coordinates = coordinates;
  return next == count(kernel.inner);
}

class Fuser {
 public:
  Fuser(const ir::Graph& graph, std::optional<DType> precision, const ir::Layouts& layouts,
        const std::vector<int>& late_weights)
      : state_(precision) {
    const auto external = [&](ir::Role role, const Value& node, int position) {
      const ir::Layout layout =
          layouts.empty()
              ? ir::Layout()
              : layouts.at(position + (role == ir::Role::output ? graph.inputs.size() : 0));
      return ir::Buffer{role,     node->dtype,     node->shape, strides_for(node, layout.strides),
                        position, layout.alignment};
    };
    // Collectives stand among the outputs. Taken first, each follows what it sends at once.
    ir::Values roots = graph.outputs;
    const auto first_output = std::stable_partition(
        roots.begin(), roots.end(), [](const Value& root) { return !has_elements(*root); });
    const ir::Values outputs(first_output, roots.end());
    const StencilPartition partition = find_stencils(roots);
    const ir::Values& order = partition.order;
    for (const Value& output : graph.outputs) ++state_[output].uses;
    for (const Value& node : order) {
      if (ir::mark_of(*node) == ir::Mark::gradient) state_.has_backward_pass = true;
      for (const Value& input : partition.inputs_of(node)) {
        ++state_[input].uses;
        if (partition.stencils.contains(node.get())) ++state_[input].stencil_uses;
      }
    }
    for (auto node = order.rbegin(); node != order.rend(); ++node) note_operands(*node);
    for (int i = 0; i < count(graph.inputs); ++i)
      state_.add_source(graph.inputs[i], external(ir::Role::input, graph.inputs[i], i));
    for (const int position : late_weights) add_constant(graph.inputs[position], position);
    for (const Value& node : order) {
      const auto stencil = partition.stencils.find(node.get());
      if (stencil == partition.stencils.end()) {
        lower(node);
      } else if (!state_[node].stored) {
        lower_stencil(state_, *stencil->second);
      }
    }
    for (int i = 0; i < count(outputs); ++i)
      state_.add_output(outputs[i], external(ir::Role::output, outputs[i], i));
  }

  ir::Program finish() { return state_.finish(); }

 private:
  void note_operands(const Value& node) {
    if (node->primitive == Primitive::reduce)
      state_[node->inputs[0]].is_reduced = state_[node->inputs[0]].uses == 1;
    const bool contracts = node->primitive == Primitive::contract;
    if (contracts) state_[node].narrow = true;
    for (const Value& input : node->inputs) {
      if (node->primitive == Primitive::pointwise && state_[node].is_score)
        state_[input].is_score = true;
      if (!contracts || !state_.has_backward_pass) continue;
      Exprs indices = ir::axes_of(input->shape);
      if (const auto softmax = ops::match_softmax(ops::under_views(input, indices)))
        state_[softmax->scores].is_score = true;
    }
    if (!contracts && (node->primitive != Primitive::view || !state_[node].narrow)) return;
    for (const Value& input : node->inputs) {
      state_[input].narrow = true;
      state_[input].operand = state_[input].uses == 1 && (contracts || state_[node].operand);
    }
  }

  void add_constant(const Value& node, int position = 0) {
    state_.add_source(node, {.role = ir::Role::constant,
                             .dtype = node->dtype,
                             .shape = node->shape,
                             .strides = ir::dense_strides(node->shape),
                             .position = position,
                             .constant = true,
                             .data = node->data});
  }

  void lower(const Value& node) {
    Lowered& lowered = state_[node];
    if (node->primitive == Primitive::input) return;
    if (node->primitive == Primitive::foreign) return state_.add_foreign(node);
    if (node->primitive == Primitive::foreign_result) return state_.add_foreign_result(node);
    if (node->primitive == Primitive::constant) return add_constant(node);
    store_inputs(node);
    constexpr std::size_t most_origins = 32;
    for (const Value& input : node->inputs) {
      const Lowered& source = state_[input];
      lowered.ready = std::max(lowered.ready, source.ready);
      lowered.work += source.work;
      lowered.narrow = lowered.narrow || source.narrow;
      if (node->primitive <= Primitive::view) {
        lowered.is_saved = lowered.is_saved || source.is_saved;
        lowered.earliest = std::max(lowered.earliest, source.earliest);
      }
      if (source.ready.step < 0 || lowered.origins.size() > most_origins) continue;
      lowered.origins.insert(lowered.origins.end(), source.origins.begin(), source.origins.end());
    }
    // One view may serve several operators, and does no work for any.
    if (node->origin && node->primitive != Primitive::view &&
        (lowered.origins.empty() || lowered.origins.back() != node->origin))
      lowered.origins.push_back(node->origin);
    switch (node->primitive) {
      case Primitive::reduce: return lower_reduce(node);
      case Primitive::contract: return lower_contract(node);
      case Primitive::scan: return lower_scan(node);
      case Primitive::sort: return lower_sort(node);
      case Primitive::fourier: return lower_fourier(node);
      case Primitive::scatter: return lower_scatter(node);
      default: return lower_inline(node);
    }
  }

  /// Stores each input of `node` to which one of the rules in store_rules.cpp applies.
  void store_inputs(const Value& node) {
    Place latest = at_compile_time;
    for (const Value& input : node->inputs) latest = std::max(latest, state_[input].ready);
    for (int i = 0; i < count(node->inputs); ++i) {
      const std::string_view rule = rule_to_store(state_, node, i, latest);
      if (!rule.empty()) state_.materialize(node->inputs[i], rule);
    }
  }

  void lower_inline(const Value& node) {
    Lowered& lowered = state_[node];
    lowered.element = ir::element_of(
        *node, state_.compute(node->dtype),
        [&](int i, const Exprs& indices) { return state_.read(node->inputs[i], indices); });
    if ((lowered.element->uses & ir::uses_symbol) != 0 || !ir::known_shape(node->shape))
      lowered.ready = std::max(lowered.ready, Place{});
    lowered.encoded = state_.encoding_of(node);
    if (ir::mark_of(*node) == ir::Mark::saved) {
      lowered.is_saved = true;
      // Just before the latest kernel, whose epilogue may want it.
      if (const Group* last = state_.last_anchor()) lowered.earliest = {last->place.step - 1, 0};
      return;
    }
    if (node->primitive == Primitive::view) return join_view(node);
    const bool widens_index =
        node->op == Op::cast && node->dtype == i64 && is_integer(node->inputs[0]->dtype);
    // A load widens a narrow float anyway, and a factor of 1 is gone.
    const bool is_loaded =
        node->primitive == Primitive::pointwise && lowered.element->op == Op::load;
    if (!is_leaf(lowered.element->op) && !widens_index && !is_loaded) ++lowered.work;
    if (node->primitive != Primitive::pointwise) return;
    lowered.widens =
        widens_bytes(node) || (widens_index && node->inputs[0]->primitive == Primitive::sort);
    join_pointwise(node);
  }

  /// Whether the node only dequantises. Later kernels then load the bytes, and do so again.
  bool widens_bytes(const Value& node) {
    constexpr int most_work = 5;
    const Value& source = node->inputs[0];
    if (size_of(node->dtype) == 1 || state_[node].work > most_work) return false;
    if (node->op == Op::cast) return is_byte(source->dtype) || state_[source].widens;
    return (node->op == Op::subtract || node->op == Op::multiply) && state_[source].widens &&
           std::popcount(state_[node->inputs[1]].element->uses & ir::uses_axes) <= 1;
  }

  /// Adds the node to the last kernel that it reads, if all that it reads from there is computed
  /// at the same coordinates and the kernel has room.
  void join_pointwise(const Value& node) {
    const Place ready = state_[node].ready;
    const Membership* host = nullptr;
    int added = 1;
    for (const Value& input : node->inputs) {
      const Lowered& source = state_[input];
      if (source.ready != ready) {
        added += source.work;
        continue;
      }
      if (!source.member || (host != nullptr && host->coordinates != source.member->coordinates))
        return;
      host = &*source.member;
    }
    if (host == nullptr || host->group->place != ready ||
        host->group->size + added > largest_kernel)
      return;
    host->group->size += added;
    Expr value = ir::element_of(*node, state_.compute(node->dtype), [&](int i, const Exprs&) {
      const Lowered& source = state_[node->inputs[i]];
      return source.ready == ready && source.member
                 ? source.member->value
                 : state_.read(node->inputs[i], host->coordinates);
    });
    // A norm reads both its input and the squares, and so does better to square again.
    const bool squares = node->op == Op::multiply && node->inputs[0] == node->inputs[1] &&
                         state_[node].is_reduced && state_[node->inputs[0]].uses > 2;
    // A backward pass keeps the narrow value, as does a residual stream, so a wide copy would be a
    // second one.
    const bool is_kept =
        state_.has_backward_pass ||
        (state_[node->inputs[0]].uses > 1 && host->group->kernel.pattern == Pattern::contraction);
    const bool widens_half = is_kept && node->op == Op::cast && node->dtype == f32 &&
                             is_half(node->inputs[0]->dtype) && !state_[node].is_score;
    // Both passes must see one value, whether they load it or compute it.
    if (widens_half && state_.has_backward_pass && value->op != Op::load)
      value = cast(cast(value, node->inputs[0]->dtype), value->dtype);
    state_.join(node, {host->group, value, host->coordinates, host->outer},
                !state_[node].widens && !squares && !widens_half);
  }

  /// Adds a view to the kernel that computes its source, if each point of that kernel then holds
  /// one element of the view.
  void join_view(const Value& node) {
    const Value& input = node->inputs[0];
    const Lowered& source = state_[input];
    if (!source.member || source.member->group->size >= largest_kernel ||
        source.ready != state_[node].ready)
      return;
    Membership member = *source.member;
    if (ir::mark_of(*node) == ir::Mark::gradient) {
      const ir::Kernel& kernel = member.group->kernel;
      const bool is_along_row =
          (ir::axis_mask(member.coordinates) & ir::axis_mask(kernel.inner)) != 0;
      const bool is_small = ir::product(node->shape)->typical <= longest_revisited_row;
      if (kernel.pattern != Pattern::reduce || !(is_along_row || is_small)) return;
    }
    const Exprs source_axes = ir::axes_of(input->shape);
    if (node->view.inverse) {
      member.coordinates =
          ir::substitute(*node->view.inverse, ir::bind(source_axes, member.coordinates));
    } else if (!broadcast_over_row(*node, member)) {
      return;
    }
    member.outer = ir::substitute(member.outer, ir::bind(source_axes, node->view.indices));
    ++member.group->size;
    // Storing a rearranged value as it will be read lets the layout suit both sides.
    state_.join(node, std::move(member), node->view.inverse && source.uses == 1 && source.stored);
  }

  Expr add_reduction(Group& group, const Value& node, const Expr& body) {
    group.size += state_[node].work + 1;
    std::vector<ir::Reduction>& reductions = group.kernel.reductions;
    return reductions
        .emplace_back(ir::Reduction{node->op, body, ir::value(count(reductions), body->dtype)})
        .result;
  }

  /// Adds a reduction to the kernel that computes its input, if that runs over the same rows.
  bool join_row(const Value& node) {
    const std::optional<Membership>& member = state_[node->inputs[0]].member;
    if (!member || member->group->kernel.pattern != Pattern::reduce ||
        member->group->size >= largest_kernel)
      return false;
    const std::uint64_t inner = ir::axis_mask(member->group->kernel.inner);
    const Exprs kept = pick(member->coordinates, node->axes, false);
    if (ir::axis_mask(pick(member->coordinates, node->axes, true)) != inner ||
        (ir::axis_mask(kept) & inner) != 0)
      return false;
    const Exprs outer = ir::substitute(
        member->outer, ir::bind(ir::axes_of(node->inputs[0]->shape), joint_axes(*node)));
    state_.join(node,
                {member->group, add_reduction(*member->group, node, member->value), kept, outer});
    return true;
  }

  /// The latest kernel, if the reduction `node` can run beside that kernel's own; else null.
  Group* join_sibling(const Value& node) {
    const Value& input = node->inputs[0];
    Group* group = state_.last_anchor();
    if (group == nullptr) return nullptr;
    const bool reduces_alike = group->source == input->shape && group->axes == node->axes;
    const bool input_is_ready = state_[input].ready < group->place;
    const bool has_room = group->size + state_[node].work <= largest_kernel;
    return reduces_alike && input_is_ready && has_room ? group : nullptr;
  }

  void lower_reduce(const Value& node) {
    if (join_row(node)) return;
    const Value& input = node->inputs[0];
    const Exprs joint = joint_axes(*node);
    const Exprs axes = ir::axes_of(node->shape);
    Group* group = join_sibling(node);
    if (group == nullptr) {
      group = &state_.add_anchor(Pattern::reduce, axes, pick(joint, node->axes, true));
      group->source = input->shape;
      group->axes = node->axes;
    }
    state_.join(node, {group, add_reduction(*group, node, state_.read(input, joint)), axes,
                       real_axes(axes)});
  }

  void lower_contract(const Value& node) {
    const Exprs joint = joint_axes(*node);
    const Exprs axes = ir::axes_of(node->shape);
    const ir::Values& inputs = node->inputs;
    Group& group = state_.add_anchor(Pattern::reduce, axes, pick(joint, node->axes, true));
    ir::Kernel& kernel = group.kernel;
    const bool has_bytes = node->dtype == i32 && is_byte(inputs[0]->dtype);
    kernel.operand_type = has_bytes ? i8 : state_.operand_type(node->dtype);
    const bool has_fp8 = is_fp8(inputs[0]->dtype) && is_fp8(inputs[1]->dtype);
    if (!has_fp8 && !match_attention(state_, inputs[0], inputs[1], joint, group))
      match_attention(state_, inputs[1], inputs[0], joint, group);
    if (kernel.attention)
      return state_.join(node, {&group, kernel.attention->result, axes, kernel.outer});
    const auto is_weight = [&](int input) {
      const Lowered& source = state_[inputs[input]];
      return source.ready.step < 0 || source.encoded == Encoded::in_constant;
    };
    const int left = is_weight(0) && !is_weight(1) ? 1 : 0;
    if (has_fp8) kernel.operand_type = inputs[1 - left]->dtype;
    const auto operand = [&](int input) {
      return cast(state_.read(inputs[input], joint), state_.compute(node->dtype));
    };
    const Expr body = operand(left) * operand(1 - left);
    const auto widens_byte = [](const Expr& factor) {
      return factor->op == Op::cast && is_byte(factor->args[0]->dtype);
    };
    if (body->op == Op::multiply &&
        (is_float(node->dtype) || (has_bytes && std::ranges::all_of(body->args, widens_byte))))
      kernel.pattern = Pattern::contraction;
    state_.join(node, {&group, add_reduction(group, node, body), axes, kernel.outer});
  }

  void lower_scan(const Value& node) {
    const Exprs axes = ir::axes_of(node->shape);
    Group& group = state_.add_anchor(Pattern::ordered, pick(axes, node->axes, false),
                                     pick(axes, node->axes, true));
    state_.join(node, {&group, add_reduction(group, node, state_.read(node->inputs[0], axes)), axes,
                       group.kernel.outer});
  }

  void lower_sort(const Value& node) {
    const Exprs axes = ir::axes_of(node->shape);
    Exprs along(axes.begin(), axes.end() - 1);
    Group& group = state_.add_anchor(Pattern::sort, along, {axes.back()});
    along.push_back(ir::axis(node->rank(), node->inputs[0]->shape.back()));
    group.kernel.sort = {along.back(), state_.read(node->inputs[0], along)};
    group.size += state_[node].work;
    state_.join(node, {&group, ir::Sort::position(), axes, group.kernel.outer});
  }

  void lower_fourier(const Value& node) {
    const Exprs axes = ir::axes_of(node->shape), rows(axes.begin(), axes.end() - 2);
    Group& group = state_.add_anchor(Pattern::fourier, rows, {axes.end() - 2, axes.end()});
    const Value &signal = node->inputs[0], &roots = node->inputs[1];
    const Expr place = ir::axis(node->rank(), roots->shape[0]);
    const auto part = [&](int number) {
      Exprs indices = rows;
      indices.insert(indices.end(), {place, number});
      return number < signal->shape.back()->low ? state_.read(signal, indices) : Expr();
    };
    group.kernel.fourier = {place, part(0), part(1), state_.read(roots, {place, 0}),
                            state_.read(roots, {place, 1})};
    group.size += state_[node].work;
    state_.join(node, {&group, ir::Fourier::result(), axes, group.kernel.outer});
  }

  void lower_scatter(const Value& node) {
    const Exprs all = ir::axes_of(node->shape);
    Group& copy = state_.add_anchor(Pattern::map, all, {});
    const Exprs axes = ir::axes_of(node->inputs[1]->shape);
    ir::Store store{.value = state_.read(node->inputs[1], axes), .combine = node->op};
    for (int d = 0; d < node->rank(); ++d) {
      const ir::CheckedIndex checked =
          ir::check_index(state_.read(node->inputs[2 + d], axes), node->shape[d]);
      store.indices.push_back(checked.index);
      store.valid = store.valid & checked.valid;
    }
    // Updates that differ along an axis that is itself an index cannot collide.
    Exprs outer;
    Exprs inner;
    for (const Expr& axis : real_axes(axes)) {
      const bool distinct = node->unique || std::find(store.indices.begin(), store.indices.end(),
                                                      axis) != store.indices.end();
      (distinct ? outer : inner).push_back(axis);
    }
    Group& update =
        state_.add_anchor(inner.empty() ? Pattern::map : Pattern::ordered, outer, inner);
    store.buffer = state_.add_temporary(node, update.place);
    copy.kernel.stores.push_back({store.buffer, all, state_.read(node->inputs[0], all)});
    update.kernel.stores.push_back(store);
    if (node->origin) copy.kernel.origins = update.kernel.origins = {*node->origin};
  }

  FusionState state_;
};

}  // namespace

ir::Program fuse(const ir::Graph& graph, std::optional<DType> precision, const ir::Layouts& layouts,
                 const std::vector<int>& late_weights) {
  ir::Program program = Fuser(graph, precision, layouts, late_weights).finish();
  remove_dead_code(program);
  return program;
}

}  // namespace frit::passes
