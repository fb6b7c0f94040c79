// A model from the config.json and the .safetensors files of a Hugging Face folder.
#include <algorithm>
#include <cmath>
#include <filesystem>
#include <frit/weight_file.hpp>
#include <nlohmann/json.hpp>
#include <set>

#include "files/checkpoint.hpp"
#include "files/folder_names.hpp"
#include "refuse.hpp"

namespace frit::llm {
namespace {

using Json = nlohmann::json;

Json read_settings(const std::filesystem::path& path) {
  constexpr std::uintmax_t largest = 64 << 20;
  constexpr int deepest = 64;
  const std::string name = path.filename();
  if (!std::filesystem::is_regular_file(path)) refuse("it has no {}", name);
  if (std::filesystem::file_size(path) > largest) refuse("its {} is larger than 64 MiB", name);
  const WeightFile file(path, true);
  check_is_no_pointer(name, file.bytes());
  try {
    Json settings = Json::parse(file.bytes(), [&](int depth, Json::parse_event_t, Json&) {
      if (depth > deepest) refuse("its {} is nested more than {} deep", name, deepest);
      return true;
    });
    if (!settings.is_object()) refuse("its {} holds no object", name);
    return settings;
  } catch (const Json::exception& error) {
    refuse("its {} is damaged: {}", name, error.what());
  }
}

/// An object of config.json, in which null stands for a key's absence.
class FolderSettings {
 public:
  explicit FolderSettings(Json object) : object_(std::move(object)) {}

  [[nodiscard]] bool has(const char* key) const {
    return object_.contains(key) && !object_[key].is_null();
  }
  template <class Value>
  [[nodiscard]] Value get(const char* key, Value usual) const {
    try {
      return has(key) ? object_[key].get<Value>() : usual;
    } catch (const Json::exception& error) {
      refuse("{} in config.json has the wrong type: {}", key, error.what());
    }
  }
  [[nodiscard]] std::int64_t size(const char* key, std::optional<std::int64_t> usual = {},
                                  std::int64_t most = largest_size) const {
    if (!has(key) && !usual) refuse("its config.json lacks {}", key);
    if (!has(key)) return usual.value_or(0);
    if (const double number = get(key, 0.0);
        std::abs(number) > 0x1p53 || std::trunc(number) != number)
      refuse("{} is {}, but must be a whole number from 1 to {}", key, number, most);
    return checked_size(key, get<std::int64_t>(key, 0), most);
  }
  [[nodiscard]] FolderSettings part(const char* key) const {
    return FolderSettings(get(key, Json::object_t()));
  }
  /// Refuses any other value than these.
  void require(const char* key, const std::vector<Json>& values) const {
    if (has(key) && std::ranges::count(values, object_[key]) == 0)
      refuse("its config.json sets {} to {}, which frit does not run", key, object_[key].dump());
  }
  void add_defaults(const Json& defaults) {
    for (const auto& [key, value] : defaults.items()) object_.emplace(key, value);
  }

