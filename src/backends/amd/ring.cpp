#include "backends/amd/ring.hpp"

#include <atomic>

#include "support/error.hpp"

namespace frit::device::amd {
namespace {

/// Orders earlier stores before later ones as a device sees them.
void fence_for_device() {
#if defined(__aarch64__)
  asm volatile("dsb sy" ::: "memory");
#elif defined(__x86_64__)
  asm volatile("mfence" ::: "memory");
#else
  std::atomic_thread_fence(std::memory_order_seq_cst);
#endif
}

}  // namespace

Ring::Ring(Card& card)
    : words_(card, capacity * sizeof(std::uint32_t), Place::host),
      read_pointer_(card, abi::page_bytes, Place::host),
      write_pointer_(card, abi::page_bytes, Place::host),
      end_of_pipe_(card, abi::end_of_pipe_bytes, Place::code),
      context_save_(card, card.node().context_save_bytes + card.node().debugger_bytes,
                    Place::code) {
  const Node& node = card.node();
  abi::CreateQueue request{
      .ring = words_.address(),
      .write_pointer = write_pointer_.address(),
      .read_pointer = read_pointer_.address(),
      .ring_bytes = static_cast<std::uint32_t>(words_.bytes()),
      .gpu = node.gpu,
      .end_of_pipe = end_of_pipe_.address(),
      .end_of_pipe_bytes = abi::end_of_pipe_bytes,
      .context_save = context_save_.address(),
      .context_save_bytes = static_cast<std::uint32_t>(node.context_save_bytes),
      .control_stack_bytes = static_cast<std::uint32_t>(node.control_stack_bytes)};
  call(abi::create_queue, &request, "create a queue");
  handle_.id = request.id;
  doorbell_ = card.doorbell(request.doorbell_offset);
}

bool Ring::Handle::destroy() {
  if (!id) return true;
  // The kernel takes the queue apart even if the scheduler does not answer, and may give its number
  // to another queue, so a failure must not be followed by a second attempt.
  abi::Identifier request{*id};
  id.reset();
  return try_call(abi::destroy_queue, &request) == 0;
}

bool Ring::has_room(std::size_t words) const {
  FRIT_ASSERT(words < capacity);
  // One word stays free, since a full ring would look like an empty one.
  const std::uint32_t read = std::atomic_ref(*read_pointer_.as<std::uint32_t>()).load();
  return (written_ - read) % capacity + words < capacity;
}

void Ring::push(Words words) {
  for (const std::uint32_t word : words) words_.as<std::uint32_t>()[written_++ % capacity] = word;
  fence_for_device();
  *write_pointer_.as<volatile std::uint64_t>() = written_;
  fence_for_device();
  *doorbell_ = written_;
}

}  // namespace frit::device::amd
