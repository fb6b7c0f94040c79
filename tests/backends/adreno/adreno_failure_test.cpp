// What the device adreno does when its driver or its GPU fails.
#include <cerrno>

#include "api/access.hpp"
#include "tests/backends/adreno/adreno_support.hpp"

namespace frit::test {
namespace {

using testing::IsSubstring;

std::string failure_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "nothing failed";
}

class AdrenoFailures : public OnDevice {
 protected:
  static void launch(const Device& on, const ir3_bundle::Kernel& kernel, std::int64_t groups = 1) {
    device::Device& backend = *api::Access::backend(on);
    backend
        .record({backend.load(ir3_bundle::join({kernel}))},
                {{.function = "k", .grid = {{{-1, groups}, {-1, 1}, {-1, 1}}}}})
        ->submit({});
  }
};

TEST_P(AdrenoFailures, AHangEndsItsStreamAndThoseThatWaitedForIt) {
  const Device hung = device().new_stream(), second = device().new_stream(),
               third = device().new_stream();
  launch(hung, ir3::kernel_of({ir3::jump(0)}, 0));
  second.wait_for(Event(hung));
  third.wait_for(Event(second));
  for (const Device& stream : {third, second, hung, third})
    EXPECT_PRED_FORMAT2(IsSubstring, "the GPU hung", failure_of([&] { stream.wait(); }));
  EXPECT_PRED_FORMAT2(IsSubstring, "the GPU hung",
                      failure_of([&] { eval({arange(2, f32, hung)}); }));
  EXPECT_TRUE(holds(arange(2, f32, device()) + 1, {1, 2}));
}

TEST_P(AdrenoFailures, AWaitWithoutProgressGivesUpAndDropsTheContext) {
  const Device stream = device().new_stream();
  const Event event(stream);
  const std::int64_t contexts = simulator::count("contexts");
  simulator::fail_ioctl(0, ETIMEDOUT);
  EXPECT_PRED_FORMAT2(IsSubstring, "FRIT_GPU_TIMEOUT", failure_of([&] { event.wait(); }));
  EXPECT_EQ(simulator::count("contexts"), contexts - 1);
}

TEST_P(AdrenoFailures, AnyFailedCallGivesAnErrorOrTheRightResult) {
  for (const int error : {ENOMEM, EIO, EINTR}) {
    int failures = 0;
    for (int skipped = 0, is_past = 0; is_past == 0; ++skipped) {
      std::array numbers{1.F, 2.F};
      simulator::fail_ioctl(skipped, error);
      const std::string failure = failure_of([&] {
        const Device stream = device().new_stream();
        EXPECT_TRUE(holds(from_blob(numbers.data(), {2}, f32, stream) + 1, {2, 3}));
      });
      is_past = simulator::fail_ioctl(-1) ? 1 : 0;
      failures += failure == "nothing failed" ? 0 : 1;
    }
    EXPECT_EQ(failures > 0, error != EINTR);
  }
}

TEST_P(AdrenoFailures, AKernelThatDoesNotFitItsLaunchIsRefused) {
  ir3_bundle::Kernel kernel = ir3::kernel_of({ir3::end}, 0);
  EXPECT_PRED_FORMAT2(IsSubstring, "65536 groups",
                      refusal_of([&] { launch(device(), kernel, 65536); }));
  kernel.textures = {0};
  EXPECT_PRED_FORMAT2(IsSubstring, "does not fit", refusal_of([&] { launch(device(), kernel); }));
  kernel = ir3::kernel_of({ir3::end}, 1);
  EXPECT_PRED_FORMAT2(IsSubstring, "does not fit", refusal_of([&] { launch(device(), kernel); }));
  kernel.name = "other";
  EXPECT_PRED_FORMAT2(IsSubstring, "no kernel k", refusal_of([&] { launch(device(), kernel); }));
}

TEST_P(AdrenoFailures, APlanTooLongForOneListRunsWholeAndItsSpillsTakeTurns) {
  constexpr int launches = 25000;
  ir3_bundle::Kernel kernel = ir3::kernel_of({ir3::end}, 0);
  kernel.resources.private_bytes = 4;
  device::Device& backend = *api::Access::backend(device());
  backend.wait();
  const std::int64_t before = simulator::count("dispatches");
  const device::Launch one{.function = "k", .grid = {{{-1, 1}, {-1, 1}, {-1, 1}}}};
  backend.record({backend.load(ir3_bundle::join({kernel}))}, {launches, one})->submit({});
  backend.wait();
  EXPECT_EQ(simulator::count("dispatches"), before + launches);
}

FRIT_TEST_ON(AdrenoFailures, simulator::devices_of("adreno"));
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(AdrenoFailures);

}  // namespace
}  // namespace frit::test
