#include "text/unicode.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <vector>

namespace frit::llm {
namespace {

struct Utf8Start {
  std::size_t valid;   ///< bytes that could begin a character
  std::size_t needed;  ///< bytes of that character
};

Utf8Start utf8_start(std::string_view bytes) {
  const auto first = static_cast<unsigned char>(bytes[0]);
  if (first < 0x80) return {1, 1};
  if (first < 0xc2 || first > 0xf4) return {0, 1};
  // These bounds exclude long forms, surrogates and what lies past U+10FFFF.
  unsigned low = first == 0xe0 ? 0xa0 : first == 0xf0 ? 0x90 : 0x80;
  unsigned high = first == 0xed ? 0x9f : first == 0xf4 ? 0x8f : 0xbf;
  Utf8Start start{1, character_bytes(bytes[0])};
  for (; start.valid < std::min(start.needed, bytes.size()); ++start.valid) {
    const auto byte = static_cast<unsigned char>(bytes[start.valid]);
    if (byte < low || byte > high) break;
    low = 0x80;
    high = 0xbf;
  }
  return start;
}

/// Negative for bytes that are no character.
std::int32_t first_code(std::string_view text) {
  std::int32_t code = -1;
  utf8proc_iterate(reinterpret_cast<const std::uint8_t*>(text.data()), std::ssize(text), &code);
  return code;
}

void append_code(std::int32_t code, std::string& text) {
  std::array<std::uint8_t, 4> bytes{};
  const auto length = utf8proc_encode_char(code, bytes.data());
  text.append(reinterpret_cast<const char*>(bytes.data()), length);
}

bool is_whitespace(std::int32_t code) {
  const auto category = utf8proc_category(code);
  return (code >= '\t' && code <= '\r') || code == 0x85 || category == UTF8PROC_CATEGORY_ZS ||
         category == UTF8PROC_CATEGORY_ZL || category == UTF8PROC_CATEGORY_ZP;
}

int combining_class(std::int32_t code) { return utf8proc_get_property(code)->combining_class; }

/// Printable Latin-1 is itself, and the other bytes count up from U+0100.
constexpr auto visible_of_byte = [] {
  std::array<std::int16_t, 256> codes{};
  for (int byte = 0, next = 256; byte < 256; ++byte) {
    const bool is_printable = (byte > 0x20 && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
    codes[byte] = static_cast<std::int16_t>(is_printable ? byte : next++);
  }
  return codes;
}();

constexpr auto byte_of_visible = [] {
  std::array<std::int16_t, 324> bytes{};
  bytes.fill(-1);
  for (std::int16_t byte = 0; byte < 256; ++byte) bytes[visible_of_byte[byte]] = byte;
  return bytes;
}();

}  // namespace

std::size_t utf8_prefix(std::string_view bytes) {
  std::size_t at = 0;
  while (at < bytes.size()) {
    const auto [valid, needed] = utf8_start(bytes.substr(at));
    if (valid < needed) break;
    at += valid;
  }
  return at;
}

std::size_t append_characters(std::string_view bytes, std::string& text) {
  std::size_t at = 0;
  while (at < bytes.size()) {
    const auto [valid, needed] = utf8_start(bytes.substr(at));
    if (valid < needed && at + valid == bytes.size()) break;
    text += valid == needed ? bytes.substr(at, valid) : replacement_character;
    at += std::max<std::size_t>(valid, 1);
  }
  return at;
}

std::string repaired_utf8(std::string_view bytes) {
  std::string text;
  if (append_characters(bytes, text) < bytes.size()) text += replacement_character;
  return text;
}

std::string excerpt(std::string_view bytes) {
  constexpr std::size_t longest = 200;
  std::string text = repaired_utf8(bytes.substr(0, longest));
  for (char& byte : text) {
    if (static_cast<unsigned char>(byte) < ' ') byte = '?';
  }
  return bytes.size() > longest ? text + "..." : text;
}

std::string with_replaced(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (std::size_t at = text.find(from); at != text.npos; at = text.find(from)) {
    result.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return result.append(text);
}

std::size_t leading_whitespace(std::string_view text) {
  std::size_t at = 0;
  while (at < text.size() && is_whitespace(first_code(text.substr(at))))
    at += character_bytes(text[at]);
  return at;
}

std::size_t trailing_whitespace(std::string_view text) {
  std::size_t kept = text.size();
  for (std::size_t at = kept; at-- > 0;) {
    if ((text[at] & 0xc0) == 0x80) continue;
    if (!is_whitespace(first_code(text.substr(at)))) break;
    kept = at;
  }
  return text.size() - kept;
}

std::size_t nfc_segment(std::string_view text) {
  // ASCII joins nothing before it. Nor does U+11A7, which utf8proc 2.8 loses after a syllable.
  std::size_t at = character_bytes(text[0]);
  while (at < text.size() && (text[at] & 0x80) != 0 && first_code(text.substr(at)) != 0x11a7)
    at += character_bytes(text[at]);
  return at;
}

void append_nfc(std::string_view segment, std::string& text) {
  if (segment.size() == 1) return text.push_back(segment[0]);
  constexpr auto options = utf8proc_option_t(UTF8PROC_STABLE | UTF8PROC_COMPOSE);
  std::vector<std::int32_t> codes;
  for (std::size_t at = 0; at < segment.size(); at += character_bytes(segment[at])) {
    std::array<std::int32_t, 8> parts{};
    const auto count = utf8proc_decompose_char(first_code(segment.substr(at)), parts.data(),
                                               parts.size(), options, nullptr);
    codes.insert(codes.end(), parts.begin(), parts.begin() + count);
  }
  // utf8proc's own ordering of marks takes quadratic time.
  for (auto run = codes.begin(); run != codes.end();) {
    const auto end = std::find_if_not(run, codes.end(), combining_class);
    if (end - run > 1) std::ranges::stable_sort(run, end, {}, combining_class);
    run = std::find_if(end, codes.end(), combining_class);
  }
  codes.resize(utf8proc_normalize_utf32(codes.data(), std::ssize(codes), options));
  for (const std::int32_t code : codes) append_code(code, text);
}

void append_visible(std::string_view bytes, std::string& text) {
  for (const char byte : bytes) {
    const int code = visible_of_byte[static_cast<unsigned char>(byte)];
    if (code >= 0x80) text += static_cast<char>(0xc0 | code >> 6);
    text += static_cast<char>(code < 0x80 ? code : 0x80 | (code & 0x3f));
  }
}

std::string bytes_of_visible(std::string_view spelling) {
  std::string bytes;
  for (std::size_t at = 0; at < spelling.size(); at += character_bytes(spelling[at])) {
    const std::int32_t code = first_code(spelling.substr(at));
    if (code < 0 || code >= std::ssize(byte_of_visible) || byte_of_visible[code] < 0)
      return std::string(spelling);
    bytes += static_cast<char>(byte_of_visible[code]);
  }
  return bytes;
}

}  // namespace frit::llm
