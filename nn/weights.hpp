#pragma once

#include <cmath>
#include <frit/nn.hpp>
#include <numeric>

#include "common.hpp"

/// What the layers share to make and use their weights.
namespace frit::nn {

inline const Device& host() {
  static const auto& device = *new Device("reference");
  return device;
}

/// Where to compute first values. For a small tensor the interpreter is quicker than compiling, and
/// some devices lack f64.
inline const Device& maker_of(const Parameters& parameters, const Shape& shape, DType dtype) {
  constexpr double large = 1 << 15;
  const std::string name = parameters.device().name();
  const bool has_type = dtype != f64 || name == "cpu" || name.starts_with("cuda") ||
                        name.starts_with("amd") || name.starts_with("hip");
  return has_type && std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies()) > large
             ? parameters.device()
             : host();
}

/// A seed as data, so that tensors of one shape share their code.
inline Tensor next_seed(const Parameters& parameters, const Device& device) {
  return tensor(std::vector{parameters.next_seed()}, {}, device);
}

inline Tensor uniform(const Parameters& parameters, const std::string& name, const Shape& shape,
                      double bound) {
  const Tensor seed = next_seed(parameters, maker_of(parameters, shape, f64));
  return parameters.add(
      name, astype((random_uniform(shape, seed, f64) * 2 - 1) * bound, parameters.dtype()));
}

/// Zeros that are not trained.
inline Tensor blank(const Parameters& parameters, const std::string& name, const Shape& shape,
                    DType dtype) {
  return parameters.add(name, zeros(shape, dtype, maker_of(parameters, shape, dtype)), false);
}

inline Tensor filled(const Parameters& parameters, const std::string& name, std::int64_t size,
                     double value, bool is_trainable = true) {
  const DType dtype = is_trainable ? parameters.dtype() : compute_type(parameters.dtype());
  return parameters.add(name, full({size}, value, dtype, host()), is_trainable);
}

/// One over the root of the inputs that each output has.
inline double bound_for(const Shape& weights) {
  const double inputs = std::accumulate(weights.begin() + 1, weights.end(), 1.0, std::multiplies());
  return inputs == 0 ? 0 : 1 / std::sqrt(inputs);
}

/// Squares overflow f16 early.
inline Tensor wide(const Tensor& x) { return astype(x, compute_type(x.dtype())); }

/// A value per channel, shaped to go with an image of this rank.
inline Tensor by_channel(const Tensor& values, int rank) {
  Shape shape(std::max(rank - 1, 1), 1);
  shape[0] = values.size();
  return reshape(values, shape);
}

}  // namespace frit::nn
