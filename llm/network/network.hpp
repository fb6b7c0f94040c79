#pragma once

#include <frit/jit.hpp>
#include <frit/llm.hpp>

#include "network/pass.hpp"

namespace frit::llm {

/// Where the tokens of a batch go in the cache.
struct Places {
  Tensor starts;  ///< i32 [sequences]: how many tokens each has there already
  Tensor table;   ///< u16 [sequences, pages]
};

/// A model's compiled network, and the memory of its cache.
class Network {
 public:
  static constexpr std::int64_t most_pages = 1 << 16;

  Network(Checkpoint checkpoint, const Options& options);
  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;

  /// Adds i32 [sequences, tokens] to the cache, and moves `places` past them. Gives the logits
  /// after each sequence's last token, or after each token.
  Tensor run(const Tensor& tokens, Places& places, bool after_each = false);
  /// Makes room for more pages. After an OutOfMemory the cache is as it was.
  void grow(std::int64_t pages);

  [[nodiscard]] const Info& info() const { return info_; }
  [[nodiscard]] const Device& device() const { return device_; }
  [[nodiscard]] bool is_on_gpu() const { return is_on_gpu_; }
  [[nodiscard]] std::int64_t page_tokens() const { return is_on_gpu_ ? 128 : 64; }
  /// How much of a prompt to take at a time.
  [[nodiscard]] std::int64_t chunk_tokens() const { return is_on_gpu_ ? 2048 : 256; }

 private:
  using Forward = Jit<std::pair<Tensor, Tensor>(const Tensor&, const Tensor&, const Tensor&,
                                                const std::vector<Tensor>&, int, bool)>;
  [[nodiscard]] Forward forward(bool rounds) const;

  Checkpoint checkpoint_;
  Device device_;
  bool is_on_gpu_;
  Precision precision_;
  Info info_;
  Forward forward_;
  Jit<Tensor(const Tensor&, const Tensor&)> lengthen_;
  std::vector<Tensor> cache_;
};

}  // namespace frit::llm
