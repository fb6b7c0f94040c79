#pragma once

#include "network/attention.hpp"

/// A network is an embedding, its layers and a head. They work on [sequences, tokens, features].
namespace frit::llm {

Tensor embed(Pass& pass, const Tensor& tokens, const Tensor& positions);
Tensor run_layer(Pass& pass, const Attention& attention, const Tensor& x);
/// Gives the logits.
Tensor run_head(Pass& pass, const Tensor& x);

}  // namespace frit::llm
