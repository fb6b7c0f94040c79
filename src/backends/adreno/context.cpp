#include "backends/adreno/context.hpp"

#include <algorithm>
#include <cerrno>

#include "support/environment.hpp"
#include "support/error.hpp"

namespace frit::device::adreno {
namespace {

using std::uint32_t;
using std::uint64_t;

void raise_to(std::atomic<uint64_t>& counter, uint64_t value) {
  for (uint64_t old = counter; old < value && !counter.compare_exchange_weak(old, value);) {
  }
}

std::string cause_of(int error) {
  // The first is an invalid context, and the second a fault that the kernel has recovered from.
  if (error == EDEADLK || error == EPROTO)
    return "the GPU hung or had a fault, and the kernel reset it; dmesg tells more";
  return "the Adreno driver failed: " + text_of(error);
}

}  // namespace

Context::Context() : timeout_seconds_(read_environment().gpu_timeout) {
  // With fault tolerance, the kernel would skip or repeat a submission and carry on.
  abi::CreateContext request{abi::context_no_tile_memory | abi::context_sets_own_state |
                             abi::context_no_fault_tolerance | abi::context_power_constraint};
  check(try_call(abi::create_context, &request), "create a context");
  id_ = request.context;
  // The governor takes short bursts of work for a light load. A refusal costs only speed.
  uint32_t level = abi::highest_power;
  abi::Constraint constraint{abi::constraint_power_level, id_, &level, sizeof(level)};
  abi::Property property{abi::property_power_constraint, &constraint, sizeof(constraint)};
  try_call(abi::set_property, &property);
}

Context::~Context() {
  abi::DestroyContext request{id_};
  if (!failed_) try_call(abi::destroy_context, &request);
}

uint64_t Context::submit(std::span<const abi::Commands> commands, const abi::Timestamp* after) {
  throw_any_failure();
  const abi::SyncPoint point{after};
  abi::Submit request{.commands = commands.data(),
                      .command_count = static_cast<uint32_t>(commands.size()),
                      .points = after == nullptr ? nullptr : &point,
                      .point_count = after == nullptr ? 0U : 1U,
                      .context = id_};
  const int error = try_call(abi::submit, &request);
  if (error == ENOMEM) check(error, "queue work");
  if (error != 0) give_up(cause_of(error));
  // The kernel's count has 32 bits, and wraps.
  return submitted_ += request.timestamp - static_cast<uint32_t>(submitted_);
}

abi::Timestamp Context::timestamp_of(uint64_t submission) const {
  return {id_, static_cast<uint32_t>(submission)};
}

uint64_t Context::last_ended() {
  const uint64_t known = ended_;
  abi::ReadTimestamp request{id_, abi::timestamp_retired};
  if (try_call(abi::read_timestamp, &request) == 0)
    raise_to(ended_, known + (request.timestamp - static_cast<uint32_t>(known)));
  return ended_;
}

bool Context::has_ended(uint64_t submission) {
  return failed_ || ended_ >= submission || last_ended() >= submission;
}

void Context::wait(uint64_t submission) {
  constexpr std::int64_t longest_milliseconds = 1 << 30;
  const auto milliseconds =
      static_cast<uint32_t>(std::min(std::int64_t{1000} * timeout_seconds_, longest_milliseconds));
  throw_any_failure();
  while (succeeded_ < submission) {
    const uint64_t before = ended_;
    abi::Wait request{id_, static_cast<uint32_t>(submission), milliseconds};
    const int error = try_call(abi::wait, &request);
    if (error == ETIMEDOUT && last_ended() > before) continue;
    if (error == ETIMEDOUT) {
      give_up(fmt::format("the GPU made no progress in {} s; FRIT_GPU_TIMEOUT sets that limit",
                          timeout_seconds_));
    }
    if (error != 0) give_up(cause_of(error));
    raise_to(ended_, submission);
    raise_to(succeeded_, submission);
  }
  throw_any_failure();
}

void Context::throw_any_failure() {
  if (failed_) fail("{}", failure_);
}

void Context::give_up(const std::string& cause) {
  const std::lock_guard lock(mutex_);
  if (!failed_) {
    abi::DestroyContext request{id_};
    try_call(abi::destroy_context, &request);
    failure_ = cause;
    failed_ = true;
  }
  fail("{}", failure_);
}

}  // namespace frit::device::adreno
