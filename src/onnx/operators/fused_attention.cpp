#include "onnx/operators.hpp"
#include "onnx/operators/attention.hpp"
#include "onnx/operators/quantization.hpp"

// The attention operators that ONNX Runtime's transformer optimiser and model builder write.
namespace frit::onnx {
namespace {

/// Refuses the options and inputs that would change the result but are not implemented.
void refuse_extras(const Call& call, std::initializer_list<Name> flags, int first_unused_input) {
  for (const Name flag : flags) {
    if (call.flag(flag)) refuse("the attribute '{}' is not supported", flag);
  }
  for (int input = first_unused_input; input < count(call.inputs); ++input) {
    if (call.has(input)) refuse("input {} is not supported", input);
  }
}

/// Which keys take part, from lengths, ends and starts, or a mask of 0 and 1.
Value visible_keys(const Call& call, const Value& given, const Value& scores) {
  check_rank("the mask", given, 1, 3);
  if (given->rank() > 1)
    return expand_dims(less(0, given), given->rank() == 2 ? Axes{1, 2} : Axes{1});
  const Value mask = call.checked("length", given, scores, 3, Counting::length);
  const Expr& batch = scores->shape[0];
  const Value position = iota({scores->shape[3]});
  const auto bound = [&](int part) { return along(narrow(mask, 0, batch * part, batch), 0, 4); };
  if (same_size(mask->shape[0], batch)) return less(position, bound(0));
  require(same_size(mask->shape[0], batch * 2), call, "one or two mask entries per sequence");
  return less(position, bound(0)) & less_equal(bound(1), position);
}

/// Attention over split heads, with the heads merged again. `mask` and `bias` may be null.
Value attend(const Call& call, const Value& query, const Value& key, const Value& value,
             const Value& mask, const Value& bias, const Expr& past) {
  Value scores = affine(scores_of(call, query, key), nullptr, bias);
  if (mask) {
    const Value penalty = full({}, scores->dtype, call.real("mask_filter_value", -10000));
    scores = affine(scores, nullptr, where(visible_keys(call, mask, scores), 0, penalty));
  }
  if (call.flag("unidirectional")) scores = mask_scores(scores, causal_mask(scores, past));
  return merge_heads(matmul(astype(attention_weights(scores, false), value->dtype), value));
}

/// The outputs of an operator that projects query, key and value in one product.
Results attend_projected(const Call& call, const Value& projected, const Value& mask,
                         const Value& past, const Value& bias) {
  check_rank("the projection", projected, 3, 3);
  Exprs widths = ir::to_shape(call.integers("qkv_hidden_sizes"));
  if (widths.size() != 3) widths.assign(3, projected->shape[2] / 3);
  Values parts = split(projected, 2, widths);
  if (past) check_rank("the past", past, 5, 5);
  for (int part = 0; part < 3; ++part) {
    parts[part] = extend(past && part > 0 ? pick(past, 0, part - 1) : nullptr,
                         split_heads(call, parts[part], "num_heads"));
  }
  Values outputs{attend(call, parts[0], parts[1], parts[2], mask, bias, past ? past->shape[3] : 0)};
  if (call.wants(1)) outputs.push_back(stack({parts[1], parts[2]}, 0));
  return outputs;
}

Results projecting_attention(const Call& call) {
  refuse_extras(call, {"do_rotary", "past_present_share_buffer"}, 6);
  return attend_projected(call, affine(matmul(call[0], call[1]), nullptr, call.optional(2)),
                          call.optional(3), call.optional(4), call.optional(5));
}

Results quantized_attention(const Call& call) {
  refuse_extras(call, {"do_rotary", "past_present_share_buffer"}, 9);
  const Value product = quantized_product(quantized_input(call, call[0], 3, 6),
                                          quantized_input(call, call(1, 2), 4, 7, 1));
  return attend_projected(call, astype(affine(product, nullptr, call[2]), call[2]->dtype),
                          call.optional(5), call.optional(8), nullptr);
}

Results multi_head_attention(const Call& call) {
  refuse_extras(call, {}, 8);
  Values parts{call(0, 3), call[1], call[2]};
  Expr start = 0;
  for (int part = 0; part < 3; ++part) {
    // Keys and values that come already split have had their bias.
    if (call.has(3) && parts[part]->rank() == 3) {
      const Expr end = start + parts[part]->shape[2];
      parts[part] = affine(parts[part], nullptr, slice(call(3, 1), 0, start, end));
      start = end;
    }
    parts[part] = extend(part > 0 ? call.optional(5 + part) : nullptr,
                         split_heads(call, parts[part], "num_heads"));
  }
  const Value result = attend(call, parts[0], parts[1], parts[2], call.optional(4),
                              call.optional(5), call.has(6) ? call[6]->shape[2] : 0);
  return Values{result, parts[1], parts[2]};
}

/// The cache with the new tokens at their `places` [batch, tokens]. As a scatter, it leaves the
/// other slots alone where the past and the present share their memory.
Value write_cache(const Value& past, const Value& fresh, const Value& places, const Expr& total) {
  if (!past) return fresh;
  check_rank("the past", past, 4, 4);
  const Value room = pad_axis(past, 2, 0, ir::maximum(total - past->shape[2], 0));
  Shape shape = room->shape;
  shape[2] = fresh->shape[2];
  return put_along_axis(room, broadcast_to(expand_dims(places, {1, 3}), shape), fresh, 2,
                        Op::constant, true);
}

Results group_query_attention(const Call& call) {
  enum : std::uint8_t {
    past_key = 3,
    past_value,
    last_key,
    total_keys,
    cosines,
    sines,
    positions,
    bias
  };
  refuse_extras(call, {"qk_output"}, bias + 1);
  require(call.integer("smooth_softmax", 0) != 1, call, "a plain softmax");
  const int64_t heads = bounded("num_heads", call.integer("num_heads"), 1);
  const int64_t shared = bounded("kv_num_heads", call.integer("kv_num_heads"), 1);
  const Expr depth = call(0, 3)->shape[2] / (heads + 2 * shared);
  const Values parts = call.has(1)
                           ? Values{call[0], call[1], call[2]}
                           : split(call[0], 2, {depth * heads, depth * shared, depth * shared});
  Value query = split_heads(call, parts[0], "num_heads");
  Value key = split_heads(call, parts[1], "kv_num_heads");
  const Expr tokens = query->shape[2];
  const Expr total = call.size(total_keys);
  check_shape("the total length", {total});
  const Expr slots = call.has(past_key) ? ir::maximum(total, call(past_key, 4)->shape[2]) : tokens;
  const auto checked_length = [&](Name noun, const Value& length) {
    return call.checked(noun, length, full({1, 1, slots}, i64, 0), 2, Counting::length);
  };
  const Value ends =
      checked_length("length", reshape_to(astype(call[last_key], i64), {query->shape[0], 1}) + 1);
  // A first prompt starts at 0, though a shorter sequence in its batch ends early.
  const Value starts =
      checked_length("past length", where(from_size(total - tokens), ends - from_size(tokens), 0));
  const Value places = starts + iota({tokens});
  if (call.flag("do_rotary")) {
    const Value at = call.has(positions) ? call(positions, 2) : places;
    for (Value* part : {&query, &key}) {
      *part =
          rotate(*part, rows_of(call, "position", call(cosines, 2), at),
                 rows_of(call, "position", call(sines, 2), at), call.flag("rotary_interleaved"));
    }
  }
  key = write_cache(call.optional(past_key), key, places, total);
  const Value value = write_cache(call.optional(past_value),
                                  split_heads(call, parts[2], "kv_num_heads"), places, total);

  Value scores = capped(call, scores_of(call, query, key));
  if (call.has(bias)) {
    scores = affine(scores, nullptr,
                    pad_axis(call(bias, 4), 3, 0, key->shape[2] - call[bias]->shape[3]));
  }
  const Value age = expand_dims(places, {1, 3}) - iota({key->shape[2]});
  const int64_t window = call.integer("local_window_size", -1);
  scores =
      mask_scores(scores, window < 0 ? less_equal(0, age) : less_equal(0, age) & less(age, window));
  const Value weights = astype(attention_weights(scores, false), value->dtype);
  const Value slot = iota({key->shape[2]}) - expand_dims(starts, {1, 3});
  Value is_read = less(slot, from_size(tokens));
  if (window >= 0) is_read = is_read & less(-window, slot);
  const Value values = without_hidden_keys(for_each_head(value, query), is_read);
  return Values{merge_heads(matmul(weights, values)), key, value};
}

Results microsoft_rotary_embedding(const Call& call) {
  refuse_extras(call, {"is_packed_batching"}, 4);
  require(call.real("scale", 1) == 1, call, "a scale of 1");
  check_rank("input 0", call[0], 3, 4);
  const int64_t rotated =
      bounded("rotary_embedding_dim", call.integer("rotary_embedding_dim", 0), 0);
  const Expr pairs = rotated == 0 ? call(2, 2)->shape[1] : rotated / 2;
  Value x = call[0];
  if (x->rank() == 3 && !call.flag("num_heads")) {
    x = transpose(reshape_to(x, {x->shape[0], x->shape[1], -1, pairs * 2}), {0, 2, 1, 3});
  }
  x = split_heads(call, x, "num_heads");
  // A single position is that of the first token.
  const Value at = call[1]->rank() == 2 ? call[1] : scalar(call[1]) + iota({1, x->shape[2]}, 1);
  const auto angles = [&](int input) {
    return rows_of(call, "position", slice(call(input, 2), 1, 0, pairs), at);
  };
  const Value result = rotate(x, angles(2), angles(3), call.flag("interleaved"));
  return call[0]->rank() == 3 ? merge_heads(result) : result;
}

constexpr Operator fused_attention_table[] = {
    {"com.microsoft.Attention", projecting_attention},
    {"com.microsoft.QAttention", quantized_attention},
    {"com.microsoft.MultiHeadAttention", multi_head_attention},
    {"com.microsoft.GroupQueryAttention", group_query_attention},
    {"com.microsoft.RotaryEmbedding", microsoft_rotary_embedding},
};

}  // namespace

Operators fused_attention_operators() { return fused_attention_table; }

}  // namespace frit::onnx
