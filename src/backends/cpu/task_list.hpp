#pragma once

#include <mutex>

#include "backends/cpu/thread_pool.hpp"
#include "device/device.hpp"

namespace frit::device::cpu {

/// What the recordings of one device share. The mutex is held while the pool runs.
struct Workers {
  ~Workers();
  /// Needs the mutex. A forked process has none of its parent's threads, and starts its own.
  ThreadPool& started_pool();

  int threads = 1;
  std::mutex mutex;
  std::unique_ptr<ThreadPool> pool;  ///< started by the first call that needs it
  std::vector<Memory> scratch;       ///< one per thread
  std::int64_t scratch_bytes = 0;
};

/// A recording for the CPU. `submit` returns when the work is done.
std::unique_ptr<Recording> record_tasks(std::shared_ptr<Workers> workers,
                                        std::vector<std::shared_ptr<Module>> modules,
                                        std::vector<Launch> launches);

}  // namespace frit::device::cpu
