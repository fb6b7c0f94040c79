#pragma once

#include <cstdint>
#include <string_view>

namespace frit::device::amd {

/// Reads the MessagePack in which a code object describes its kernels. Each call consumes one
/// value, and refuses one of another type or one that is cut short.
class MessagePack {
 public:
  explicit MessagePack(std::string_view bytes) : rest_(bytes) {}

  /// These two give the number of entries, which follow.
  std::int64_t map() { return expect(Type::map); }
  std::int64_t array() { return expect(Type::array); }
  std::int64_t integer() { return expect(Type::integer); }
  std::string_view text() { return take(expect(Type::text)); }
  void skip();

 private:
  enum class Type : std::uint8_t { integer, text, array, map, other };
  struct Head {
    Type type;
    std::int64_t number;  ///< the value, the entries, or the bytes that follow
  };

  Head head();
  std::int64_t expect(Type type);
  std::int64_t big_endian(int bytes);
  std::string_view take(std::int64_t bytes);

  std::string_view rest_;
};

}  // namespace frit::device::amd
