#pragma once

#include "network/pass.hpp"

namespace frit::llm {

/// A checkpoint's weights, by the part of the network that takes them.
struct Parts {
  struct Layer {
    Weights weights;
    std::vector<Tensor> tensors;  ///< their data, in order
    /// The first layer that differs from this one in nothing but those, and so has the same code.
    int model = 0;
  };

  explicit Parts(const Checkpoint& checkpoint);

  std::vector<Layer> layers;
  Weights ends;  ///< of the embedding and the head
};

}  // namespace frit::llm