 private:
  Json object_;
};

Rotation folder_rotation(const FolderSettings& keys, double base, const FolderSettings& model) {
  constexpr const char* original = "original_max_position_embeddings";
  const std::int64_t context = model.size("max_position_embeddings");
  const auto kind = keys.get("rope_type", keys.get<std::string>("type", "default"));
  keys.require("partial_rotary_factor", {1});
  Rotation rotation{.base = keys.get("rope_theta", base)};
  if (kind == "default") return rotation;
  rotation.first_context = static_cast<double>(model.size(original, keys.size(original, context)));
  rotation.factor = keys.get("factor", static_cast<double>(context) / rotation.first_context);
  if (kind == "llama3") {
    rotation.scaling = Rotation::Scaling::llama3;
    rotation.slow = keys.get("low_freq_factor", 1.0);
    rotation.fast = keys.get("high_freq_factor", 4.0);
  } else if (kind == "yarn") {
    keys.require("mscale_all_dim", {0});
    rotation.scaling = Rotation::Scaling::yarn;
    rotation.slow = keys.get("beta_slow", rotation.slow);
    rotation.fast = keys.get("beta_fast", rotation.fast);
    rotation.truncates = keys.get("truncate", true);
    if (keys.has("attention_factor")) rotation.gain = keys.get("attention_factor", 1.0);
  } else if (kind != "linear") {
    refuse("it scales its rotation by {:?}, which frit lacks", kind);
  }
  if (kind != "yarn" && !keys.has("factor"))
    refuse("its config.json lacks the factor by which it scales its rotation");
  return rotation;
}

void add_rotations(const FolderSettings& keys, Config& config) {
  const FolderSettings given =
      keys.part(keys.has("rope_scaling") ? "rope_scaling" : "rope_parameters");
  config.rotation =
      folder_rotation(given.has("full_attention") ? given.part("full_attention") : given,
                      keys.get("rope_theta", Rotation().base), keys);
  if (config.architecture != "gemma3") return;
  config.window_rotation = folder_rotation(keys.part("rope_parameters").part("sliding_attention"),
                                           keys.get("rope_local_base_freq", Rotation().base), keys);
}

void add_windows(const FolderSettings& keys, const std::string& type, Config& config) {
  if (type == "llama" || (type.starts_with("qwen") && !keys.get("use_sliding_window", false)))
    return;
  const std::int64_t window = keys.size("sliding_window", 0);
  if (keys.has("layer_types")) {
    for (const std::string& kind : keys.get<std::vector<std::string>>("layer_types", {})) {
      if (kind != "sliding_attention" && kind != "full_attention")
        refuse("it has layers of the type {:?}, which frit lacks", kind);
      config.windows.push_back(kind == "sliding_attention" ? window : 0);
    }
  } else if (config.architecture == "gemma3") {
    config.windows = periodic_windows(config.layers, window, keys.size("sliding_window_pattern"));
  } else {
    const bool starts_late = type == "qwen2" || type == "qwen3";
    const auto first = starts_late ? keys.get<std::int64_t>("max_window_layers", 28) : 0;
    for (std::int64_t layer = 0; layer < config.layers; ++layer)
      config.windows.push_back(layer < first ? 0 : window);
  }
}

Config gpt2_config(const FolderSettings& keys) {
  keys.require("activation_function", {"gelu_new", "gelu_pytorch_tanh"});
  keys.require("scale_attn_weights", {true});
  keys.require("scale_attn_by_inverse_layer_idx", {false});
  Config config{.architecture = "gpt2",
                .layers = keys.size("n_layer", {}, most_layers),
                .width = keys.size("n_embd"),
                .context = keys.size("n_positions"),
                .heads = keys.size("n_head"),
                .epsilon = keys.get("layer_norm_epsilon", 1e-5)};
  config.hidden = keys.size("n_inner", 4 * config.width);
  config.key_heads = config.heads;
  config.head_size = config.width / config.heads;
  return config;
}

Config folder_config(const FolderSettings& whole) {
  static const std::map<std::string, std::string> architectures{
      {"gemma3", "gemma3"}, {"gemma3_text", "gemma3"}, {"gpt2", "gpt2"},
      {"llama", "llama"},   {"mistral", "llama"},      {"qwen2", "qwen2"},
      {"qwen3", "qwen3"},   {"qwen3_moe", "qwen3moe"}};
  if (!whole.has("model_type")) refuse("its config.json lacks model_type");
  const auto type = whole.get<std::string>("model_type", "");
  if (!architectures.contains(type)) {
    std::vector<std::string> names;
    for (const auto& entry : architectures) names.push_back(entry.first);
    refuse("its architecture is {:?}, and frit runs {}", type, fmt::join(names, ", "));
  }
  if (whole.has("quantization_config")) {
    refuse("its weights are quantised by {:?}, which frit does not read; use a GGUF file",
           whole.part("quantization_config").get<std::string>("quant_method", "an unnamed method"));
  }
  if (type == "gpt2") return gpt2_config(whole);
  FolderSettings keys = type == "gemma3" ? whole.part("text_config") : whole;
  Config config{.architecture = architectures.at(type)};
  // Published files leave out what equals the defaults of transformers.
  if (config.architecture == "gemma3") {
    keys.add_defaults({{"num_attention_heads", 8},
                       {"num_key_value_heads", 4},
                       {"head_dim", 256},
                       {"max_position_embeddings", 131072},
                       {"query_pre_attn_scalar", 256},
                       {"rope_theta", 1e6},
                       {"sliding_window", 4096},
                       {"sliding_window_pattern", 6}});
    keys.require("hidden_activation", {"gelu_pytorch_tanh"});
    keys.require("attn_logit_softcapping", {});
    keys.require("use_bidirectional_attention", {false});
    config.score_divisor = static_cast<double>(keys.size("query_pre_attn_scalar"));
    config.logit_cap = keys.get("final_logit_softcapping", 0.0);
  } else {
    keys.require("hidden_act", {"silu", "swish"});
    if (type == "qwen3") keys.add_defaults({{"head_dim", 128}});
    if (type == "mistral")
      keys.add_defaults({{"sliding_window", 4096}, {"num_key_value_heads", 8}});
  }
  keys.require("partial_rotary_factor", {1});
  config.layers = keys.size("num_hidden_layers", {}, most_layers);
  config.width = keys.size("hidden_size");
  config.hidden = keys.size("intermediate_size");
  config.context = keys.size("max_position_embeddings");
  config.heads = keys.size("num_attention_heads");
  config.key_heads = keys.size("num_key_value_heads", config.heads);
  config.head_size = keys.size("head_dim", config.width / config.heads);
  config.epsilon = keys.get("rms_norm_eps", 1e-6);
  if (type == "qwen3_moe") {
    config.experts =
        keys.size(keys.has("num_experts") ? "num_experts" : "num_local_experts", {}, most_experts);
    config.chosen_experts = keys.size("num_experts_per_tok");
    config.expert_hidden = keys.size("moe_intermediate_size");
    config.normalizes_experts = keys.get("norm_topk_prob", false);
  }
  add_rotations(keys, config);
  add_windows(keys, type, config);
  return config;
}

/// transformers would leave out a bias that the settings do not ask for.
void check_biases(const FolderSettings& whole, const Checkpoint& checkpoint) {
  const auto type = whole.get<std::string>("model_type", "");
  if (type == "gpt2") return;
  const FolderSettings keys = type == "gemma3" ? whole.part("text_config") : whole;
  for (const auto& [name, weight] : checkpoint.weights) {
    if (!name.starts_with("blk.") || name.find("_norm.") != name.npos) continue;
    const bool is_wanted =
        name.find(".ffn_") != name.npos ? type == "llama" && keys.get("mlp_bias", false)
        : type == "qwen2"               ? name.find(".attn_output.") == name.npos
                                        : type != "mistral" && keys.get("attention_bias", false);
    if (name.ends_with(".bias") && !is_wanted)
      refuse("it has the weight {:?}, but its config.json asks for no such bias", weight.name);
  }
}

std::set<std::string> weight_files(const std::filesystem::path& folder) {
  const std::string whole = "model.safetensors", index = whole + ".index.json";
  if (std::filesystem::exists(folder / whole)) return {whole};
  if (!std::filesystem::exists(folder / index))
    refuse("it has neither {} nor {}; frit does not read PyTorch's pickled weights", whole, index);
  const Json listing = read_settings(folder / index);
  if (!listing.contains("weight_map")) refuse("its {} has no weight_map", index);
  std::set<std::string> names;
  for (const Json& name : listing["weight_map"]) {
    if (!name.is_string() || name.get_ref<const std::string&>().find('/') != std::string::npos)
      refuse("its {} names {}, which is no file of the folder", index, name.dump());
    names.insert(name.get<std::string>());
  }
  return names;
}

}  // namespace

Checkpoint read_folder(const std::string& path, const Device& device, bool mapped) try {
  const std::filesystem::path folder(path);
  const FolderSettings settings(read_settings(folder / "config.json"));
  Checkpoint checkpoint{folder_config(settings)};
  NamedTensors tensors;
  for (const std::string& name : weight_files(folder)) {
    const WeightFile file(folder / name, mapped);
    check_is_no_pointer(name, file.bytes());
    NamedTensors more = file.constants(device);
    tensors.merge(more);
    if (!more.empty()) refuse("two of its files have the weight {:?}", more.begin()->first);
  }
  checkpoint.weights = under_gguf_names(tensors, checkpoint.config);
  check_biases(settings, checkpoint);
  const std::string& architecture = checkpoint.config.architecture;
  const bool ties = architecture == "gpt2" || architecture == "gemma3";
  if (!settings.get("tie_word_embeddings", ties) && !checkpoint.weights.contains("output.weight"))
    refuse("it lacks lm_head.weight, and tie_word_embeddings is false");
  return checkpoint;
} catch (const InputError& error) {
  refuse("cannot load '{}': {}", path, error.what());
}

}  // namespace frit::llm
