#include "files/checkpoint.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <frit/llm.hpp>
#include <fstream>
#include <numeric>

#include "files/gguf.hpp"
#include "refuse.hpp"

namespace frit::llm {
namespace {

void check_positive(std::string_view name, double number) {
  if (!std::isfinite(number) || number <= 0) refuse("{} must be positive, but is {}", name, number);
}

void check_rotation(const Rotation& rotation) {
  check_positive("the base of the rotation", rotation.base);
  check_positive("the factor of the rotation", rotation.factor);
  check_positive("the gain of the rotation", rotation.gain.value_or(1) * rotation.extra_gain);
  if (rotation.scaling == Rotation::Scaling::linear) return;
  check_positive("the original context", rotation.first_context);
  check_positive("the range of the rotation's stretched frequencies",
                 rotation.fast - rotation.slow);
}

void check_config(const Config& config) {
  constexpr std::int64_t most_heads = 4096;
  checked_size("the number of heads", config.heads, most_heads);
  checked_size("the size of a head", config.head_size, most_heads);
  if (config.heads % config.key_heads != 0) {
    refuse("the {} heads are no multiple of the {} heads of keys", config.heads, config.key_heads);
  }
  if (config.architecture == "gpt2" && config.width != config.heads * config.head_size)
    refuse("the width {} is no multiple of the {} heads", config.width, config.heads);
  if (std::ssize(config.windows) != config.layers)
    refuse("it has {} layers, but {} types of layers", config.layers, config.windows.size());
  if (config.head_size % 2 != 0 && config.architecture != "gpt2")
    refuse("a head has the odd size {}, so its features do not pair up", config.head_size);
  if (config.chosen_experts > config.experts)
    refuse("a token takes {} experts of {}", config.chosen_experts, config.experts);
  check_positive("the epsilon of the norms", config.epsilon);
  if (config.logit_cap != 0) check_positive("the cap of the logits", config.logit_cap);
  check_rotation(config.rotation);
  if (config.window_rotation) check_rotation(*config.window_rotation);
}

/// The cache is sized before the network meets its weights, so these sizes must be true by then.
void check_keys(const Checkpoint& checkpoint) {
  const Config& config = checkpoint.config;
  const bool is_joint = config.architecture == "gpt2";
  const Shape shape{(is_joint ? 3 : 1) * config.key_heads * config.head_size, config.width};
  for (std::int64_t layer = 0; layer < config.layers; ++layer) {
    const std::string name = fmt::format("blk.{}.attn_{}.weight", layer, is_joint ? "qkv" : "k");
    const auto found = checkpoint.weights.find(name);
    if (found == checkpoint.weights.end()) refuse("it lacks the weight that GGUF calls {}", name);
    if (const Weight& weight = found->second; weight.shape != shape) {
      refuse("the weight {:?} has the shape [{}], where the model's sizes call for [{}]",
             weight.name, fmt::join(weight.shape, ", "), fmt::join(shape, ", "));
    }
  }
}

}  // namespace

void check_is_no_pointer(std::string_view name, std::string_view bytes) {
  if (bytes.starts_with("version https://git-lfs"))
    refuse("'{}' is a Git LFS pointer; fetch the file with `git lfs pull`", name);
}

std::int64_t checked_size(std::string_view name, std::int64_t size, std::int64_t most) {
  if (size < 1 || size > most) refuse("{} is {}, but must be from 1 to {}", name, size, most);
  return size;
}

std::int64_t elements_in(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
}

std::vector<std::int64_t> periodic_windows(std::int64_t layers, std::int64_t window,
                                           std::int64_t period) {
  std::vector<std::int64_t> windows(layers, window);
  for (std::int64_t layer = period - 1; layer < layers; layer += period) windows[layer] = 0;
  return windows;
}

Checkpoint read_checkpoint(const std::string& path, const Device& device, bool mapped) {
  // What is wrong with a large file shows before it is copied.
  if (!mapped) read_checkpoint(path, device, true);
  Checkpoint checkpoint = std::filesystem::is_directory(path) ? read_folder(path, device, mapped)
                                                              : read_gguf(path, device, mapped);
  Config& config = checkpoint.config;
  try {
    const auto table = checkpoint.weights.find("token_embd.weight");
    if (table == checkpoint.weights.end() || table->second.shape.size() != 2)
      refuse("it has no table of token embeddings");
    config.vocabulary = checked_size("the vocabulary's size", table->second.shape[0], largest_size);
    if (config.windows.empty()) config.windows.resize(config.layers);
    check_config(config);
    check_keys(checkpoint);
    // Qwen's instructions for YaRN add a factor, and leave the model's context as it was.
    if (const Rotation& rotation = config.rotation; rotation.scaling == Rotation::Scaling::yarn) {
      const double longest =
          std::min<double>(rotation.factor * rotation.first_context, largest_size);
      config.context = std::max(config.context, static_cast<std::int64_t>(longest));
    }
  } catch (const InputError& error) {
    refuse("cannot load '{}': {}", path, error.what());
  }
  return checkpoint;
}

bool is_language_model(const std::string& path) {
  std::error_code ignored;
  if (std::filesystem::exists(std::filesystem::path(path) / "config.json", ignored)) return true;
  if (!std::filesystem::is_regular_file(path, ignored)) return false;
  std::array<char, 4> start{};
  std::ifstream(path, std::ios::binary).read(start.data(), start.size());
  return Gguf::has_magic({start.data(), start.size()});
}

}  // namespace frit::llm
