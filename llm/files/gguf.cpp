// Two counts, typed pairs of metadata, a description of each tensor, and then the elements.
#include "files/gguf.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "refuse.hpp"

namespace frit::llm {
namespace {

namespace gguf_limits {
constexpr std::uint64_t header_bytes = 256 << 20;
constexpr std::uint64_t entries = 1 << 16;  ///< of keys, and of tensors
constexpr std::uint64_t items = 1 << 23;    ///< of all lists together
constexpr std::size_t name_bytes = 1024;
constexpr std::uint32_t rank = 8;
constexpr int nesting = 8;
constexpr std::int64_t alignment = 1 << 24;
}  // namespace gguf_limits

struct GgmlType {
  std::uint32_t id;
  std::string_view name;
  std::uint64_t elements, bytes;  ///< of a block
};

// clang-format off
constexpr GgmlType ggml_types[]{
    {0, "f32", 1, 4},           {1, "f16", 1, 2},           {2, "q4_0", 32, 18},
    {3, "q4_1", 32, 20},        {6, "q5_0", 32, 22},        {7, "q5_1", 32, 24},
    {8, "q8_0", 32, 34},        {9, "q8_1", 32, 36},        {10, "q2_k", 256, 84},
    {11, "q3_k", 256, 110},     {12, "q4_k", 256, 144},     {13, "q5_k", 256, 176},
    {14, "q6_k", 256, 210},     {15, "q8_k", 256, 292},     {16, "iq2_xxs", 256, 66},
    {17, "iq2_xs", 256, 74},    {18, "iq3_xxs", 256, 98},   {19, "iq1_s", 256, 50},
    {20, "iq4_nl", 32, 18},     {21, "iq3_s", 256, 110},    {22, "iq2_s", 256, 82},
    {23, "iq4_xs", 256, 136},   {24, "i8", 1, 1},           {25, "i16", 1, 2},
    {26, "i32", 1, 4},          {27, "i64", 1, 8},          {28, "f64", 1, 8},
    {29, "iq1_m", 256, 56},     {30, "bf16", 1, 2},         {31, "q4_0_4_4", 32, 18},
    {32, "q4_0_4_8", 32, 18},   {33, "q4_0_8_8", 32, 18},   {34, "tq1_0", 256, 54},
    {35, "tq2_0", 256, 66},     {36, "iq4_nl_4_4", 32, 18}, {37, "iq4_nl_4_8", 32, 18},
    {38, "iq4_nl_8_8", 32, 18}, {39, "mxfp4", 32, 17},      {40, "nvfp4", 64, 36},
    {41, "q1_0", 128, 18},      {42, "q2_0", 64, 18},       {43, "f8_e4m3", 1, 1}};
// clang-format on

enum class GgufKind { u8, i8, u16, i16, u32, i32, f32, flag, text, list, u64, i64, f64 };
/// In the order of GgufKind. Zero where the size varies.
constexpr std::array<std::uint64_t, 13> gguf_value_bytes{1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};

template <class T>
T unaligned(const char* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

double gguf_number(GgufKind kind, const char* bytes) {
  switch (kind) {
    case GgufKind::i8: return unaligned<std::int8_t>(bytes);
    case GgufKind::u16: return unaligned<std::uint16_t>(bytes);
    case GgufKind::i16: return unaligned<std::int16_t>(bytes);
    case GgufKind::u32: return unaligned<std::uint32_t>(bytes);
    case GgufKind::i32: return unaligned<std::int32_t>(bytes);
    case GgufKind::f32: return unaligned<float>(bytes);
    case GgufKind::u64: return static_cast<double>(unaligned<std::uint64_t>(bytes));
    case GgufKind::i64: return static_cast<double>(unaligned<std::int64_t>(bytes));
    case GgufKind::f64: return unaligned<double>(bytes);
    default: return unaligned<std::uint8_t>(bytes);
  }
}

bool is_printable_name(std::string_view name) {
  while (!name.empty()) {
    std::int32_t code = 0;
    const auto length = utf8proc_iterate(reinterpret_cast<const std::uint8_t*>(name.data()),
                                         std::ssize(name), &code);
    if (length < 0 || code < ' ') return false;
    name.remove_prefix(length);
  }
  return true;
}

}  // namespace

class Gguf::Cursor {
 public:
  Cursor(std::string_view bytes, const std::string& path) : bytes_(bytes), path_(path) {}

  [[nodiscard]] std::uint64_t position() const { return position_; }

  std::string_view take(std::uint64_t count) {
    if (count > bytes_.size() - position_) refuse("'{}' is cut short in its header", path_);
    position_ += count;
    if (position_ > gguf_limits::header_bytes) refuse("'{}' has a header of over 256 MiB", path_);
    return {bytes_.data() + position_ - count, count};
  }

