#include <frit/control.hpp>
#include <utility>

#include "weights.hpp"

namespace frit::nn {
namespace {

Tensor affine(const Tensor& x, const Tensor& weight, const std::optional<Tensor>& bias) {
  const Tensor product = matmul(x, transpose(weight));
  return bias ? product + *bias : product;
}

std::vector<Tensor> lstm_step(const Tensor& input, const Tensor& hidden,
                              const std::vector<Tensor>& state) {
  const std::vector<Tensor> gates = split(input + hidden, 4, -1);
  const Tensor cell = sigmoid(gates[1]) * state[1] + sigmoid(gates[0]) * tanh(gates[2]);
  return {sigmoid(gates[3]) * tanh(cell), cell};
}

std::vector<Tensor> gru_step(const Tensor& input, const Tensor& hidden,
                             const std::vector<Tensor>& state) {
  const std::vector<Tensor> x = split(input, 3, -1), h = split(hidden, 3, -1);
  const Tensor kept = sigmoid(x[1] + h[1]);
  return {(1 - kept) * tanh(x[2] + sigmoid(x[0] + h[0]) * h[2]) + kept * state[0]};
}

}  // namespace

Recurrent::Recurrent(Cell cell, const Parameters& parameters, std::int64_t inputs,
                     std::int64_t hidden, const RecurrentOptions& options)
    : cell_(cell), inputs_(inputs), hidden_(hidden), directions_(options.bidirectional ? 2 : 1) {
  if (options.layers < 1 || hidden < 1)
    refuse("a recurrent layer needs at least 1 layer and 1 hidden unit, not {} and {}",
           options.layers, hidden);
  const std::int64_t gates = (cell == Cell::lstm ? 4 : 3) * hidden;
  for (std::int64_t i = 0; i < options.layers * directions_; ++i) {
    const auto make = [&](std::string_view name, const Shape& shape) {
      return uniform(
          parameters,
          fmt::format("{}_l{}{}", name, i / directions_, i % directions_ == 1 ? "_reverse" : ""),
          shape, bound_for({1, hidden}));
    };
    Weights& weights = weights_.emplace_back();
    weights.input = make("weight_ih", {gates, i < directions_ ? inputs : directions_ * hidden});
    weights.hidden = make("weight_hh", {gates, hidden});
    if (!options.bias) continue;
    weights.input_bias = make("bias_ih", {gates});
    weights.hidden_bias = make("bias_hh", {gates});
  }
}

/// `rows` and the outputs have the steps first. `counts` says which steps are no padding.
RecurrentResult Recurrent::run(const Weights& weights, const Tensor& rows,
                               const std::vector<Tensor>& state,
                               const std::optional<Tensor>& counts, bool reverse) const {
  std::vector<Tensor> xs{affine(rows, weights.input, weights.input_bias)};
  if (counts) xs.push_back(*counts);
  const auto step = [&](const std::vector<Tensor>& old, const std::vector<Tensor>& x) {
    const Tensor hidden = affine(old[0], weights.hidden, weights.hidden_bias);
    std::vector<Tensor> next =
        cell_ == Cell::lstm ? lstm_step(x[0], hidden, old) : gru_step(x[0], hidden, old);
    const Tensor output = counts ? where(x[1], next[0], 0) : next[0];
    for (std::size_t i = 0; counts && i < next.size(); ++i) next[i] = where(x[1], next[i], old[i]);
    return CarryAndRows{next, {output}};
  };
  CarryAndRows last = scan(step, state, xs, {.reverse = reverse});
  return {last.ys[0], std::move(last.carry)};
}

RecurrentResult Recurrent::operator()(const Tensor& x, const std::vector<Tensor>& state,
                                      const std::optional<Tensor>& lengths) const {
  const std::string_view name = cell_ == Cell::lstm ? "LSTM" : "GRU";
  const Sizes shape = sizes_of(x);
  if (x.rank() != 3 || shape[2] != inputs_)
    refuse("{}: {} must be [batch, steps, {}]", name, describe(x), inputs_);
  const DType dtype = result_type(x.dtype(), weights_[0].input.dtype());
  const std::size_t parts = cell_ == Cell::lstm ? 2 : 1;
  const Sizes state_shape{std::ssize(weights_), shape[0], hidden_};
  std::vector<Tensor> first = state;
  if (first.empty()) first.resize(parts, full(state_shape, 0, dtype, x.device()));
  if (first.size() != parts || sizes_of(first[0]) != state_shape ||
      sizes_of(first.back()) != state_shape)
    refuse("{}: the state must be {} of [{}, batch, {}]", name,
           parts == 1 ? "one tensor" : "two tensors", weights_.size(), hidden_);
  Tensor rows = swapaxes(x, 0, 1);
  std::optional<Tensor> counts;
  if (lengths) {
    if (!is_integer(lengths->dtype()) || sizes_of(*lengths) != Sizes{shape[0]})
      refuse("{}: the lengths {} must be integers, one per sequence of {}", name,
             describe(*lengths), describe(x));
    const Tensor ends = checked_positions(*lengths, arange(shape[1] + 1, i64, x.device()), 0,
                                          fmt::format("{}: length", name));
    counts = expand_dims(expand_dims(arange(shape[1], i64, x.device()), 1) < astype(ends, i64), 2);
    rows = where(*counts, rows, 0);
  }
  std::vector<std::vector<Tensor>> lasts(parts);
  std::vector<Tensor> outputs;
  for (std::int64_t i = 0; i < std::ssize(weights_); ++i) {
    std::vector<Tensor> own;
    own.reserve(parts);
    for (const Tensor& part : first)
      own.push_back(astype(squeeze(slice(part, 0, i, i + 1), 0), dtype));
    const RecurrentResult result = run(weights_[i], rows, own, counts, i % directions_ == 1);
    for (std::size_t part = 0; part < parts; ++part) lasts[part].push_back(result.state[part]);
    outputs.push_back(result.outputs);
    if (std::ssize(outputs) == directions_) rows = concatenate(std::exchange(outputs, {}), 2);
  }
  RecurrentResult result{swapaxes(rows, 0, 1)};
  for (const std::vector<Tensor>& part : lasts) result.state.push_back(stack(part));
  return result;
}

}  // namespace frit::nn
