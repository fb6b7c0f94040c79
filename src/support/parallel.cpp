#include "support/parallel.hpp"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <limits>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "support/cgroup.hpp"
#include "support/environment.hpp"
#include "support/file.hpp"
#include "support/interrupt.hpp"

namespace frit {
namespace {

/// Ends the work of a thread when another has failed.
struct Abandoned : std::exception {};

}  // namespace

int available_cores() {
  cpu_set_t set;
  const int allowed = sched_getaffinity(0, sizeof(set), &set) == 0
                          ? CPU_COUNT(&set)
                          : static_cast<int>(std::thread::hardware_concurrency());
  // Reading the quota takes several files, and so longer than compiling a small kernel.
  static std::atomic<int> quota{0};
  if (quota == 0) {
    quota = within_cgroups(std::numeric_limits<int>::max(),
                           try_read_file("/proc/self/cgroup").value_or(""), "/sys/fs/cgroup");
  }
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
