#pragma once

#include <fmt/core.h>

#include <atomic>
#include <cstdint>
#include <string>

/// Marks a function that takes the place of a library's, or that tests look up by name.
#define SIMULATOR_EXPORT extern "C" __attribute__((visibility("default")))

namespace simulator {

using u8 = std::uint8_t;
using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;
using i8 = std::int8_t;
using i16 = std::int16_t;
using i32 = std::int32_t;
using i64 = std::int64_t;

/// Bits `high` down to `low`, as manuals write them.
constexpr u32 field(u32 word, int high, int low) {
  return word >> low & ((2U << (high - low)) - 1);
}
constexpr bool bit(u64 word, int place) { return (word >> place & 1) != 0; }
constexpr u64 join(u32 low, u32 high) { return low | u64{high} << 32; }

[[noreturn]] void reject_with(const std::string& reason);

/// Ends the process over something that hardware would not report, but would get wrong or hang on.
/// No test can then pass by luck.
template <class... Args>
[[noreturn]] void reject(fmt::format_string<Args...> format, Args&&... args) {
  reject_with(fmt::format(format, std::forward<Args>(args)...));
}

/// A number that tests read with frit_simulator_count(name).
std::atomic<i64>& counter(const std::string& name);

/// An environment variable, or nothing.
std::string setting(const char* name);

/// The errno with which a test wants this ioctl to fail, or 0. See frit_simulator_fail_ioctl.
int injected_error();

}  // namespace simulator
