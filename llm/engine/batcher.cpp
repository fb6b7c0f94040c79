#include "engine/batcher.hpp"

#include <algorithm>
#include <bit>
#include <frit/blob.hpp>
#include <frit/distributed.hpp>
#include <frit/interrupt.hpp>
#include <utility>

#include "refuse.hpp"

namespace frit::llm {
namespace {

constexpr std::int64_t usual_cache_tokens = 1 << 16;
/// Beyond this many tokens of finished sequences, the cache reuses their pages before it grows.
constexpr std::int64_t spare_tokens = 4096;

std::int64_t pages_for(std::int64_t tokens, std::int64_t page) { return (tokens - 1) / page + 1; }

Tensor row_of(const Tokens& tokens, std::int64_t first, std::int64_t size, const Device& device) {
  return tensor(tokens.data() + first, size, {1, size}, i32, device);
}

}  // namespace

Batcher::Batcher(Network& network, const Options& options)
    : network_(network),
      sampler_(network.device(), network.info().vocabulary, network.is_on_gpu()),
      pages_(network.page_tokens()),
      page_tokens_(network.page_tokens()),
      most_sequences_(options.sequences),
      share_choice_([](const Tensor& tokens) { return distributed::broadcast(tokens); },
                    {.open_axes = {{0, 0}}}) {
  const std::int64_t context = network.info().context;
  if (options.sequences < 1) refuse("a batch needs room for a sequence, not {}", options.sequences);
  if (options.cache_tokens != 0 && options.cache_tokens < context) {
    refuse("a cache of {} tokens cannot hold the context of {}; set a shorter context",
           options.cache_tokens, context);
  }
  const std::int64_t tokens =
      options.cache_tokens > 0 ? options.cache_tokens : std::max(context, usual_cache_tokens);
  most_pages_ = std::min(pages_for(tokens, page_tokens_), Network::most_pages);
  if (network.is_on_gpu()) side_stream_ = network.device().new_stream();
  pages_.grow(1);
}

void Batcher::add(std::shared_ptr<SequenceState> sequence) {
  waiting_.push_back(std::make_shared<Job>(Job{std::move(sequence)}));
}

Usage Batcher::usage() const {
  return {std::ssize(waiting_) + std::ssize(running_),
          (pages_.size() - pages_.free() - pages_.spare()) * page_tokens_,
          pages_.size() * page_tokens_};
}

void Batcher::retire() {
  const auto has_ended = [](const std::shared_ptr<Job>& job) {
    return job->sequence->has_ended.load();
  };
  std::erase_if(waiting_, has_ended);
  std::erase_if(running_, [&](const std::shared_ptr<Job>& job) {
    const bool ends = has_ended(job);
    if (ends) pages_.release(job->list);
    return ends;
  });
  if (running_.empty()) batch_.reset();
}

bool Batcher::reserve(PageList& list, std::int64_t tokens) {
  const std::int64_t needed = pages_for(tokens, page_tokens_) - std::ssize(list.pages);
  const std::int64_t lacking =
      needed - pages_.free() -
      std::max<std::int64_t>(pages_.spare() - spare_tokens / page_tokens_, 0);
  // Growing copies the cache, so it takes a share more than is needed.
  constexpr std::int64_t share = 8;
  for (const std::int64_t more : {std::max(lacking, pages_.size() / share), lacking}) {
    const std::int64_t wanted = std::min(pages_.size() + more, most_pages_);
    if (lacking <= 0 || wanted == pages_.size()) break;
    try {
      network_.grow(wanted);
      pages_.grow(wanted);
      break;
    } catch (const OutOfMemory&) {
      continue;
    }
  }
  if (needed > pages_.free() + pages_.spare()) return false;
  for (std::int64_t page = 0; page < needed; ++page) pages_.append(list);
  return true;
}

bool Batcher::make_room(const std::shared_ptr<Job>& job, std::int64_t tokens) {
  while (!reserve(job->list, tokens)) {
    if (running_.size() == 1)
      throw OutOfMemory(fmt::format("out of memory: the cache cannot grow to {} tokens", tokens));
    const std::shared_ptr<Job> last = running_.back();
    running_.pop_back();
    pages_.release(last->list);
    last->cached = 0;
    waiting_.push_front(last);
    batch_.reset();
    if (last == job) return false;
  }
  return true;
}

/// One prompt is read at a time, so the next can share its pages.
void Batcher::admit() {
  if (waiting_.empty() || std::ssize(running_) >= most_sequences_ ||
      std::ranges::any_of(running_, [](const auto& job) { return job->unread() > 1; }))
    return;
  const std::shared_ptr<Job> job = waiting_.front();
  SequenceState& sequence = *job->sequence;
  const std::int64_t length = std::ssize(sequence.tokens);
  // The last token is always read, for its logits.
  pages_.find(job->list, std::span(sequence.tokens).first(length - 1));
  if (!reserve(job->list, length) && !running_.empty()) return pages_.release(job->list);
  job->cached = job->list.published * page_tokens_;
  if (length == sequence.prompt) sequence.reused = job->cached;
  waiting_.pop_front();
  running_.push_back(job);
}

Places Batcher::places_of(const Jobs& jobs) const {
  std::size_t longest = 1;
  for (const auto& job : jobs) longest = std::max(longest, job->list.pages.size());
  // A GPU's launches change with the width, so it changes seldom.
  const std::size_t width = network_.is_on_gpu() ? std::bit_ceil(longest) : longest;
  std::vector<std::int32_t> starts;
  std::vector<std::uint16_t> table;
  for (const auto& job : jobs) {
    starts.push_back(static_cast<std::int32_t>(job->cached));
    table.insert(table.end(), job->list.pages.begin(), job->list.pages.end());
    table.resize(starts.size() * width);
  }
  return {tensor(starts, network_.device()),
          tensor(table, {std::ssize(jobs), static_cast<std::int64_t>(width)}, network_.device())};
}

Sampler::State Batcher::sampling_of(const Jobs& jobs) const {
  std::vector<Sampler::Row> rows;
  for (const auto& job : jobs)
    rows.push_back({job->sequence->sampling, job->sequence->tokens, job->sequence->prompt});
  return sampler_.start(rows);
}

/// The ranks of a split model follow the first, whose seeds and rounding they may not share.
Tensor Batcher::choose(const Tensor& logits, const Places& places, const Sampler::State& sampling) {
  const Tensor tokens = sampler_.sample(logits, places.starts, sampling);
  return network_.is_split() ? share_choice_(tokens) : tokens;
}

void Batcher::deliver(const Jobs& jobs, const Tokens& tokens) {
  for (std::size_t row = 0; row < jobs.size(); ++row) {
    Job& job = *jobs[row];
    SequenceState& sequence = *job.sequence;
    if (sequence.has_ended) continue;
    if (tokens[row] == Sampler::no_token) {
      sequence.fail(std::make_exception_ptr(Error(fmt::format(
          "the model's logits are not finite: its weights are damaged, or its values pass the "
          "range of {}",
          name_of(network_.info().precision)))));
      continue;
    }
    job.cached = std::ssize(sequence.tokens);
    pages_.publish(job.list, sequence.tokens);
    sequence.add(tokens[row]);
  }
}

void Batcher::read_prompt(const std::shared_ptr<Job>& job) {
  const Tokens& tokens = job->sequence->tokens;
  if (!make_room(job, std::ssize(tokens))) return;
  const std::int64_t size = std::min(job->unread(), network_.chunk_tokens());
  const bool is_last = size == job->unread();
  // Uploads wait for the device, so they all come first.
  const Sampler::State sampling = is_last ? sampling_of({job}) : Sampler::State();
  Places places = places_of({job});
  const Tensor logits = network_.run(row_of(tokens, job->cached, size, network_.device()), places);
  if (is_last) return deliver({job}, choose(logits, places, sampling).to_vector<Token>());
  job->cached += size;
  pages_.publish(job->list, std::span(tokens).first(job->cached));
}

void Batcher::gather_batch() {
  Jobs jobs;
  bool has_new_pages = false;
  // Making room may take jobs off the end.
  for (std::size_t i = 0; i < running_.size(); ++i) {
    const std::shared_ptr<Job> job = running_[i];
    if (job->unread() != 1 || job->sequence->has_ended) continue;
    const std::size_t pages = job->list.pages.size();
    if (make_room(job, job->cached + 1)) jobs.push_back(job);
    has_new_pages = has_new_pages || job->list.pages.size() != pages;
  }
  if (jobs.empty()) return batch_.reset();
  if (batch_ && batch_->jobs == jobs) {
    if (has_new_pages) batch_->places = places_of(jobs);
    return;
  }
  Tokens last;
  for (const auto& job : jobs) last.push_back(job->sequence->tokens.back());
  batch_ = {jobs, places_of(jobs), sampling_of(jobs),
            tensor(last, {std::ssize(last), 1}, network_.device())};
}

/// Whether the next step will most likely take the same jobs and pages.
bool Batcher::can_run_ahead() const {
  const auto goes_on = [&](const std::shared_ptr<Job>& job) {
    return job->cached + 2 < job->sequence->longest &&
           job->cached + 2 <= std::ssize(job->list.pages) * page_tokens_;
  };
  return batch_ && batch_->jobs == running_ && std::ranges::all_of(running_, goes_on);
}

/// A GPU starts on the next token before the host has read this one, so that it never idles.
void Batcher::decode() {
  if (!batch_ || !batch_->is_ahead) gather_batch();
  if (!batch_) return;
  Batch& batch = *batch_;
  const auto launch = [&] {
    const Tensor logits = network_.run(batch.tokens, batch.places);
    batch.tokens = choose(logits, batch.places, batch.sampling);
  };
  if (!std::exchange(batch.is_ahead, false)) launch();
  const Tensor chosen = batch.tokens;
  Tensor tokens = chosen;
  if (side_stream_ && can_run_ahead()) {
    const void* place = chosen.data();
    tokens =
        from_blob(place, chosen.shape(), i32, *side_stream_, {.ready = Event(network_.device())});
    launch();
    batch.is_ahead = true;
  }
  deliver(batch.jobs, tokens.to_vector<Token>());
}

void Batcher::step() {
  // A step serves all sequences, so the caller who happens to run it cannot break it off.
  const InterruptCheck never([] {});
  retire();
  try {
    admit();
    if (!running_.empty() && running_.back()->unread() > 1) {
      read_prompt(Jobs::value_type(running_.back()));
      // Alone, a sequence hands over its first token before it starts on the second.
      if (running_.size() == 1) return retire();
    }
    decode();
  } catch (const std::exception&) {
    for (const auto& job : running_) job->sequence->fail(std::current_exception());
  }
  retire();
}

Tensor Batcher::logits(const Tokens& tokens, std::int64_t chunk) {
  const auto job = std::make_shared<Job>();
  if (!reserve(job->list, std::ssize(tokens)))
    throw OutOfMemory(fmt::format("the cache has no room for {} more tokens", tokens.size()));
  std::vector<Tensor> parts;
  try {
    Places places = places_of({job});
    for (std::int64_t first = 0; first < std::ssize(tokens); first += chunk) {
      poll_interrupt();
      const std::int64_t size = std::min(chunk, std::ssize(tokens) - first);
      parts.push_back(
          network_.run(row_of(tokens, first, size, network_.device()), places, chunk > 1));
    }
  } catch (...) {
    pages_.release(job->list);
    throw;
  }
  pages_.release(job->list);
  if (chunk == 1) return concatenate(parts);
  return squeeze(concatenate(parts, 1), 0);
}

}  // namespace frit::llm
