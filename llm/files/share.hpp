#pragma once

#include "files/checkpoint.hpp"

namespace frit::llm {

/// One rank's copy of its part of a model, as in Megatron-LM: some heads of each attention, some
/// hidden features of each feed-forward layer or expert, and some rows of the vocabulary.
Checkpoint share_of(Checkpoint whole, int rank, int ranks);

}  // namespace frit::llm
