#include "network/architectures.hpp"

#include <cmath>
#include <numbers>

#include "network/experts.hpp"

namespace frit::llm {
namespace {

Tensor tanh_gelu(const Tensor& x) {
  constexpr double cubic = 0.044715;
  return 0.5 * x * (1 + tanh(std::sqrt(2 / std::numbers::pi) * (x + cubic * x * x * x)));
}

std::string block_of(std::int64_t layer) { return "blk." + std::to_string(layer) + '.'; }

/// Qwen3 and Gemma 3 normalise each head of the queries and keys.
Tensor rotary_attention(Pass& pass, std::int64_t layer, const Tensor& x) {
  const Config& config = pass.config();
  const std::string block = block_of(layer);
  const bool has_norms = config.architecture != "llama" && config.architecture != "qwen2";
  const auto heads = [&](const std::string& name, std::int64_t count) {
    return in_heads(pass.linear(block + name, x, count * config.head_size), config.head_size);
  };
  const auto turned = [&](const std::string& name, const Tensor& plain) {
    return pass.rotate(layer, has_norms ? pass.rms_norm(block + name, plain) : plain);
  };
  const Tensor query = heads("attn_q", config.heads), key = heads("attn_k", config.key_heads);
  const Tensor value = heads("attn_v", config.key_heads);
  const Tensor mixed =
      pass.attend(layer, turned("attn_q_norm", query), turned("attn_k_norm", key), value);
  return pass.linear(block + "attn_output", mixed, config.width);
}

Tensor gated_layer(Pass& pass, const std::string& block, const Tensor& x,
                   Tensor (*activation)(const Tensor&)) {
  const Tensor gate = activation(pass.linear(block + "ffn_gate", x, pass.config().hidden));
  const Tensor up = pass.linear(block + "ffn_up", x, pass.config().hidden);
  return pass.linear(block + "ffn_down", gate * up, pass.config().width);
}

/// Also Mistral, Qwen2, Qwen3 and its mixture of experts.
Tensor llama(Pass& pass, Tensor x) {
  for (std::int64_t layer = 0; layer < pass.config().layers; ++layer) {
    const std::string block = block_of(layer);
    x = x + rotary_attention(pass, layer, pass.rms_norm(block + "attn_norm", x));
    const Tensor normed = pass.rms_norm(block + "ffn_norm", x);
    x = x + (pass.has(block + "ffn_gate_inp") ? mixture_of_experts(pass, block, normed)
                                              : gated_layer(pass, block, normed, silu));
  }
  return x;
}

Tensor gemma3(Pass& pass, Tensor x) {
  x = x * std::sqrt(static_cast<double>(pass.config().width));
  for (std::int64_t layer = 0; layer < pass.config().layers; ++layer) {
    const std::string block = block_of(layer);
    const Tensor mixed = rotary_attention(pass, layer, pass.rms_norm(block + "attn_norm", x));
    x = x + pass.rms_norm(block + "post_attention_norm", mixed);
    const Tensor gated = gated_layer(pass, block, pass.rms_norm(block + "ffn_norm", x), tanh_gelu);
    x = x + pass.rms_norm(block + "post_ffw_norm", gated);
  }
  return x;
}

Tensor gpt2(Pass& pass, Tensor x) {
  const Config& config = pass.config();
  x = x + pass.look_up("position_embd", config.context, pass.positions());
  for (std::int64_t layer = 0; layer < config.layers; ++layer) {
    const std::string block = block_of(layer);
    const Tensor all =
        pass.linear(block + "attn_qkv", pass.layer_norm(block + "attn_norm", x), 3 * config.width);
    const auto part = [&](std::int64_t which) {
      return in_heads(slice(all, 2, which * config.width, (which + 1) * config.width),
                      config.head_size);
    };
    const Tensor mixed = pass.attend(layer, part(0), part(1), part(2));
    x = x + pass.linear(block + "attn_output", mixed, config.width);
    const Tensor up =
        pass.linear(block + "ffn_up", pass.layer_norm(block + "ffn_norm", x), config.hidden);
    x = x + pass.linear(block + "ffn_down", tanh_gelu(up), config.width);
  }
  return x;
}

}  // namespace

Tensor run_network(Pass& pass, const Tensor& tokens, bool after_each) {
  const Config& config = pass.config();
  const bool is_gpt2 = config.architecture == "gpt2";
  const auto layers = is_gpt2 ? gpt2 : config.architecture == "gemma3" ? gemma3 : llama;
  Tensor x = layers(pass, pass.look_up("token_embd", config.vocabulary, tokens));
  if (!after_each) x = take(x, (sizes_of(x)[1] - 1).to_tensor(i64, x.device()), 1, IndexMode::fill);
  x = is_gpt2 ? pass.layer_norm("output_norm", x) : pass.rms_norm("output_norm", x);
  const Tensor logits =
      pass.linear(pass.has("output") ? "output" : "token_embd", x, config.vocabulary);
  pass.require_all_weights_used();
  return config.logit_cap > 0 ? tanh(logits / config.logit_cap) * config.logit_cap : logits;
}

}  // namespace frit::llm
