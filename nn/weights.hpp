#pragma once

#include <cmath>
#include <frit/nn.hpp>
#include <numeric>

#include "common.hpp"

/// What the layers share to make and use their weights.
namespace frit::nn {

/// First values come from the interpreter, so that no kernel is compiled for them.
inline const Device& host() {
  static const auto& device = *new Device("reference");
  return device;
}

inline Tensor uniform(const Parameters& parameters, const std::string& name, const Shape& shape,
                      double bound) {
  const Tensor values =
      (random_uniform(shape, parameters.next_seed(), f64, host()) * 2 - 1) * bound;
  return parameters.add(name, astype(values, parameters.dtype()));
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
