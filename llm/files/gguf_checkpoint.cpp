// A model from the metadata and tensors of a GGUF file.
#include <algorithm>
#include <array>
#include <filesystem>
#include <frit/weight_file.hpp>
#include <set>

#include "files/checkpoint.hpp"
#include "files/gguf.hpp"
#include "refuse.hpp"

namespace frit::llm {
namespace {

/// The keys under the architecture's name.
class GgufSettings {
 public:
  GgufSettings(const Gguf& file, std::string architecture)
      : file_(file), prefix_(std::move(architecture) + '.') {}

  [[nodiscard]] std::int64_t size(const std::string& key, std::optional<std::int64_t> usual = {},
                                  std::int64_t most = largest_size) const {
    const std::optional<std::int64_t> found = file_.integer(prefix_ + key);
    if (!found && !usual) refuse("it lacks the key {}{}", prefix_, key);
    return found && found != usual ? checked_size(prefix_ + key, *found, most) : usual.value_or(0);
  }
  [[nodiscard]] std::optional<double> number(const std::string& key) const {
    return file_.number(prefix_ + key);
  }
  [[nodiscard]] std::vector<double> numbers(const std::string& key) const {
    return file_.numbers(prefix_ + key);
  }
  [[nodiscard]] bool flag(const std::string& key, bool usual) const {
    return file_.integer(prefix_ + key).value_or(usual) != 0;
  }
  [[nodiscard]] std::string_view text(const std::string& key, std::string_view usual) const {
    return file_.text(prefix_ + key).value_or(usual);
  }

