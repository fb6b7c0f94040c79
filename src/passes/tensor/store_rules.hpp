#pragma once

#include "passes/tensor/fusion_state.hpp"

namespace frit::passes {

/// The name of the first rule by which input number `position` of `user` should be stored in a
/// buffer, or an empty string if `user` should inline it. `latest` is the last kernel that any
/// input of `user` reads. Where an estimate of the input's work is too coarse to decide by, this
/// replaces it in `state` by an exact count.
std::string_view rule_to_store(FusionState& state, const ir::Value& user, int position,
                               Place latest);

}  // namespace frit::passes
