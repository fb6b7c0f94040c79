#pragma once

#include "network/pass.hpp"

namespace frit::llm {

/// Takes each token through the gated layers that a router chooses for it, and reads no others.
Tensor mixture_of_experts(Pass& pass, const Tensor& x);

}  // namespace frit::llm
