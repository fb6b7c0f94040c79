#pragma once

#include <string>
#include <string_view>

namespace frit::llm {

/// U+2581, which SentencePiece writes for a space.
inline constexpr std::string_view space_mark = "\xe2\x96\x81";
inline constexpr std::string_view replacement_character = "\xef\xbf\xbd";

/// Of the character of valid UTF-8 that starts with this byte.
inline std::size_t character_bytes(char first) {
  const auto byte = static_cast<unsigned char>(first);
  return byte < 0x80 ? 1 : byte < 0xe0 ? 2 : byte < 0xf0 ? 3 : 4;
}

/// How many bytes at the start are UTF-8.
std::size_t utf8_prefix(std::string_view bytes);
/// Appends the bytes, with U+FFFD for each run that is no character. Returns how many it took,
/// which is all but an unfinished character at the end.
std::size_t append_characters(std::string_view bytes, std::string& text);
std::string repaired_utf8(std::string_view bytes);
/// The start of something from a file, as one line that is fit for a message.
std::string excerpt(std::string_view bytes);

std::string with_replaced(std::string_view text, std::string_view from, std::string_view to);

// These take valid UTF-8.
std::size_t leading_whitespace(std::string_view text);
std::size_t trailing_whitespace(std::string_view text);
/// How many bytes at the start NFC can treat apart from the rest.
std::size_t nfc_segment(std::string_view text);
void append_nfc(std::string_view segment, std::string& text);

/// Spells each byte as the visible character that byte-level BPE has for it.
void append_visible(std::string_view bytes, std::string& text);
/// The reverse. A spelling with any other character stands for itself.
std::string bytes_of_visible(std::string_view spelling);

}  // namespace frit::llm