 private:
  const Gguf& file_;
  std::string prefix_;
};

Rotation gguf_rotation(const GgufSettings& keys, std::int64_t context) {
  Rotation rotation{.base = keys.number("rope.freq_base").value_or(Rotation().base),
                    .extra_gain = keys.number("rope.scaling.attn_factor").value_or(1)};
  const std::string_view scaling = keys.text("rope.scaling.type", "linear");
  if (scaling == "none") return rotation;
  if (scaling != "linear" && scaling != "yarn")
    refuse("it scales its rotation by {:?}, which frit lacks", scaling);
  const double factor =
      keys.number("rope.scaling.factor").value_or(keys.number("rope.scale_linear").value_or(0));
  if (factor != 0) rotation.factor = factor;
  if (scaling == "linear") return rotation;
  rotation.scaling = Rotation::Scaling::yarn;
  rotation.first_context =
      static_cast<double>(keys.size("rope.scaling.original_context_length", context));
  rotation.slow = keys.number("rope.scaling.yarn_beta_slow").value_or(rotation.slow);
  rotation.fast = keys.number("rope.scaling.yarn_beta_fast").value_or(rotation.fast);
  // llama.cpp ignores this key. Its converter fills it from attention_factor, which is a gain, or
  // else from attn_factor, a correction below 1 that transformers ignores.
  if (const auto gain = keys.number("rope.scaling.yarn_attn_factor"); gain >= 1.0)
    rotation.gain = gain;
  rotation.truncates = keys.flag("rope.scaling.yarn_truncate", true);
  return rotation;
}

void add_gemma(const GgufSettings& keys, Config& config) {
  constexpr std::int64_t usual_period = 6;
  // The format has no key for it, and only the largest size of Gemma 3 has a divisor of its own.
  constexpr std::int64_t layers_of_largest = 62;
  if (config.layers == layers_of_largest)
    config.score_divisor = static_cast<double>(config.width) / static_cast<double>(config.heads);
  config.logit_cap = keys.number("final_logit_softcapping").value_or(0);
  config.window_rotation = {.base = keys.number("rope.freq_base_swa").value_or(Rotation().base),
                            .extra_gain = config.rotation.extra_gain};
  const std::int64_t window = keys.size("attention.sliding_window", 0);
  const std::string key = "attention.sliding_window_pattern";
  if (const std::vector<double> pattern = keys.numbers(key); pattern.size() > 1) {
    for (const double has_window : pattern) config.windows.push_back(has_window != 0 ? window : 0);
  } else {
    config.windows = periodic_windows(config.layers, window, keys.size(key, usual_period));
  }
}

Config gguf_config(const Gguf& file) {
  static const std::set<std::string> known{"gemma3", "gpt2", "llama", "qwen2", "qwen3", "qwen3moe"};
  Config config{.architecture = std::string(file.text("general.architecture").value_or(""))};
  if (!known.contains(config.architecture)) {
    refuse("its architecture is {:?}, and frit runs {}", config.architecture,
           fmt::join(known, ", "));
  }
  const GgufSettings keys(file, config.architecture);
  config.layers = keys.size("block_count", {}, most_layers);
  config.width = keys.size("embedding_length");
  config.context = keys.size("context_length");
  config.heads = keys.size("attention.head_count");
  config.key_heads = keys.size("attention.head_count_kv", config.heads);
  config.head_size = keys.size("attention.key_length", config.width / config.heads);
  config.epsilon = keys.number(config.architecture == "gpt2" ? "attention.layer_norm_epsilon"
                                                             : "attention.layer_norm_rms_epsilon")
                       .value_or(config.epsilon);
  config.rotation = gguf_rotation(keys, config.context);
  if (!keys.flag("attention.causal", true))
    refuse("its attention is not causal, so it does not generate text");
  for (const char* key : {"attention.value_length", "rope.dimension_count"}) {
    if (keys.size(key, config.head_size) != config.head_size)
      refuse("its {} differs from the size of a head, which frit does not run", key);
  }
  if (config.architecture == "qwen3moe") {
    config.experts = keys.size("expert_count", {}, most_experts);
    config.chosen_experts = keys.size("expert_used_count");
    config.expert_hidden = keys.size("expert_feed_forward_length");
    config.normalizes_experts = keys.flag("expert_weights_norm", true);
  } else if (keys.size("expert_count", 0) > 0) {
    refuse("it is {} with experts, which frit runs only for qwen3moe", config.architecture);
  }
  config.hidden =
      keys.size("feed_forward_length", config.experts > 0 ? std::optional(0) : std::nullopt);
  if (config.architecture == "gemma3") {
    add_gemma(keys, config);
  } else {
    config.windows.assign(config.layers, keys.size("attention.sliding_window", 0));
  }
  return config;
}

Weight gguf_weight(const WeightFile& file, const std::string& name, const Gguf::Array& array,
                   const Device& device) {
  static const std::set<std::string> encodings{"q4_0", "q4_1", "q5_0", "q5_1",   "q8_0",
                                               "q4_k", "q5_k", "q6_k", "iq4_nl", "mxfp4"};
  for (const DType dtype : {f32, f16, bf16}) {
    if (array.type == name_of(dtype))
      return {name, file.constant(array.offset, array.shape, dtype, device), "", array.shape};
  }
  if (!encodings.contains(array.type) || array.shape.empty()) {
    refuse("the weight {:?} has the type {}, and frit runs f32, f16, bf16, {}", name, array.type,
           fmt::join(encodings, ", "));
  }
  Shape bytes = array.shape;
  bytes.back() = array.row_bytes;
  return {name, file.constant(array.offset, bytes, u8, device), array.type, array.shape};
}

/// The files NAME-00001-of-0000N.gguf and so on, if the path is one of them.
std::vector<std::string> parts_of(const std::string& path, const Gguf& file) {
  constexpr std::int64_t most_parts = 99999;
  const std::int64_t total = file.integer("split.count").value_or(1);
  if (total <= 1) return {path};
  checked_size("split.count", total, most_parts);
  const auto ending = [&](std::int64_t part) {
    return fmt::format("-{:05}-of-{:05}.gguf", part + 1, total);
  };
  const std::string own =
      ending(std::clamp<std::int64_t>(file.integer("split.no").value_or(0), 0, total));
  if (!path.ends_with(own)) refuse("it is a part of a split file, so its name must end in {}", own);
  std::vector<std::string> parts;
  for (std::int64_t part = 0; part < total; ++part) {
    parts.push_back(path.substr(0, path.size() - own.size()) + ending(part));
    if (!std::filesystem::exists(parts.back())) refuse("its part '{}' is missing", parts.back());
  }
  return parts;
}

template <class Read>
auto naming_file(const std::string& path, const Read& read) {
  try {
    return read();
  } catch (const InputError& error) {
    refuse("cannot load '{}': {}", path, error.what());
  }
}

Checkpoint read_parts(const std::vector<std::string>& parts, const Device& device, bool mapped) {
  Checkpoint checkpoint;
  for (const std::string& path : parts) {
    const WeightFile file(path, mapped);
    check_is_no_pointer(path, file.bytes());
    const Gguf header(file.bytes(), path);
    naming_file(path, [&] {
      if (path == parts[0]) checkpoint.config = gguf_config(header);
      for (const auto& [name, array] : header.arrays()) {
        Weight weight = gguf_weight(file, name, array, device);
        if (checkpoint.config.architecture == "llama" &&
            (name.find(".attn_q.") != name.npos || name.find(".attn_k.") != name.npos))
          weight.interleaved = checkpoint.config.head_size;
        if (!checkpoint.weights.emplace(name, std::move(weight)).second)
          refuse("an earlier part has the weight {:?} too", name);
      }
    });
  }
  return checkpoint;
}

}  // namespace

Checkpoint read_gguf(const std::string& path, const Device& device, bool mapped) {
  const std::vector<std::string> parts = [&] {
    const WeightFile file(path, true);
    check_is_no_pointer(path, file.bytes());
    const Gguf header(file.bytes(), path);
    return naming_file(path, [&] { return parts_of(path, header); });
  }();
  return read_parts(parts, device, mapped);
}

}  // namespace frit::llm
