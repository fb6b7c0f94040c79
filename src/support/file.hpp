#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "support/hash.hpp"

namespace frit {

/// A file mapped read-only.
class MappedFile {
 public:
  /// Maps the file. Refuses a path that is missing, unreadable or not a regular file.
  explicit MappedFile(const std::string& path);
  /// Maps `size` bytes of an open file. `path` names it in errors.
  MappedFile(int descriptor, std::int64_t size, const std::string& path);
  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  [[nodiscard]] std::string_view bytes() const { return bytes_; }
  /// Drops a part of bytes() and its surroundings from resident memory, until their next use.
  void evict(std::string_view part) const;
  /// Reads a part only the first time, and keeps little of it resident.
  [[nodiscard]] Digest digest(std::string_view part) const;

 private:
  std::string_view bytes_;
  mutable std::mutex mutex_;
  mutable std::map<std::pair<const char*, std::size_t>, Digest> digests_;
};

/// Calls `done` with each part that it has read.
Digest digest_in_parts(std::string_view bytes, const std::function<void(std::string_view)>& done);

/// The bytes of a file, aligned to 64, for as long as `data` is kept.
struct FileBytes {
  /// A copy of the file, which nothing that later happens to it can change, or else its mapping.
  FileBytes(const std::string& path, bool mapped);
  /// For bytes that are read once and then seldom, as weights are that get packed. The copy of a
  /// large file goes to an unnamed file in the cache folder, so that it can leave memory.
  static FileBytes evictable(const std::string& path, bool mapped);
  /// The same for bytes in memory, which follow each other in the copy.
  static FileBytes evictable(std::span<const std::string_view> parts);

  [[nodiscard]] std::string_view view() const {
    return {reinterpret_cast<const char*>(data.get()), size};
  }

  std::shared_ptr<const std::byte> data;
  std::size_t size = 0;
  const MappedFile* mapping = nullptr;

 private:
  FileBytes() = default;
  explicit FileBytes(const std::shared_ptr<const MappedFile>& file);
};

/// The whole of a small file, or nothing if it cannot be read.
std::optional<std::string> try_read_file(const std::string& path);

/// Writes the parts in order. The file appears by rename, so a failure leaves the old one whole.
void write_file(const std::string& path, std::span<const std::string_view> parts);
void write_file(const std::string& path, std::string_view bytes);
/// As write_file, for contents that are not in memory as a whole. `block_at` gives some of the
/// bytes from an offset on, and none at the end. The writing may start again from offset 0.
void write_file_in_blocks(const std::string& path,
                          const std::function<std::string_view(std::uint64_t)>& block_at);

/// A private folder that is removed with its contents.
class TemporaryFolder {
 public:
  TemporaryFolder();
  ~TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  std::string path_;
};

}  // namespace frit
