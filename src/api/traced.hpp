#pragma once

#include <frit/dynamic_jit.hpp>

namespace frit::api {

/// The results of `function`, as a part of the current trace or else of one of its own.
inline std::vector<Tensor> traced(const std::function<std::vector<Tensor>()>& function) {
  if (is_tracing()) return function();
  const auto whole = [&](const std::vector<Tensor>& /*none*/) {
    return DynamicJit::Results{function()};
  };
  return DynamicJit::once()({}, "", whole).tensors;
}

}  // namespace frit::api
