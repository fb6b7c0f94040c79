#pragma once

#include <fmt/core.h>

#include "diagnostics/diagnostics.hpp"

/// Text for people.
namespace frit::program {

template <class... Args>
[[noreturn]] void reject(fmt::format_string<Args...> format, Args&&... args) {
  throw InputError(fmt::format(format, std::forward<Args>(args)...));
}

/// With control characters escaped, since names come from files.
std::string printable(std::string_view text);
/// A line on standard error.
void note(std::string_view text);
/// Replaces the previous progress line, on a terminal only. Empty text clears it.
void show_progress(std::string_view text);

std::string describe(const Tensor& tensor);  ///< "f32[1, 3]"
std::string describe(const Port& port);
std::string describe_time(double seconds);
std::string describe_bytes(std::int64_t bytes);
/// The first few of the nodes that a kernel came from.
std::string describe_origins(const diagnostics::Kernel& kernel);

}  // namespace frit::program
