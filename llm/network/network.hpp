#pragma once

#include <frit/jit.hpp>
#include <frit/llm.hpp>

#include "network/attention.hpp"
#include "network/parts.hpp"

namespace frit::llm {

/// A model's compiled network, and the memory of its cache.
class Network {
 public:
  static constexpr std::int64_t most_pages = 1 << 16;

  Network(const Checkpoint& checkpoint, const Options& options);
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
  [[nodiscard]] bool is_split() const { return config_.share.has_value(); }
  [[nodiscard]] std::int64_t page_tokens() const { return is_on_gpu_ ? 128 : 64; }
  /// How much of a prompt to take at a time.
  [[nodiscard]] std::int64_t chunk_tokens() const { return is_on_gpu_ ? 2048 : 256; }

 private:
  /// What the layers need: the embedded tokens, their slots, their turns without a window and with
  /// one, and the starts after them.
  using Start = std::array<Tensor, 5>;
  using Input = const Tensor&;
  using Inputs = const std::vector<Tensor>&;

  [[nodiscard]] std::int64_t widest_table() const;
  Start begin(Pass& pass, const Tensor& tokens, const Places& places) const;
  /// With `narrows`, the last layer drops all but the last token once it has filled the cache.
  [[nodiscard]] Tensor run_layers(const Start& start, const Places& places, Inputs cache,
                                  bool narrows) const;
  Tensor end(Pass& pass, const Tensor& x, bool after_each) const;
  // What the functions below are traced from.
  [[nodiscard]] Tensor one_layer(Input x, Input starts, Input table, Input slots, Input turns,
                                 Input keys, Input values, Inputs weights, int model,
                                 bool is_final) const;
  [[nodiscard]] std::pair<Start, Tensor> both_ends(Input tokens, Input starts, Input table, Input x,
                                                   bool after_each) const;
  [[nodiscard]] std::pair<Tensor, Tensor> whole(Input tokens, Input starts, Input table,
                                                Inputs cache, int batch, bool after_each) const;

  Config config_;
  Parts parts_;
  Device device_;
  bool is_on_gpu_;
  Info info_;
  DType operands_;
  /// A CPU runs these in turn, so that layers that are alike are compiled once.
  Jit<Tensor(Input, Input, Input, Input, Input, Input, Input, Inputs, int, bool)> layer_;
  Jit<std::pair<Start, Tensor>(Input, Input, Input, Input, bool)> ends_;
  /// A GPU runs one graph, in which launches overlap.
  Jit<std::pair<Tensor, Tensor>(Input, Input, Input, Inputs, int, bool)> whole_;
  Jit<Tensor(Input, Input)> lengthen_;
  Tensor no_tokens_, no_features_;
  Places no_places_;
  std::vector<Tensor> cache_;
};

}  // namespace frit::llm
