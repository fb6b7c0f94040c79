#include "ops/collectives.hpp"

#include "ops/pointwise.hpp"
#include "ops/tracing.hpp"
#include "ops/views.hpp"
#include "support/dtype.hpp"
#include "support/error.hpp"

namespace frit::ops {
namespace {

DType summed_type(DType dtype) {
  if (is_float(dtype)) return dtype == f64 ? f64 : f32;
  return size_of(dtype) == size_of(i64) ? i64 : i32;
}

ranks::Kind adjoint_of(ranks::Kind kind) {
  switch (kind) {
    case ranks::Kind::broadcast: return ranks::Kind::all_reduce;
    case ranks::Kind::all_gather: return ranks::Kind::reduce_scatter;
    case ranks::Kind::reduce_scatter: return ranks::Kind::all_gather;
    default: return kind;
  }
}

/// Asks the ranks, so that one saved plan serves them all.
Value is_rank(int rank, int ranks) {
  const Value marks = astype(equal(iota({ranks}), rank), i32);
  return not_equal(communicate({ranks::Kind::reduce_scatter, ranks, {0}}, {marks})[0], 0);
}

}  // namespace

Values communicate(const ir::Collective& collective, const Values& tensors) {
  FRIT_ASSERT(Tracing::is_active());
  Values sent = tensors;
  for (Value& tensor : sent) {
    if (ranks::sums(collective.kind)) tensor = astype(tensor, summed_type(tensor->dtype));
  }
  const Value node = collective.node(sent);
  Tracing::add_effect(node);
  Values results;
  for (int i = 0; i < count(sent); ++i) {
    const Shape shape = collective.result_shape(sent[i]->shape);
    check_shape(ranks::name_of(collective.kind), shape);
    results.push_back(astype(ir::result_of(node, i, sent[i]->dtype, shape), tensors[i]->dtype));
  }
  return results;
}

Values through_collective(const Value& node, const std::map<int, Value>& by_output,
                          const std::vector<bool>& wanted) {
  const ir::Collective forward = ir::Collective::of(*node);
  const bool has_root = forward.kind == ranks::Kind::broadcast;
  // Another rank may need what this one does not, so every float takes part.
  ir::Collective backward{adjoint_of(forward.kind), forward.ranks};
  std::vector<int> positions;
  Values seeds;
  for (int i = 0; i < count(node->inputs); ++i) {
    const Value& input = node->inputs[i];
    if (!is_float(input->dtype)) continue;
    positions.push_back(i);
    backward.peers.push_back(has_root ? 0 : forward.peers[i]);
    seeds.push_back(by_output.contains(i)
                        ? astype(by_output.at(i), input->dtype)
                        : full(forward.result_shape(input->shape), input->dtype, 0));
  }
  const Values sums = communicate(backward, seeds);
  const Value is_root = has_root ? is_rank(forward.peers[0], forward.ranks) : nullptr;
  Values parts(node->inputs.size());
  for (int s = 0; s < count(sums); ++s) {
    if (wanted[positions[s]]) parts[positions[s]] = has_root ? where(is_root, sums[s], 0) : sums[s];
  }
  return parts;
}

}  // namespace frit::ops
