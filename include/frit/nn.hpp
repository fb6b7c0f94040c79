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
  /// Takes the tensors of this part out of `trainable`.
  void freeze() const;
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

class ConvTranspose {
 public:
  /// `output_padding` adds to the end of each spatial axis, as in PyTorch.
  ConvTranspose(const Parameters& parameters, std::int64_t inputs, std::int64_t outputs,
                const Shape& kernel, ConvOptions options = {}, bool bias = true,
                Shape output_padding = {});
  Tensor operator()(const Tensor& x) const;

 private:
  ConvOptions options_;
  Shape before_, after_;  ///< what to pad the whole result with, which is mostly negative
  Tensor weight_;
  std::optional<Tensor> bias_;
};

/// A low-rank adapter: what to add to the result of a frozen linear layer. It starts as zero.
class LoRA {
 public:
  /// The result is scaled by alpha / rank, where alpha is by default the rank.
  LoRA(const Parameters& parameters, std::int64_t inputs, std::int64_t outputs, std::int64_t rank,
       std::optional<double> alpha = {});
  Tensor operator()(const Tensor& x) const;
  /// What to add to that layer's weight, [outputs, inputs], for the same effect.
  [[nodiscard]] Tensor delta() const;

 private:
  Tensor down_, up_;
  double scale_;
};

class RMSNorm {
 public:
  RMSNorm(const Parameters& parameters, std::int64_t size, double epsilon = 1e-6);
  Tensor operator()(const Tensor& x) const;

 private:
  Tensor weight_;
  double epsilon_;
};

/// Over each group of adjacent channels, which are the second axis, and all later axes.
class GroupNorm {
 public:
  GroupNorm(const Parameters& parameters, std::int64_t groups, std::int64_t channels,
            double epsilon = 1e-5);
  Tensor operator()(const Tensor& x) const;

 private:
  Tensor weight_, bias_;
  std::int64_t groups_;
  double epsilon_;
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

struct RecurrentOptions {
  std::int64_t layers = 1;
  bool bidirectional = false;
  bool bias = true;
};

struct RecurrentResult {
  Tensor outputs;  ///< [batch, steps, directions * hidden]
  /// The hidden state, and for an LSTM then the cell: each [layers * directions, batch, hidden].
  std::vector<Tensor> state;
};

/// The base of LSTM and GRU.
class Recurrent {
 public:
  /// `x` is [batch, steps, inputs], and the state starts as zeros unless it is given. With
  /// `lengths`, the later steps of each sequence are padding, which is not read and gives zeros.
  RecurrentResult operator()(const Tensor& x, const std::vector<Tensor>& state = {},
                             const std::optional<Tensor>& lengths = {}) const;

 protected:
  enum class Cell : std::uint8_t { lstm, gru };
  Recurrent(Cell cell, const Parameters& parameters, std::int64_t inputs, std::int64_t hidden,
            const RecurrentOptions& options);

 private:
  struct Weights {
    Tensor input, hidden;
    std::optional<Tensor> input_bias, hidden_bias;
  };
  [[nodiscard]] RecurrentResult run(const Weights& weights, const Tensor& rows,
                                    const std::vector<Tensor>& state,
                                    const std::optional<Tensor>& counts, bool reverse) const;

  Cell cell_;
  std::int64_t inputs_, hidden_, directions_;
  std::vector<Weights> weights_;  ///< by layer, and then by direction
};

class LSTM final : public Recurrent {
 public:
  LSTM(const Parameters& parameters, std::int64_t inputs, std::int64_t hidden,
       const RecurrentOptions& options = {})
      : Recurrent(Cell::lstm, parameters, inputs, hidden, options) {}
};

class GRU final : public Recurrent {
 public:
  GRU(const Parameters& parameters, std::int64_t inputs, std::int64_t hidden,
      const RecurrentOptions& options = {})
      : Recurrent(Cell::gru, parameters, inputs, hidden, options) {}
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
/// `label_smoothing` is the share of each label that is spread over all classes.
Tensor cross_entropy(const Tensor& logits, const Tensor& labels, std::int64_t ignore_index = -100,
                     double label_smoothing = 0);
/// The mean over all elements. The first takes probabilities, whose logarithms count as -100 at the
/// least.
Tensor binary_cross_entropy(const Tensor& probabilities, const Tensor& target);
Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target);
/// The Kullback-Leibler divergence from the probabilities `target`: its mean over the rows, whose
/// last axis has the classes.
Tensor kl_div(const Tensor& log_probabilities, const Tensor& target);
Tensor mse_loss(const Tensor& x, const Tensor& target);

class Optimizer {
 public:
  virtual ~Optimizer() = default;
  /// Takes one gradient per parameter, in their order. Nothing changes if the bool scalar `applies`
  /// is false.
  void step(const std::vector<Tensor>& gradients, const std::optional<Tensor>& applies = {}) const;
  /// Assigning to it traces nothing again.
  [[nodiscard]] const Tensor& learning_rate() const { return rate_; }
  /// How many steps it has made, as an i64 scalar.
  [[nodiscard]] const Tensor& steps() const { return steps_; }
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

struct Clipped {
  std::vector<Tensor> gradients;
  Tensor norm;  ///< of them all, before clipping
};
/// Scales all gradients by one factor, so that their joint Euclidean norm is at most `most`.
Clipped clip_grad_norm(const std::vector<Tensor>& gradients, double most);

/// Sums gradients over several batches, in f32 or f64.
class Accumulator {
 public:
  explicit Accumulator(const std::vector<Tensor>& parameters);
  void add(const std::vector<Tensor>& gradients) const;
  /// The mean of what was added since the last call, or zeros.
  [[nodiscard]] std::vector<Tensor> take() const;
  [[nodiscard]] const Parameters& state() const { return state_; }

 private:
  Parameters state_;
  Tensor count_;
  std::vector<Tensor> sums_;
};

/// A learning rate that rises in a line from 0 to `peak`, and then falls to `last`.
struct Schedule {
  double peak = 1e-3;
  std::int64_t warmup = 0, total = 1;  ///< in steps; the total includes the others
  double last = 0;
};
/// The rate after so many steps, as from Optimizer::steps.
Tensor cosine_schedule(const Tensor& steps, const Schedule& schedule);
Tensor linear_schedule(const Tensor& steps, const Schedule& schedule);

/// Keeps the gradients of f16 from underflowing. The scale halves at each overflow, and doubles
/// after `patience` steps without one.
class LossScaler {
 public:
  explicit LossScaler(const Device& device = {}, double scale = 65536,
                      std::int64_t patience = 2000);
  /// The loss to differentiate.
  [[nodiscard]] Tensor scaled(const Tensor& loss) const;

  struct Unscaled {
    std::vector<Tensor> gradients;
    Tensor finite;  ///< whether they all are, for Optimizer::step
  };
  /// The gradients of the plain loss, in f32 or f64. It also updates the scale.
  [[nodiscard]] Unscaled unscale(const std::vector<Tensor>& gradients) const;
  [[nodiscard]] const Parameters& state() const { return state_; }

 private:
  Parameters state_;
  Tensor scale_, calm_steps_;
  std::int64_t patience_;
};

}  // namespace frit::nn
