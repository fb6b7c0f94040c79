// The length of a JSON header, the header, and then the elements.
#include "io/safetensors.hpp"

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>

#include "support/error.hpp"
#include "support/file.hpp"

namespace frit::io {
namespace {

constexpr std::size_t length_bytes = 8;
constexpr std::string_view metadata_key = "__metadata__";
/// In the order of DType.
constexpr std::array<std::string_view, 15> type_names{"BOOL", "I8",  "I16", "I32",     "I64",
                                                      "U8",   "U16", "U32", "U64",     "F16",
                                                      "BF16", "F32", "F64", "F8_E4M3", "F8_E5M2"};

ir::Array parse_array(const std::string& name, const nlohmann::json& entry,
                      std::string_view contents, const FileBytes& file) {
  constexpr std::size_t highest_rank = 16;
  const auto type_name = entry.at("dtype").get<std::string>();
  const auto type = std::ranges::find(type_names, type_name);
  if (type == type_names.end()) refuse("'{}' has the type {}, which frit lacks", name, type_name);
  ir::Array array{static_cast<DType>(type - type_names.begin()),
                  entry.at("shape").get<std::vector<int64_t>>()};
  const auto [begin, end] = entry.at("data_offsets").get<std::array<std::uint64_t, 2>>();
  std::uint64_t bytes = size_of(array.dtype);
  bool fits = begin <= end && end <= contents.size() && array.shape.size() <= highest_rank;
  for (const int64_t size : array.shape)
    fits = fits && size >= 0 && !__builtin_mul_overflow(bytes, size, &bytes);
  if (!fits || bytes != end - begin)
    refuse("the shape of '{}' does not fit its bytes, or the file is cut short", name);
  array.data = {file.data, reinterpret_cast<const std::byte*>(contents.data() + begin)};
  array.file = file.mapping;
  return array.dtype == boolean ? normalized_bools(array) : array;
}

}  // namespace

bool is_safetensors(std::string_view bytes) {
  return bytes.size() > length_bytes && bytes[length_bytes] == '{' &&
         bytes[length_bytes - 1] == '\0';
}

NamedArrays parse_safetensors(const FileBytes& file) {
  constexpr std::uint64_t longest_header = 100'000'000;
  std::uint64_t length = 0;
  std::memcpy(&length, file.view().data(), length_bytes);
  const std::string_view rest = file.view().substr(length_bytes);
  if (length > std::min<std::uint64_t>(rest.size(), longest_header))
    refuse("the header is cut short, or longer than 100 MB");
  NamedArrays arrays;
  try {
    const nlohmann::json header = nlohmann::json::parse(rest.substr(0, length));
    for (const auto& [name, entry] : header.items()) {
      if (name != metadata_key) arrays[name] = parse_array(name, entry, rest.substr(length), file);
    }
  } catch (const nlohmann::json::exception& error) {
    refuse("the header is damaged: {}", error.what());
  }
  return arrays;
}

void write_safetensors(const std::string& path, const NamedArrays& arrays) {
  // The widest elements go first, so that all are aligned with no gaps.
  std::vector<std::pair<std::string, ir::Array>> order(arrays.begin(), arrays.end());
  std::ranges::stable_sort(order, std::greater(),
                           [](const auto& entry) { return size_of(entry.second.dtype); });
  nlohmann::json header = nlohmann::json::object();
  std::vector<std::string_view> parts(2);
  int64_t offset = 0;
  for (const auto& [name, array] : order) {
    if (name == metadata_key) refuse("safetensors keeps the name '{}' for itself", name);
    header[name] = {{"dtype", type_names.at(static_cast<std::size_t>(array.dtype))},
                    {"shape", array.shape},
                    {"data_offsets", {offset, offset + array.bytes()}}};
    offset += array.bytes();
    parts.emplace_back(reinterpret_cast<const char*>(array.data.get()), array.bytes());
  }
  std::string text;
  try {
    text = header.dump();
  } catch (const nlohmann::json::exception& error) {
    refuse("cannot write '{}': {}", path, error.what());
  }
  text.resize(round_up(std::ssize(text), length_bytes), ' ');
  const std::uint64_t length = text.size();
  parts[0] = {reinterpret_cast<const char*>(&length), length_bytes};
  parts[1] = text;
  write_file(path, parts);
}

}  // namespace frit::io
