#include <algorithm>
#include <cctype>

#include "onnx/operators.hpp"
#include "onnx/operators/quantization.hpp"

// RNN, GRU and LSTM. The input's part of every gate is one matrix product, before the loop over
// time.
namespace frit::onnx {
namespace {

enum Input : std::uint8_t {
  x,
  w,
  r,
  bias,
  lengths,
  initial_h,
  initial_c,
  peepholes,
  w_scale,
  w_zero,
  r_scale,
  r_zero
};

struct GateActivation {
  std::string name;
  double alpha = 0, beta = 0;

  Value operator()(const Value& v) const {
    if (name == "sigmoid") return sigmoid(v);
    if (name == "tanh") return tanh(v);
    if (name == "relu") return relu(v);
    if (name == "softsign") return v / (1 + abs(v));
    if (name == "softplus") return softplus(v);
    if (name == "affine") return v * alpha + beta;
    if (name == "scaledtanh") return tanh(v * beta) * alpha;
    if (name == "hardsigmoid") return clip(v * alpha + beta, 0, 1);
    if (name == "leakyrelu") return where(less(v, 0), v * alpha, v);
    if (name == "thresholdedrelu") return where(less(alpha, v), v, 0);
    if (name == "elu") return where(less(v, 0), expm1(v) * alpha, v);
    refuse("the activation '{}' is not supported", name);
  }
};

/// Those of all directions. Each that has parameters takes the next ones from the lists.
std::vector<GateActivation> activations_of(const Call& call, const Names& defaults,
                                           int directions) {
  const std::map<Name, Reals> parameters{{"affine", {1, 0}},          {"scaledtanh", {1, 1}},
                                         {"hardsigmoid", {0.2, 0.5}}, {"leakyrelu", {0.01}},
                                         {"thresholdedrelu", {1}},    {"elu", {1}}};
  Names names = call.has("activations") ? call.attribute("activations").texts : Names();
  while (!call.has("activations") && count(names) < count(defaults) * directions) {
    names.insert(names.end(), defaults.begin(), defaults.end());
  }
  require(count(names) >= count(defaults) * directions, call, "activations for every direction");
  Reals given[] = {call.reals("activation_alpha"), call.reals("activation_beta")};
  std::vector<GateActivation> all;
  for (const Name name : names) {
    std::string lower(name);
    for (char& letter : lower)
      letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    Reals values = parameters.contains(lower) ? parameters.at(lower) : Reals();
    for (int index = 0; index < count(values); ++index) {
      if (given[index].empty()) continue;
      values[index] = given[index].front();
      given[index].erase(given[index].begin());
    }
    values.resize(2);
    all.push_back({lower, values[0], values[1]});
  }
  return all;
}

/// One direction's matrix of input `w` or `r`, with a column for each unit of each gate.
Quantized weights_of(const Call& call, int input, int direction) {
  const Value matrix = pick(call[input], 0, direction);
  if (is_float(matrix->dtype)) return {transpose(matrix, {1, 0})};
  const int scale = input == w ? w_scale : r_scale;
  Call own = call;
  for (const int part : {scale, scale + 1}) {
    require(call[part]->rank() > 0 && same_size(call[part]->shape[0], call[input]->shape[0]), call,
            "scales and zero points for each direction");
    own.inputs[part] = pick(call[part], 0, direction);
  }
  return quantized_input(own, matrix, scale, scale + 1, 1);
}

Value times_weights(const Value& rows, const Quantized& weights) {
  return weights.scale ? quantized_product(quantize_dynamically(rows), weights)
                       : matmul(rows, weights.levels);
}

/// What one direction's steps share.
struct Cell {
  const Call& call;
  Expr hidden;
  Quantized weights;  ///< of the state: [hidden, gates * hidden]
  Value bias;         ///< of the state
  Value peepholes;    ///< or null
  const GateActivation* activations;

