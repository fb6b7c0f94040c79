#pragma once

#include "network/pass.hpp"

namespace frit::llm {

/// The logits after the last of [sequences, tokens], or else after each.
Tensor run_network(Pass& pass, const Tensor& tokens, bool after_each);

}  // namespace frit::llm
