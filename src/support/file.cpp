#include "support/file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <ctime>
#include <filesystem>

#include "support/environment.hpp"
#include "support/error.hpp"
#include "support/integer.hpp"
#include "support/memory.hpp"
#include "support/parallel.hpp"
#include "support/progress.hpp"

namespace frit {
namespace {

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  [[nodiscard]] int get() const { return number_; }

 private:
  int number_;
};

bool write_all(int file, std::span<const std::string_view> parts) {
  for (std::string_view part : parts) {
    while (!part.empty()) {
      const ssize_t written = write(file, part.data(), part.size());
      if (written < 0 && errno != EINTR) return false;
      if (written > 0) part.remove_prefix(written);
    }
  }
  return true;
}

/// `fill` writes the contents to a descriptor, and returns false with errno set if it cannot.
void replace_file(const std::string& path, const std::function<bool(int)>& fill) {
  struct stat status {};
  if (stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) {
    // A pipe or a device, such as /dev/null, must not be replaced by a file.
    const Descriptor file(open(path.c_str(), O_WRONLY | O_CLOEXEC));
    if (file.get() >= 0 && fill(file.get())) return;
    refuse("cannot write '{}': {}", path, std::strerror(errno));
  }
  // A file with no name yet leaves nothing behind if the process is killed while writing it.
  const std::string folder = std::filesystem::path(path).parent_path();
  const Descriptor unnamed(
      open(folder.empty() ? "." : folder.c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666));
  static std::atomic<unsigned> serial{0};
  const std::string temporary =
      fmt::format("{}.{}-{}-{}.part", path, getpid(), std::time(nullptr), serial++);
  bool written = unnamed.get() >= 0 && fill(unnamed.get()) &&
                 linkat(AT_FDCWD, fmt::format("/proc/self/fd/{}", unnamed.get()).c_str(), AT_FDCWD,
                        temporary.c_str(), AT_SYMLINK_FOLLOW) == 0;
  if (!written) {
    const Descriptor named(open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    if (named.get() < 0) refuse("cannot write '{}': {}", path, std::strerror(errno));
    written = fill(named.get());
  }
  if (!written || rename(temporary.c_str(), path.c_str()) != 0) {
    const int cause = errno;
    unlink(temporary.c_str());
    fail("cannot write '{}': {}", path, std::strerror(cause));
  }
}

constexpr int reading_flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK;

/// Refuses a file that did not open or is not a regular one.
std::int64_t regular_size(const Descriptor& file, const std::string& path) {
  struct stat status {};
  if (file.get() < 0 || fstat(file.get(), &status) != 0) {
    refuse("cannot open '{}': {}", path, std::strerror(errno));
  }
  if (!S_ISREG(status.st_mode)) {
    refuse("cannot open '{}': it is {}", path,
           S_ISDIR(status.st_mode) ? "a folder" : "not a regular file");
  }
  return status.st_size;
}

std::string_view map_bytes(int descriptor, std::int64_t size, const std::string& path) {
  if (size == 0) return {};
  void* data = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (data == MAP_FAILED) refuse("cannot map '{}': {}", path, std::strerror(errno));
  return {static_cast<const char*>(data), static_cast<std::size_t>(size)};
}

/// A large file is read in parts of this size.
constexpr std::int64_t part_bytes = std::int64_t{16} << 20;

/// An unnamed file in the cache folder, or -1 if there is none or so few bytes are not worth one.
int open_copy(std::int64_t bytes) {
  constexpr std::int64_t smallest = std::int64_t{8} << 20;
  const std::string folder = read_environment().cache_dir;
  if (bytes < smallest || folder.empty()) return -1;
  std::error_code ignored;
  std::filesystem::create_directories(folder, ignored);
  return open(folder.c_str(), O_RDWR | O_TMPFILE | O_EXCL | O_CLOEXEC, 0600);
}

bool copy_contents(const Descriptor& to, const Descriptor& from, std::int64_t total) {
  Activity reading("reading", total);
  for (off_t offset = 0; offset < total;) {
    const ssize_t sent =
        sendfile(to.get(), from.get(), &offset, std::min(total - offset, part_bytes));
    if (sent == 0 || (sent < 0 && errno != EINTR)) return false;
    reading.advance(std::max<ssize_t>(sent, 0));
  }
  return true;
}

}  // namespace

FileBytes::FileBytes(const std::shared_ptr<const MappedFile>& file)
    : data(file, reinterpret_cast<const std::byte*>(file->bytes().data())),
      size(file->bytes().size()),
      mapping(file.get()) {}

FileBytes FileBytes::evictable(const std::string& path, bool mapped) {
  const Descriptor file(open(path.c_str(), reading_flags));
  const std::int64_t total = regular_size(file, path);
  if (mapped) return {path, true};
  const Descriptor copy(open_copy(total));
  // Where the folder takes no copy, memory holds it.
  if (copy.get() < 0 || !copy_contents(copy, file, total)) return {path, false};
  return FileBytes(std::make_shared<const MappedFile>(copy.get(), total, path));
}

FileBytes FileBytes::evictable(std::span<const std::string_view> parts) {
  std::int64_t total = 0;
  for (const std::string_view part : parts) total += std::ssize(part);
  const Descriptor copy(open_copy(total));
  if (copy.get() >= 0 && write_all(copy.get(), parts))
    return FileBytes(std::make_shared<const MappedFile>(copy.get(), total, "a copy of weights"));
  const std::shared_ptr<std::byte> memory = allocate_host(total);
  FileBytes joined;
  for (const std::string_view part : parts) {
    std::ranges::copy(part, reinterpret_cast<char*>(memory.get()) + joined.size);
    joined.size += part.size();
  }
  joined.data = memory;
  return joined;
}

FileBytes::FileBytes(const std::string& path, bool mapped) {
  if (mapped) {
    *this = FileBytes(std::make_shared<const MappedFile>(path));
    return;
  }
  const Descriptor file(open(path.c_str(), reading_flags));
  const std::int64_t total = regular_size(file, path);
  const std::shared_ptr<std::byte> copy = allocate_host(total);
  Activity reading("reading", total);
  parallel_for(static_cast<int>(ceil_div(total, part_bytes)), [&](int part) {
    const std::int64_t end = std::min(total, (part + 1) * part_bytes);
    for (std::int64_t offset = part * part_bytes; offset < end;) {
      const ssize_t got = pread(file.get(), copy.get() + offset, end - offset, offset);
      if (got == 0) refuse("cannot read '{}': it became shorter while it was read", path);
      if (got < 0 && errno != EINTR) refuse("cannot read '{}': {}", path, std::strerror(errno));
      if (got > 0) offset += got;
    }
    reading.advance(end - part * part_bytes);
  });
  data = copy;
  size = total;
}

MappedFile::MappedFile(const std::string& path) {
  const Descriptor file(open(path.c_str(), reading_flags));
  bytes_ = map_bytes(file.get(), regular_size(file, path), path);
}

MappedFile::MappedFile(int descriptor, std::int64_t size, const std::string& path)
    : bytes_(map_bytes(descriptor, size, path)) {}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

void MappedFile::evict(std::string_view part) const {
  if (part.empty()) return;
  // Reading a byte may have mapped all of the huge page around it.
  constexpr std::int64_t huge_page = std::int64_t{2} << 20;
  const std::int64_t offset = part.data() - bytes_.data();
  const std::string_view around = bytes_.substr(0, round_up(offset + std::ssize(part), huge_page))
                                      .substr(offset / huge_page * huge_page);
  madvise(const_cast<char*>(around.data()), around.size(), MADV_DONTNEED);
}

Digest digest_in_parts(std::string_view bytes, const std::function<void(std::string_view)>& done) {
  constexpr std::size_t step = std::size_t{1} << 21;
  Digest digest;
  for (std::size_t first = 0; first < bytes.size(); first += step) {
    const std::string_view part = bytes.substr(first, step);
    digest.add(digest_of(part.data(), part.size()));
    done(part);
  }
  return digest;
}

Digest MappedFile::digest(std::string_view part) const {
  const std::pair key(part.data(), part.size());
  std::unique_lock lock(mutex_);
  if (const auto known = digests_.find(key); known != digests_.end()) return known->second;
  lock.unlock();
  const Digest digest = digest_in_parts(part, [&](std::string_view read) { evict(read); });
  lock.lock();
  return digests_[key] = digest;
}

std::optional<std::string> try_read_file(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (file.get() < 0) return std::nullopt;
  std::string result;
  std::array<char, 16384> block{};
  for (;;) {
    const ssize_t got = read(file.get(), block.data(), block.size());
    if (got == 0) return result;
    if (got < 0 && errno != EINTR) return std::nullopt;
    if (got > 0) result.append(block.data(), got);
  }
}

void write_file(const std::string& path, std::span<const std::string_view> parts) {
  replace_file(path, [&](int file) { return write_all(file, parts); });
}

void write_file(const std::string& path, std::string_view bytes) {
  write_file(path, std::span(&bytes, 1));
}

void write_file_in_blocks(const std::string& path,
                          const std::function<std::string_view(std::uint64_t)>& block_at) {
  replace_file(path, [&](int file) {
    for (std::uint64_t offset = 0;;) {
      const std::string_view block = block_at(offset);
      if (block.empty()) return true;
      if (!write_all(file, std::span(&block, 1))) return false;
      offset += block.size();
    }
  });
}

TemporaryFolder::TemporaryFolder() {
  const std::string parent = read_environment().temporary_dir;
  path_ = parent + "/frit-XXXXXX";
  if (mkdtemp(path_.data()) == nullptr) {
    refuse("cannot make a folder in '{}': {}; set TMPDIR to a writable folder", parent,
           std::strerror(errno));
  }
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace frit
