#include "plan/sections.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "support/error.hpp"
#include "support/file.hpp"
#include "support/parallel.hpp"

namespace frit::plan {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view magic =
    "\x89"
    "frit\r\n\x1a";
constexpr std::uint32_t format_version = 2;
constexpr int64_t section_alignment = 64;
constexpr std::uint32_t most_sections = 64;

struct Header {
  std::array<char, 8> magic;
  std::uint32_t version, sections;
  Digest checksum;  ///< of the entries
};

struct Entry {
  std::array<char, 16> name;
  int64_t offset, bytes;
  Digest checksum;
};

/// The hash of the hashes of the pieces, which several threads can compute.
Digest checksum_of(std::string_view bytes) {
  constexpr std::size_t piece = std::size_t{4} << 20;
  std::vector<Digest> digests((bytes.size() + piece - 1) / piece);
  parallel_for(count(digests), [&](int i) {
    const std::string_view part = bytes.substr(i * piece, piece);
    digests[i] = digest_of(part.data(), part.size());
  });
  return digest_of(digests.data(), digests.size() * sizeof(Digest));
}

template <class Record>
std::string text_of(const Record& record) {
  return {reinterpret_cast<const char*>(&record), sizeof(record)};
}

template <class Record>
Record take(std::string_view& bytes) {
  if (bytes.size() < sizeof(Record)) refuse("it is cut short");
  Record record{};
  std::memcpy(&record, bytes.data(), sizeof(record));
  bytes.remove_prefix(sizeof(record));
  return record;
}

}  // namespace

ir::Array bytes_of(std::string bytes) {
  const auto owner = std::make_shared<const std::string>(std::move(bytes));
  return {u8,
          {static_cast<int64_t>(owner->size())},
          {owner, reinterpret_cast<const std::byte*>(owner->data())}};
}

std::string_view view_of(const ir::Array& array) {
  return {reinterpret_cast<const char*>(array.data.get()), static_cast<std::size_t>(array.bytes())};
}

void Encoded::append(std::string bytes) { append(bytes_of(std::move(bytes))); }

void Encoded::append(const ir::Array& array) {
  owners_.push_back(array.data);
  parts_.push_back(view_of(array));
}

void Encoded::write(const std::string& path) const { write_file(path, parts_); }

std::string Encoded::bytes() const {
  std::string all;
  for (const std::string_view part : parts_) all += part;
  return all;
}

bool is_plan(std::string_view bytes) { return bytes.starts_with(magic); }

Encoded join_sections(const Sections& sections) {
  std::string entries;
  auto end = static_cast<int64_t>(sizeof(Header) + sections.size() * sizeof(Entry));
  std::vector<int64_t> gaps;
  for (const auto& [name, array] : sections) {
    Entry entry{{}, round_up(end, section_alignment), array.bytes(), checksum_of(view_of(array))};
    name.copy(entry.name.data(), entry.name.size());
    entries += text_of(entry);
    gaps.push_back(entry.offset - end);
    end = entry.offset + entry.bytes;
  }
  Header header{
      {}, format_version, static_cast<std::uint32_t>(sections.size()), checksum_of(entries)};
  magic.copy(header.magic.data(), header.magic.size());
  Encoded file;
  file.append(text_of(header) + entries);
  auto gap = gaps.begin();
  for (const auto& section : sections) {
    file.append(std::string(*gap++, '\0'));
    file.append(section.second);
  }
  return file;
}

Sections split_sections(const ir::Array& file) {
  std::string_view rest = view_of(file);
  if (!is_plan(rest)) refuse("it is not a plan");
  const auto header = take<Header>(rest);
  if (header.version > format_version) {
    refuse("it has format version {}, and this release of frit reads up to {}; update frit",
           header.version, format_version);
  }
  if (header.version == 0 || header.sections > most_sections) refuse("its header is damaged");
  if (rest.size() < header.sections * sizeof(Entry)) refuse("it is cut short");
  if (checksum_of(rest.substr(0, header.sections * sizeof(Entry))) != header.checksum)
    refuse("its header is damaged");
  Sections sections;
  for (std::uint32_t i = 0; i < header.sections; ++i) {
    const auto entry = take<Entry>(rest);
    const std::string name(entry.name.begin(),
                           std::find(entry.name.begin(), entry.name.end(), '\0'));
    if (entry.offset < 0 || entry.bytes < 0 || entry.offset % section_alignment != 0)
      refuse("its header is damaged");
    if (entry.offset > file.bytes() || entry.bytes > file.bytes() - entry.offset)
      refuse("it is cut short, within its section '{}'", name);
    const ir::Array& section =
        sections[name] = {u8, {entry.bytes}, {file.data, file.data.get() + entry.offset}};
    if (checksum_of(view_of(section)) != entry.checksum)
      refuse("its section '{}' is damaged", name);
  }
  return sections;
}

}  // namespace frit::plan
