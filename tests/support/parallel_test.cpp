#include "support/parallel.hpp"

#include <gtest/gtest.h>

#include <atomic>
#include <stdexcept>
#include <thread>

#include "support/interrupt.hpp"

namespace frit::test {
namespace {

TEST(ParallelFor, AnInterruptOfTheCallerEndsTheWorkOfEveryThread) {
  const InterruptCheck check([] { throw std::logic_error("enough"); });
  const auto endless = [](int /*item*/) {
    for (;; std::this_thread::yield()) poll_interrupt();
  };
  EXPECT_THROW(parallel_for(8, endless), std::logic_error);
}

TEST(ParallelFor, TheCallerPollsWhileItWaitsForOthers) {
  if (available_cores() < 2) GTEST_SKIP() << "it needs two cores";
  const InterruptCheck check([] { throw std::logic_error("enough"); });
  const std::thread::id caller = std::this_thread::get_id();
  std::atomic<bool> is_helped{false};
  const auto endless_for_helpers = [&](int /*item*/) {
    while (std::this_thread::get_id() == caller && !is_helped) std::this_thread::yield();
    for (; std::this_thread::get_id() != caller; poll_interrupt()) is_helped = true;
  };
  EXPECT_THROW(parallel_for(2, endless_for_helpers), std::logic_error);
}

}  // namespace
}  // namespace frit::test
