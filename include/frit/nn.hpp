#pragma once

#include <frit/nn_ops.hpp>

/// Layers that own their weights, losses and optimisers. Names, layouts and first values are
/// PyTorch's, so its checkpoints load.
namespace frit::nn {

/// The tensors of a network, by name. Copies refer to the same ones.
class Parameters {
 public:
  /// The seed gives the layers their first values.
  explicit Parameters(const Device& device = {}, std::uint64_t seed = 0, DType dtype = f32);

  /// The part whose names start with `name` and a dot.
  Parameters operator[](const std::string& name) const;
  /// Keeps `initial`, evaluated and on the network's device. One that is not trainable is state.
  Tensor add(const std::string& name, const Tensor& initial, bool is_trainable = true) const;

  [[nodiscard]] std::vector<Tensor> trainable() const;
  /// With the state, for save_arrays.
  [[nodiscard]] NamedTensors all() const;
  /// Assigns to every tensor the one of its name. Refuses, and changes nothing, if one is missing,
  /// has another shape or is left over.
  void load(const NamedTensors& tensors) const;

  [[nodiscard]] const Device& device() const;
  [[nodiscard]] DType dtype() const;
  [[nodiscard]] std::uint64_t next_seed() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
  std::string prefix_;
};

class Linear {
 public:
  Linear(const Parameters& parameters, std::int64_t inputs, std::int64_t outputs, bool bias = true);
  Tensor operator()(const Tensor& x) const;

 private:
  Tensor weight_;
  std::optional<Tensor> bias_;
};

class Conv {
 public:
  Conv(const Parameters& parameters, std::int64_t inputs, std::int64_t outputs, const Shape& kernel,
       ConvOptions options = {}, bool bias = true);
  Tensor operator()(const Tensor& x) const;

 private:
  ConvOptions options_;
  Tensor weight_;
  std::optional<Tensor> bias_;
};

class LayerNorm {
 public:
  LayerNorm(const Parameters& parameters, std::int64_t size, double epsilon = 1e-5);
  Tensor operator()(const Tensor& x) const;

 private:
  Tensor weight_, bias_;
  double epsilon_;
};

/// Over all axes but the second. Training uses the batch's statistics and updates the running ones.
class BatchNorm {
 public:
  BatchNorm(const Parameters& parameters, std::int64_t channels, double epsilon = 1e-5,
            double momentum = 0.1);
  Tensor operator()(const Tensor& x, bool training) const;

 private:
  Tensor weight_, bias_, mean_, variance_;
  double epsilon_, momentum_;
};

class Embedding {
 public:
  Embedding(const Parameters& parameters, std::int64_t entries, std::int64_t size);
  Tensor operator()(const Tensor& indices) const;

 private:
  Tensor weight_;
};

/// Multi-head self-attention over [..., tokens, size].
class Attention {
 public:
  Attention(const Parameters& parameters, std::int64_t size, std::int64_t heads);
  Tensor operator()(const Tensor& x, const AttentionOptions& options = {}) const;

 private:
  std::int64_t heads_;
  Tensor weight_, bias_;
  Linear out_;
};

/// Draws anew at each call in training, also when that is replayed.
class Dropout {
 public:
  Dropout(const Parameters& parameters, double probability);
  Tensor operator()(const Tensor& x, bool training) const;

 private:
  Tensor seed_;
  double probability_;
};

/// The mean over the rows of `logits`, whose last axis has the classes. Rows with the label
/// `ignore_index` do not count, and any other label that is no class is an IndexError.
Tensor cross_entropy(const Tensor& logits, const Tensor& labels, std::int64_t ignore_index = -100);
Tensor mse_loss(const Tensor& x, const Tensor& target);

class Optimizer {
 public:
  virtual ~Optimizer() = default;
  /// Takes one gradient per parameter, in their order.
  void step(const std::vector<Tensor>& gradients) const;
  /// "learning_rate", which a schedule assigns to, and the moments. Saving them lets a run go on.
  [[nodiscard]] const Parameters& state() const { return state_; }

 protected:
  Optimizer(std::vector<Tensor> parameters, double learning_rate, int moments);
  /// The parameter's new value and then its moments', in f32 or f64. `steps` counts from 1.
  [[nodiscard]] virtual std::vector<Tensor> update(const Tensor& parameter, const Tensor& gradient,
                                                   const std::vector<Tensor>& moments,
                                                   const Tensor& rate,
                                                   const Tensor& steps) const = 0;

 private:
  std::vector<Tensor> parameters_;
  Parameters state_;
  Tensor rate_, steps_;
  std::vector<std::vector<Tensor>> moments_;
};

struct SGDOptions {
  double learning_rate = 1e-3;
  double momentum = 0;
  double weight_decay = 0;
};

class SGD final : public Optimizer {
 public:
  explicit SGD(std::vector<Tensor> parameters, const SGDOptions& options = {});

 private:
  [[nodiscard]] std::vector<Tensor> update(const Tensor& parameter, const Tensor& gradient,
                                           const std::vector<Tensor>& moments, const Tensor& rate,
                                           const Tensor& steps) const override;
  SGDOptions options_;
};

struct AdamWOptions {
  double learning_rate = 1e-3;
  double beta1 = 0.9, beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0.01;
};

class AdamW final : public Optimizer {
 public:
  explicit AdamW(std::vector<Tensor> parameters, const AdamWOptions& options = {});

 private:
  [[nodiscard]] std::vector<Tensor> update(const Tensor& parameter, const Tensor& gradient,
                                           const std::vector<Tensor>& moments, const Tensor& rate,
                                           const Tensor& steps) const override;
  AdamWOptions options_;
};

}  // namespace frit::nn
