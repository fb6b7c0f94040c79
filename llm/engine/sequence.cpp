#include "engine/sequence.hpp"

#include <algorithm>
#include <random>
#include <utility>

#include "refuse.hpp"

namespace frit::llm {

SequenceState::SequenceState(Tokens prompt_tokens, Sampling settings, const Tokenizer* tokenizer,
                             std::int64_t context)
    : sampling(std::move(settings)),
      tokens(std::move(prompt_tokens)),
      prompt(std::ssize(tokens)),
      longest(prompt + std::min(sampling.tokens.value_or(context), context - prompt)) {
  if (!sampling.seed) {
    std::random_device entropy;
    sampling.seed = std::uniform_int_distribution<std::uint64_t>()(entropy);
  }
  if (tokenizer == nullptr) {
    if (!sampling.stop.empty()) refuse("stop strings need a model that was loaded with its text");
    return;
  }
  stream_.emplace(*tokenizer, tokens);
  if (!sampling.ignore_end) stop_tokens_ = tokenizer->stop_tokens();
}

bool SequenceState::release_text(bool is_last) {
  std::size_t met = std::string::npos, safe = held_.size();
  for (const std::string_view stop : sampling.stop) {
    met = std::min(met, held_.find(stop));
    for (std::size_t start = held_.size() - std::min(held_.size(), stop.size());
         start < safe && !is_last; ++start) {
      if (stop.starts_with(std::string_view(held_).substr(start))) safe = start;
    }
  }
  const bool stops = met != std::string::npos;
  news_.text += held_.substr(0, stops ? met : safe);
  held_.erase(0, safe);
  return stops;
}

void SequenceState::add(Token token) {
  tokens.push_back(token);
  const bool is_end = std::ranges::count(stop_tokens_, token) > 0;
  const bool is_last = is_end || std::ssize(tokens) == longest;
  if (stream_ && !is_end) held_ += stream_->add(token);
  if (stream_ && is_last) held_ += stream_->finish();
  const std::scoped_lock lock(mutex_);
  if (has_ended) return;
  news_.tokens.push_back(token);
  const bool stops = release_text(is_last) || is_end;
  news_.finish = stops ? Finish::stop : is_last ? Finish::length : Finish::none;
  has_ended = stops || is_last;
}

void SequenceState::fail(std::exception_ptr error) {
  const std::scoped_lock lock(mutex_);
  if (!has_ended.exchange(true)) error_ = std::move(error);
}

void SequenceState::cancel() {
  const std::scoped_lock lock(mutex_);
  if (!has_ended.exchange(true)) news_.finish = Finish::stop;
}

bool SequenceState::has_news() {
  const std::scoped_lock lock(mutex_);
  return has_ended || !news_.tokens.empty();
}

Completion SequenceState::take() {
  const std::scoped_lock lock(mutex_);
  if (error_ && news_.tokens.empty()) std::rethrow_exception(error_);
  return std::exchange(news_, {.finish = news_.finish});
}

}  // namespace frit::llm
