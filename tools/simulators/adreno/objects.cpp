#include "adreno/objects.hpp"

#include <dirent.h>
#include <sys/stat.h>

#include <cerrno>
#include <cinttypes>
#include <fstream>

namespace simulator::adreno {
namespace {

constexpr u32 read_only = 1U << 24, coherent = 1U << 31, write_back = 3U << 26;
constexpr u32 from_address = 3U << 5, from_dma_buf = 4U << 5;
constexpr u64 memory_bytes = u64{4} << 30;

struct Process {
  std::mutex mutex;
  std::map<u32, std::shared_ptr<Object>> objects;
  AddressSpace space;
  u32 next_id = 1;
  u64 used_bytes = 0;
  /// No address is used twice. They start just below a carry into the upper word.
  u64 next_address = 0x4fff00000;
};

Process& process() {
  static Process& one = *new Process;
  return one;
}

void count(const Object& object, int change) {
  counter("objects") += change;
  if ((object.flags & (from_address | from_dma_buf)) != 0) counter("imports") += change;
}

std::shared_ptr<Object> add(std::shared_ptr<Storage> storage, u32 flags, u64 host_address) {
  const auto object = std::make_shared<Object>();
  object->bytes = storage->bytes();
  object->storage = std::move(storage);
  object->flags = flags;
  object->writable = (flags & read_only) == 0;
  object->host_address = host_address;
  Process& own = process();
  const std::lock_guard lock(own.mutex);
  require(own.used_bytes + object->bytes <= memory_bytes, ENOMEM);
  own.used_bytes += object->bytes;
  object->id = own.next_id++;
  object->address = own.next_address;
  own.next_address += object->bytes + page_bytes;
  own.space.map(object);
  own.objects[object->id] = object;
  count(*object, 1);
  return object;
}

/// A line of /proc/self/maps.
struct Area {
  u64 begin = 0, end = 0, inode = 0;
  char access[5] = {};
  std::string line;
};

/// The area that starts a range. Fails unless all of the range can be accessed.
Area pin(u64 address, u64 bytes, bool writes) {
  std::ifstream maps("/proc/self/maps");
  Area first, area;
  for (u64 next = address; std::getline(maps, area.line);) {
    std::sscanf(area.line.c_str(), "%" SCNx64 "-%" SCNx64 " %4s %*x %*s %" SCNu64, &area.begin,
                &area.end, area.access, &area.inode);
    if (area.end <= next) continue;
    require(area.begin <= next && area.access[0] == 'r' && (!writes || area.access[1] == 'w'),
            EFAULT);
    if (next == address) first = area;
    next = area.end;
    if (next >= address + bytes || first.line.find("/memfd:dmabuf") != std::string::npos)
      return first;
  }
  throw SystemError{EFAULT};
}

/// One that the process has open for a file, or -1.
int descriptor_of(u64 inode) {
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir("/proc/self/fd"), closedir);
  while (const dirent* entry = readdir(folder.get())) {
    struct stat status {};
    const int descriptor = std::atoi(entry->d_name);
    if (fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode) && status.st_ino == inode)
      return descriptor;
  }
  return -1;
}

std::shared_ptr<Storage> pages_of(int dma_buf) {
  return std::make_shared<Storage>(dma_buf_bytes(dma_buf), Pages{dma_buf, 0});
}

}  // namespace

std::string kernel_version() {
  const std::string version = setting("FRIT_SIMULATOR_KERNEL");
  return version.empty() ? "4.9" : version;
}

std::shared_ptr<Object> allocate_object(u64 bytes, u32 flags) {
  require(bytes > 0 && bytes <= UINT32_MAX, EINVAL);
  if ((flags & ~read_only) != 0) reject("the memory flags {:#x} are not simulated", flags);
  return add(std::make_shared<Storage>(round_up(bytes, page_bytes)), flags, 0);
}

std::shared_ptr<Object> import_dma_buf(int descriptor, u32 flags) {
  if ((flags & ~read_only) != 0) reject("the memory flags {:#x} are not simulated", flags);
  return add(pages_of(descriptor), flags | from_dma_buf, 0);
}

std::shared_ptr<Object> import_host_memory(u64 address, u64 bytes, u32 flags) {
  require(address != 0 && bytes != 0 && (address | bytes) % page_bytes == 0, EINVAL);
  if ((flags & ~(read_only | coherent)) != 0)
    reject("the memory flags {:#x} are not simulated", flags);
  if (kernel_version() == "4.4") flags &= ~coherent;
  const Area area = pin(address, bytes, (flags & read_only) == 0);
  require(area.line.find("/memfd:gpu-memory") == std::string::npos, EFAULT);
  if (area.line.find("/memfd:dmabuf") == std::string::npos) {
    return add(std::make_shared<Storage>(bytes, reinterpret_cast<std::byte*>(address)),
               flags | from_address, address);
  }
  // The kernel maps all of a dma-buf, from its start, and needs an open descriptor to find it.
  const int descriptor = descriptor_of(area.inode);
  require(descriptor >= 0, EFAULT);
  return add(pages_of(descriptor), flags | from_dma_buf | write_back, address);
}

std::shared_ptr<Object> object_with_id(u32 id) {
  const std::lock_guard lock(process().mutex);
  const auto found = process().objects.find(id);
  require(found != process().objects.end(), EINVAL);
  return found->second;
}

void free_object(Object& object) {
  Process& own = process();
  const std::lock_guard lock(own.mutex);
  own.space.unmap(object);
  own.used_bytes -= object.bytes;
  count(object, -1);
  own.objects.erase(object.id);
}

std::shared_ptr<Object> object_at(u64 address) {
  return std::static_pointer_cast<Object>(process().space.find(address));
}

std::vector<std::shared_ptr<Object>> all_objects() {
  const std::lock_guard lock(process().mutex);
  std::vector<std::shared_ptr<Object>> objects;
  for (const auto& entry : process().objects) objects.push_back(entry.second);
  return objects;
}

}  // namespace simulator::adreno
