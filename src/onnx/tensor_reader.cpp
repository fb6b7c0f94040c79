#include "onnx/tensor_reader.hpp"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <filesystem>
#include <utility>

#include "onnx/fields.hpp"
#include "ops/shape.hpp"
#include "support/file.hpp"

namespace frit::onnx {
namespace {

enum TensorField : std::uint8_t {
  dims = 1,
  data_type = 2,
  float_data = 4,
  int32_data = 5,
  int64_data = 7,
  tensor_name = 8,
  raw_data = 9,
  double_data = 10,
  uint64_data = 11,
  external_data = 13,
  data_location = 14,
};

/// Shared by SequenceProto and OptionalProto.
enum ContainerField : std::uint8_t { tensor_values = 3, sequence_values = 5 };

int64_t parse_byte_count(std::string_view text) {
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end() || number < 0) {
    refuse("'{}' is not a number of bytes", text);
  }
  return number;
}

std::filesystem::path normal_path(std::string_view location) {
  return std::filesystem::path(location).lexically_normal();
}

bool is_inside(const std::filesystem::path& file, const std::filesystem::path& folder) {
  return !folder.empty() && std::ranges::mismatch(folder, file).in1 == folder.end();
}

/// Gives each element of a type that is narrower than a byte its own byte, and each bool 0 or 1.
ir::Array unpack(const ir::Array& packed, Element element) {
  const ir::Array result = ir::Array::allocate(packed.dtype, packed.shape);
  const int bits = bits_of(element);
  const int64_t size = result.size();
  for (int64_t position = 0; position < size; ++position) {
    const int byte = static_cast<int>(packed.data.get()[position * bits / 8]);
    int code = (byte >> (position * bits % 8)) & ((1 << bits) - 1);
    if (packed.dtype == i8 && code >> (bits - 1) != 0) code -= 1 << bits;
    result.writable()[position] =
        static_cast<std::byte>(packed.dtype == boolean ? code != 0 : code);
  }
  return result;
}

}  // namespace

struct TensorReader::Message {
  explicit Message(std::string_view message) {
    for (Fields field(message); field.next();) {
      switch (field.number()) {
        case dims: field.append_integers(shape); break;
        case data_type: type = field.integer(); break;
        case float_data: pieces.push_back(field.fixed(sizeof(float))); break;
        case double_data: pieces.push_back(field.fixed(sizeof(double))); break;
        case int32_data:
        case int64_data:
        case uint64_data: field.append_integers(integers); break;
        case tensor_name: name = field.bytes(); break;
        case raw_data: pieces = {field.bytes()}; break;
        case external_data: external.insert(parse_entry(field.bytes())); break;
        case data_location: is_external = field.integer() == 1; break;
        default: break;
      }
    }
  }

  std::string_view name;
  int64_t type = 0;
  std::vector<int64_t> shape, integers;
  std::vector<std::string_view> pieces;
  std::map<std::string_view, std::string_view> external;
  bool is_external = false;
};

TensorReader::TensorReader(const std::string& path, bool mapped) : path_(path), mapped_(mapped) {
  const FileBytes file = FileBytes::evictable(path, mapped);
  owner_ = file.data;
  file_ = file.mapping;
  bytes_ = file.view();
}

TensorReader::TensorReader(std::shared_ptr<const std::string> bytes, const DataFiles& files)
    : bytes_(*bytes) {
  owner_ = std::move(bytes);
  if (files.empty()) return;
  std::vector<std::string_view> parts;
  for (const auto& [name, contents] : files) parts.push_back(contents);
  const FileBytes all = FileBytes::evictable(parts);
  std::size_t offset = 0;
  for (const auto& [name, contents] : files) {
    external_[normal_path(name)] = {all.data, all.mapping,
                                    all.view().substr(offset, contents.size())};
    offset += contents.size();
  }
}

TensorReader::TensorReader(std::string_view bytes, const DataFiles& files) : bytes_(bytes) {
  for (const auto& [name, contents] : files) external_[normal_path(name)] = {.bytes = contents};
}

NamedTensor TensorReader::read(std::string_view message, bool keeps_packed) {
  const Message parsed(message);
  try {
    const Element element = element_numbered(parsed.type);
    ops::check_shape("its shape", ir::to_shape(parsed.shape));
    int64_t size = 1;
    for (const int64_t extent : parsed.shape) size *= extent;
    ir::Array array = locate(parsed, ceil_div(size * bits_of(element), 8));
    constexpr int64_t fewest_packed = 4096;
    if (keeps_packed && bits_of(element) < 8 && size >= fewest_packed) {
      array.dtype = u8;
      array.shape = {ceil_div(size * bits_of(element), 8)};
      return {parsed.name, array, element, parsed.shape};
    }
    array.dtype = storage_type(element);
    array.shape = parsed.shape;
    const bool packed = bits_of(element) < 8 || element == Element::boolean;
    return {parsed.name, packed ? unpack(array, element) : array, element};
  } catch (const InputError& error) {
    refuse("tensor '{}': {}", parsed.name, error.what());
  }
}

