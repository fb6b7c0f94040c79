#pragma once

#include <frit/size.hpp>
#include <set>

#include "files/checkpoint.hpp"

namespace frit::llm {

/// By GGUF's names, less the "blk.N." of a layer.
using Weights = std::map<std::string, Weight>;

/// One run of a part of a network, with the layers that have weights. Values between those are f32.
/// Their names leave out ".weight" and ".bias".
class Pass {
 public:
  /// `operands` is the type of those of products. `prefix` completes a name in a message.
  Pass(const Config& config, DType operands, Weights weights, std::string prefix = "")
      : config_(config),
        operands_(operands),
        weights_(std::move(weights)),
        prefix_(std::move(prefix)) {}

  [[nodiscard]] const Config& config() const { return config_; }
  [[nodiscard]] DType operands() const { return operands_; }
  [[nodiscard]] bool has(const std::string& name) const {
    return weights_.contains(name + ".weight");
  }

  [[nodiscard]] bool is_quantised(const std::string& name) const {
    return has(name) && !weights_.at(name + ".weight").encoding.empty();
  }
  /// For a value that a kernel of its own reads, and so is worth storing in few bits.
  [[nodiscard]] Tensor narrowed(const Tensor& x) const { return astype(x, operands_); }
  /// This name is a whole one.
  Tensor weight(const std::string& name, const Shape& shape, DType dtype);
  Tensor look_up(const std::string& name, std::int64_t rows, const Tensor& indices);
  Tensor linear(const std::string& name, const Tensor& x, std::int64_t outputs);
  /// A linear layer back to the model's width. Each rank has a share of its inputs.
  Tensor joining_linear(const std::string& name, const Tensor& x);
  /// `x` with zeros for the weight's margins.
  [[nodiscard]] Tensor with_margins(const std::string& name, const Tensor& x) const;
  /// The sum of the ranks' shares, if the model is split.
  [[nodiscard]] Tensor joined(const Tensor& x) const;
  Tensor rms_norm(const std::string& name, const Tensor& x);
  Tensor layer_norm(const std::string& name, const Tensor& x);

  /// Refuses a model with a weight that no layer has taken, which would then go unheeded.
  void require_all_weights_used() const;

 private:
  Tensor product(const std::string& name, const Tensor& x, std::int64_t outputs);
  Tensor with_bias(const std::string& name, const Tensor& y);

  const Config& config_;
  DType operands_;
  Weights weights_;
  std::string prefix_;
  std::set<std::string> used_;
};

/// With zeros at both ends of the last axis.
Tensor padded_features(const Tensor& x, std::int64_t before, std::int64_t after);
Tensor silu(const Tensor& x);

}  // namespace frit::llm
