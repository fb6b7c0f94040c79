#include "backends/cpu/task_list.hpp"

#include <algorithm>
#include <chrono>
#include <tuple>

#include "backends/cpu/shared_object.hpp"
#include "support/integer.hpp"
#include "support/memory.hpp"

namespace frit::device::cpu {
namespace {

using Clock = std::chrono::steady_clock;

struct alignas(64) Counter {
  std::atomic<int64_t> value{0};
};

/// Each thread owns one run of a launch's tasks, so that it tends to read what it wrote in the
/// launch before, and helps the others when its own is done. Nobody waits for a thread, only for
/// tasks, so a thread that has lost its core holds up nothing but the task that it has taken.
class TaskList final : public Recording, ThreadPool::Job {
 public:
  TaskList(std::shared_ptr<Workers> workers, std::vector<std::shared_ptr<Module>> modules,
           std::vector<Launch> launches)
      : workers_(std::move(workers)), modules_(std::move(modules)), launches_(std::move(launches)) {
    for (const Launch& launch : launches_) {
      const auto& module = dynamic_cast<const Code&>(*modules_.at(launch.module));
      steps_.push_back({module.entry(launch.function),
                        std::vector<int64_t>(launch.arguments.size() + launch.grid.size())});
      steps_.back().arguments.insert(steps_.back().arguments.end(), launch.block.begin(),
                                     launch.block.end());
      scratch_bytes_ = std::max(scratch_bytes_, launch.shared_bytes);
      for (const Word& size : launch.grid)
        threads_ = size.slot >= 0 || size.offset > 1 ? workers_->threads : threads_;
    }
    if (threads_ > 1) counters_ = std::vector<Counter>(steps_.size() * (threads_ + 1));
  }

  void submit(std::span<const int64_t> slots) override {
    for (int s = 0; s < count(steps_); ++s) {
      const Launch& launch = launches_[s];
      auto argument = steps_[s].arguments.begin();
      for (const Word& word : launch.arguments) *argument++ = word.resolve(slots);
      steps_[s].tasks = 1;
      for (const Word& size : launch.grid) steps_[s].tasks *= * argument++ = size.resolve(slots);
    }
    // The other threads leave the pool while this one runs the last launches of a single task.
    end_step_ = count(steps_);
    while (end_step_ > 0 && steps_[end_step_ - 1].tasks <= 1) --end_step_;
    // While another call has the pool, this one makes progress on its own thread.
    for (first_step_ = 0; first_step_ < count(steps_); ++first_step_) {
      if (threads_ > 1 && first_step_ < end_step_ && run_rest_in_pool()) return;
      run_alone(first_step_);
    }
  }

  std::vector<double> profile(std::span<const int64_t> slots) override {
    ends_.resize(steps_.size());
    Clock::time_point previous = Clock::now();
    submit(slots);
    std::vector<double> seconds;
    for (const Clock::time_point end : ends_) {
      seconds.push_back(std::chrono::duration<double>(end - previous).count());
      previous = end;
    }
    ends_.clear();
    return seconds;
  }

 private:
  struct Step {
    Entry* entry;
    std::vector<int64_t> arguments;
    int64_t tasks = 0;
  };

  void run_alone(int s) {
    if (!own_scratch_) own_scratch_ = allocate_host(scratch_bytes_);
    run_tasks(s, own_scratch_.get());
  }

  void run_tasks(int s, std::byte* scratch) {
    const Step& step = steps_[s];
    for (int64_t task = 0; task < step.tasks; ++task)
      step.entry(step.arguments.data(), task, scratch);
    if (!ends_.empty()) ends_[s] = Clock::now();
  }

  /// False if the pool is busy.
  bool run_rest_in_pool() {
    const std::unique_lock lock(workers_->mutex, std::try_to_lock);
    if (!lock) return false;
    if (workers_->scratch.empty() || scratch_bytes_ > workers_->scratch_bytes) {
      std::vector<Memory> scratch(threads_);
      for (Memory& memory : scratch) memory = allocate_host(scratch_bytes_);
      workers_->scratch = std::move(scratch);
      workers_->scratch_bytes = scratch_bytes_;
    }
    for (Counter& counter : counters_) counter.value.store(0, std::memory_order_relaxed);
    workers_->started_pool().run(*this);
    return true;
  }

  void work(int thread) noexcept override {
    std::byte* scratch = workers_->scratch[thread].get();
    Counter* taken = counters_.data();
    for (int s = first_step_; s < end_step_; ++s, taken += threads_ + 1) {
      const Step& step = steps_[s];
      std::atomic<int64_t>& done = taken[threads_].value;
      for (int turn = 0;
           turn < threads_ && (turn == 0 || done.load(std::memory_order_relaxed) < step.tasks);
           ++turn) {
        const int owner = (thread + turn) % threads_;
        const int64_t first = ceil_div(step.tasks * owner, threads_);
        const int64_t share = ceil_div(step.tasks * (owner + 1), threads_) - first;
        std::atomic<int64_t>& next = taken[owner].value;
        int64_t finished = 0;
        while (next.load(std::memory_order_relaxed) < share) {
          const int64_t task = next.fetch_add(1, std::memory_order_relaxed);
          if (task >= share) break;
          step.entry(step.arguments.data(), first + task, scratch);
          ++finished;
        }
        if (finished > 0) done.fetch_add(finished, std::memory_order_release);
      }
      for (Backoff backoff; done.load(std::memory_order_acquire) < step.tasks;) backoff.pause();
      if (thread == 0 && !ends_.empty()) ends_[s] = Clock::now();
    }
    for (int s = end_step_; thread == 0 && s < count(steps_); ++s) run_tasks(s, scratch);
  }

  std::shared_ptr<Workers> workers_;
  std::vector<std::shared_ptr<Module>> modules_;
  std::vector<Launch> launches_;
  std::vector<Step> steps_;
  int threads_ = 1;
  int first_step_ = 0;  ///< the first that has not run
  int end_step_ = 0;    ///< the first of those at the end that have one task
  int64_t scratch_bytes_ = 0;
  Memory own_scratch_;             ///< for the steps that run outside the pool
  std::vector<Counter> counters_;  ///< per launch: the tasks taken from each share, then those done
  std::vector<Clock::time_point> ends_;  ///< while profiling
};

}  // namespace

Workers::~Workers() {
  if (pool && pool->is_inherited()) std::ignore = pool.release();
}

ThreadPool& Workers::started_pool() {
  if (pool && pool->is_inherited()) std::ignore = pool.release();
  if (!pool) pool = std::make_unique<ThreadPool>(threads);
  return *pool;
}

std::unique_ptr<Recording> record_tasks(std::shared_ptr<Workers> workers,
                                        std::vector<std::shared_ptr<Module>> modules,
                                        std::vector<Launch> launches) {
  return std::make_unique<TaskList>(std::move(workers), std::move(modules), std::move(launches));
}

}  // namespace frit::device::cpu
