#include "support/parallel.hpp"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstdio>
#include <limits>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "support/environment.hpp"
#include "support/file.hpp"
#include "support/integer.hpp"
#include "support/interrupt.hpp"

namespace frit {
namespace {

/// Ends the work of a thread when another has failed.
struct Abandoned : std::exception {};

/// `limit` is a quota and a period in microseconds.
int within_quota(int cores, const std::string& limit) {
  long quota = 0;
  long period = 0;
  if (std::sscanf(limit.c_str(), "%ld %ld", &quota, &period) != 2 || quota <= 0 || period <= 0)
    return cores;
  return static_cast<int>(std::min<int64_t>(cores, ceil_div(quota, period)));
}

int within_cgroup(int cores) {
  const auto read = [](const std::string& path) {
    return try_read_file("/sys/fs/cgroup" + path).value_or("");
  };
  cores = within_quota(cores, read("/cpu/cpu.cfs_quota_us") + read("/cpu/cpu.cfs_period_us"));
  const std::string groups = try_read_file("/proc/self/cgroup").value_or("");
  const std::size_t start = groups.find("0::/");
  std::string group = start == std::string::npos
                          ? ""
                          : groups.substr(start + 3, groups.find('\n', start) - start - 3);
  for (;; group.resize(group.rfind('/'))) {
    cores = within_quota(cores, read(group + "/cpu.max"));
    if (group.empty()) return cores;
  }
}

}  // namespace

int available_cores() {
  cpu_set_t set;
  const int allowed = sched_getaffinity(0, sizeof(set), &set) == 0
                          ? CPU_COUNT(&set)
                          : static_cast<int>(std::thread::hardware_concurrency());
  // Reading the quota takes several files, and so longer than compiling a small kernel.
  static std::atomic<int> quota{0};
  if (quota == 0) quota = within_cgroup(std::numeric_limits<int>::max());
  return std::max(1, std::min(allowed, quota.load()));
}

int default_threads() {
  const int threads = read_environment().threads;
  return threads > 0 ? threads : available_cores();
}

void parallel_for(int count, const std::function<void(int)>& body) {
  std::atomic<int> next{0};
  std::atomic_flag failed;
  std::exception_ptr error;
  const auto guarded = [&](const auto& action) {
    try {
      action();
    } catch (...) {
      next = count;
      if (!failed.test_and_set()) error = std::current_exception();
    }
  };
  // An item that is taken is also run, since a later one may wait for it.
  const auto work = [&] {
    for (int i = next++; i < count; i = next++) {
      body(i);
      poll_interrupt();
    }
  };
  std::mutex mutex;
  std::condition_variable ended;
  std::size_t finished = 0;
  const auto help = [&] {
    const InterruptCheck give_up([&] {
      if (failed.test()) throw Abandoned();
    });
    guarded(work);
    const std::scoped_lock lock(mutex);
    ++finished;
    ended.notify_one();
  };
  {
    std::vector<std::jthread> threads;
    const int wanted = count > 1 ? std::min(count, available_cores()) : 1;
    try {
      for (int i = 1; i < wanted; ++i) threads.emplace_back(help);
    } catch (const std::system_error&) {
      // Fewer threads do the same work.
    }
    guarded(work);
    const auto have_finished = [&] {
      std::unique_lock lock(mutex);
      return ended.wait_for(lock, poll_interval, [&] { return finished == threads.size(); });
    };
    while (!failed.test() && !have_finished()) guarded(poll_interrupt);
  }
  if (error) std::rethrow_exception(error);
}

}  // namespace frit
