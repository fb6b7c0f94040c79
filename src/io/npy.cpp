#include "io/npy.hpp"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "interpret/reference.hpp"
#include "io/arrays.hpp"
#include "ops/shape.hpp"
#include "support/error.hpp"

namespace frit::io {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
constexpr std::size_t header_alignment = 64;

std::string code_of(DType dtype) {
  const char kind = is_float(dtype) ? 'f' : is_signed(dtype) ? 'i' : dtype == boolean ? 'b' : 'u';
  return fmt::format("{}{}", kind, size_of(dtype));
}

/// The text after a key of the header's dictionary.
std::string_view entry_of(std::string_view header, std::string_view key) {
  const std::size_t start = header.find_first_not_of(": ", header.find(':', header.find(key)));
  if (start == header.npos) refuse("its header has no '{}'", key);
  return header.substr(start);
}

DType parse_dtype(std::string_view description) {
  if (description.starts_with('[')) refuse("structured arrays are not supported");
  const std::string_view text = description.substr(1, description.find(description[0], 1) - 1);
  for (int number = 0; number <= static_cast<int>(f64) && !text.empty(); ++number) {
    const auto dtype = static_cast<DType>(number);
    if (dtype != bf16 && text.substr(1) == code_of(dtype)) return dtype;
  }
  refuse("its dtype '{}' is not a bool, integer or float type", text.substr(0, 16));
}

std::vector<int64_t> parse_shape(std::string_view text) {
  if (!text.starts_with('(') || text.find(')') == text.npos) refuse("its shape is damaged");
  text = text.substr(1, text.find(')') - 1);
  std::vector<int64_t> shape;
  // Python 2 wrote an L after each size.
  for (std::size_t next = 0; (next = text.find_first_not_of(", L", next)) != text.npos;) {
    const auto [end, error] = std::from_chars(&text[next], text.end(), shape.emplace_back());
    if (error != std::errc()) refuse("its shape is damaged");
    next = end - text.begin();
  }
  ops::check_shape("its header", ir::to_shape(shape));
  return shape;
}

ir::Array with_bytes_swapped(const ir::Array& array) {
  ir::Array swapped = ir::Array::copy_of(array.dtype, array.shape, array.data.get());
  const auto width = static_cast<int64_t>(size_of(array.dtype));
  std::byte* const end = swapped.writable() + swapped.bytes();
  for (std::byte* next = swapped.writable(); next != end; next += width) {
    std::reverse(next, next + width);
  }
  return swapped;
}

ir::Array from_column_major(ir::Array array) {
  std::ranges::reverse(array.shape);
  std::vector<int> order = ops::axis_range(0, count(array.shape));
  std::ranges::reverse(order);
  return interpret::evaluate(ir::permute(ir::constant(array), order));
}

}  // namespace

bool is_npy(std::string_view bytes) { return bytes.starts_with(magic); }

ir::Array parse_npy(const Bytes& bytes) {
  const std::string_view file = bytes.view;
  constexpr std::size_t length_at = magic.size() + 2;
  if (!is_npy(file) || file.size() < length_at + 4) refuse("it is not a NumPy array");
  const int version = static_cast<unsigned char>(file[magic.size()]);
  if (version < 1 || version > 3) refuse("its format version {} is unknown", version);
  const std::size_t length_bytes = version == 1 ? 2 : 4;
  std::size_t length = 0;
  std::memcpy(&length, &file[length_at], length_bytes);
  if (length > file.size() - length_at - length_bytes) refuse("its header is truncated");
  const std::string_view header = file.substr(length_at + length_bytes, length);
  const std::string_view elements = file.substr(length_at + length_bytes + length);

  const std::string_view description = entry_of(header, "descr");
  ir::Array array{parse_dtype(description),
                  parse_shape(entry_of(header, "shape")),
                  {bytes.owner, reinterpret_cast<const std::byte*>(elements.data())}};
  if (std::ssize(elements) < array.bytes()) {
    refuse("it is truncated: its shape needs {} bytes, but it has {}", array.bytes(),
           elements.size());
  }
  if (array.size() == 0) return array;
  if (description[1] == '>') array = with_bytes_swapped(array);
  if (array.dtype == boolean) array = normalized_bools(array);
  return entry_of(header, "fortran_order").starts_with("True") ? from_column_major(array) : array;
}

std::string npy_header(const ir::Array& array) {
  FRIT_ASSERT(array.dtype != bf16 && !is_fp8(array.dtype));
  std::string sizes;
  for (const int64_t size : array.shape) sizes += fmt::format("{}, ", size);
  std::string text =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}), }}",
                  size_of(array.dtype) == 1 ? '|' : '<', code_of(array.dtype), sizes);
  text.append(header_alignment - 1 - (magic.size() + 4 + text.size()) % header_alignment, ' ') +=
      '\n';
  return std::string(magic) + '\1' + '\0' + static_cast<char>(text.size()) +
         static_cast<char>(text.size() >> 8) + text;
}

}  // namespace frit::io