/// An array whose `data` has the tensor's `bytes` bytes.
ir::Array TensorReader::locate(const Message& message, int64_t bytes) {
  const auto in_place = [](const auto& owner, const MappedFile* file, const char* start) {
    return ir::Array{.data = {owner, reinterpret_cast<const std::byte*>(start)}, .file = file};
  };
  if (message.is_external) {
    std::map entries = message.external;
    const External& file = open_external(entries["location"]);
    const int64_t offset = entries.contains("offset") ? parse_byte_count(entries["offset"]) : 0;
    int64_t length = std::max<int64_t>(std::ssize(file.bytes) - offset, 0);
    if (entries.contains("length")) length = std::min(length, parse_byte_count(entries["length"]));
    if (length < bytes) {
      refuse("it needs {} bytes, but the file '{}' has {} for it", bytes, entries["location"],
             length);
    }
    return bytes == 0 ? ir::Array::allocate(u8, {0})
                      : in_place(file.owner, file.mapping, file.bytes.data() + offset);
  }
  const std::size_t width = size_of(storage_type(element_numbered(message.type)));
  std::size_t present = message.integers.size() * width;
  for (const std::string_view piece : message.pieces) present += piece.size();
  if (std::cmp_not_equal(present, bytes)) refuse("it needs {} bytes, but has {}", bytes, present);
  if (message.pieces.size() == 1 && message.integers.empty()) {
    return in_place(owner_, file_, message.pieces[0].data());
  }
  ir::Array array = ir::Array::allocate(u8, {bytes});
  char* next = reinterpret_cast<char*>(array.writable());
  for (const std::string_view piece : message.pieces) next = std::ranges::copy(piece, next).out;
  for (const int64_t& number : message.integers) {
    next = std::copy_n(reinterpret_cast<const char*>(&number), width, next);
  }
  return array;
}

const TensorReader::External& TensorReader::open_external(std::string_view location) {
  namespace fs = std::filesystem;
  const fs::path relative = normal_path(location);
  if (const auto found = external_.find(relative); found != external_.end()) return found->second;
  if (path_.empty()) refuse("its data is in the file '{}'; load the model by its path", location);
  std::error_code ignored;
  const fs::path folder = fs::canonical(fs::absolute(path_, ignored).parent_path(), ignored);
  bool inside = !relative.empty() && relative.is_relative() && *relative.begin() != ".." &&
                location.find('\0') == location.npos;
  // In a Hugging Face cache, the model and its data are both links into one folder of blobs.
  const fs::path real = inside ? fs::canonical(folder / relative, ignored) : fs::path();
  if (!real.empty()) {
    inside =
        is_inside(real, folder) || is_inside(real, fs::canonical(path_, ignored).parent_path());
  }
  if (!inside) refuse("its data file '{}' lies outside the model's folder", location);
  const FileBytes file = FileBytes::evictable(folder / relative, mapped_);
  return external_[relative] = {file.data, file.mapping, file.view()};
}

std::string_view tensor_name_in(std::string_view message) {
  for (Fields field(message); field.next();) {
    if (field.number() == tensor_name) return field.bytes();
  }
  return {};
}

std::optional<std::vector<ir::Array>> read_value(const std::string& path, const Port& port) {
  TensorReader reader(path, true);
  const auto members = [](std::string_view container, ContainerField wanted) {
    std::vector<std::string_view> found;
    for (Fields field(container); field.next();) {
      if (field.number() == wanted) found.push_back(field.bytes());
    }
    return found;
  };
  try {
    std::vector messages{reader.bytes()};
    if (port.optional)
      messages = members(messages[0], port.sequence ? sequence_values : tensor_values);
    if (messages.empty()) return std::nullopt;
    if (port.sequence) messages = members(messages[0], tensor_values);
    std::vector<ir::Array> arrays;
    for (const std::string_view message : messages) arrays.push_back(reader.read(message).array);
    return arrays;
  } catch (const protozero::exception&) {
    refuse("'{}' is truncated or is not an ONNX value", path);
  }
}

std::pair<std::string, ir::Array> read_tensor(const std::string& path) {
  TensorReader reader(path, true);
  try {
    const NamedTensor tensor = reader.read(reader.bytes());
    return {std::string(tensor.name), tensor.array};
  } catch (const protozero::exception&) {
    refuse("'{}' is truncated or is not an ONNX tensor", path);
  }
}

}  // namespace frit::onnx
