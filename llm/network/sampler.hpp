#pragma once

#include <frit/jit.hpp>
#include <frit/llm.hpp>

namespace frit::llm {

/// Chooses the next token of each sequence from its logits, on the device.
class Sampler {
 public:
  /// What stands for the token of logits that are not numbers.
  static constexpr Token no_token = -1;

  struct Row {
    const Sampling& sampling;  ///< with a seed
    const Tokens& tokens;
    std::int64_t prompt = 0;  ///< how many of those were given
  };
  /// The settings of a batch, and what its sequences have generated.
  struct State {
    Tensor settings, seeds, counts;
    int steps = 0;  ///< a bit for each that any row needs
  };

  Sampler(Device device, std::int64_t vocabulary, bool is_on_gpu);

  [[nodiscard]] State start(const std::vector<Row>& rows) const;
  /// Gives i32 [sequences, 1]. A draw depends on the seed and on `lengths`, and not on the batch.
  Tensor sample(const Tensor& logits, const Tensor& lengths, const State& state) const;

 private:
  Device device_;
  std::int64_t vocabulary_;
  Jit<Tensor(const Tensor&, const Tensor&, const Tensor&, const Tensor&, const Tensor&, int)>
      sample_;
};

/// Refuses a setting that is out of range.
void check_sampling(const Sampling& sampling);

}  // namespace frit::llm
