#include "runtime/verdicts.hpp"

#include <array>

#include "ir/layout.hpp"
#include "support/error.hpp"

namespace frit::runtime {
namespace {

struct alignas(ir::full_alignment) StatusWord {
  int64_t code;
};
constexpr int64_t status_pitch = sizeof(StatusWord);

}  // namespace

Verdicts::Verdicts(device::Device& device) : device_(device), faults_(std::make_shared<Faults>()) {}

Verdicts::Entry::Entry(Verdicts& verdicts) : verdicts_(verdicts), lock_(verdicts.mutex_) {
  if (!verdicts.statuses_) {
    verdicts.calls_.resize(calls_per_round);
    constexpr int64_t bytes = calls_per_round * status_pitch;
    verdicts.statuses_ = verdicts.device_.allocate_visible(bytes);
    verdicts.is_visible_ = verdicts.statuses_ != nullptr;
    if (!verdicts.is_visible_) verdicts.statuses_ = verdicts.device_.allocate(bytes);
  }
  while (verdicts.queued_ == calls_per_round) {
    verdicts.fetch(lock_);
    if (verdicts.fetched_ < calls_per_round) continue;
    if (!verdicts.faults_->empty()) verdicts.faults_ = std::make_shared<Faults>();
    ++verdicts.round_;
    verdicts.queued_ = verdicts.fetched_ = 0;
  }
}

void Verdicts::Entry::inherit(const Doubt& input) {
  if (!input) return;
  throw_if_wrong(input);
  calls_ |= verdicts_.open_calls(input);
}

std::byte* Verdicts::Entry::address() const {
  return verdicts_.statuses_.get() + verdicts_.queued_ * status_pitch;
}

void Verdicts::Entry::commit(std::shared_ptr<const ir::Checks> checks,
                             const ir::SymbolValues& symbols) {
  Call& call = verdicts_.calls_[verdicts_.queued_];
  call.checks = std::move(checks);
  call.symbols = symbols;
  calls_.set(verdicts_.queued_++);
}

Doubt Verdicts::Entry::doubt() const {
  if (calls_.none()) return {};
  return {&verdicts_, verdicts_.faults_, verdicts_.round_, calls_};
}

void Verdicts::settle(const Doubt& doubt) {
  std::unique_lock lock(mutex_);
  if (open_calls(doubt).any()) fetch(lock);
  throw_if_wrong(doubt);
}

void Verdicts::fetch(std::unique_lock<std::mutex>& lock) {
  const std::uint64_t round = round_;
  const int first = fetched_, end = queued_;
  if (first == end) return;
  std::array<StatusWord, calls_per_round> copies;
  const auto* words = is_visible_ ? reinterpret_cast<StatusWord*>(statuses_.get()) : copies.data();
  lock.unlock();
  if (is_visible_) {
    device_.wait();
  } else {
    device_.download(&copies[first], statuses_.get() + first * status_pitch,
                     (end - first) * status_pitch);
  }
  lock.lock();
  // Another thread may have fetched some or all of them meanwhile.
  for (; round_ == round && fetched_ < end; ++fetched_) {
    Call& call = calls_[fetched_];
    if (const int64_t code = words[fetched_].code; code != 0)
      faults_->push_back({round, fetched_, ir::explain_status(code, *call.checks, call.symbols)});
    call.checks.reset();
  }
}

std::bitset<Verdicts::calls_per_round> Verdicts::open_calls(const Doubt& doubt) const {
  return doubt.round == round_ ? doubt.calls >> fetched_ << fetched_ : 0;
}

void Verdicts::throw_if_wrong(const Doubt& doubt) {
  Fault* first = nullptr;
  for (Fault& fault : *doubt.faults) {
    if (fault.round != doubt.round || !doubt.calls[fault.call]) continue;
    if (first == nullptr && !(doubt.lapses && fault.was_thrown)) first = &fault;
    fault.was_thrown = true;
  }
  if (first != nullptr) throw IndexError(first->message);
}

}  // namespace frit::runtime
