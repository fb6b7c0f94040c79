#include "tests/harness/harness.hpp"

#include <algorithm>
#include <cmath>
#include <random>

#include "diagnostics/diagnostics.hpp"
#include "support/environment.hpp"
#include "tests/backends/cpu/cpu_variants.hpp"

namespace frit::test {

std::vector<std::string> device_names() {
  if (const std::string chosen = read_environment().device; !chosen.empty()) return {chosen};
  std::vector<std::string> names;
  for (const DeviceStatus& status : devices()) {
    // Each of these gets a run of its own: a process can open only one of the first two, and all
    // three are usually simulated.
    if (!status.name.starts_with("amd") && !status.name.starts_with("hip") &&
        !status.name.starts_with("adreno"))
      names.push_back(status.name);
  }
  return names;
}

std::vector<std::string> compiled_device_names() {
  std::vector<std::string> names = device_names();
  if (names.size() > 1) std::erase(names, "reference");
  return names;
}

std::vector<std::string> cpu_device_names() {
  std::vector<std::string> names = device_names();
  std::erase_if(names, [](const std::string& name) { return !name.starts_with("cpu"); });
  return with_cpu_variants(names);
}

std::vector<std::string> with_cpu_variants(std::vector<std::string> names) {
  if (!read_environment().device.empty()) return names;
  for (const std::string& name : cpu_variant_names()) names.push_back(name);
  return names;
}

std::vector<std::string> devices_of(std::string_view kind) {
  std::vector<std::string> names = device_names();
  std::erase_if(names, [&](const std::string& name) { return !name.starts_with(kind); });
  return names;
}

bool is_full() { return std::getenv("FRIT_TEST_FULL") != nullptr; }

std::pair<unsigned, unsigned> seeds(unsigned usual) {
  std::pair<unsigned, unsigned> range{1, usual};
  if (const char* text = std::getenv("FRIT_TEST_SEEDS")) {
    char* rest = nullptr;
    range.first = std::strtoul(text, &rest, 10);
    range.second = *rest == '\0' ? range.first : std::strtoul(rest + 2, nullptr, 10);
  }
  return range;
}

bool has_simulator() { return std::getenv("FRIT_SIMULATOR") != nullptr; }

bool OnDevice::is_simulated() const {
  return has_simulator() || device().description().starts_with("Oclgrind");
}

bool OnDevice::is_brief() const {
  return !is_full() &&
         (has_simulator() || GetParam().starts_with("opencl") || GetParam().starts_with("vulkan"));
}

std::string OnDevice::name_of_case(const testing::TestParamInfo<std::string>& info) {
  std::string name = info.param;
  std::ranges::replace(name, ':', '_');
  std::ranges::replace(name, '-', '_');
  return name;
}

void OnDevice::SetUp() {
  if (GetParam().starts_with("cpu_")) {
    const std::string refusal = refusal_of([&] { device_ = open_cpu_variant(GetParam()); });
    if (device_) return;
    // CI installs the emulator and the cross compiler.
    if (std::getenv("CI") != nullptr) FAIL() << refusal;
    GTEST_SKIP() << refusal << "; run ./dev setup --all";
  }
  // A device that was asked for by name must be there.
  static const auto all =
      read_environment().device.empty() ? devices() : std::vector<DeviceStatus>();
  for (const DeviceStatus& status : all) {
    if (status.name == GetParam() && !status.available) {
      // CI installs drivers for these that need no GPU.
      if (std::getenv("CI") != nullptr &&
          (status.name == "opencl" || status.name == "vulkan" || status.name == "lvp"))
        FAIL() << status.reason;
      GTEST_SKIP() << status.name << " is not available: " << status.reason;
    }
  }
  device_.emplace(GetParam());
}

Tensor sample(const Shape& shape, DType dtype, const Device& device, unsigned seed, double low,
              double high) {
  std::int64_t size = 1;
  for (const std::int64_t extent : shape) size *= extent;
  std::mt19937 engine(seed);
  std::vector<double> values(size);
  for (double& value : values) {
    value = low + (high - low) * std::ldexp(engine(), -32);
    if (dtype < f16) value = std::floor(value);
  }
  return diagnostics::converted(tensor(values, shape, device), dtype);
}

testing::AssertionResult close(const Tensor& actual, const Tensor& expected, double tolerance) {
  double largest = 0;
  for (const double value : expected.to_vector<double>()) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  const diagnostics::Difference difference =
      diagnostics::compare(actual, expected, tolerance, tolerance * largest);
  if (!difference.mismatch.empty())
    return testing::AssertionFailure() << "it " << difference.mismatch;
  if (difference.beyond == 0) return testing::AssertionSuccess();
  return testing::AssertionFailure() << difference.beyond << " of " << actual.size()
                                     << " elements differ: " << difference.first_beyond;
}

testing::AssertionResult holds(const Tensor& actual, const std::vector<double>& expected) {
  const std::vector<double> values = actual.to_vector<double>();
  const auto same = [](double a, double b) {
    return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
  };
  if (std::ranges::equal(values, expected, same)) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "it holds " << testing::PrintToString(values) << ", not "
                                     << testing::PrintToString(expected);
}

std::string refusal_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const InputError& error) {
    return error.what();
  }
  return "nothing was refused";
}

}  // namespace frit::test
