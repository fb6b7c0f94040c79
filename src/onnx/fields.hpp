#pragma once

#include <protozero/pbf_reader.hpp>
#include <string_view>
#include <vector>

#include "support/error.hpp"

namespace frit::onnx {

/// Walks the fields of a protocol buffer message. Unlike the reader underneath, it checks wire
/// types and skips a field that was not read. It throws protozero::exception on damage.
class Fields {
 public:
  explicit Fields(std::string_view message) : reader_(message.data(), message.size()) {}

  bool next() {
    if (unread_) reader_.skip();
    return unread_ = reader_.next();
  }
  [[nodiscard]] std::uint32_t number() const { return reader_.tag(); }

  std::string_view bytes() {
    take(Wire::length_delimited);
    const protozero::data_view view = reader_.get_view();
    return {view.data(), view.size()};
  }

  std::int64_t integer() {
    take(Wire::varint);
    return reader_.get_int64();
  }

  /// Appends a repeated field, whether packed or not.
  void append_integers(std::vector<std::int64_t>& list) {
    if (reader_.wire_type() != Wire::length_delimited) return list.push_back(integer());
    take(Wire::length_delimited);
    for (const std::int64_t number : reader_.get_packed_int64()) list.push_back(number);
  }

  /// The bytes of a repeated field of 4 or 8-byte numbers, whether packed or not.
  std::string_view fixed(std::size_t width) {
    if (reader_.wire_type() == Wire::length_delimited) {
      const std::string_view packed = bytes();
      if (packed.size() % width != 0) throw protozero::invalid_length_exception();
      return packed;
    }
    take(width == 4 ? Wire::fixed32 : Wire::fixed64);
    const char* start = reader_.data().data();
    reader_.skip();
    return {start, width};
  }

 private:
  using Wire = protozero::pbf_wire_type;

  void take(Wire type) {
    if (reader_.wire_type() != type) throw protozero::unknown_pbf_wire_type_exception();
    unread_ = false;
  }

  protozero::pbf_reader reader_;
  bool unread_ = false;
};

/// A StringStringEntryProto.
inline std::pair<std::string_view, std::string_view> parse_entry(std::string_view message) {
  std::pair<std::string_view, std::string_view> entry;
  for (Fields field(message); field.next();) {
    if (field.number() == 1) entry.first = field.bytes();
    if (field.number() == 2) entry.second = field.bytes();
  }
  return entry;
}

}  // namespace frit::onnx
