#include "onnx/operators.hpp"

namespace frit::onnx {
namespace {

using Reducer = Value (*)(const Value& x, const Axes& axes, bool keep);

template <Reducer reducer>
Results reduced(const Call& call) {
  Axes axes = resolve_axes("input 0", call.known_integers(1, "axes"), call[0]->rank());
  if (axes.empty() && !call.flag("noop_with_empty_axes")) axes = axis_range(0, call[0]->rank());
  return astype(reducer(call[0], axes, call.flag("keepdims", true)), call[0]->dtype);
}

template <Op op>
Value plain(const Value& x, const Axes& axes, bool keep) {
  return reduction(op, x, axes, keep);
}

/// In a float type that holds 32-bit integers exactly.
Value exactly(const Value& x) { return is_float(x->dtype) ? widen(x) : astype(x, f64); }

Value average(const Value& x, const Axes& axes, bool keep) { return mean(exactly(x), axes, keep); }
Value norm1(const Value& x, const Axes& axes, bool keep) { return sum(abs(x), axes, keep); }

Value sum_of_squares(const Value& x, const Axes& axes, bool keep) {
  const Value wide = astype(x, compute_type(x->dtype));
  return sum(wide * wide, axes, keep);
}

Value norm2(const Value& x, const Axes& axes, bool keep) {
  return sqrt(sum_of_squares(exactly(x), axes, keep));
}

Value log_sum(const Value& x, const Axes& axes, bool keep) {
  return log(sum(exactly(x), axes, keep));
}

template <Op op>
Results position(const Call& call) {
  return arg_extreme(op, call[0], call.axis(0), call.flag("keepdims", true),
                     call.flag("select_last_index"));
}

template <Op op>
Results running(const Call& call) {
  const int axis = resolve_axis("input 0", call.known_integer(1), call[0]->rank());
  const auto directed = [&](const Value& x) { return call.flag("reverse") ? flip(x, axis) : x; };
  return directed(cumulative(op, directed(call[0]), axis, call.flag("exclusive")));
}

/// The negative log likelihood of the labels in input 1, weighted by input 2.
Value likelihood_loss(const Call& call, const Value& log_probabilities) {
  check_rank("input 0", log_probabilities, 2, max_rank);
  const DType dtype = log_probabilities->dtype;
  const Value counted = call.has("ignore_index")
                            ? not_equal(astype(call[1], i64), call.integer("ignore_index"))
                            : full(call[1]->shape, boolean, 1);
  const Value labels = call.checked("label", where(counted, call[1], 0), log_probabilities, 1);
  Value weights =
      call.has(2) ? astype(take(call(2, 1), call.checked("label", labels, call[2], 0), 0), dtype)
                  : full({}, dtype, 1);
  weights = where(counted, weights, 0);
  require(labels->rank() + 1 == log_probabilities->rank(), call, "one label per sample");
  const Value chosen =
      squeeze(take_along_axis(log_probabilities, expand_dims(labels, {1}), 1), {1});
  const Value losses = where(counted, -chosen * weights, 0);
  const Axes all = axis_range(0, losses->rank());
  switch (call.choice("reduction", {"mean", "sum", "none"})) {
    case 0: return sum(losses, all) / sum(weights, all);
    case 1: return sum(losses, all);
    default: return losses;
  }
}

Results negative_log_likelihood(const Call& call) {
  return astype(likelihood_loss(call, widen(call[0])), call[0]->dtype);
}

Results cross_entropy(const Call& call) {
  check_rank("input 0", call[0], 2, max_rank);
  const Value logs = log_softmax(widen(call[0]), {1});
  return Values{astype(likelihood_loss(call, logs), call[0]->dtype), astype(logs, call[0]->dtype)};
}

constexpr Operator reduction_table[] = {
    {"ReduceSum", reduced<plain<Op::add>>},
    {"ReduceProd", reduced<plain<Op::multiply>>},
    {"ReduceMin", reduced<plain<Op::minimum>>},
    {"ReduceMax", reduced<plain<Op::maximum>>},
    {"ReduceMean", reduced<average>},
    {"ReduceL1", reduced<norm1>},
    {"ReduceL2", reduced<norm2>},
    {"ReduceSumSquare", reduced<sum_of_squares>},
    {"ReduceLogSum", reduced<log_sum>},
    {"ReduceLogSumExp", reduced<logsumexp>},
    {"ArgMax", position<Op::maximum>},
    {"ArgMin", position<Op::minimum>},
    {"CumSum", running<Op::add>},
    {"CumProd", running<Op::multiply>},
    {"NegativeLogLikelihoodLoss", negative_log_likelihood},
    {"SoftmaxCrossEntropyLoss", cross_entropy},
};

}  // namespace

Operators reduction_operators() { return reduction_table; }

}  // namespace frit::onnx