  template <class T>
  T read() {
    return unaligned<T>(take(sizeof(T)).data());
  }

  std::string_view text() { return take(read<std::uint64_t>()); }

  std::string_view name() {
    const std::string_view name = text();
    if (name.size() > gguf_limits::name_bytes || !is_printable_name(name))
      refuse("'{}' is damaged: a name is not text of at most {} bytes", path_,
             gguf_limits::name_bytes);
    return name;
  }

  Value value(std::string_view key, std::uint32_t type, int depth = 0) {
    Value value{type, GgufKind(type) == GgufKind::list};
    if (value.is_list) {
      if (depth == gguf_limits::nesting)
        refuse("'{}' nests lists over {} deep in {}", path_, depth, key);
      value.type = read<std::uint32_t>();
      const auto count = read<std::uint64_t>();
      if (count > items_left_)
        refuse("'{}' has over {} items in its lists, at {}", path_, gguf_limits::items, key);
      items_left_ -= count;
      value.count = static_cast<std::int64_t>(count);
    }
    if (value.type >= gguf_value_bytes.size())
      refuse("'{}' is damaged: {} has the unknown type {}", path_, key, value.type);
    const std::uint64_t begin = position_;
    if (GgufKind(value.type) == GgufKind::text) {
      for (std::int64_t item = 0; item < value.count; ++item) text();
    } else if (GgufKind(value.type) == GgufKind::list) {
      for (std::int64_t item = 0; item < value.count; ++item)
        this->value(key, value.type, depth + 1);
    } else {
      take(value.count * gguf_value_bytes[value.type]);
    }
    value.bytes = bytes_.substr(begin, position_ - begin);
    return value;
  }

