#pragma once

#include <array>
#include <frit/tensor.hpp>
#include <optional>

namespace frit::llm {

/// The rotation of queries and keys by their positions.
struct Rotation {
  double base = 10000;
  double factor = 1;  ///< by which the context was stretched
  enum class Scaling : std::uint8_t { linear, llama3, yarn } scaling = Scaling::linear;
  double first_context = 0;  ///< before it was stretched
  /// In turns over the first context: slower frequencies are stretched, and faster ones are not.
  double slow = 1, fast = 32;
  std::optional<double> gain;  ///< of the rotated vectors
  double extra_gain = 1;       ///< on top of that, or of the one that the factor implies
  bool truncates = true;       ///< YaRN's ramp starts and ends at whole frequencies
};

/// A model's sizes and constants, whichever format they came from.
struct Config {
  std::string architecture;  ///< as GGUF names it
  std::int64_t layers = 0, width = 0, hidden = 0, vocabulary = 0, context = 0;
  std::int64_t heads = 0, key_heads = 0, head_size = 0;
  std::int64_t experts = 0, chosen_experts = 0, expert_hidden = 0;
  bool normalizes_experts = true;  ///< the weights of the chosen ones sum to 1
  double epsilon = 1e-5;
  double score_divisor = 0;  ///< the square of it; by default the size of a head
  double logit_cap = 0;      ///< or 0 if there is none
  Rotation rotation;
  std::optional<Rotation> window_rotation;  ///< if the layers with a window have their own
  std::vector<std::int64_t> windows;        ///< by layer: how many keys a query sees, or 0 for all

  /// What one rank has of a model that is split. The heads and hidden sizes above are then its own.
  struct Share {
    std::int64_t first_token = 0, tokens = 0;  ///< its rows of the embedding and of the head
    std::int64_t most_tokens = 0;              ///< that any rank has
    std::int64_t parameters = 0;               ///< of the whole model
  };
  std::optional<Share> share;
};

/// A weight as its file has it.
struct Weight {
  std::string name;      ///< in the file
  Tensor data;           ///< a constant
  std::string encoding;  ///< of its bytes, or empty for floats
  Shape shape;           ///< as the network sees it, with outputs before inputs
  bool is_transposed = false;
  bool lacks_one = false;  ///< a norm's factor is stored less 1
  /// If not 0, the rows are heads of this size, in which the two halves are interleaved.
  std::int64_t interleaved = 0;
  /// The columns at each end that are another rank's, but in a block of the encoding with its own.
  std::array<std::int64_t, 2> margins{};
};

struct Checkpoint {
  Config config;
  std::map<std::string, Weight> weights;  ///< by GGUF's names
};

Checkpoint read_gguf(const std::string& path, const Device& device, bool mapped);
Checkpoint read_folder(const std::string& path, const Device& device, bool mapped);
/// Reads either, and refuses sizes that no model has.
Checkpoint read_checkpoint(const std::string& path, const Device& device, bool mapped);

/// Refuses the start of a file that Git LFS has left in place of the real one.
void check_is_no_pointer(std::string_view name, std::string_view bytes);

/// `size`, if it lies between 1 and `most`. `name` is what the file calls it.
std::int64_t checked_size(std::string_view name, std::int64_t size, std::int64_t most);
constexpr std::int64_t most_layers = 1024, most_experts = 4096, largest_size = 1 << 24;

std::int64_t elements_in(const Shape& shape);

/// A window on all layers but each `period`th.
std::vector<std::int64_t> periodic_windows(std::int64_t layers, std::int64_t window,
                                           std::int64_t period);

}  // namespace frit::llm
