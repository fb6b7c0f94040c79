// Each node of a stencil is needed over the results' plane plus a halo. Nodes with the same halo
// are inlined into each other and make a stage; a node with a larger one is tapped. So every node
// is computed once per point, and the stages do not depend on the size of the plane.
#include <algorithm>

#include "ir/element.hpp"
#include "passes/tensor/stencils.hpp"

namespace frit::passes {
namespace {

using ir::Expr;
using ir::Exprs;
using ir::Offset;
using ir::Value;

Offset operator+(const Offset& a, const Offset& b) { return {a[0] + b[0], a[1] + b[1]}; }
Offset operator-(const Offset& a, const Offset& b) { return {a[0] - b[0], a[1] - b[1]}; }

/// For the results' point p, a node is needed from p + first to p + last in its own coordinates.
struct Need {
  Offset first{}, last{};
  bool leaf = true;
  Expr value;  ///< at its stage's coordinates plus `first`

  [[nodiscard]] Offset halo() const { return last - first; }
};

class Lowerer {
 public:
  Lowerer(FusionState& state, const Stencil& stencil)
      : state_(state),
        stencil_(stencil),
        shape_(is_reduction(stencil.results[0]) ? stencil.results[0]->inputs[0]->shape
                                                : stencil.results[0]->shape),
        batch_(std::max(count(shape_) - 2, 0)) {}

  void lower() {
    find_needs();
    for (const Value& leaf : stencil_.leaves)
      needs_.at(leaf.get()).value = state_.read(leaf, coordinates(leaf));
    for (const Value& member : stencil_.members) {
      if (!is_reduction(member) && !is_plain_shift(member)) compute(member);
    }
    const Exprs axes = ir::axes_of(shape_);
    const Exprs batch(axes.begin(), axes.begin() + batch_);
    Group& group =
        state_.add_anchor(ir::Pattern::stencil, batch, {axes.begin() + batch_, axes.end()});
    group.size = largest_kernel;
    ir::Kernel& kernel = group.kernel;
    for (const Value& member : stencil_.members) {
      if (member->origin) state_[stencil_.results[0]].origins.push_back(member->origin);
    }
    for (const Value& result : stencil_.results) {
      Expr value = read(is_reduction(result) ? result->inputs[0] : result, {}, {});
      if (is_reduction(result)) {
        kernel.reductions.push_back(
            {result->op, value, ir::value(count(kernel.reductions), value->dtype)});
        value = kernel.reductions.back().result;
      }
      state_.join(result, {&group, value, is_reduction(result) ? batch : axes, kernel.outer});
    }
    order_stages(kernel);
  }

 private:
  static bool is_reduction(const Value& node) { return node->primitive == ir::Primitive::reduce; }
  static bool is_plain_shift(const Value& node) {
    return node->primitive == ir::Primitive::view && node->view.valid.is_true();
  }
  static Offset offset_of(const Value& node) { return shift_of(*node).value_or(Shift()).offset; }

  void find_needs() {
    for (const Value& result : stencil_.results) needs_[result.get()] = {};
    for (auto member = stencil_.members.rbegin(); member != stencil_.members.rend(); ++member) {
      Need& need = needs_.at(member->get());
      need.leaf = false;
      const Need read{need.first + offset_of(*member), need.last + offset_of(*member)};
      for (const Value& input : (*member)->inputs) {
        Need& wider = needs_.emplace(input.get(), read).first->second;
        for (int d = 0; d < 2; ++d) {
          wider.first[d] = std::min(wider.first[d], read.first[d]);
          wider.last[d] = std::max(wider.last[d], read.last[d]);
        }
      }
    }
  }

  [[nodiscard]] Exprs stage_axes(const Offset& halo) const {
    const int rank = count(shape_);
    return {rank == 1 ? Expr(0) : ir::axis(rank - 2, shape_[rank - 2] + halo[0]),
            ir::axis(rank - 1, shape_[rank - 1] + halo[1])};
  }

  /// A node's own coordinates over its stage's axes. Beyond its edge they wrap: a roll wants that,
  /// and a pad discards what it finds there.
  Exprs coordinates(const Value& node) {
    const Need& need = needs_.at(node.get());
    const Exprs plane = stage_axes(need.halo());
    Exprs own = ir::axes_of(shape_);
    for (int axis = batch_; axis < count(own); ++axis) {
      const int d = axis + 2 - count(own);
      own[axis] = (plane[d] + need.first[d]) % node->shape[axis];
    }
    return own;
  }

  void compute(const Value& node) {
    Need& need = needs_.at(node.get());
    const auto operand = [&](int i, const Exprs& /*indices*/) {
      return read(node->inputs[i], need.first + offset_of(node), need.halo());
    };
    const DType dtype = state_.compute(node->dtype);
    if (node->primitive == ir::Primitive::pointwise) {
      need.value = ir::element_of(*node, dtype, operand);
    } else {
      const Expr valid =
          ir::substitute(node->view.valid, ir::bind(ir::axes_of(node->shape), coordinates(node)));
      need.value = select(valid, operand(0, {}), cast(node->view.fill, dtype));
    }
  }

  /// The node at `at` from the coordinates of a stage with this halo.
  Expr read(Value node, Offset at, const Offset& halo) {
    for (; !needs_.at(node.get()).leaf && is_plain_shift(node); node = node->inputs[0])
      at = at + offset_of(node);
    const Need& need = needs_.at(node.get());
    const std::uint64_t plane = ir::axis_mask(stage_axes(need.halo())) | ir::uses_value;
    if ((need.value->uses & plane) == 0 || (!need.leaf && need.halo() == halo)) return need.value;

    const auto place = [](auto& items, const auto& item, const auto& same) {
      const auto found = std::ranges::find_if(items, same);
      const auto position = static_cast<int>(found - items.begin());
      if (found == items.end()) items.push_back(item);
      return position;
    };
    const int stage = place(stages_, ir::Stage{need.halo(), stage_axes(need.halo()), {}, need.leaf},
                            [&](const ir::Stage& other) {
                              return other.halo == need.halo() && other.fetches == need.leaf;
                            });
    const int value = place(stages_[stage].values, need.value,
                            [&](const Expr& other) { return other == need.value; });
    // Negative ids keep taps apart from the results of reductions and statements.
    constexpr int first_id = -100;
    const ir::Tap tap{ir::value(first_id - count(taps_), need.value->dtype), stage, value,
                      at - need.first};
    const int number = place(taps_, tap, [&](const ir::Tap& other) {
      return other.stage == stage && other.value == value && other.shift == tap.shift;
    });
    return taps_[number].result;
  }

  /// A stage taps only those that fetch or have a larger halo.
  void order_stages(ir::Kernel& kernel) const {
    const auto key = [](const ir::Stage& stage) {
      return std::tuple(!stage.fetches, -stage.halo[0], -stage.halo[1]);
    };
    kernel.stages = stages_;
    std::ranges::sort(kernel.stages, {}, key);
    kernel.taps = taps_;
    for (ir::Tap& tap : kernel.taps) {
      tap.stage = static_cast<int>(std::ranges::find(kernel.stages, key(stages_[tap.stage]), key) -
                                   kernel.stages.begin());
    }
  }

  FusionState& state_;
  const Stencil& stencil_;
  ir::Shape shape_;
  int batch_;  ///< the number of axes before the plane
  std::unordered_map<const ir::Node*, Need> needs_;
  std::vector<ir::Stage> stages_;
  std::vector<ir::Tap> taps_;
};

}  // namespace

void lower_stencil(FusionState& state, const Stencil& stencil) { Lowerer(state, stencil).lower(); }

}  // namespace frit::passes
