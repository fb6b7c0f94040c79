#pragma once

#include <gtest/gtest.h>

#include <frit/frit.hpp>
#include <optional>

namespace frit::test {

/// Every device that frit knows, present or not; or only the one in FRIT_DEVICE.
std::vector<std::string> device_names();
/// Likewise, without the interpreter.
std::vector<std::string> compiled_device_names();
/// `cpu`, and the CPU back end for other instruction sets; none if FRIT_DEVICE names another.
std::vector<std::string> cpu_device_names();
/// `names`, and those other instruction sets.
std::vector<std::string> with_cpu_variants(std::vector<std::string> names);

/// Those of the devices whose names start so.
std::vector<std::string> devices_of(std::string_view kind);
/// Whether FRIT_TEST_FULL asks for the slow cases too.
bool is_full();
/// The first and the last seed to try: 1 and `usual`, unless FRIT_TEST_SEEDS is FIRST..LAST.
std::pair<unsigned, unsigned> seeds(unsigned usual);
/// Whether the process runs under ./dev simulate.
bool has_simulator();

/// A test that runs once per device, and is skipped where that is absent.
class OnDevice : public testing::TestWithParam<std::string> {
 public:
  static std::string name_of_case(const testing::TestParamInfo<std::string>& info);

 protected:
  void SetUp() override;
  [[nodiscard]] const Device& device() const { return *device_; }
  /// Whether the device interprets kernels: oclgrind, or one of the project's simulators.
  [[nodiscard]] bool is_simulated() const;
  /// Whether to run only a part of a long list of programs. The drivers of OpenCL and Vulkan take
  /// up to a second to compile a kernel, and the simulators are slow, so they get all of it only in
  /// a full run.
  [[nodiscard]] bool is_brief() const;

 private:
  std::optional<Device> device_;
};

#define FRIT_TEST_ON(fixture, names)                            \
  INSTANTIATE_TEST_SUITE_P(, fixture, testing::ValuesIn(names), \
                           ::frit::test::OnDevice::name_of_case)

/// Seeded values that are the same on every device. Floats are uniform in [low, high); integers
/// are rounded down from that.
Tensor sample(const Shape& shape, DType dtype, const Device& device, unsigned seed, double low = -1,
              double high = 1);

/// Whether each element is within `tolerance` of the expected one, relative to that element plus
/// the largest of them. Types, shapes, integers, NaNs and infinities must match exactly.
testing::AssertionResult close(const Tensor& actual, const Tensor& expected, double tolerance);
/// Whether the elements are exactly these, signs of zeros and NaNs included.
testing::AssertionResult holds(const Tensor& actual, const std::vector<double>& expected);

/// The message of the InputError that `action` throws, or else a remark that it threw none.
std::string refusal_of(const std::function<void()>& action);

}  // namespace frit::test
