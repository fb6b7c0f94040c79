#include "io/zip.hpp"

#define ZLIB_CONST
#include <zlib.h>

#include <cstring>
#include <deque>

#include "support/error.hpp"
#include "support/file.hpp"
#include "support/memory.hpp"

namespace frit::io {
namespace {

using std::uint64_t;

constexpr std::string_view local_mark = "PK\x03\x04";
constexpr std::string_view entry_mark = "PK\x01\x02";
constexpr std::string_view end_mark = "PK\x05\x06";
constexpr std::string_view end64_mark = "PK\x06\x06";
constexpr std::string_view locator_mark = "PK\x06\x07";
constexpr std::size_t locator_bytes = 20;
constexpr uint64_t in_extra_field = 0xFFFFFFFF;  ///< the real number is in the Zip64 field
constexpr int zip64_field = 1;
constexpr int zip64_version = 45;
constexpr int utf8_flag = 1 << 11;
constexpr int first_date = (1 << 5) | 1;  ///< 1980-01-01, so that equal arrays give equal files
constexpr uint64_t best_deflate_ratio = 1032;

void check(bool intact) {
  if (!intact) refuse("the archive is truncated or damaged");
}

/// Reads little-endian fields.
class Cursor {
 public:
  Cursor(std::string_view bytes, uint64_t start) : rest_(bytes) { take(start); }

  std::string_view take(uint64_t bytes) {
    check(bytes <= rest_.size());
    const std::string_view part = rest_.substr(0, bytes);
    rest_.remove_prefix(bytes);
    return part;
  }
  uint64_t number(int bytes) {
    uint64_t value = 0;
    std::memcpy(&value, take(bytes).data(), bytes);
    return value;
  }
  void expect(std::string_view mark) { check(take(mark.size()) == mark); }
  [[nodiscard]] bool done() const { return rest_.empty(); }

