#pragma once

#include <frit/llm.hpp>

#include "arguments.hpp"
#include "diagnostics/diagnostics.hpp"

/// The commands for language models. Each returns the exit status.
namespace frit::program {

struct TokenRates {
  std::string device;
  double load_seconds = 0;
  std::int64_t prompt_tokens = 0;
  double prompt_tokens_per_second = 0, tokens_per_second = 0;  ///< or 0 if there were none
  double gigabytes_per_second = 0;  ///< of weights and cache, while generating
};

int generate(const Arguments& arguments);
int bench_language_model(const Arguments& arguments);
int check_language_model(const Arguments& arguments);

}  // namespace frit::program
