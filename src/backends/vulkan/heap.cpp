#include "backends/vulkan/heap.hpp"

#include <algorithm>
#include <bit>

#include "support/error.hpp"

namespace frit::device::vulkan {
namespace {

constexpr int64_t smallest_part = 256;
constexpr int64_t largest_part = int64_t{1} << 20;
constexpr int64_t parts_per_buffer = 16;
constexpr int64_t smallest_buffer = int64_t{1} << 18;

/// One for all heaps, so that an address of another is recognised as that.
AddressTable<Allocation>& addresses() {
  static auto& table = *new AddressTable<Allocation>;
  return table;
}

Memory memory_of(const std::shared_ptr<Allocation>& allocation) {
  return {allocation, AddressTable<Allocation>::pointer_to(allocation->address)};
}

}  // namespace

Heap::Heap(Context& context)
    : context_(context),
      pool_(std::make_shared<Pool>([this](int64_t bytes) { return allocate_whole(bytes); },
                                   [this] { context_.finish(); },
                                   [](const Memory& piece) { return piece.use_count() > 1; })) {}

std::shared_ptr<Allocation> Heap::track(Part part, int64_t bytes, int64_t size_class) {
  const auto drop = [this, size_class](Allocation* pointer) {
    const std::unique_ptr<Allocation> dropped(pointer);
    if (size_class == 0) return context_.retire(std::move(dropped->buffer));
    const std::lock_guard lock(mutex_);
    free_[size_class].emplace_back(dropped->buffer, dropped->offset);
  };
  std::shared_ptr<Allocation> allocation(
      new Allocation{&context_, std::move(part.first), part.second, bytes}, drop);
  allocation->address = addresses().add(allocation, bytes);
  return allocation;
}

std::shared_ptr<Buffer> Heap::create_buffer(int64_t bytes) {
  try {
    return std::make_shared<Buffer>(context_, bytes, Buffer::Home::device);
  } catch (const OutOfMemory&) {
    context_.finish();
    return std::make_shared<Buffer>(context_, bytes, Buffer::Home::device);
  }
}

Memory Heap::allocate_whole(int64_t bytes) {
  return memory_of(track({create_buffer(bytes), 0}, bytes));
}

Memory Heap::allocate(int64_t bytes) {
  // The pool rounds sizes up, which near the driver's limit could pass it.
  if (bytes > context_.processor.target.largest_buffer / 2) return allocate_whole(bytes);
  if (bytes > largest_part) return pool_->allocate(bytes);
  const auto size = static_cast<int64_t>(
      std::bit_ceil(static_cast<std::uint64_t>(std::max(bytes, smallest_part))));
  std::unique_lock lock(mutex_);
  std::vector<Part>& parts = free_[size];
  if (parts.empty()) {
    const int64_t total = std::max(size * parts_per_buffer, smallest_buffer);
    lock.unlock();
    const std::shared_ptr<Buffer> buffer = create_buffer(total);
    lock.lock();
    for (int64_t offset = 0; offset < total; offset += size) parts.emplace_back(buffer, offset);
  }
  Part part = std::move(parts.back());
  parts.pop_back();
  lock.unlock();
  return memory_of(track(std::move(part), bytes, size));
}

Place Heap::import_host(std::byte* begin, std::byte* end) {
  const std::string& name = context_.processor.description;
  const int64_t page = context_.processor.host_alignment;
  if (page == 0) {
    refuse("{} cannot reach the memory at {}: it lacks {}; copy it with frit::tensor", name,
           static_cast<void*>(begin), VK_EXT_EXTERNAL_MEMORY_HOST_EXTENSION_NAME);
  }
  const std::lock_guard lock(import_mutex_);
  std::erase_if(imports_, [](const HostImport& import) { return import.allocation.expired(); });
  const auto overlaps = [&](const HostImport& import) {
    return import.begin < end && begin < import.end;
  };
  // Under two addresses, nothing would notice that a call writes what it also reads.
  if (const auto found = std::ranges::find_if(imports_, overlaps); found != imports_.end()) {
    if (const std::shared_ptr<Allocation> allocation = found->allocation.lock()) {
      if (std::ranges::count_if(imports_, overlaps) > 1 || begin < found->pages ||
          end > found->pages + allocation->bytes) {
        refuse(
            "{} cannot reach the memory at {}: a part of it is wrapped already; wrap the whole "
            "first",
            name, static_cast<void*>(begin));
      }
      found->begin = std::min(found->begin, begin);
      found->end = std::max(found->end, end);
      return {allocation, begin - found->pages};
    }
  }
  std::byte* pages = begin - reinterpret_cast<std::uintptr_t>(begin) % page;
  const int64_t bytes = round_up(end - pages, page);
  std::shared_ptr<Buffer> buffer;
  try {
    buffer = std::make_shared<Buffer>(context_, pages, bytes);
  } catch (const Error& error) {
    refuse("{} cannot reach the memory at {}: {}", name, static_cast<void*>(begin), error.what());
  }
  const std::shared_ptr<Allocation> allocation = track({buffer, 0}, bytes);
  imports_.push_back({allocation, pages, begin, end});
  return {allocation, begin - pages};
}

Memory Heap::import_descriptor(const Descriptor& descriptor) {
  return memory_of(track({std::make_shared<Buffer>(context_, descriptor), 0}, descriptor.bytes));
}

Place Heap::locate(int64_t address) const {
  auto [allocation, offset] = addresses().find(address);
  if (!allocation || allocation->context != &context_) {
    refuse("{} cannot reach the memory at {:#x}: it is another device's, or has been freed",
           context_.processor.description, address);
  }
  return {std::move(allocation), offset};
}

Place Heap::locate(const void* address) const {
  return locate(reinterpret_cast<std::intptr_t>(address));
}

}  // namespace frit::device::vulkan