  [[nodiscard]] Value gate(const Value& all, int first, int gates = 1) const {
    return narrow(all, all->rank() - 1, hidden * first, hidden * gates);
  }
  [[nodiscard]] Value recur(const Value& state, int first, int gates) const {
    Quantized part = weights;  // only an LSTM has scales, and it takes all gates at once
    part.levels = gate(weights.levels, first, gates);
    return times_weights(state, part) + gate(bias, first, gates);
  }
  [[nodiscard]] Value activate(int which, const Value& sum) const {
    const double limit = call.real("clip", 0);
    return activations[which](call.has("clip") ? clip(sum, -limit, limit) : sum);
  }
};

/// The next state, hidden values first, from the input's part of the gates.
using Step = Values (*)(const Cell& cell, const Value& gates, const Values& state);

Values simple_step(const Cell& cell, const Value& gates, const Values& state) {
  return {cell.activate(0, gates + cell.recur(state[0], 0, 1))};
}

Values gru_step(const Cell& cell, const Value& gates, const Values& state) {
  const Value& h = state[0];
  const Value both = cell.activate(0, cell.gate(gates, 0, 2) + cell.recur(h, 0, 2));
  const Value update = cell.gate(both, 0);
  const Value reset = cell.gate(both, 1);
  const Value memory = cell.call.flag("linear_before_reset") ? reset * cell.recur(h, 2, 1)
                                                             : cell.recur(reset * h, 2, 1);
  return {(1 - update) * cell.activate(1, cell.gate(gates, 2) + memory) + update * h};
}

Values lstm_step(const Cell& cell, const Value& gates, const Values& state) {
  enum : std::uint8_t { input, output, forget, candidate };
  const Value all = gates + cell.recur(state[0], 0, 4);
  const auto opening = [&](int gate, const Value& memory) {
    const Value sum = cell.gate(all, gate);
    return cell.activate(0, cell.peepholes ? sum + cell.gate(cell.peepholes, gate) * memory : sum);
  };
  const Value admitted = opening(input, state[1]);
  const Value kept = cell.call.flag("input_forget") ? 1 - admitted : opening(forget, state[1]);
  const Value memory = kept * state[1] + admitted * cell.activate(1, cell.gate(all, candidate));
  return {opening(output, memory) * cell.activations[2](memory), memory};
}

/// The hidden values of every step, and then the last state. `ends` may be null.
Values run_steps(const Cell& cell, Step step, const Value& gates, const Values& initial,
                 const Value& ends, bool backward) {
  Values results =
      loop({gates->shape[0], backward}, initial, [&](const Expr& time, const Values& state) {
        Values next = step(cell, row_of(gates, time), state);
        const Value is_running = ends ? less(from_size(time), ends) : nullptr;
        const Value shown = ends ? where(is_running, next[0], 0) : next[0];
        for (int part = 0; part < count(next); ++part) {
          if (ends) next[part] = where(is_running, next[part], state[part]);
          next[part] = conform(next[part], state[part]->shape);
        }
        next.push_back(shown);
        return next;
      });
  std::rotate(results.begin(), results.end() - 1, results.end());
  return results;
}

Results recur(const Call& call, Step step, int gates, const Names& default_activations) {
  const bool batch_first = call.flag("layout");
  const auto by_time = [&](const Value& v) { return batch_first ? move_axis(v, 0, 1) : v; };
  const Value input = by_time(call(x, 3));
  const int mode = call.choice("direction", {"forward", "reverse", "bidirectional"});
  const int directions = mode == 2 ? 2 : 1;
  // Quantised weights are stored transposed.
  const auto as_stored = [&](int input) {
    return is_float(call(input, 3)->dtype) ? call[input]->shape
                                           : move_axis(call[input], 1, 2)->shape;
  };
  const Expr hidden = as_stored(r)[2];
  const Expr& batch = input->shape[1];
  const Expr width = hidden * gates;
  require(same_shape(as_stored(r), {directions, width, hidden}) &&
              same_shape(as_stored(w), {directions, width, input->shape[2]}),
          call, "weights that fit the input and the directions");
  const auto or_zeros = [&](int index, const Shape& shape, bool is_state) {
    if (!call.has(index)) return full(shape, input->dtype, 0);
    return broadcast_to(is_state ? by_time(call(index, 3)) : call[index], shape);
  };
  Value ends;
  if (call.has(lengths))
    ends = reshape_to(
        call.checked("length", call[lengths], call[x], batch_first ? 1 : 0, Counting::length),
        {batch, 1});
  const auto activations = activations_of(call, default_activations, directions);

  std::vector<Values> outputs(gates == 4 ? 3 : 2);
  for (int direction = 0; direction < directions; ++direction) {
    const auto own = [&](const Value& both) { return pick(both, 0, direction); };
    const Values biases =
        split(own(or_zeros(bias, {directions, width * 2}, false)), 0, {width, width});
    const Cell cell{
        call,
        hidden,
        weights_of(call, r, direction),
        biases[1],
        call.has(peepholes) ? own(or_zeros(peepholes, {directions, hidden * 3}, false)) : nullptr,
        &activations[direction * default_activations.size()]};
    Values state;
    for (int part = 1; part < count(outputs); ++part) {
      state.push_back(own(or_zeros(initial_h + part - 1, {directions, batch, hidden}, true)));
    }
    const Values results =
        run_steps(cell, step, times_weights(input, weights_of(call, w, direction)) + biases[0],
                  state, ends, mode == 1 || direction == 1);
    for (int part = 0; part < count(outputs); ++part) outputs[part].push_back(results[part]);
  }
  const Value all = stack(outputs[0], 1);
  Values results{batch_first ? move_axis(all, 2, 0) : all};
  for (int part = 1; part < count(outputs); ++part)
    results.push_back(by_time(stack(outputs[part], 0)));
  return results;
}

Results lstm(const Call& call) { return recur(call, lstm_step, 4, {"sigmoid", "tanh", "tanh"}); }

constexpr Operator recurrent_table[] = {
    {"RNN", [](const Call& call) { return recur(call, simple_step, 1, {"tanh"}); }},
    {"GRU",
     [](const Call& call) {
       return recur(call, gru_step, 3, {"sigmoid", "tanh"});
     }},
    {"LSTM", lstm},
    {"com.microsoft.DynamicQuantizeLSTM", lstm},
};

}  // namespace

Operators recurrent_operators() { return recurrent_table; }

}  // namespace frit::onnx
