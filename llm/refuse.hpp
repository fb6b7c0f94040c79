#pragma once

#include <fmt/format.h>

#include <frit/error.hpp>

namespace frit::llm {

template <class... Arguments>
[[noreturn]] void refuse(fmt::format_string<Arguments...> message, Arguments&&... arguments) {
  throw InputError(fmt::format(message, std::forward<Arguments>(arguments)...));
}

}  // namespace frit::llm
