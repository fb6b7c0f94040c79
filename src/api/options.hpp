#pragma once

#include "plan/options.hpp"

namespace frit::api {

/// The part of a ModelOptions or a JitOptions that concerns the compiler.
template <class PublicOptions>
CompileOptions compile_options(const PublicOptions& given) {
  CompileOptions options{.precision = given.precision,
                         .fast_math = given.fast_math,
                         .winograd = given.winograd,
                         .images = given.images,
                         .tf32 = given.tf32,
                         .tune = given.tune};
  if constexpr (requires { given.progress; }) options.progress = given.progress;
  if constexpr (requires { given.round_activations; })
    options.round_activations = given.round_activations;
  return options;
}

}  // namespace frit::api
