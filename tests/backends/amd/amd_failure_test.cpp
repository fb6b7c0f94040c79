// What the device amd does when the kernel or the GPU fails.
#include <cerrno>
#include <iostream>

#include "tests/harness/simulated.hpp"

namespace frit::test {
namespace {

constexpr std::string_view source = R"(
__global__ void stray(int* out, long address) { *(int*)address = *out; }
__global__ void overrun(int* out) { out[1024] = 1; }
__global__ void forever(volatile int* flag) { while (*flag == 0) {} }
__global__ void spill(int* out) { volatile int table[64]; table[*out] = 2; *out = table[*out]; }
)";

using Counts = std::array<std::int64_t, 3>;

Counts resources() {
  return {simulator::count("buffers"), simulator::count("queues"), simulator::count("events")};
}

/// Makes every kind of ioctl that a queue does.
void use_a_new_stream(const Device& device) {
  const Device stream = device.new_stream();
  const Event start(stream);
  const Tensor x = tensor<int>({1}, stream);
  Kernel(source, "spill", stream)({{1}, {1}}, {x});
  EXPECT_TRUE(holds(x + 1, {3}));
}

std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

/// Prints the error that waiting gives after `ruin`. Later calls must repeat it, and destroying the
/// stream must return all that it had.
[[noreturn]] void report(const std::function<void(const Device&, const Tensor&)>& ruin) {
  const Device device("amd");
  const Counts before = resources();
  std::string first, second;
  {
    const Device stream = device.new_stream();
    const Tensor x = tensor<int>({0}, stream);
    first = error_of([&] {
      ruin(stream, x);
      stream.wait();
    });
    second = error_of([&] { (void)(x + 1).item<int>(); });
  }
  std::cerr << first << '\n';
  std::exit(first == second && resources() == before ? 0 : 1);
}

class AmdFailures : public simulator::InOwnProcess {};

TEST_P(AmdFailures, AFailedIoctlIsAnErrorAndLeaksNothing) {
  const Device device("amd");
  use_a_new_stream(device);
  for (const int number : {EIO, ENOMEM}) {
    int errors = 0;
    for (int skipped = 0;; ++skipped) {
      const Counts before = resources();
      simulator::fail_ioctl(skipped, number);
      const std::string error = error_of([&] { use_a_new_stream(device); });
      if (simulator::fail_ioctl(-1)) break;
      // Otherwise it was retried, or it was one that gives something back, which the kernel keeps.
      if (error == "no error") continue;
      ++errors;
      EXPECT_PRED_FORMAT2(testing::IsSubstring, "the AMD driver could not", error);
      EXPECT_EQ(resources(), before) << skipped << ": " << error;
    }
    EXPECT_GT(errors, 25);
  }
}

TEST_P(AmdFailures, AnInterruptedIoctlIsRepeated) {
  const Device device("amd");
  const Counts before = resources();
  for (int skipped = 0; skipped == 0 || !simulator::fail_ioctl(-1); ++skipped) {
    simulator::fail_ioctl(skipped, EINTR);
    use_a_new_stream(device);
    ASSERT_EQ(resources(), before) << skipped;
  }
}

TEST_P(AmdFailures, OpeningCanBeTriedAgain) {
  const auto open = [] {
    int errors = 0;
    for (;; ++errors) {
      simulator::fail_ioctl(errors, EIO);
      if (error_of([] { Device("amd"); }) == "no error") break;
    }
    simulator::fail_ioctl(-1);
    std::cerr << errors << " errors, then "
              << (arange(3, i32, Device("amd")) + 1).to_vector<int>()[2];
    std::exit(simulator::count("queues") == 1 ? 0 : 1);
  };
  EXPECT_EXIT(open(), testing::ExitedWithCode(0), "[1-9][0-9] errors, then 3");
}

TEST_P(AmdFailures, AMemoryFaultNamesTheAddressAndTheKernel) {
  EXPECT_EXIT(report([](const Device& stream, const Tensor& x) {
                Kernel(source, "stray", stream)({{1}, {1}}, {x, 0x123456780});
              }),
              testing::ExitedWithCode(0),
              "fault on the page at 0x123456000 .nothing is mapped.*stray");
}

TEST_P(AmdFailures, AnOverrunFaults) {
  EXPECT_EXIT(report([](const Device& stream, const Tensor& x) {
                Kernel(source, "overrun", stream)({{1}, {1}}, {x});
              }),
              testing::ExitedWithCode(0), "memory fault on the page.*overrun");
}

TEST_P(AmdFailures, AHangEndsAtTheTimeout) {
  setenv("FRIT_GPU_TIMEOUT", "1", 1);
  EXPECT_EXIT(report([](const Device& stream, const Tensor& x) {
                Kernel(source, "forever", stream)({{1}, {1}}, {x});
              }),
              testing::ExitedWithCode(0), "no progress for 1 s.*forever");
  unsetenv("FRIT_GPU_TIMEOUT");
}

TEST_P(AmdFailures, AResetIsAnError) {
  EXPECT_EXIT(report([](const Device&, const Tensor&) {
                simulator::find<void()>("frit_simulator_reset_gpu")();
              }),
              testing::ExitedWithCode(0), "reset the GPU after it hung");
}

TEST_P(AmdFailures, AQueueThatFailsToStopIsDestroyedOnce) {
  EXPECT_EXIT(report([](const Device&, const Tensor&) {
                simulator::find<void()>("frit_simulator_stall_scheduler")();
                simulator::find<void()>("frit_simulator_reset_gpu")();
              }),
              testing::ExitedWithCode(0), "reset the GPU after it hung");
}

FRIT_TEST_ON(AmdFailures, simulator::devices_of("amd"));
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(AmdFailures);

}  // namespace
}  // namespace frit::test
