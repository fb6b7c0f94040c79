#include <numbers>

#include "onnx/operators.hpp"
#include "ops/fourier.hpp"

namespace frit::onnx {
namespace {

DType output_type(const Call& call) {
  const Element element = call.element("output_datatype", Element::float32);
  require(!is_narrow(element), call, "an output type of at least 8 bits that is not float8");
  return storage_type(element);
}

Value cosine_window(const Call& call, double constant, double first, double second) {
  const Expr size = call.size(0);
  check_shape("the size", {size});
  const Value period = astype(from_size(call.flag("periodic", true) ? size : size - 1), f64);
  const Value angle = astype(iota({size}), f64) * (2 * std::numbers::pi) / period;
  return astype(constant - cos(angle) * first + cos(angle * 2) * second, output_type(call));
}

/// Transforms [..., samples, 1 or 2] to [..., outputs, 2] in f64, as if there were `length`
/// samples.
Value spectrum(const Value& signal, int64_t length, int64_t outputs, bool inverse) {
  const Expr& parts = signal->shape.back();
  if (parts.known() != 1 && parts.known() != 2) {
    refuse("the last axis of {} must hold 1 or 2 numbers", describe(signal));
  }
  const int last = signal->rank() - 1;
  const Value kept = slice(astype(signal, f64), last - 1, 0, length);
  const Value padded = pad_axis(kept, last - 1, 0, length - kept->shape[last - 1]);
  return ops::fourier(padded, outputs, inverse);
}

Results transform(const Call& call) {
  check_rank("input 0", call[0], 2, max_rank);
  const int rank = call[0]->rank();
  const int axis = resolve_axis(
      "input 0",
      call.has(2) ? call.known_integer(2) : call.integer("axis", call.opset < 20 ? 1 : -2), rank);
  require(axis < rank - 1, call, "an axis other than the last");
  const bool inverse = call.flag("inverse");
  const bool one_sided = call.flag("onesided");
  const bool to_real = inverse && one_sided;
  const int64_t samples = fixed_size("DFT", call[0]->shape[axis]);
  const int64_t length = bounded("the length",
                                 call.has(1) ? call.known_integer(1)
                                 : to_real   ? 2 * (samples - 1)
                                             : samples,
                                 1, longest_transform);
  Value signal = move_axis(call[0], axis, -2);
  if (to_real) {
    // The half that is left out mirrors this one, but for the ends.
    const Value bin = iota({samples, 1});
    signal = signal * astype(less(0, bin) & less(bin * 2, length), signal->dtype) +
             signal * astype(less_equal(bin * 2, length), signal->dtype);
  }
  Value result = spectrum(signal, length, one_sided && !inverse ? length / 2 + 1 : length, inverse);
  if (to_real) result = narrow(result, rank - 1, 0, 1);
  return astype(move_axis(result, -2, axis), call[0]->dtype);
}

Results short_time_transform(const Call& call) {
  check_rank("input 0", call[0], 2, 3);
  const Value signal = call[0]->rank() == 2 ? expand_dims(call[0], {2}) : call[0];
  const int64_t length =
      bounded("the frame length",
              call.has(3) ? call.known_integer(3) : fixed_size("STFT", call(2, 1)->shape[0]), 1,
              longest_transform);
  const Value rows = transpose(signal, {0, 2, 1});
  const Window window = complete("STFT", rows, {{length}, {call.known_integer(1)}});
  Value frames = transpose(sliding_windows(rows, window, ir::number(rows->dtype, 0)), {0, 2, 3, 1});
  if (call.has(2)) frames = affine(frames, along(call[2], 2, 4), nullptr);
  return astype(
      spectrum(frames, length, call.flag("onesided", true) ? length / 2 + 1 : length, false),
      signal->dtype);
}

Results mel_weights(const Call& call) {
  const int64_t bands = bounded("num_mel_bins", call.known_integer(0), 1, 1 << 16);
  const int64_t length = bounded("dft_length", call.known_integer(1), 1);
  constexpr double break_hertz = 700;
  const auto operand = [&](int input) { return astype(scalar(call[input]), f64); };
  const Value low = log1p(operand(3) / break_hertz);
  const Value step = (log1p(operand(4) / break_hertz) - low) / (bands + 2);
  const Value hertz = expm1(astype(iota({bands + 2}), f64) * step + low) * break_hertz;
  // The rest are quotients of whole numbers, which f32 rounds as well.
  const DType dtype = output_type(call) == f32 && length <= 1 << 24 ? f32 : f64;
  const Value edges = astype(floor(hertz * (length + 1) / operand(2)), dtype);
  const Value left = narrow(edges, 0, 0, bands);
  const Value centre = narrow(edges, 0, 1, bands);
  const Value right = narrow(edges, 0, 2, bands);
  const Value bin = astype(iota({length / 2 + 1, 1}), dtype);
  const Value slope =
      where(less(bin, centre), (bin - left) / (centre - left), (right - bin) / (right - centre));
  return astype(where(equal(bin, centre), 1, relu(slope)), output_type(call));
}

constexpr Operator signal_table[] = {
    {"HannWindow", [](const Call& call) -> Results { return cosine_window(call, 0.5, 0.5, 0); }},
    {"HammingWindow",
     [](const Call& call) -> Results { return cosine_window(call, 25.0 / 46, 21.0 / 46, 0); }},
    {"BlackmanWindow",
     [](const Call& call) -> Results { return cosine_window(call, 0.42, 0.5, 0.08); }},
    {"DFT", transform},
    {"STFT", short_time_transform},
    {"MelWeightMatrix", mel_weights},
};

}  // namespace

Operators signal_operators() { return signal_table; }

}  // namespace frit::onnx
