#pragma once

#include <atomic>
#include <exception>
#include <frit/llm.hpp>
#include <mutex>

namespace frit::llm {

/// What a sequence has generated and its owner has yet to take, and the rules by which it ends.
struct SequenceState {
  /// `tokenizer` may be null.
  SequenceState(Tokens prompt_tokens, Sampling settings, const Tokenizer* tokenizer,
                std::int64_t context);

  void add(Token token);
  void fail(std::exception_ptr error);
  void cancel();
  [[nodiscard]] bool has_news();
  Completion take();

  Sampling sampling;
  Tokens tokens;  ///< only the thread that runs the model uses these
  std::int64_t prompt;
  std::int64_t longest;  ///< at this many tokens it ends
  std::atomic<bool> has_ended = false;
  std::atomic<std::int64_t> reused = 0;

 private:
  /// Passes on the text that can no longer be a part of a stop string. Returns whether it met one.
  bool release_text(bool is_last);

  std::optional<TextStream> stream_;
  Tokens stop_tokens_;
  std::string held_;
  std::mutex mutex_;  ///< guards the rest
  Completion news_;
  std::exception_ptr error_;
};

}  // namespace frit::llm
