#include "text.hpp"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <fstream>

namespace frit::sim {
namespace {

std::string read_bytes(const std::filesystem::path& path, std::size_t most) {
  std::error_code error;
  if (is_directory(path, error)) reject("{} is a folder", path.string());
  const std::size_t size = is_regular_file(path, error) ? file_size(path) : 0;
  std::string bytes(std::min(size, most), '\0');
  if (!std::ifstream(path, std::ios::binary).read(bytes.data(), std::ssize(bytes)))
    reject("cannot read {}: {}", path.string(), std::strerror(errno));
  return bytes;
}

}  // namespace

std::string normalized(std::string_view word) {
  std::string result;
  for (const char letter : word) {
    const bool separates = std::strchr(" \t_-", letter) != nullptr;
    if (!separates || (!result.empty() && result.back() != '-'))
      result += separates ? '-' : lower(letter);
  }
  if (result.ends_with('-')) result.pop_back();
  return result;
}

std::optional<double> parse_number(std::string_view word) {
  double value = 0;
  if (word.starts_with('+') && !word.starts_with("+-")) word.remove_prefix(1);
  const auto [stop, error] = std::from_chars(word.begin(), word.end(), value);
  return error == std::errc() && stop == word.end() ? std::optional(value) : std::nullopt;
}

std::string start_of(const std::filesystem::path& path) { return read_bytes(path, 1024); }

void require_text(const std::filesystem::path& path, std::string_view start) {
  using namespace std::string_view_literals;
  constexpr auto unpack = "unpack it first";
  constexpr auto convert = "convert it to a GeoTIFF with gdal_translate, if it is a raster";
  constexpr auto misplaced = "text is needed here";
  constexpr std::array<std::array<std::string_view, 3>, 17> kinds{
      {{"\xFF\xFE", "in UTF-16", "save it as UTF-8"},
       {"\xFE\xFF", "in UTF-16", "save it as UTF-8"},
       {"\x1F\x8B", "compressed with gzip", unpack},
       {"BZh", "compressed with bzip2", unpack},
       {"\3757zXZ", "compressed with xz", unpack},
       {"\x28\xB5\x2F\xFD", "compressed with zstd", unpack},
       {"7z\xBC\xAF", "a 7-Zip archive", unpack},
       {"PK\3\4", "a zip archive or a workbook", "unpack it, or save it as CSV"},
       {"II*\0"sv, "a TIFF", misplaced},
       {"MM\0*"sv, "a TIFF", misplaced},
       {"II+\0"sv, "a BigTIFF", misplaced},
       {"MM\0+"sv, "a BigTIFF", misplaced},
       {"\x89PNG", "a PNG picture", convert},
       {"\xFF\xD8\xFF", "a JPEG picture", convert},
       {"EHFA_HEADER", "an ERDAS Imagine raster", misplaced},
       {"SQLite format", "a GeoPackage or another SQLite file", convert},
       {"LASF", "a LAS point cloud", "make a raster of it"}}};
  for (const auto& [signature, kind, remedy] : kinds) {
    if (start.starts_with(signature)) reject("{} is {}; {}", path.string(), kind, remedy);
  }
  if (std::ranges::any_of(start, [](unsigned char letter) { return letter < '\t'; }))
    reject("{} is a binary file of a kind that frit sim does not read", path.string());
}

std::string read_text(const std::filesystem::path& path, std::size_t most_bytes) {
  const std::string start = start_of(path);
  require_text(path, start);
  if (!start.empty() && file_size(path) > most_bytes)
    reject("{} is larger than {} MiB, which is the limit", path.string(), most_bytes >> 20);
  return read_bytes(path, most_bytes)
      .substr(start.starts_with(byte_order_mark) ? byte_order_mark.size() : 0);
}

}  // namespace frit::sim