 private:
  std::string_view rest_;
};

struct Entry {
  std::string_view name;
  uint64_t method = 0, checksum = 0, stored_bytes = 0, bytes = 0, offset = 0;
};

Entry read_entry(Cursor& directory) {
  Entry entry;
  directory.expect(entry_mark);
  directory.take(6);  // versions and flags
  entry.method = directory.number(2);
  directory.take(4);  // time and date
  entry.checksum = directory.number(4);
  entry.stored_bytes = directory.number(4);
  entry.bytes = directory.number(4);
  const uint64_t name_bytes = directory.number(2);
  const uint64_t extra_bytes = directory.number(2);
  const uint64_t comment_bytes = directory.number(2);
  directory.take(8);  // disk and attributes
  entry.offset = directory.number(4);
  entry.name = directory.take(name_bytes);
  for (Cursor extra(directory.take(extra_bytes), 0); !extra.done();) {
    const uint64_t kind = extra.number(2);
    Cursor field(extra.take(extra.number(2)), 0);
    for (uint64_t* number : {&entry.bytes, &entry.stored_bytes, &entry.offset}) {
      if (kind == zip64_field && *number == in_extra_field) *number = field.number(8);
    }
  }
  directory.take(comment_bytes);
  return entry;
}

uint64_t checksum_of(std::string_view bytes, uint64_t start = 0) {
  if (bytes.empty()) return start;
  return crc32_z(start, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

Bytes inflated(std::string_view stored, uint64_t bytes) {
  check(bytes / best_deflate_ratio <= stored.size());
  const std::shared_ptr<std::byte> memory = allocate_host(static_cast<std::int64_t>(bytes));
  z_stream stream{.next_in = reinterpret_cast<const Bytef*>(stored.data()),
                  .next_out = reinterpret_cast<Bytef*>(memory.get())};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) throw OutOfMemory("no memory to inflate an array");
  int status = Z_OK;
  while (status == Z_OK) {
    constexpr uint64_t most = 1 << 30;
    stream.avail_in = std::min<uint64_t>(stored.size() - stream.total_in, most);
    stream.avail_out = std::min<uint64_t>(bytes - stream.total_out, most);
    status = inflate(&stream, Z_NO_FLUSH);
  }
  inflateEnd(&stream);
  check(status == Z_STREAM_END && stream.total_out == bytes);
  return {memory, {reinterpret_cast<const char*>(memory.get()), bytes}};
}

Bytes contents_of(const Bytes& archive, const Entry& entry) {
  Cursor local(archive.view, entry.offset);
  local.expect(local_mark);
  local.take(22);  // what the directory repeats
  const uint64_t name_bytes = local.number(2);
  local.take(name_bytes + local.number(2));
  Bytes contents{archive.owner, local.take(entry.stored_bytes)};
  if (entry.method == Z_DEFLATED) {
    contents = inflated(contents.view, entry.bytes);
  } else if (entry.method != 0) {
    refuse("compression method {} is not supported; save it with numpy.savez", entry.method);
  }
  check(checksum_of(contents.view) == entry.checksum);
  return contents;
}

/// Little-endian fields, each a value and its width.
std::string pack(std::initializer_list<std::pair<uint64_t, int>> fields) {
  std::string bytes;
  for (const auto& [value, width] : fields)
    bytes.append(reinterpret_cast<const char*>(&value), width);
  return bytes;
}

}  // namespace

bool is_zip(std::string_view bytes) {
  return bytes.starts_with(local_mark) || bytes.starts_with(end_mark);
}

std::vector<std::pair<std::string, Bytes>> parse_zip(const Bytes& archive) {
  const std::size_t end = archive.view.rfind(end_mark);
  check(end != std::string_view::npos);
  Cursor summary(archive.view, end + 10);
  uint64_t members = summary.number(2);
  summary.take(4);  // the directory's size
  uint64_t start = summary.number(4);
  if (end >= locator_bytes && archive.view.substr(end - locator_bytes).starts_with(locator_mark)) {
    Cursor wide(archive.view, Cursor(archive.view, end - locator_bytes + 8).number(8));
    wide.expect(end64_mark);
    wide.take(28);  // its size, versions, disks and this disk's count
    members = wide.number(8);
    wide.take(8);
    start = wide.number(8);
  }
  std::vector<std::pair<std::string, Bytes>> result;
  uint64_t stored_bytes = 0;
  for (Cursor directory(archive.view, start); result.size() < members;) {
    const Entry entry = read_entry(directory);
    // Members that overlap could expand without bound.
    check(entry.stored_bytes <= archive.view.size() - stored_bytes);
    stored_bytes += entry.stored_bytes;
    result.emplace_back(entry.name, contents_of(archive, entry));
  }
  return result;
}

void write_zip(const std::string& path, const std::vector<ZipMember>& members) {
  std::deque<std::string> headers;
  std::vector<std::string_view> parts;
  std::string directory;
  uint64_t offset = 0;
  for (const ZipMember& member : members) {
    if (member.name.size() > UINT16_MAX) refuse("an array's name is too long for a .npz file");
    const uint64_t bytes = member.head.size() + member.body.size();
    const std::string common = pack({{zip64_version, 2},
                                     {utf8_flag, 2},
                                     {0, 4},
                                     {first_date, 2},
                                     {checksum_of(member.body, checksum_of(member.head)), 4},
                                     {in_extra_field, 4},
                                     {in_extra_field, 4},
                                     {member.name.size(), 2}});
    directory += std::string(entry_mark) + pack({{zip64_version, 2}}) + common +
                 pack({{28, 2}, {0, 2}, {0, 8}, {in_extra_field, 4}}) + member.name +
                 pack({{zip64_field, 2}, {24, 2}, {bytes, 8}, {bytes, 8}, {offset, 8}});
    headers.push_back(std::string(local_mark) + common + pack({{20, 2}}) + member.name +
                      pack({{zip64_field, 2}, {16, 2}, {bytes, 8}, {bytes, 8}}));
    parts.insert(parts.end(), {headers.back(), member.head, member.body});
    offset += headers.back().size() + bytes;
  }
  const uint64_t total = members.size();
  const uint64_t size = directory.size();
  // NumPy knows an empty archive by its starting with the plain end record.
  if (total > 0) {
    directory += std::string(end64_mark) +
                 pack({{44, 8},
                       {zip64_version, 2},
                       {zip64_version, 2},
                       {0, 8},
                       {total, 8},
                       {total, 8},
                       {size, 8},
                       {offset, 8}}) +
                 std::string(locator_mark) + pack({{0, 4}, {offset + size, 8}, {1, 4}});
  }
  const uint64_t short_total = std::min<uint64_t>(total, UINT16_MAX);
  directory += std::string(end_mark) + pack({{0, 4},
                                             {short_total, 2},
                                             {short_total, 2},
                                             {std::min(size, in_extra_field), 4},
                                             {std::min(offset, in_extra_field), 4},
                                             {0, 2}});
  parts.emplace_back(directory);
  write_file(path, parts);
}

}  // namespace frit::io
