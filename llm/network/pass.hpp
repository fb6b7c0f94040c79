#pragma once

#include <frit/size.hpp>
#include <set>

#include "files/checkpoint.hpp"

namespace frit::llm {

struct Precision {
  DType operands = f32;  ///< of products and of attention
  DType cache = f32;
};

/// One run of a network over [sequences, tokens]: the layers that architectures are made of.
/// Values between layers are f32. Weights have GGUF's names, less ".weight" and ".bias".
class Pass {
 public:
  /// `starts` has the position of each sequence's first token, and `table` a row of pages for each.
  /// `cache` has each layer's keys and values as [pages, heads, tokens of a page, features].
  Pass(const Checkpoint& checkpoint, Precision precision, const Tensor& starts, const Size& tokens,
       Tensor table, std::vector<Tensor> cache);

  [[nodiscard]] const Config& config() const { return checkpoint_.config; }
  [[nodiscard]] const Tensor& positions() const { return positions_; }
  [[nodiscard]] bool has(const std::string& name) const;

  Tensor look_up(const std::string& name, std::int64_t rows, const Tensor& indices);
  Tensor linear(const std::string& name, const Tensor& x, std::int64_t outputs);
  Tensor rms_norm(const std::string& name, const Tensor& x);
  Tensor layer_norm(const std::string& name, const Tensor& x);
  /// The weights of all experts, as [experts, outputs, inputs], in the type of the operands.
  Tensor experts(const std::string& name, std::int64_t outputs, std::int64_t inputs);

  // These take [sequences, tokens, heads, features].
  Tensor rotate(std::int64_t layer, const Tensor& x);
  /// Adds the keys and values to the cache, and gives [sequences, tokens, heads * features].
  Tensor attend(std::int64_t layer, const Tensor& query, const Tensor& key, const Tensor& value);

  /// Refuses a model with a weight that no layer has taken, which would then go unheeded.
  void require_all_weights_used() const;

 private:
  Tensor weight(const std::string& name, const Shape& shape, DType dtype);
  Tensor cached(const Tensor& pool, const Tensor& added);

  const Checkpoint& checkpoint_;
  Precision precision_;
  Tensor positions_, table_;
  std::vector<Tensor> cache_;
  std::map<const Rotation*, std::pair<Tensor, Tensor>> turns_;  ///< cosines and sines
  std::map<std::int64_t, Tensor> masks_;                        ///< by window
  Tensor slots_;
  std::set<std::string> used_;
};

/// Cuts the last axis into heads.
Tensor in_heads(const Tensor& x, std::int64_t head_size);
Tensor silu(const Tensor& x);

}  // namespace frit::llm
