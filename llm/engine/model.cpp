#include <condition_variable>
#include <frit/distributed.hpp>
#include <frit/interrupt.hpp>
#include <frit/llm.hpp>
#include <utility>

#include "engine/batcher.hpp"
#include "engine/unison.hpp"
#include "files/share.hpp"
#include "refuse.hpp"

namespace frit::llm {
namespace {

Checkpoint own_checkpoint(const std::string& path, const Options& options) {
  if (!options.split || distributed::size() == 1)
    return read_checkpoint(path, options.device, options.mapped);
  // A share is a copy, so the file is mapped only until that is made.
  Checkpoint whole = read_checkpoint(path, options.device, true);
  try {
    return share_of(std::move(whole), distributed::rank(), distributed::size());
  } catch (const InputError& error) {
    refuse("cannot load '{}': {}", path, error.what());
  }
}

}  // namespace

/// The state of a Model. Whichever thread needs a step runs it, for all.
class Engine {
 public:
  Engine(const std::string& path, const Options& options)
      : Engine(own_checkpoint(path, options), path, options) {}

  /// Waits for its turn at the batcher, unless `is_done` becomes true first.
  template <class IsDone, class Work>
  void take_turn(const IsDone& is_done, const Work& work) {
    std::unique_lock lock(mutex_);
    turn_ended_.wait(lock, [&] { return is_done() || !is_busy_; });
    if (is_done()) return;
    is_busy_ = true;
    for (auto& sequence : std::exchange(arrivals_, {})) batcher_.add(std::move(sequence));
    usage_ = batcher_.usage();
    lock.unlock();
    std::exception_ptr error;
    try {
      work(batcher_);
    } catch (...) {
      error = std::current_exception();
    }
    lock.lock();
    is_busy_ = false;
    usage_ = batcher_.usage();
    turn_ended_.notify_all();
    if (error) std::rethrow_exception(error);
  }

  void add(std::shared_ptr<SequenceState> sequence) {
    const std::scoped_lock lock(mutex_);
    arrivals_.push_back(std::move(sequence));
  }

  Usage usage() {
    const std::scoped_lock lock(mutex_);
    Usage usage = usage_;
    usage.sequences += std::ssize(arrivals_);
    return usage;
  }

  /// `room` is how many more must fit in the context.
  void check_tokens(const Tokens& tokens, std::int64_t room) const {
    const Info& info = network.info();
    if (network.is_split()) require_same_tokens(tokens);
    if (tokens.empty()) refuse("the prompt has no tokens");
    if (std::ssize(tokens) + room > info.context) {
      refuse("the prompt has {} tokens, which {} the context of {}", tokens.size(),
             std::ssize(tokens) > info.context ? "exceeds" : "leaves no room in", info.context);
    }
    for (const Token token : tokens) {
      if (token < 0 || token >= info.vocabulary)
        refuse("the token {} is outside the model's vocabulary of {}", token, info.vocabulary);
    }
  }

  std::optional<Tokenizer> tokenizer;
  Network network;

 private:
  Engine(const Checkpoint& checkpoint, const std::string& path, const Options& options)
      : Engine(checkpoint, options.text ? std::optional(Tokenizer(path)) : std::nullopt, path,
               options) {}
  Engine(const Checkpoint& checkpoint, std::optional<Tokenizer> text, const std::string& path,
         const Options& options) try
      : tokenizer(std::move(text)), network(checkpoint, options), batcher_(network, options) {
    // This compiles the network, which shows whether the weights fit it.
    batcher_.logits({0}, 1);
    usage_ = batcher_.usage();
  } catch (const InputError& error) {
    refuse("cannot load '{}': {}", path, error.what());
  }

  Batcher batcher_;
  std::mutex mutex_;  ///< guards the rest
  std::condition_variable turn_ended_;
  bool is_busy_ = false;
  std::vector<std::shared_ptr<SequenceState>> arrivals_;
  Usage usage_;
};

Sequence::Sequence(std::shared_ptr<Engine> engine, std::shared_ptr<SequenceState> state)
    : engine_(std::move(engine)) {
  SequenceState* shared = state.get();
  state_ = {shared, [kept = std::move(state)](SequenceState* /*shared*/) { kept->cancel(); }};
}

Completion Sequence::take() { return state_->take(); }

Completion Sequence::next() {
  const auto has_news = [&] { return state_->has_news(); };
  while (!has_news()) {
    poll_interrupt();
    engine_->take_turn(has_news, [](Batcher& batcher) { batcher.step(); });
  }
  return take();
}

void Sequence::cancel() { state_->cancel(); }

std::int64_t Sequence::reused_tokens() const { return state_->reused; }

Model::Model(const std::string& path, const Options& options)
    : engine_(std::make_shared<Engine>(path, options)) {}

Completion Model::generate(std::string_view prompt, const Sampling& sampling) const {
  Sequence sequence = start(tokenizer().encode(prompt), sampling);
  Completion whole;
  while (whole.finish == Finish::none) {
    const Completion part = sequence.next();
    whole.text += part.text;
    whole.tokens.insert(whole.tokens.end(), part.tokens.begin(), part.tokens.end());
    whole.finish = part.finish;
  }
  return whole;
}

Sequence Model::start(Tokens prompt, const Sampling& sampling) const {
  check_sampling(sampling);
  engine_->check_tokens(prompt, 1);
  const std::optional<Tokenizer>& text = engine_->tokenizer;
  const auto state = std::make_shared<SequenceState>(std::move(prompt), sampling,
                                                     text ? &*text : nullptr, info().context);
  engine_->add(state);
  return {engine_, state};
}

bool Model::step() const {
  engine_->take_turn([] { return false; }, [](Batcher& batcher) { batcher.step(); });
  return usage().sequences > 0;
}

Tensor Model::logits(const Tokens& tokens, std::int64_t chunk) const {
  engine_->check_tokens(tokens, 0);
  if (chunk < 0) refuse("the chunk must not be negative, but is {}", chunk);
  const std::int64_t most = engine_->network.chunk_tokens();
  Tensor result;
  engine_->take_turn([] { return false; },
                     [&](Batcher& batcher) {
                       result = batcher.logits(tokens, chunk > 0 ? std::min(chunk, most) : most);
                     });
  return result;
}

const Tokenizer& Model::tokenizer() const {
  const std::optional<Tokenizer>& text = engine_->tokenizer;
  if (!text) refuse("the model was loaded without its text, so it has no tokenizer");
  return *text;
}

const Info& Model::info() const { return engine_->network.info(); }

Usage Model::usage() const { return engine_->usage(); }

}  // namespace frit::llm
