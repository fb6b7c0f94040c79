#include "backends/adreno/queue.hpp"

#include <algorithm>

#include "support/error.hpp"

namespace frit::device::adreno {
namespace {

using std::uint32_t;
using std::uint64_t;

// The queue's own memory, in words. It starts with a border colour of zeros.
constexpr std::size_t scratch_word = a6xx::border_bytes / sizeof(uint32_t);
constexpr std::size_t opening_word = 64, closing_word = 192, first_slot_word = 256, slot_words = 16;

CommandList place(const Buffer& memory, std::size_t begin, std::size_t room,
                  const Packets& packets) {
  FRIT_ASSERT(packets.size() <= room);
  std::ranges::copy(packets.words(), memory.host<uint32_t>() + begin);
  return {&memory, begin, begin + packets.size()};
}

}  // namespace

Queue::Queue() : memory_((first_slot_word + slot_count * slot_words) * sizeof(uint32_t)) {
  std::fill_n(memory_.host<uint32_t>(), scratch_word, 0);
  packets_.open(memory_.address());
  opening_ = place(memory_, opening_word, closing_word - opening_word, packets_);
  packets_.clear();
  packets_.close(scratch());
  closing_ = place(memory_, closing_word, first_slot_word - closing_word, packets_);
}

Queue::~Queue() {
  try {
    context_->wait(context_->submitted());
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    // The kernel has dropped the context, so the GPU is done with the memory.
  }
}

uint64_t Queue::scratch() const { return memory_.address() + scratch_word * sizeof(uint32_t); }

uint64_t Queue::submit(std::span<const CommandList> lists) {
  const std::lock_guard lock(submitting_);
  return submit_locked(lists, nullptr);
}

uint64_t Queue::submit_slot() {
  uint64_t& last_use = slot_uses_[next_slot_];
  if (!has_ended(last_use)) context_->wait(last_use);
  const CommandList list =
      place(memory_, first_slot_word + next_slot_ * slot_words, slot_words, packets_);
  next_slot_ = (next_slot_ + 1) % slot_count;
  return last_use = submit_locked({&list, 1}, nullptr);
}

uint64_t Queue::submit_locked(std::span<const CommandList> lists, const abi::Timestamp* after) {
  commands_.clear();
  std::string text;
  const auto add = [&](const CommandList& list) {
    const Words words(list.buffer->host<uint32_t>() + list.begin, list.end - list.begin);
    if (words.empty()) return;
    commands_.push_back({.address = list.buffer->address() + list.begin * sizeof(uint32_t),
                         .bytes = words.size_bytes()});
    if (watcher_) text += describe(words);
  };
  add(opening_);
  std::ranges::for_each(lists, add);
  add(closing_);
  if (watcher_) watcher_(text);
  return context_->submit(commands_, after);
}

void Queue::wait(uint64_t submission) {
  context_->wait(submission);
  check_dependencies(submission);
  collect();
}

void Queue::wait_for(Queue& other, uint64_t submission) {
  if (&other == this) return;
  other.context_->throw_any_failure();
  const abi::Timestamp point = other.context_->timestamp_of(submission);
  const std::lock_guard lock(submitting_);
  const uint64_t waiter = submit_locked({}, &point);
  // What the other queue waited for in turn counts too.
  const std::scoped_lock both(mutex_, other.mutex_);
  const auto note = [&](const std::shared_ptr<Context>& context, uint64_t awaited) {
    if (context == context_) return;
    const auto same = std::ranges::find(dependencies_, context, &Dependency::context);
    if (same == dependencies_.end()) return dependencies_.push_back({context, awaited, waiter});
    same->awaited = std::max(same->awaited, awaited);
  };
  note(other.context_, submission);
  for (const Dependency& further : other.dependencies_) {
    if (further.waiter <= submission) note(further.context, further.awaited);
  }
}

/// The kernel lets a submission go on when the one that it waits for has failed. An entry that
/// throws stays, so every later wait throws too.
void Queue::check_dependencies(uint64_t submission) {
  std::unique_lock lock(mutex_);
  while (!dependencies_.empty() && dependencies_.front().waiter <= submission) {
    const Dependency first = dependencies_.front();
    lock.unlock();
    first.context->wait(first.awaited);
    lock.lock();
    std::erase_if(dependencies_, [&](const Dependency& entry) {
      return entry.context == first.context && entry.awaited <= first.awaited;
    });
  }
}

void Queue::retire(std::shared_ptr<const void> object) {
  {
    const std::lock_guard lock(mutex_);
    retired_.emplace_back(context_->submitted(), std::move(object));
  }
  collect();
}

void Queue::collect() {
  for (;;) {
    std::shared_ptr<const void> object;  // outlives the lock
    const std::lock_guard lock(mutex_);
    if (retired_.empty() || !has_ended(retired_.front().first)) return;
    object = std::move(retired_.front().second);
    retired_.pop_front();
  }
}

void Queue::watch(const Watcher& watcher) {
  const std::lock_guard lock(submitting_);
  watcher_ = watcher;
}

}  // namespace frit::device::adreno
