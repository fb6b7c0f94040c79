#include "backends/adreno/buffer.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <map>
#include <mutex>

#include "support/error.hpp"
#include "support/integer.hpp"

namespace frit::device::adreno {
namespace {

struct Mapped {
  std::mutex mutex;
  std::map<std::uint64_t, const Buffer*> buffers;
};

Mapped& mapped() {
  static Mapped& all = *new Mapped;
  return all;
}

}  // namespace

Buffer::Buffer(int64_t bytes) {
  if (bytes > abi::most_object_bytes)
    throw OutOfMemory(fmt::format("an Adreno has no room for {} bytes in one piece", bytes));
  bytes_ = round_up(std::max<int64_t>(bytes, 1), abi::page_bytes);
  abi::Allocate request{.bytes = static_cast<std::uint64_t>(bytes_)};
  check(try_call(abi::allocate, &request), "allocate memory");
  object_.id = request.object;
  locate();
  void* host = mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_SHARED, driver_descriptor(),
                    object_.id * abi::page_bytes);
  if (host == MAP_FAILED) check(errno, "map memory for the host");
  host_ = static_cast<std::byte*>(host);
  const std::lock_guard lock(mapped().mutex);
  mapped().buffers[address_] = this;
}

Buffer::Buffer(int64_t bytes, int descriptor) : bytes_(bytes) {
  abi::Import request{&descriptor, sizeof(descriptor), 0, abi::source_dma_buf};
  const int error = try_call(abi::import, &request);
  if (error == EINVAL || error == EBADF)
    refuse("from_dma_buf: the descriptor {} is not a dma-buf", descriptor);
  check(error, "map a dma-buf");
  object_.id = request.object;
  locate();
}

Buffer::~Buffer() {
  if (host_ == nullptr) return;
  munmap(host_, bytes_);
  const std::lock_guard lock(mapped().mutex);
  mapped().buffers.erase(address_);
}

Buffer::Object::~Object() {
  abi::Free request{.object = id};
  if (id != 0) try_call(abi::free, &request);
}

void Buffer::locate() {
  abi::ObjectInfo info{.object = object_.id};
  check(try_call(abi::object_info, &info), "tell the address of memory");
  address_ = info.address;
}

std::byte* Buffer::host_view(std::uint64_t address, int64_t bytes) {
  const std::lock_guard lock(mapped().mutex);
  const auto after = mapped().buffers.upper_bound(address);
  if (after == mapped().buffers.begin()) return nullptr;
  const Buffer& buffer = *std::prev(after)->second;
  const auto offset = static_cast<int64_t>(address - buffer.address_);
  return offset + bytes <= buffer.bytes_ ? buffer.host(offset) : nullptr;
}

std::optional<abi::FindObject> object_at(std::uint64_t address) {
  abi::FindObject request{address};
  const int error = try_call(abi::find_object, &request);
  if (error == EINVAL) return std::nullopt;
  check(error, "look up an address");
  return request;
}

}  // namespace frit::device::adreno
