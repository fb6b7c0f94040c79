#include "backends/amd/buffer.hpp"

#include "support/error.hpp"

namespace frit::device::amd {
namespace {

std::uint32_t flags_for(Place place) {
  constexpr std::uint32_t always = abi::writable | abi::no_substitute;
  if (place == Place::device) return always | abi::vram;
  if (place == Place::code) return always | abi::vram | abi::executable;
  // The command processor fetches packets only from executable pages.
  return always | abi::gtt | abi::coherent | abi::uncached | abi::executable;
}

}  // namespace

Buffer::Buffer(Card& card, int64_t bytes, Place place) : card_(card), mapping_(bytes) {
  abi::AllocateMemory request{.address = address(),
                              .bytes = static_cast<std::uint64_t>(mapping_.bytes()),
                              .gpu = card.node().gpu,
                              .flags = flags_for(place)};
  call(abi::allocate_memory, &request, "allocate memory");
  handle_.value = request.handle;
  if (place == Place::host) mapping_.share(card.render_node(), request.mmap_offset);
  map_on(card);
  if (place == Place::device) card.remember(get(), mapping_.bytes());
}

Buffer::Buffer(Card& card, int64_t bytes, int descriptor) : card_(card), mapping_(bytes) {
  abi::ImportDmaBuf request{.address = address(),
                            .gpu = card.node().gpu,
                            .descriptor = static_cast<std::uint32_t>(descriptor)};
  try {
    call(abi::import_dma_buf, &request, "import it");
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error& error) {
    refuse("the descriptor {} is not a dma-buf that the GPU can reach; {}", descriptor,
           error.what());
  }
  handle_.value = request.handle;
  map_on(card);
  card.remember(get(), bytes);
}

Buffer::~Buffer() {
  card_.forget(get());
  abi::MapMemory request{handle(), address_of(&card_.node().gpu)};
  // No other buffer could be mapped at addresses that the GPU keeps.
  if (try_call(abi::unmap_memory, &request) != 0) mapping_.abandon();
}

Buffer::Handle::~Handle() {
  abi::FreeMemory request{value};
  if (value != 0) try_call(abi::free_memory, &request);
}

void Buffer::map_on(const Card& card) const {
  abi::MapMemory request{handle(), address_of(&card.node().gpu)};
  call(abi::map_memory, &request, "map memory on the GPU");
}

}  // namespace frit::device::amd