 private:
  std::string_view bytes_;
  const std::string& path_;
  std::uint64_t position_ = 0;
  std::uint64_t items_left_ = gguf_limits::items;
};

Gguf::Gguf(std::string_view bytes, std::string path) : path_(std::move(path)) {
  if (!has_magic(bytes)) refuse("'{}' is not a GGUF file", path_);
  Cursor cursor(bytes, path_);
  cursor.take(4);
  const auto version = cursor.read<std::uint32_t>();
  if (version != 0 && version % (1 << 24) == 0)
    refuse("'{}' is big-endian, and frit reads little-endian GGUF", path_);
  if (version != 2 && version != 3)
    refuse("'{}' is of GGUF version {}, and frit reads versions 2 and 3", path_, version);
  const auto tensors = cursor.read<std::uint64_t>();
  const auto pairs = cursor.read<std::uint64_t>();
  if (std::max(tensors, pairs) > gguf_limits::entries)
    refuse("'{}' claims {} tensors and {} keys, and the limit of each is {}", path_, tensors, pairs,
           gguf_limits::entries);
  for (std::uint64_t pair = 0; pair < pairs; ++pair) {
    const std::string_view key = cursor.name();
    if (!values_.emplace(key, cursor.value(key, cursor.read<std::uint32_t>())).second)
      refuse("'{}' has the key {} twice", path_, key);
  }
  read_arrays(cursor, tensors, bytes.size());
}

void Gguf::read_arrays(Cursor& cursor, std::uint64_t count, std::uint64_t file_size) {
  const std::int64_t alignment = integer("general.alignment").value_or(32);
  if (alignment > gguf_limits::alignment || !std::has_single_bit(std::uint64_t(alignment)) ||
      alignment < 0)
    refuse("'{}' has the alignment {}, which is no power of two up to 16 MiB", path_, alignment);
  struct Extent {
    std::uint64_t offset, bytes;
    std::pair<const std::string, Array>* entry;
  };
  std::vector<Extent> extents;
  for (std::uint64_t index = 0; index < count; ++index) {
    const auto [entry, is_new] = arrays_.try_emplace(std::string(cursor.name()));
    const std::string& name = entry->first;
    Array& array = entry->second;
    if (!is_new) refuse("'{}' has the tensor '{}' twice", path_, name);
    const auto rank = cursor.read<std::uint32_t>();
    if (rank > gguf_limits::rank)
      refuse("'{}' gives '{}' {} axes, and the limit is {}", path_, name, rank, gguf_limits::rank);
    std::int64_t extent = 1;
    for (std::uint32_t axis = 0; axis < rank; ++axis) {
      const auto size = cursor.read<std::int64_t>();
      if (size < 0 || __builtin_mul_overflow(extent, std::max<std::int64_t>(size, 1), &extent) ||
          extent > std::int64_t{1} << 56)
        refuse("'{}' is damaged: '{}' has an impossible shape", path_, name);
      array.shape.insert(array.shape.begin(), size);
    }
    const auto id = cursor.read<std::uint32_t>();
    const auto* type = std::ranges::find(ggml_types, id, &GgmlType::id);
    if (type == std::end(ggml_types))
      refuse("'{}' gives '{}' the unknown weight type {}", path_, name, id);
    const std::uint64_t width = rank == 0 ? 1 : array.shape.back();
    if (width % type->elements != 0)
      refuse("'{}' is damaged: the rows of '{}' have {} elements, and a block of {} has {}", path_,
             name, width, type->name, type->elements);
    array.type = type->name;
    array.row_bytes = static_cast<std::int64_t>(width / type->elements * type->bytes);
    std::uint64_t bytes = array.row_bytes;
    for (std::uint32_t axis = 0; axis + 1 < rank; ++axis) bytes *= array.shape[axis];
    extents.push_back({cursor.read<std::uint64_t>(), bytes, &*entry});
  }
  const std::uint64_t start = (cursor.position() + alignment - 1) / alignment * alignment;
  std::ranges::sort(extents, {}, [](const Extent& e) { return std::pair(e.offset, e.bytes); });
  std::uint64_t end = 0;
  for (const auto& [offset, bytes, entry] : extents) {
    if (start > file_size || offset > file_size - start || bytes > file_size - start - offset)
      refuse("'{}' is cut short: it ends before the tensor '{}' does", path_, entry->first);
    if (offset % alignment != 0 || offset < end)
      refuse("'{}' is damaged: '{}' is not aligned, or overlaps another", path_, entry->first);
    end = offset + bytes;
    entry->second.offset = static_cast<std::int64_t>(start + offset);
  }
}

const Gguf::Value* Gguf::find(std::string_view key) const {
  const auto found = values_.find(key);
  return found == values_.end() ? nullptr : &found->second;
}

std::vector<std::string_view> Gguf::keys() const {
  std::vector<std::string_view> keys;
  for (const auto& entry : values_) keys.push_back(entry.first);
  return keys;
}

std::optional<std::int64_t> Gguf::integer(std::string_view key) const {
  const Value* value = find(key);
  if (!value) return std::nullopt;
  const auto kind = GgufKind(value->type);
  if (value->is_list || kind == GgufKind::text || kind == GgufKind::f32 || kind == GgufKind::f64)
    refuse("in '{}', {} is not an integer", path_, key);
  if (kind != GgufKind::u64 && kind != GgufKind::i64)
    return static_cast<std::int64_t>(gguf_number(kind, value->bytes.data()));
  const auto wide = unaligned<std::int64_t>(value->bytes.data());
  if (kind == GgufKind::u64 && wide < 0) refuse("in '{}', {} is too large", path_, key);
  return wide;
}

std::optional<double> Gguf::number(std::string_view key) const {
  const Value* value = find(key);
  if (!value) return std::nullopt;
  if (value->is_list || GgufKind(value->type) == GgufKind::text)
    refuse("in '{}', {} is not a number", path_, key);
  return gguf_number(GgufKind(value->type), value->bytes.data());
}

std::optional<std::string_view> Gguf::text(std::string_view key) const {
  const Value* value = find(key);
  if (!value) return std::nullopt;
  if (value->is_list || GgufKind(value->type) != GgufKind::text)
    refuse("in '{}', {} is not text", path_, key);
  return value->bytes.substr(sizeof(std::uint64_t));
}

std::int64_t Gguf::count(std::string_view key) const {
  const Value* value = find(key);
  return value ? value->count : 0;
}

void Gguf::each_number(std::string_view key, const std::function<void(double)>& take) const {
  const Value* value = find(key);
  if (!value) return;
  const std::uint64_t step = gguf_value_bytes[value->type];
  if (step == 0) refuse("in '{}', {} is not a list of numbers", path_, key);
  for (std::uint64_t at = 0; at < value->bytes.size(); at += step)
    take(gguf_number(GgufKind(value->type), value->bytes.data() + at));
}

void Gguf::each_text(std::string_view key,
                     const std::function<void(std::string_view)>& take) const {
  const Value* value = find(key);
  if (!value) return;
  if (GgufKind(value->type) != GgufKind::text)
    refuse("in '{}', {} is not a list of texts", path_, key);
  Cursor cursor(value->bytes, path_);
  for (std::int64_t item = 0; item < value->count; ++item) take(cursor.text());
}

std::vector<double> Gguf::numbers(std::string_view key) const {
  std::vector<double> numbers;
  each_number(key, [&](double number) { numbers.push_back(number); });
  return numbers;
}

std::vector<std::string_view> Gguf::texts(std::string_view key) const {
  std::vector<std::string_view> texts;
  each_text(key, [&](std::string_view text) { texts.push_back(text); });
  return texts;
}

}  // namespace frit::llm
