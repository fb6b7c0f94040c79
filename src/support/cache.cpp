#include "support/cache.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <vector>

#include "support/environment.hpp"
#include "support/error.hpp"
#include "support/file.hpp"

namespace frit {
namespace {

namespace fs = std::filesystem;

/// Entries are spread over 256 folders, so that bounding one of them reads few names.
constexpr std::uintmax_t bytes_per_folder = std::uintmax_t{4} << 20;
constexpr std::size_t digest_digits = 32;

/// Entries are machine code, so a folder that others can write to is not used.
bool make_private(const fs::path& folder) {
  std::error_code ignored;
  fs::create_directories(folder.parent_path(), ignored);
  mkdir(folder.c_str(), S_IRWXU);
  struct stat status {};
  return stat(folder.c_str(), &status) == 0 && status.st_uid == geteuid() &&
         (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

std::string checksum(const Digest& key, std::string_view bytes) {
  return Digest(key).add(bytes).hex();
}

void drop_oldest(const fs::path& folder) {
  std::vector<std::pair<fs::file_time_type, fs::directory_entry>> entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    std::error_code gone;
    entries.emplace_back(entry->last_write_time(gone), *entry);
  }
  std::sort(entries.begin(), entries.end(), std::greater<>());
  std::uintmax_t total = 0;
  for (const auto& [time, entry] : entries) {
    if (total > bytes_per_folder) fs::remove(entry.path(), error);
    const std::uintmax_t size = entry.file_size(error);
    if (!error) total += size;
  }
}

}  // namespace

std::string cached(const Digest& key, const std::function<std::string()>& make) {
  const std::string root = read_environment().cache_dir;
  const std::string name = key.hex();
  const fs::path kernels = fs::path(root) / "kernels";
  const fs::path folder = kernels / name.substr(0, 2);
  if (root.empty() || !make_private(kernels) || !make_private(folder)) return make();
  const std::string path = folder / name;
  if (const auto entry = try_read_file(path); entry && entry->size() >= digest_digits) {
    std::string bytes = entry->substr(digest_digits);
    if (entry->starts_with(checksum(key, bytes))) {
      utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
      return bytes;
    }
  }
  std::string bytes = make();
  try {
    const std::string sum = checksum(key, bytes);
    write_file(path, std::array<std::string_view, 2>{sum, bytes});
  } catch (const Error&) {
    return bytes;
  }
  drop_oldest(folder);
  return bytes;
}

}  // namespace frit
