#include "support/parallel.hpp"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <system_error>
#include <thread>
#include <vector>

#include "support/environment.hpp"
#include "support/file.hpp"
#include "support/integer.hpp"

namespace frit {
namespace {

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
  return std::max(1, within_cgroup(allowed));
}

int default_threads() {
  const int threads = read_environment().threads;
  return threads > 0 ? threads : available_cores();
}

void parallel_for(int count, const std::function<void(int)>& body) {
  std::atomic<int> next{0};
  std::atomic_flag failed;
  std::exception_ptr error;
  const auto work = [&] {
    try {
      for (int i = next++; i < count; i = next++) body(i);
    } catch (...) {
      next = count;
      if (!failed.test_and_set()) error = std::current_exception();
    }
  };
  {
    std::vector<std::jthread> threads;
    const int wanted = count > 1 ? std::min(count, available_cores()) : 1;
    try {
      for (int i = 1; i < wanted; ++i) threads.emplace_back(work);
    } catch (const std::system_error&) {
      // Fewer threads do the same work.
    }
    work();
  }
  if (error) std::rethrow_exception(error);
}

}  // namespace frit
