#pragma once

#include <dlfcn.h>

#include "tests/harness/harness.hpp"

/// What the preloaded simulator offers to tests.
namespace frit::test::simulator {

template <class Function>
Function* find(const char* name) {
  void* address = dlsym(RTLD_DEFAULT, name);
  if (address == nullptr) throw Error("no simulator is preloaded");
  return reinterpret_cast<Function*>(address);
}

inline std::int64_t count(const char* name) {
  return find<std::int64_t(const char*)>("frit_simulator_count")(name);
}

/// Makes this thread's ioctl after the next `skipped` fail once, or with -1 none. Returns whether
/// the failure asked for before had yet to come.
inline bool fail_ioctl(int skipped, int error = 0) {
  return find<bool(int, int)>("frit_simulator_fail_ioctl")(skipped, error);
}

/// The device, if it is simulated.
inline std::vector<std::string> devices_of(std::string_view kind) {
  return has_simulator() ? test::devices_of(kind) : std::vector<std::string>();
}

/// For tests that end the process or ruin the GPU. Each death test starts the program afresh.
class InOwnProcess : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { GTEST_FLAG_SET(death_test_style, "threadsafe"); }
};

}  // namespace frit::test::simulator
