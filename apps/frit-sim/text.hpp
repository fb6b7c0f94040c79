#pragma once

#include <filesystem>

#include "problem.hpp"

namespace frit::sim {

inline char lower(char letter) {
  return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
}
/// Lower case, with no blanks at the ends and hyphens between words.
std::string normalized(std::string_view word);
/// The number that is all of `word`, with a decimal point.
std::optional<double> parse_number(std::string_view word);

constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

/// The first bytes of a file, which tell its kind. Refuses one that cannot be read.
std::string start_of(const std::filesystem::path& path);
/// Refuses a file that begins so if it is no text, and says what it is.
void require_text(const std::filesystem::path& path, std::string_view start);
/// The whole of a text file, without a byte-order mark.
std::string read_text(const std::filesystem::path& path, std::size_t most_bytes = 64 << 20);

}  // namespace frit::sim
