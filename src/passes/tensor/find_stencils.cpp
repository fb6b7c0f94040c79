// A node "mixes" if it combines neighbouring elements, or is pointwise work on one that does. Its
// generation counts the stored stencil results on the way to it. The mixing nodes that others need
// are results, and those of one generation and shape share a kernel.
#include <algorithm>
#include <cstdlib>
#include <unordered_set>

#include "passes/tensor/stencils.hpp"

namespace frit::passes {
namespace {

using ir::Expr;
using ir::Primitive;
using ir::Value;
using ir::Values;

constexpr int64_t longest_shift = 8;
constexpr int64_t longest_reach = 16;  ///< of a chain of shifts
constexpr int64_t narrowest_plane = 4;
constexpr int deepest_chain = 256;
constexpr std::size_t most_members = 4000;
/// A later generation computes this much again rather than have it stored.
constexpr int repeatable_work = 16;

struct Facts {
  int position = 0;
  int generation = 0;
  bool inlines = false;  ///< it can be a member, and is no reduction
  bool mixes = false;
  bool result = false;
  bool varies = false;  ///< it depends on an input
  int depth = 0;
  int work = 0;
  ir::Offset reach{};
  std::array<bool, 2> cut{};  ///< its members are not all periodic along this axis
};

bool reduces_plane(const ir::Node& node) {
  if (node.primitive != Primitive::reduce) return false;
  const int rank = node.inputs[0]->rank();
  return count(node.axes) == std::min(rank, 2) && node.axes[0] == std::max(rank - 2, 0);
}

const ir::Shape& plane_shape(const Value& result) {
  return result->primitive == Primitive::reduce ? result->inputs[0]->shape : result->shape;
}

class Finder {
 public:
  explicit Finder(const Values& order) {
    for (const Value& node : order) classify(node);
  }

  Facts& operator[](const Value& node) { return facts_[node.get()]; }

  /// Null unless it is worth a stencil kernel.
  std::shared_ptr<const Stencil> gather(const Values& results) {
    const int generation = (*this)[results[0]].generation;
    Stencil stencil{.results = results};
    std::unordered_set<const ir::Node*> seen;
    for (Values pending = results; !pending.empty();) {
      const Value node = std::move(pending.back());
      pending.pop_back();
      if (!seen.insert(node.get()).second) continue;
      const Facts& facts = (*this)[node];
      const bool is_member = facts.result ? facts.generation == generation : facts.inlines;
      (is_member ? stencil.members : stencil.leaves).push_back(node);
      if (is_member) pending.insert(pending.end(), node->inputs.begin(), node->inputs.end());
      if (stencil.members.size() > most_members) return nullptr;
    }
    const auto position = [&](const Value& node) { return (*this)[node].position; };
    std::ranges::sort(stencil.members, {}, position);
    std::ranges::sort(stencil.leaves, {}, position);
    return has_halo(stencil) ? std::make_shared<const Stencil>(std::move(stencil)) : nullptr;
  }

 private:
  /// Whether some node is needed at two different offsets from a point of the results.
  static bool has_halo(const Stencil& stencil) {
    std::unordered_map<const ir::Node*, ir::Offset> offsets;
    for (auto member = stencil.members.rbegin(); member != stencil.members.rend(); ++member) {
      const ir::Offset own = offsets[member->get()];
      const ir::Offset moved = shift_of(**member).value_or(Shift()).offset;
      const ir::Offset read{own[0] + moved[0], own[1] + moved[1]};
      for (const Value& input : (*member)->inputs) {
        if (input->primitive != Primitive::formula &&
            offsets.emplace(input.get(), read).first->second != read)
          return true;
      }
    }
    return false;
  }

  /// Makes a mixing node a result or, if it is a mere shift, what it shows.
  void keep(Value node) {
    while (node->primitive == Primitive::view && (*this)[node].mixes && !(*this)[node].result)
      node = node->inputs[0];
    if ((*this)[node].mixes) (*this)[node].result = true;
  }

  /// The facts of a node as a member, if it can be one.
  std::optional<Facts> as_member(const Value& node) {
    const std::optional<Shift> shift = shift_of(*node);
    if (!shift && (node->primitive != Primitive::pointwise || node->rank() == 0))
      return std::nullopt;
    Facts facts{.inlines = true, .work = shift ? 0 : 1};
    for (const Value& input : node->inputs) {
      const Facts& source = (*this)[input];
      const bool waits = source.mixes && !source.inlines;
      facts.generation = std::max(facts.generation, source.generation + (waits ? 1 : 0));
    }
    int operands = 0;
    for (const Value& input : node->inputs) {
      const Facts& source = (*this)[input];
      if (input->primitive != Primitive::formula) ++operands;
      if (source.generation < facts.generation && source.work > repeatable_work) keep(input);
      if (!source.inlines || (source.result && source.generation < facts.generation)) continue;
      facts.mixes = facts.mixes || source.mixes;
      facts.depth = std::max(facts.depth, source.depth + 1);
      facts.work = std::min(facts.work + source.work, repeatable_work + 1);
      for (int d = 0; d < 2; ++d) {
        facts.reach[d] = std::max(facts.reach[d], source.reach[d]);
        facts.cut[d] = facts.cut[d] || source.cut[d];
      }
    }
    facts.mixes = facts.mixes || (operands > 1 && facts.reach != ir::Offset{});
    for (int d = std::max(2 - node->rank(), 0); shift && d < 2; ++d) {
      const int axis = node->rank() - 2 + d;
      const int64_t growth = std::abs((node->shape[axis] - node->inputs[0]->shape[axis])->low);
      // Going round the edge reads the source beyond its own, which only a periodic one survives.
      if (shift->wraps[d] && facts.cut[d]) return std::nullopt;
      facts.reach[d] += std::max(growth, std::abs(shift->offset[d]));
      facts.cut[d] = facts.cut[d] || growth != 0 || (!shift->wraps[d] && shift->offset[d] != 0);
      if (facts.reach[d] > longest_reach) return std::nullopt;
    }
    if (facts.depth > deepest_chain) return std::nullopt;
    return facts;
  }

