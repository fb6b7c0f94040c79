#pragma once

#include <frit/llm.hpp>

/// The ranks of a split model each run a batcher of their own, and these must stay in step.
namespace frit::llm {

/// Refuses, on every rank, tokens that are not the same on all.
void require_same_tokens(const Tokens& tokens);

}  // namespace frit::llm
