#include "onnx/operators.hpp"

namespace frit::onnx {
namespace {

Op scatter_combine(const Call& call) {
  constexpr Op combines[] = {Op::constant, Op::add, Op::multiply, Op::maximum, Op::minimum};
  return combines[call.choice("reduction", {"none", "add", "mul", "max", "min"})];
}

/// Input 1, as indices along the node's axis of input 0.
Value given_indices(const Call& call) {
  return call.checked("index", call[1], call[0], call.axis(0), Counting::index);
}

Results scatter_elements(const Call& call) {
  return put_along_axis(call[0], given_indices(call), call[2], call.axis(0), scatter_combine(call));
}

Results gather_slices(const Call& call) {
  const int64_t batch = bounded("batch_dims", call.integer("batch_dims", 0), 0, max_rank);
  return gather_nd(call[0], call[1], static_cast<int>(batch), call.subject("index"));
}

/// Writes rows into a cache, each batch entry from its own position.
Results tensor_scatter(const Call& call) {
  const int axis = call.axis(-2);
  const int rank = call[0]->rank();
  Value positions = along(iota({call(1, rank)->shape[axis]}), axis, rank);
  if (call.has(2)) positions = positions + along(astype(call[2], i64), 0, rank);
  positions = call.choice("mode", {"linear", "circular"}) == 1
                  ? remainder(positions, from_size(call[0]->shape[axis]))
                  : call.checked("position", positions, call[0], axis);
  return put_along_axis(call[0], broadcast_to(positions, call[1]->shape), call[1], axis);
}

Results reverse_sequence(const Call& call) {
  const int rank = call[0]->rank();
  const int time = resolve_axis("input 0", call.integer("time_axis", 0), rank);
  const int batch = resolve_axis("input 0", call.integer("batch_axis", 1), rank);
  const Value lengths =
      along(call.checked("length", call[1], call[0], time, Counting::length), batch, rank);
  const Value steps = iota(call[0]->shape, time);
  return take_along_axis(call[0], where(less(steps, lengths), lengths - 1 - steps, steps), time);
}

Results top(const Call& call) {
  const Expr k = call.has("k") ? call.integer("k") : call.size(1);
  const Selection chosen = top_k(call[0], k, call.axis(-1), call.flag("largest", true));
  return Values{chosen.values, chosen.indices};
}

Results extract_features(const Call& call) {
  check_rank("input 0", call[0], 1, max_rank);
  const Value source = call[0]->rank() == 1 ? expand_dims(call[0], {0}) : call[0];
  const int axis = source->rank() - 1;
  return take(source, reshape_to(call.checked("index", call[1], source, axis), {-1}), axis);
}

constexpr Operator indexing_table[] = {
    {"Gather",
     [](const Call& call) -> Results { return take(call[0], given_indices(call), call.axis(0)); },
     Narrow::moved},
    {"GatherElements",
     [](const Call& call) -> Results {
       return take_along_axis(call[0], given_indices(call), call.axis(0));
     }},
    {"GatherND", gather_slices},
    {"Scatter", scatter_elements},
    {"ScatterElements", scatter_elements},
    {"ScatterND",
     [](const Call& call) -> Results {
       return scatter_nd(call[0], call[1], call[2], scatter_combine(call), call.subject("index"));
     }},
    {"TensorScatter", tensor_scatter, Narrow::moved},
    {"ReverseSequence", reverse_sequence},
    {"TopK", top},
    {"ai.onnx.ml.ArrayFeatureExtractor", extract_features},
};

}  // namespace

Operators indexing_operators() { return indexing_table; }

}  // namespace frit::onnx
