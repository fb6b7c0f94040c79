#pragma once

#include <deque>

#include "engine/pages.hpp"
#include "engine/sequence.hpp"
#include "network/network.hpp"
#include "network/sampler.hpp"

namespace frit::llm {

/// Decides which sequences run, and gives them pages. One thread at a time may use it.
class Batcher {
 public:
  Batcher(Network& network, const Options& options);

  void add(std::shared_ptr<SequenceState> sequence);
  void step();
  Tensor logits(const Tokens& tokens, std::int64_t chunk);
  [[nodiscard]] Usage usage() const;

 private:
  struct Job {
    std::shared_ptr<SequenceState> sequence;
    PageList list;
    std::int64_t cached = 0;  ///< the tokens whose keys and values are in its pages

    [[nodiscard]] std::int64_t unread() const { return std::ssize(sequence->tokens) - cached; }
  };
  using Jobs = std::vector<std::shared_ptr<Job>>;
  /// What stays on the device from one token to the next, while the same jobs go on.
  struct Batch {
    Jobs jobs;
    Places places;
    Sampler::State sampling;
    Tensor tokens;
    bool is_ahead = false;  ///< `tokens` are being computed, and no job has them yet
  };

  void retire();
  void admit();
  /// Gives a list pages for so many tokens, if the cache has room or can get it.
  bool reserve(PageList& list, std::int64_t tokens);
  /// The same, at the cost of later jobs, which start again when there is room.
  bool make_room(const std::shared_ptr<Job>& job, std::int64_t tokens);
  [[nodiscard]] Places places_of(const Jobs& jobs) const;
  [[nodiscard]] Sampler::State sampling_of(const Jobs& jobs) const;
  void read_prompt(const std::shared_ptr<Job>& job);
  void gather_batch();
  [[nodiscard]] bool can_run_ahead() const;
  void decode();
  Tensor choose(const Tensor& logits, const Places& places, const Sampler::State& sampling);
  void deliver(const Jobs& jobs, const Tokens& tokens);

  Network& network_;
  Sampler sampler_;
  std::optional<Device> side_stream_;
  Pages pages_;
  std::int64_t page_tokens_, most_pages_, most_sequences_;
  std::deque<std::shared_ptr<Job>> waiting_;
  Jobs running_;  ///< the oldest first
  std::optional<Batch> batch_;
  Jit<Tensor(const Tensor&)> share_choice_;
};

}  // namespace frit::llm
