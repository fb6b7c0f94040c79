#pragma once

namespace frit::api {

/// Whether this thread is inside a function that grad differentiates. Only what is computed there
/// gets a gradient.
bool is_differentiating();

}  // namespace frit::api
