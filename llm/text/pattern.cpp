#include "text/pattern.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <limits>

#include "refuse.hpp"
#include "text/unicode.hpp"

namespace frit::llm {
namespace {

[[noreturn]] void fail_in_pcre(int code) {
  char message[200];
  pcre2_get_error_message(code, reinterpret_cast<PCRE2_UCHAR*>(message), sizeof message);
  throw Error(fmt::format("PCRE2 cannot split the text into words: {}", message));
}

}  // namespace

Pattern::Pattern(std::string_view expression) {
  // PCRE2's \s includes U+180E, which Unicode no longer counts as a space.
  const std::string source = with_replaced(with_replaced(expression, R"(\s)", R"(\p{White_Space})"),
                                           R"(\S)", R"(\P{White_Space})");
  int error = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* code = pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(),
                                   PCRE2_UTF | PCRE2_UCP, &error, &offset, nullptr);
  if (!code) fail_in_pcre(error);
  code_ = std::shared_ptr<pcre2_code>(code, pcre2_code_free);
  // Where this fails, PCRE2 interprets the pattern.
  pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
  pcre2_match_context* limits = pcre2_match_context_create(nullptr);
  if (!limits) fail_in_pcre(PCRE2_ERROR_NOMEMORY);
  limits_ = std::shared_ptr<pcre2_match_context>(limits, pcre2_match_context_free);
  pcre2_set_match_limit(limits, std::numeric_limits<std::uint32_t>::max());
}

void Pattern::split(std::string_view text,
                    const std::function<void(std::string_view)>& take) const {
  const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  if (!match) fail_in_pcre(PCRE2_ERROR_NOMEMORY);
  const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(match.get());
  for (std::size_t at = 0; at < text.size(); at = bounds[1]) {
    const int status =
        pcre2_match(static_cast<const pcre2_code*>(code_.get()),
                    reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), at, PCRE2_NO_UTF_CHECK,
                    match.get(), static_cast<pcre2_match_context*>(limits_.get()));
    if (status == PCRE2_ERROR_NOMATCH) return take(text.substr(at));
    if (status < 0) fail_in_pcre(status);
    if (bounds[0] > at) take(text.substr(at, bounds[0] - at));
    take(text.substr(bounds[0], bounds[1] - bounds[0]));
  }
}

}  // namespace frit::llm
