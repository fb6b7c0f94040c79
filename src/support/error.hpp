#pragma once

#include <fmt/core.h>

#include <frit/error.hpp>

namespace frit {

[[noreturn]] void throw_input_error(fmt::string_view format, fmt::format_args args);
[[noreturn]] void throw_error(fmt::string_view format, fmt::format_args args);
[[noreturn]] void throw_internal_error(const char* condition, const char* file, int line);

/// Refuses the caller's input. The message names the cause and, where there is one, the cure.
template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
  throw_input_error(format, fmt::make_format_args(args...));
}

/// Reports a failure that is not the caller's mistake, such as a driver error.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw_error(format, fmt::make_format_args(args...));
}

}  // namespace frit

/// States an invariant. It is checked in every build, and a violation throws frit::Error.
#define FRIT_ASSERT(condition) \
  ((condition) ? void(0) : ::frit::throw_internal_error(#condition, __FILE__, __LINE__))
