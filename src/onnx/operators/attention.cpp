#include "onnx/operators/attention.hpp"

#include <cmath>

#include "onnx/operators.hpp"

namespace frit::onnx {
namespace {

Results standard_attention(const Call& call) {
  const Value query = split_heads(call, call[0], "q_num_heads");
  const Value key = extend(call.optional(4), split_heads(call, call[1], "kv_num_heads"));
  const Value value = extend(call.optional(5), split_heads(call, call[2], "kv_num_heads"));
  const Expr& keys = key->shape[2];
  Values stages{scores_of(call, query, key)};
  stages.push_back(capped(call, stages[0]));
  Value scores = stages[1];
  Value values = for_each_head(value, query);
  if (call.has(3)) {
    check_rank("the mask", call[3], 1, 4);
    const Expr excluded = ir::number(call[3]->dtype, is_float(call[3]->dtype) ? -INFINITY : 0);
    const Expr missing = keys - call[3]->shape.back();
    require(Tracing::expect(ir::less_equal(0, missing)), call,
            "a mask that is no longer than the keys");
    const Value mask = pad_axis(call[3], call[3]->rank() - 1, 0, missing, excluded);
    scores = mask_scores(scores, mask);
    if (is_float(mask->dtype)) scores = mask_scores(scores, chosen_by(mask));
    values = without_hidden_keys(values, chosen_by(mask));
  }
  const Expr& queries = query->shape[2];
  Value ends;
  if (call.has(6)) {
    ends = along(astype(call.checked("length", call[6], key, 2, Counting::length), i64), 0, 4);
    const Value is_filled = less(iota({keys}), ends);
    scores = mask_scores(scores, is_filled);
    values = without_hidden_keys(values, is_filled);
  }
  if (call.flag("is_causal") && ends && !call.has(4)) {
    // In a cache of a fixed size, the queries are the last of the keys that are filled in.
    const Value places = ends - from_size(queries) + iota({queries, 1});
    scores = mask_scores(scores, less_equal(iota({keys}), places));
  } else if (call.flag("is_causal")) {
    const Expr past = call.has(4) ? call[4]->shape[2] : 0;
    scores = mask_scores(scores, causal_mask(scores, past));
    values = without_later_keys(values, past + queries);
  }
  stages.push_back(scores);
  stages.push_back(attention_weights(scores, call.has(3) || call.has(6)));
  const DType dtype = query->dtype;
  const Value result = astype(matmul(astype(stages[3], value->dtype), values), dtype);
  const int64_t shown =
      bounded("qk_matmul_output_mode", call.integer("qk_matmul_output_mode", 0), 0, 3);
  return Values{call[0]->rank() == 3 ? merge_heads(result) : result, key, value,
                astype(stages[shown], dtype)};
}

Results flex_attention(const Call& call) {
  const auto modified = [&](Name graph, const Value& x) {
    if (!call.has(graph)) return x;
    const Items outputs = call.run(graph, {x});
    require(
        outputs.size() == 1 && outputs[0].value && same_shape(outputs[0].value->shape, x->shape),
        call, "subgraphs that keep the shape of the scores");
    return outputs[0].value;
  };
  Value scores = scores_of(call, call(0, 4), call(1, 4));
  scores =
      astype(scores, storage_type(call.element("softmax_precision", element_of(scores->dtype))));
  const Value weights =
      modified("prob_mod", attention_weights(modified("score_mod", scores), false));
  return astype(matmul(weights, for_each_head(call(2, 4), call[0])), call[2]->dtype);
}

Results rotary_embedding(const Call& call) {
  const Value x = split_heads(call, call[0], "num_heads");
  const auto angles = [&](int input) {
    return call.has(3) ? rows_of(call, "position", call(input, 2), call(3, 2)) : call[input];
  };
  const int64_t rotated = call.integer("rotary_embedding_dim", 0);
  check_rank("input 1", call[1], 2, 3);
  require(same_size(call[1]->shape.back() * 2, rotated == 0 ? x->shape[3] : rotated), call,
          "an angle for each pair that it rotates");
  const Value result = rotate(x, angles(1), angles(2), call.flag("interleaved"));
  return call[0]->rank() == 3 ? merge_heads(result) : result;
}

/// A recurrence on a [batch, heads, key depth, value depth] state.
Results linear_attention(const Call& call) {
  const int rule = call.choice("update_rule", {"gated_delta", "gated", "delta", "linear"});
  const Value query = widen(split_heads(call, call(0, 3), "q_num_heads"));
  const auto per_head = [&](int input) {
    return widen(split_heads(call, call(input, 3), "kv_num_heads"));
  };
  const Value key = per_head(1);
  const Value value = per_head(2);
  const Value decay = rule < 2 ? exp(per_head(4)) : nullptr;
  const Value rate =
      rule % 2 == 0 ? expand_dims(transpose(widen(call(5, 3)), {0, 2, 1}), {3}) : nullptr;
  const Shape shape{key->shape[0], key->shape[1], key->shape[3], value->shape[3]};
  const Value first =
      call.has(3) ? broadcast_to(widen(call[3]), shape) : full(shape, key->dtype, 0);
  for (const Value& other : {query, value, decay, rate})
    require(!other || same_size(other->shape[2], key->shape[2]), call, "inputs of one length");
  const Values results =
      loop({key->shape[2]}, {first}, [&](const Expr& token, const Values& carried) -> Values {
        const auto at = [&](const Value& x) { return row_of(move_axis(x, 2, 0), token); };
        const auto row = [&](const Value& x) { return expand_dims(at(x), {2}); };
        const auto column = [&](const Value& x) { return expand_dims(at(x), {3}); };
        Value state = decay ? carried[0] * column(decay) : carried[0];
        const Value written =
            rate ? row(rate) * (row(value) - matmul(row(key), state)) : row(value);
        state = state + column(key) * written;
        return {broadcast_to(state, shape),
                squeeze(matmul(row(query), for_each_head(state, query)), {2})};
      });
  double scale = call.real("scale", 0);
  if (scale == 0) scale = 1 / std::sqrt(fixed_size("LinearAttention", query->shape[3]));
  return Values{astype(merge_heads(move_axis(results[1], 0, 2)) * scale, call[0]->dtype),
                astype(results[0], call[call.has(3) ? 3 : 0]->dtype)};
}

Results causal_convolution(const Call& call) {
  const Value& x = call(0, 3);
  const Expr history = call(1, 3)->shape[2] - 1;
  const Shape state{x->shape[0], x->shape[1], history};
  check_shape("the state", state);
  const Value all =
      concatenate({call.has(3) ? broadcast_to(call[3], state) : full(state, x->dtype, 0), x}, 2);
  Value result = affine(conv(all, call[1], {}, fixed_size("conv", x->shape[1])), nullptr,
                        call.has(2) ? along(call[2], 1, 3) : nullptr);
  if (call.choice("activation", {"none", "silu", "swish"}) != 0) {
    result = astype(widen(result) * sigmoid(widen(result)), x->dtype);
  }
  return Values{result, narrow(all, 2, x->shape[2], history)};
}

constexpr Operator attention_table[] = {
    {"Attention", standard_attention},
    {"RotaryEmbedding", rotary_embedding},
    {"LinearAttention", linear_attention},
    {"CausalConvWithState", causal_convolution},
    {"ai.onnx.preview.FlexAttention", flex_attention},
};

}  // namespace

Value split_heads(const Call& call, const Value& x, Name heads) {
  check_rank("a query, key or value", x, 3, 4);
  if (x->rank() == 4) return x;
  const int64_t number = bounded(heads, call.integer(heads), 1);
  return transpose(reshape_to(x, {x->shape[0], x->shape[1], number, x->shape[2] / number}),
                   {0, 2, 1, 3});
}

Value merge_heads(const Value& x) {
  return reshape_to(transpose(x, {0, 2, 1, 3}),
                    {x->shape[0], x->shape[2], x->shape[1] * x->shape[3]});
}

Value for_each_head(const Value& x, const Value& query) {
  if (x->shape[1]->low < 1 || (query->shape[1] % x->shape[1]).known() != 0) {
    refuse("the heads of {} are not a multiple of those of {}", describe(query), describe(x));
  }
  return repeat(x, 1, query->shape[1] / x->shape[1]);
}

Value extend(const Value& past, const Value& x) { return past ? concatenate({past, x}, 2) : x; }

Value scores_of(const Call& call, const Value& query, const Value& key) {
  const double scale = call.real("scale", 0);
  return attention_scores(query, for_each_head(key, query),
                          scale == 0 ? nullptr : full({}, f64, scale));
}

Value capped(const Call& call, const Value& scores) {
  const double cap = call.real("softcap", 0);
  return cap > 0 ? tanh(scores / cap) * cap : scores;
}

Value rotate(const Value& x, const Value& cosines, const Value& sines, bool interleaved) {
  check_rank("the cosines", cosines, 3, 3);
  check_rank("the sines", sines, 3, 3);
  const Expr& pairs = cosines->shape[2];
  const Values parts = split(widen(x), 3, {pairs * 2, x->shape[3] - pairs * 2});
  // Each element's partner lies across an axis of size 2.
  const int across = interleaved ? 4 : 3;
  Shape shape = joined(part_of(x->shape, 0, 3), {pairs, pairs});
  shape[across] = 2;
  const Value paired = reshape_to(parts[0], shape);
  const Value signs = astype(iota(shape, across) * 2 - 1, paired->dtype);
  const Value turned =
      affine(paired, expand_dims(cosines, {1, across}), nullptr) +
      affine(flip(paired, across) * signs, expand_dims(sines, {1, across}), nullptr);
  return astype(concatenate({reshape_to(turned, parts[0]->shape), parts[1]}, 3), x->dtype);
}

Operators attention_operators() { return attention_table; }

}  // namespace frit::onnx