  Facts as_leaf(const Value& node) {
    Facts facts;
    if (reduces_plane(*node) && (*this)[node->inputs[0]].mixes && (*this)[node->inputs[0]].inlines)
      return {.generation = (*this)[node->inputs[0]].generation, .mixes = true, .result = true};
    for (const Value& input : node->inputs) {
      const Facts& source = (*this)[input];
      facts.generation = std::max(facts.generation, source.generation + (source.mixes ? 1 : 0));
      keep(input);
    }
    return facts;
  }

  void classify(const Value& node) {
    const std::optional<Facts> member = as_member(node);
    Facts facts = member ? *member : as_leaf(node);
    facts.position = count(facts_);
    facts.varies = node->primitive == Primitive::input ||
                   std::ranges::any_of(node->inputs,
                                       [&](const Value& input) { return (*this)[input].varies; });
    facts.mixes = facts.mixes && facts.varies;
    (*this)[node] = facts;
  }

  std::unordered_map<const ir::Node*, Facts> facts_;
};

}  // namespace

std::optional<Shift> shift_of(const ir::Node& node) {
  if (node.primitive != Primitive::view || node.rank() == 0) return std::nullopt;
  const ir::Shape& source = node.inputs[0]->shape;
  if (source.size() != node.shape.size()) return std::nullopt;
  const ir::Exprs axes = ir::axes_of(node.shape);
  Shift shift;
  for (int axis = 0; axis < node.rank(); ++axis) {
    const int d = axis + 2 - node.rank();
    const int64_t limit = d < 0 ? 0 : longest_shift;
    const Expr& index = node.view.indices[axis];
    const std::optional<int64_t> growth = (node.shape[axis] - source[axis]).known();
    std::optional<int64_t> offset = (index - axes[axis]).known();
    for (int64_t guess = -limit; !offset && index->op == ir::Op::remainder && guess <= limit;
         ++guess) {
      if (d < 0 || index != (axes[axis] + guess) % source[axis]) continue;
      offset = guess;
      shift.wraps.at(d) = true;
    }
    if (!growth || !offset || std::max(std::abs(*growth), std::abs(*offset)) > limit)
      return std::nullopt;
    if (d >= 0) shift.offset.at(d) = *offset;
  }
  return shift;
}

const Values& StencilPartition::inputs_of(const Value& node) const {
  static const Values none;
  const auto found = stencils.find(node.get());
  if (found == stencils.end()) return node->inputs;
  return found->second->results[0] == node ? found->second->leaves : none;
}

StencilPartition find_stencils(const Values& outputs) {
  StencilPartition partition{with_backward_pass_in_order(ir::topological_order(outputs))};
  Finder finder(partition.order);
  for (const Value& output : outputs) finder[output].result = finder[output].mixes;

  std::unordered_map<Digest, Values, DigestHash> groups;
  for (const Value& node : partition.order) {
    if (!finder[node].result || plane_shape(node).back()->typical < narrowest_plane) continue;
    Digest key = Digest().add(finder[node].generation);
    for (const Expr& size : plane_shape(node)) key.add(size->digest);
    groups[key].push_back(node);
  }
  for (const auto& [key, results] : groups) {
    const std::shared_ptr<const Stencil> stencil = finder.gather(results);
    for (int i = 0; stencil && i < count(results); ++i)
      partition.stencils[results[i].get()] = stencil;
  }
  if (partition.stencils.empty()) return partition;

  std::ranges::stable_sort(partition.order, {}, [&](const Value& node) {
    const int turn = partition.stencils.contains(node.get()) ? 1 : finder[node].mixes ? 2 : 0;
    return std::pair(finder[node].generation, turn);
  });
  std::unordered_set<const ir::Node*> needed;
  for (const Value& output : outputs) needed.insert(output.get());
  for (auto node = partition.order.rbegin(); node != partition.order.rend(); ++node) {
    if (partition.stencils.contains(node->get())) needed.insert(node->get());
    if (!needed.contains(node->get())) continue;
    for (const Value& input : partition.inputs_of(*node)) needed.insert(input.get());
  }
  std::erase_if(partition.order, [&](const Value& node) { return !needed.contains(node.get()); });
  return partition;
}

}  // namespace frit::passes
