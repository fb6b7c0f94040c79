#pragma once

#include "ir/kernel.hpp"

namespace frit::passes {

/// A weight is encoded if a kernel computes its elements, with plain arithmetic, from a buffer of
/// narrower numbers. Such a decoding stays in the kernel that uses it: storing its result, as
/// fusion and packing would for any other work on weights, would widen the weight.
///
/// If `element` is a decoding, this gives the buffer of narrow numbers, and otherwise null. That is
/// the largest buffer which it reads, and is not a small table. It is a constant, or else an input
/// of integers whose scales are inputs too.
const ir::Buffer* encoded_source(const ir::Expr& element, const ir::Buffers& buffers);

}  // namespace frit::passes
