#pragma once

#include "files/checkpoint.hpp"

namespace frit::llm {

/// The weights of a Hugging Face folder. Experts that have a tensor each are named as in
/// "blk.0.ffn_up_exps.weight.7". Tensors that no language model reads are left out.
std::map<std::string, Weight> under_gguf_names(const NamedTensors& tensors, const Config& config);

}  // namespace frit::llm
