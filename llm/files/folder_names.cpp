#include "files/folder_names.hpp"

#include <algorithm>
#include <array>

#include "refuse.hpp"

namespace frit::llm {
namespace {

/// Takes `start` off the front of `text`, if it is there.
bool consume(std::string_view& text, std::string_view start) {
  const bool is_there = text.starts_with(start);
  if (is_there) text.remove_prefix(start.size());
  return is_there;
}

/// Takes the text up to the next dot off the front.
std::string consume_word(std::string_view& text) {
  std::string word(text.substr(0, text.find('.')));
  text.remove_prefix(std::min(word.size() + 1, text.size()));
  return word;
}

std::string gguf_name(std::string_view name, const Config& config) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 26> modules{{
      {"embed_tokens.", "token_embd."},
      {"wte.", "token_embd."},
      {"wpe.", "position_embd."},
      {"norm.", "output_norm."},
      {"ln_f.", "output_norm."},
      {"lm_head.", "output."},
      {"input_layernorm.", "attn_norm."},
      {"ln_1.", "attn_norm."},
      {"self_attn.q_proj.", "attn_q."},
      {"self_attn.k_proj.", "attn_k."},
      {"self_attn.v_proj.", "attn_v."},
      {"self_attn.q_norm.", "attn_q_norm."},
      {"self_attn.k_norm.", "attn_k_norm."},
      {"attn.c_attn.", "attn_qkv."},
      {"self_attn.o_proj.", "attn_output."},
      {"attn.c_proj.", "attn_output."},
      {"post_attention_layernorm.", "ffn_norm."},
      {"pre_feedforward_layernorm.", "ffn_norm."},
      {"ln_2.", "ffn_norm."},
      {"mlp.gate.", "ffn_gate_inp."},
      {"mlp.gate_proj.", "ffn_gate."},
      {"mlp.up_proj.", "ffn_up."},
      {"mlp.c_fc.", "ffn_up."},
      {"mlp.down_proj.", "ffn_down."},
      {"mlp.c_proj.", "ffn_down."},
      {"post_feedforward_layernorm.", "post_ffw_norm."},
  }};
  while (consume(name, "model.") || consume(name, "language_model.") ||
         consume(name, "transformer.")) {
  }
  std::string block;
  if (consume(name, "layers.") || consume(name, "h.")) block = "blk." + consume_word(name) + '.';
  if (config.architecture == "gemma3" && consume(name, "post_attention_layernorm."))
    return fmt::format("{}post_attention_norm.{}", block, name);
  if (consume(name, "mlp.experts.")) {
    // All the experts in one tensor, or else a number and a module.
    if (name.ends_with("_proj"))
      return fmt::format("{}ffn_{}_exps.weight", block, name.substr(0, name.rfind('_')));
    const std::string expert = consume_word(name), module = consume_word(name);
    return fmt::format("{}ffn_{}_exps.{}.{}", block, module.substr(0, module.rfind('_')), name,
                       expert);
  }
  for (const auto& [theirs, ours] : modules) {
    if (consume(name, theirs)) return fmt::format("{}{}{}", block, ours, name);
  }
  return block + std::string(name);
}

/// Old files hold masks and frequencies, and Gemma's a network for pictures.
bool is_beside_the_model(std::string_view name) {
  return name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias") ||
         name.ends_with("rotary_emb.inv_freq") || name.find("vision_tower.") != name.npos ||
         name.find("multi_modal_projector.") != name.npos;
}

}  // namespace

std::map<std::string, Weight> under_gguf_names(const NamedTensors& tensors, const Config& config) {
  std::map<std::string, Weight> weights;
  for (const auto& [name, tensor] : tensors) {
    if (is_beside_the_model(name)) continue;
    const DType dtype = tensor.dtype();
    if (dtype != f32 && dtype != f16 && dtype != bf16)
      refuse("the weight {:?} has the type {}, and frit runs f32, f16 and bf16", name,
             name_of(dtype));
    const std::string ours = gguf_name(name, config);
    Weight weight{name, tensor, "", tensor.shape()};
    weight.is_transposed =
        config.architecture == "gpt2" && ours.starts_with("blk.") && tensor.rank() == 2;
    if (weight.is_transposed) std::ranges::reverse(weight.shape);
    weight.lacks_one = config.architecture == "gemma3" && ours.ends_with("norm.weight");
    if (const auto [earlier, is_new] = weights.emplace(ours, std::move(weight)); !is_new)
      refuse("{:?} and {:?} are the same weight", earlier->second.name, name);
  }
  return weights;
}

}  // namespace frit::llm
