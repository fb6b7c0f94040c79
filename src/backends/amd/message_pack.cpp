#include "backends/amd/message_pack.hpp"

#include "support/error.hpp"

namespace frit::device::amd {
namespace {

// The first byte of each format; a run of them has growing sizes.
constexpr int small_map = 0x80, small_array = 0x90, small_text = 0xa0, nil = 0xc0;
constexpr int binary_8 = 0xc4, extension_8 = 0xc7, float_32 = 0xca, unsigned_8 = 0xcc;
constexpr int signed_8 = 0xd0, fixed_extension = 0xd4, text_8 = 0xd9, array_16 = 0xdc;
constexpr int map_16 = 0xde, small_negative = 0xe0;

[[noreturn]] void refuse_bad_metadata() { refuse("the code object's metadata is damaged"); }

}  // namespace

std::string_view MessagePack::take(std::int64_t bytes) {
  if (static_cast<std::uint64_t>(bytes) > rest_.size()) refuse_bad_metadata();
  const std::string_view taken = rest_.substr(0, bytes);
  rest_.remove_prefix(bytes);
  return taken;
}

std::int64_t MessagePack::big_endian(int bytes) {
  std::uint64_t value = 0;
  for (const char byte : take(bytes)) value = value << 8 | static_cast<unsigned char>(byte);
  return static_cast<std::int64_t>(value);
}

MessagePack::Head MessagePack::head() {
  const auto first = static_cast<int>(big_endian(1));
  if (first < small_map) return {Type::integer, first};
  if (first < small_array) return {Type::map, first - small_map};
  if (first < small_text) return {Type::array, first - small_array};
  if (first < nil) return {Type::text, first - small_text};
  if (first < binary_8 || first >= small_negative) return {Type::other, 0};
  if (first < extension_8) return {Type::other, big_endian(1 << (first - binary_8))};
  if (first < float_32) refuse_bad_metadata();
  if (first < unsigned_8) return {Type::other, 4 << (first - float_32)};
  if (first < signed_8) return {Type::integer, big_endian(1 << (first - unsigned_8))};
  if (first < fixed_extension) return {Type::other, 1 << (first - signed_8)};
  if (first < text_8) refuse_bad_metadata();
  if (first < array_16) return {Type::text, big_endian(1 << (first - text_8))};
  if (first < map_16) return {Type::array, big_endian(2 << (first - array_16))};
  return {Type::map, big_endian(2 << (first - map_16))};
}

std::int64_t MessagePack::expect(Type type) {
  const Head next = head();
  if (next.type != type || next.number < 0) refuse_bad_metadata();
  return next.number;
}

void MessagePack::skip() {
  for (std::int64_t pending = 1; pending > 0; --pending) {
    const auto [type, number] = head();
    if (type == Type::array) pending += number;
    if (type == Type::map) pending += 2 * number;
    if (type == Type::text || type == Type::other) take(number);
  }
}

}  // namespace frit::device::amd
