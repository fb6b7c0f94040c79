#include "support/error.hpp"

namespace frit {

void throw_input_error(fmt::string_view format, fmt::format_args args) {
  throw InputError(fmt::vformat(format, args));
}

void throw_error(fmt::string_view format, fmt::format_args args) {
  throw Error(fmt::vformat(format, args));
}

void throw_internal_error(const char* condition, const char* file, int line) {
  fail("internal error, please report it: `{}` does not hold at {}:{}", condition, file, line);
}

}  // namespace frit
