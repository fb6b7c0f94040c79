#include "backends/cpu/thread_pool.hpp"

#include <gtest/gtest.h>
#include <sched.h>

#include <functional>

namespace frit::test {
namespace {

/// Runs an action on the helper, while the caller waits for it.
class OnHelper final : public device::cpu::ThreadPool::Job {
 public:
  explicit OnHelper(std::function<void()> action) : action_(std::move(action)) {}

  void work(int thread) noexcept override {
    if (thread > 0 && !done_) {
      action_();
      done_ = true;
    }
    while (!done_) std::this_thread::yield();
  }

 private:
  std::function<void()> action_;
  std::atomic<bool> done_{false};
};

TEST(ThreadPool, AHelperLeavesItsCallersCoreAndKeepsItsAffinity) {
  cpu_set_t all, one, helpers;
  ASSERT_EQ(sched_getaffinity(0, sizeof(all), &all), 0);
  if (CPU_COUNT(&all) < 2) GTEST_SKIP() << "there is only one core";
  device::cpu::ThreadPool pool(2);
  const int core = sched_getcpu();
  CPU_ZERO(&one);
  CPU_SET(core, &one);
  ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
  constexpr int rounds = 40;
  int apart = 0;
  for (int round = 0; round < rounds; ++round) {
    OnHelper joins([&] {
      sched_setaffinity(0, sizeof(one), &one);
      sched_setaffinity(0, sizeof(all), &all);
    });
    pool.run(joins);
    OnHelper looks([&] {
      apart += sched_getcpu() != core ? 1 : 0;
      sched_getaffinity(0, sizeof(helpers), &helpers);
    });
    pool.run(looks);
  }
  ASSERT_EQ(sched_setaffinity(0, sizeof(all), &all), 0);
  EXPECT_TRUE(CPU_EQUAL(&helpers, &all));
  // The system may move it back at any moment.
  EXPECT_GE(apart, rounds * 3 / 4);
}

}  // namespace
}  // namespace frit::test
