#pragma once

#include "onnx/call.hpp"

namespace frit::onnx {

/// [batch, tokens, heads * depth] as [batch, heads, tokens, depth], with the number of heads from
/// an attribute. A tensor of rank 4 is left as it is.
Value split_heads(const Call& call, const Value& x, Name heads);
Value merge_heads(const Value& x);
/// Repeats key or value heads so that each query head has one.
Value for_each_head(const Value& x, const Value& query);
/// Appends to the tokens of a cache that may be null.
Value extend(const Value& past, const Value& x);
/// The scaled scores, by the attribute "scale" if it is set and not 0.
Value scores_of(const Call& call, const Value& query, const Value& key);
/// Applies the attribute "softcap".
Value capped(const Call& call, const Value& scores);
/// Rotates the leading pairs of [batch, heads, tokens, depth] by angles given for [batch, tokens,
/// pairs].
Value rotate(const Value& x, const Value& cosines, const Value& sines, bool interleaved);

}  // namespace frit::onnx
