#include "network/architectures.hpp"

#include <cmath>
#include <frit/distributed.hpp>
#include <numbers>

#include "network/experts.hpp"

namespace frit::llm {
namespace {

Tensor tanh_gelu(const Tensor& x) {
  constexpr double cubic = 0.044715;
  return 0.5 * x * (1 + tanh(std::sqrt(2 / std::numbers::pi) * (x + cubic * x * x * x)));
}

/// Qwen3 and Gemma 3 normalise each head of the queries and keys.
Tensor rotary_attention(Pass& pass, const Attention& attention, const Tensor& x) {
  const Config& config = pass.config();
  const bool has_norms = config.architecture != "llama" && config.architecture != "qwen2";
  const auto heads = [&](const std::string& name, std::int64_t count) {
    return in_heads(pass.narrowed(pass.linear(name, x, count * config.head_size)),
                    config.head_size);
  };
  const auto turned = [&](const std::string& name, const Tensor& plain) {
    return attention.rotate(has_norms ? pass.rms_norm(name, astype(plain, f32)) : plain);
  };
  const Tensor query = turned("attn_q_norm", heads("attn_q", config.heads));
  const Tensor key = turned("attn_k_norm", heads("attn_k", config.key_heads));
  const Tensor mixed = attention.attend(pass, query, key, heads("attn_v", config.key_heads));
  return pass.joining_linear("attn_output", mixed);
}

Tensor gated_layer(Pass& pass, const Tensor& x, Tensor (*activation)(const Tensor&)) {
  const Tensor gate = pass.narrowed(activation(pass.linear("ffn_gate", x, pass.config().hidden)));
  const Tensor up = pass.linear("ffn_up", x, pass.config().hidden);
  return pass.joining_linear("ffn_down", gate * up);
}

/// Also Mistral, Qwen2, Qwen3 and its mixture of experts.
Tensor llama(Pass& pass, const Attention& attention, Tensor x) {
  x = attention.needed(x) + rotary_attention(pass, attention, pass.rms_norm("attn_norm", x));
  const Tensor normed = pass.rms_norm("ffn_norm", x);
  const bool has_experts = pass.config().experts > 0 && pass.has("ffn_gate_inp");
  return x + (has_experts ? mixture_of_experts(pass, normed) : gated_layer(pass, normed, silu));
}

Tensor gemma3(Pass& pass, const Attention& attention, Tensor x) {
  const Tensor mixed = rotary_attention(pass, attention, pass.rms_norm("attn_norm", x));
  x = attention.needed(x) + pass.rms_norm("post_attention_norm", mixed);
  return x +
         pass.rms_norm("post_ffw_norm", gated_layer(pass, pass.rms_norm("ffn_norm", x), tanh_gelu));
}

Tensor gpt2(Pass& pass, const Attention& attention, Tensor x) {
  const Config& config = pass.config();
  const std::int64_t features = config.heads * config.head_size;
  const Tensor all = pass.linear("attn_qkv", pass.layer_norm("attn_norm", x), 3 * features);
  const auto part = [&](std::int64_t which) {
    return in_heads(slice(all, 2, which * features, (which + 1) * features), config.head_size);
  };
  x = attention.needed(x) +
      pass.joining_linear("attn_output", attention.attend(pass, part(0), part(1), part(2)));
  const Tensor up = pass.linear("ffn_up", pass.layer_norm("ffn_norm", x), config.hidden);
  return x + pass.joining_linear("ffn_down", tanh_gelu(up));
}

/// A rank of a split model gives zeros for the tokens that it does not have.
Tensor token_embeddings(Pass& pass, const Tensor& tokens) {
  const Config& config = pass.config();
  if (!config.share) return pass.look_up("token_embd", config.vocabulary, tokens);
  const std::int64_t rows = config.share->tokens;
  const Tensor row = tokens - config.share->first_token;
  return pass.joined(pass.look_up("token_embd", rows, where(row < 0, rows, row)));
}

Tensor all_logits(Pass& pass, const std::string& name, const Tensor& x) {
  const Config& config = pass.config();
  if (!config.share) return pass.linear(name, x, config.vocabulary);
  const Config::Share share = *config.share;
  const Tensor own =
      padded_features(pass.linear(name, x, share.tokens), 0, share.most_tokens - share.tokens);
  return slice(distributed::all_gather(own, -1), -1, 0, config.vocabulary);
}

}  // namespace

Tensor embed(Pass& pass, const Tensor& tokens, const Tensor& positions) {
  const Config& config = pass.config();
  const Tensor x = token_embeddings(pass, tokens);
  if (config.architecture == "gpt2")
    return x + pass.look_up("position_embd", config.context, positions);
  return config.architecture == "gemma3" ? x * std::sqrt(static_cast<double>(config.width)) : x;
}

Tensor run_layer(Pass& pass, const Attention& attention, const Tensor& x) {
  const std::string& name = pass.config().architecture;
  return (name == "gpt2" ? gpt2 : name == "gemma3" ? gemma3 : llama)(pass, attention, x);
}

Tensor run_head(Pass& pass, const Tensor& x) {
  const Config& config = pass.config();
  const Tensor normed = config.architecture == "gpt2" ? pass.layer_norm("output_norm", x)
                                                      : pass.rms_norm("output_norm", x);
  const Tensor logits = all_logits(pass, pass.has("output") ? "output" : "token_embd", normed);
  return config.logit_cap > 0 ? tanh(logits / config.logit_cap) * config.logit_cap : logits;
}

}  // namespace frit::llm
