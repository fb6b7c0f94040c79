#pragma once

#include "onnx/model.hpp"

namespace frit::api {

/// What quantising did to one weight of a model.
struct RoundedWeight {
  std::string name;
  int64_t bytes_before = 0, bytes_after = 0;
  double squares = 0;        ///< the sum of the squares of its elements
  double error_squares = 0;  ///< and of their changes
};

/// The model with the large float weights of its products, convolutions and look-ups in `encoding`,
/// which is ModelOptions::weights. Each is listed in `rounded`.
std::shared_ptr<const onnx::Model> with_rounded_weights(const onnx::Model& model,
                                                        const std::string& encoding,
                                                        std::vector<RoundedWeight>& rounded);

}  // namespace frit::api
