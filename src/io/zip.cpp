#include "io/zip.hpp"

#include <zip.h>

#include <array>
#include <tuple>

#include "support/error.hpp"
#include "support/file.hpp"
#include "support/memory.hpp"

namespace frit::io {
namespace {

using std::uint64_t;

constexpr std::string_view member_mark = "PK\x03\x04";
constexpr std::string_view end_mark = "PK\x05\x06";
constexpr std::size_t end_record_bytes = 22;
constexpr int first_date = (1 << 5) | 1;  ///< 1980-01-01, so that equal arrays give equal files
constexpr uint64_t best_deflate_ratio = 1032;

template <class Object, auto release>
struct Release {
  void operator()(Object* object) const { release(object); }
};
using Archive = std::unique_ptr<zip_t, Release<zip_t, zip_discard>>;
using Source = std::unique_ptr<zip_source_t, Release<zip_source_t, zip_source_free>>;
using Reader = std::unique_ptr<zip_file_t, Release<zip_file_t, zip_fclose>>;

void check_intact(bool intact) {
  if (!intact) refuse("the archive is truncated or damaged");
}

/// For calls of libzip that touch no file and get valid arguments, so that only memory can fail.
void check_memory(bool succeeded) {
  if (!succeeded) throw OutOfMemory("no memory for a .npz archive");
}

Source source_over(std::string_view bytes) {
  Source source(zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr));
  check_memory(source != nullptr);
  return source;
}

/// Null if the source holds no archive. The archive gets its own reference to the source.
Archive open_archive(const Source& source, int flags) {
  zip_error_t error;
  zip_error_init(&error);
  Archive archive(zip_open_from_source(source.get(), flags, &error));
  check_memory(archive || zip_error_code_zip(&error) != ZIP_ER_MEMORY);
  if (archive) zip_source_keep(source.get());
  return archive;
}

Bytes contents_of(const Archive& archive, const zip_stat_t& member) {
  if (member.encryption_method != ZIP_EM_NONE)
    refuse("encrypted members are not supported; save it with numpy.savez");
  if (member.comp_method != ZIP_CM_STORE && member.comp_method != ZIP_CM_DEFLATE)
    refuse("compression method {} is not supported; save it with numpy.savez", member.comp_method);
  // A size that the stored bytes cannot give is refused before its memory is allocated.
  check_intact(member.comp_method == ZIP_CM_STORE
                   ? member.size == member.comp_size
                   : member.size / best_deflate_ratio <= member.comp_size);
  const auto size = static_cast<std::int64_t>(member.size);
  const std::shared_ptr<std::byte> memory = allocate_host(size);
  const Reader reader(zip_fopen_index(archive.get(), member.index, 0));
  check_intact(reader && zip_fread(reader.get(), memory.get(), member.size) == size);
  // libzip verifies the checksum when a read meets the member's end.
  char beyond = 0;
  check_intact(zip_fread(reader.get(), &beyond, 1) == 0);
  return {memory, {reinterpret_cast<const char*>(memory.get()), member.size}};
}

void add_member(const Archive& archive, const ZipMember& member) {
  if (member.name.size() > UINT16_MAX) refuse("an array's name is too long for a .npz file");
  if (member.name.find('\0') != std::string::npos)
    refuse("an array's name in a .npz file cannot have a null character");
  const auto fragment_of = [](std::string_view bytes) {
    return zip_buffer_fragment_t{reinterpret_cast<zip_uint8_t*>(const_cast<char*>(bytes.data())),
                                 bytes.size()};
  };
  const std::array fragments{fragment_of(member.head), fragment_of(member.body)};
  const Source source(
      zip_source_buffer_fragment(archive.get(), fragments.data(), fragments.size(), 0));
  check_memory(source != nullptr);
  const zip_int64_t index =
      zip_file_add(archive.get(), member.name.c_str(), source.get(), ZIP_FL_ENC_GUESS);
  check_memory(index >= 0);
  zip_source_keep(source.get());  // the archive has taken over a reference
  check_memory(zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0) == 0 &&
               zip_file_set_dostime(archive.get(), index, 0, first_date, 0) == 0);
}

}  // namespace

bool is_zip(std::string_view bytes) {
  return bytes.starts_with(member_mark) || bytes.starts_with(end_mark);
}

std::vector<std::pair<std::string, Bytes>> parse_zip(std::string_view bytes) {
  const Archive archive = open_archive(source_over(bytes), ZIP_RDONLY);
  check_intact(archive != nullptr);
  std::vector<std::pair<std::string, Bytes>> members;
  uint64_t unclaimed_bytes = bytes.size();
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive.get(), 0); ++index) {
    zip_stat_t member;
    check_intact(zip_stat_index(archive.get(), index, ZIP_FL_ENC_RAW, &member) == 0);
    // Members that overlap could expand without bound.
    check_intact(member.comp_size <= unclaimed_bytes);
    unclaimed_bytes -= member.comp_size;
    members.emplace_back(member.name, contents_of(archive, member));
  }
  return members;
}

void write_zip(const std::string& path, const std::vector<ZipMember>& members) {
  // libzip writes no archive without members. NumPy expects an end record of zeros.
  if (members.empty())
    return write_file(path, std::string(end_mark).append(end_record_bytes - end_mark.size(), '\0'));
  // The archive is built in memory, since libzip's own way to write a file would replace a pipe or
  // a device, and leave a temporary file behind if the process is killed.
  const Source buffer = source_over({});
  Archive archive = open_archive(buffer, ZIP_TRUNCATE);
  check_memory(archive != nullptr);
  for (const ZipMember& member : members) add_member(archive, member);
  check_memory(zip_close(archive.get()) == 0);
  std::ignore = archive.release();  // zip_close has freed it

  check_memory(zip_source_open(buffer.get()) == 0);
  std::vector<char> block(1 << 20);
  write_file_in_blocks(path, [&](uint64_t offset) {
    check_memory(zip_source_seek(buffer.get(), static_cast<zip_int64_t>(offset), SEEK_SET) == 0);
    const zip_int64_t size = zip_source_read(buffer.get(), block.data(), block.size());
    check_memory(size >= 0);
    return std::string_view(block.data(), size);
  });
}

}  // namespace frit::io
