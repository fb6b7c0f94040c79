#include "common/report.hpp"

#include <unistd.h>

#include <cstdlib>
#include <map>
#include <mutex>

namespace simulator {
namespace {

constexpr int rejected_status = 70;

thread_local int calls_until_failure = -1;
thread_local int failure = 0;

}  // namespace

void reject_with(const std::string& reason) {
  fmt::print(stderr, "simulator: rejected: {}\n", reason);
  _exit(rejected_status);
}

std::atomic<i64>& counter(const std::string& name) {
  static std::mutex mutex;
  static auto& counters = *new std::map<std::string, std::atomic<i64>>();
  const std::lock_guard lock(mutex);
  return counters[name];
}

std::string setting(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

int injected_error() {
  return calls_until_failure >= 0 && calls_until_failure-- == 0 ? failure : 0;
}

SIMULATOR_EXPORT i64 frit_simulator_count(const char* name) { return counter(name); }

/// Makes this thread's ioctl after the next `skipped` fail once; a negative number makes none fail.
/// Returns whether the failure asked for before is still to come.
SIMULATOR_EXPORT bool frit_simulator_fail_ioctl(int skipped, int error) {
  const bool pending = calls_until_failure >= 0;
  calls_until_failure = skipped;
  failure = error;
  return pending;
}

}  // namespace simulator
