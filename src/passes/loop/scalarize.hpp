#pragma once

#include "ir/loop.hpp"
#include "ir/traverse.hpp"

namespace frit::passes {

/// The same function for a language in which a thread computes on scalars. The only vectors left
/// are those of aligned loads and stores of at most 16 bytes, or of one pixel, with one offset and
/// one guard; `extract` and `vector` lead to and from them. Conversions of bf16, and the minimum
/// and maximum of floats, become simpler operations.
///
/// `expand` may replace any other operation on scalars by an expression, to whose parts it is
/// applied in turn. With `expands_fmod`, the remainder of floats becomes a loop on integers.
ir::Function scalarize(const ir::Function& function, const ir::Rule& expand = nullptr,
                       bool expands_fmod = false);

}  // namespace frit::passes
