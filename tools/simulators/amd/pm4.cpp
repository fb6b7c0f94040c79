// The compute firmware's PM4 packets, after Linux's nvd.h and gc_11_0_0_*.h. Whatever is not listed
// here is rejected, even where hardware knows it.
#include <optional>
#include <vector>

#include "amd/queue.hpp"

namespace simulator::amd {
namespace {

using Words = std::span<const u32>;

/// A register's number less that of the first shader register, 0x2c00 - 0x1260.
constexpr u32 shader_register(u32 number) { return number - 0x19a0; }
constexpr u32 start_x = shader_register(0x1ba4);
constexpr u32 num_thread_x = shader_register(0x1ba7);
constexpr u32 pgm_lo = shader_register(0x1bac);
constexpr u32 scratch_base_lo = shader_register(0x1bb0);
constexpr u32 pgm_rsrc1 = shader_register(0x1bb2);
constexpr u32 resource_limits = shader_register(0x1bb5);
constexpr u32 tmpring_size = shader_register(0x1bb8);
constexpr u32 restart_x = shader_register(0x1bbb);
constexpr u32 pgm_rsrc3 = shader_register(0x1bc8);
constexpr u32 user_data = shader_register(0x1be0);
constexpr u32 register_count = user_data + 16;

/// The bits that may be set in a register, if it is known.
std::optional<u32> allowed_bits(u32 offset) {
  struct Run {
    u32 first, count, bits;
  };
  static constexpr std::array<Run, 13> runs{{{start_x, 3, ~0U},
                                             {num_thread_x, 3, 0x7ff},
                                             {pgm_lo, 1, ~0U},
                                             {pgm_lo + 1, 1, 0xff},
                                             {scratch_base_lo, 1, ~0U},
                                             {scratch_base_lo + 1, 1, 0xff},
                                             {pgm_rsrc1, 1, 0xe4bff3ff},
                                             {pgm_rsrc1 + 1, 1, 0x00ff9fff},
                                             {resource_limits, 1, 0x07fff3ff},
                                             {tmpring_size, 1, 0x07ffffff},
                                             {restart_x, 3, 0},
                                             {pgm_rsrc3, 1, 0x3f0},
                                             {user_data, 16, ~0U}}};
  for (const Run& run : runs) {
    if (offset - run.first < run.count) return run.bits;
  }
  return std::nullopt;
}

void allow_only(u32 word, u32 bits, const char* what) {
  if ((word & ~bits) != 0) reject("unknown bits {:#x} in {}", word & ~bits, what);
}

class Processor {
 public:
  explicit Processor(Queue& queue) : queue_(queue), port_(queue.port) {}

  static std::size_t length_of(u32 header) {
    if (field(header, 31, 30) != 3) reject("unknown packet: {:#x} is no header of type 3", header);
    allow_only(header & 0xff, 0x2, "a packet's header");
    return field(header, 29, 16) + 2;
  }

  void run_all(Words words, int depth) {
    while (!words.empty()) {
      const std::size_t length = length_of(words[0]);
      if (length > words.size()) reject("a packet runs past the end of its indirect buffer");
      run(words.first(length), depth);
      words = words.subspan(length);
    }
  }

  void run(Words packet, int depth) {
    const u32 opcode = field(packet[0], 15, 8);
    const auto body = [&](std::size_t words) {
      if (packet.size() != words + 1)
        reject("the packet {:#x} has {} words, not {}", opcode, packet.size() - 1, words);
      return packet.subspan(1);
    };
    switch (opcode) {
      case 0x10: return;  // NOP
      case 0x15: return dispatch_direct(body(4));
      case 0x37: return write_data(body(4));
      case 0x3c: return wait_reg_mem(body(6));
      case 0x3f: return indirect_buffer(body(3), depth);
      case 0x46: return event_write(body(1));
      case 0x49: return release_mem(body(7));
      case 0x50: return dma_data(body(6));
      case 0x58: return acquire_mem(body(7));
      case 0x76: return set_sh_reg(packet.subspan(1));
      default: reject("unknown packet {:#x}", opcode);
    }
  }

 private:
  void set_sh_reg(Words body) {
    for (u32 i = 1; i < body.size(); ++i) {
      const u32 offset = body[0] + i - 1;
      const std::optional<u32> bits = allowed_bits(offset);
      if (!bits) reject("unknown register {:#x}", offset);
      if ((body[i] & ~*bits) != 0)
        reject("unknown value {:#x} of the register {:#x}", body[i], offset);
      registers_[offset] = body[i];
    }
  }

  [[nodiscard]] u32 get(u32 offset) const {
    if (!registers_[offset])
      reject("a dispatch needs the register {:#x}, which was never set", offset);
    return *registers_[offset];
  }
  [[nodiscard]] u64 get_address(u32 low) const { return join(get(low), get(low + 1)) << 8; }

  void dispatch_direct(Words body) {
    constexpr u32 enable = 1, start_at_zero = 4, wave32 = 0x8000, privileged = 1U << 20;
    allow_only(body[3], enable | start_at_zero | wave32, "COMPUTE_DISPATCH_INITIATOR");
    if ((body[3] & enable) == 0) reject("a dispatch lacks COMPUTE_SHADER_EN");
    Launch launch{.entry = get_address(pgm_lo),
                  .rsrc1 = get(pgm_rsrc1),
                  .rsrc2 = get(pgm_rsrc1 + 1),
                  .wave32 = (body[3] & wave32) != 0};
    if ((launch.rsrc1 & privileged) == 0)
      reject("a dispatch lacks RSRC1.PRIV, without which gfx11 cannot save its waves");
    if (!bit(launch.rsrc2, 6))
      reject("a dispatch lacks RSRC2.TRAP_PRESENT, which saving waves needs");
    (void)get(pgm_rsrc3);
    (void)get(resource_limits);
    for (u32 d = 0; d < 3; ++d) {
      if ((body[3] & start_at_zero) == 0 && get(start_x + d) != 0) reject("COMPUTE_START is not 0");
      if (body[d] == 0) reject("a dispatch has no groups");
      launch.block[d] = get(num_thread_x + d);
      launch.threads[d] = u64{body[d]} * launch.block[d];
    }
    for (u32 i = 0; i < launch.user_data.size(); ++i)
      launch.user_data[i] = registers_[user_data + i].value_or(poison);
    if (bit(launch.rsrc2, 0)) {
      launch.scratch = get_address(scratch_base_lo);
      launch.tmpring_size = get(tmpring_size);
      if (scratch_in_flight_.value_or(launch.tmpring_size) != launch.tmpring_size)
        reject("missing barrier: dispatches that overlap divide scratch memory differently");
      scratch_in_flight_ = launch.tmpring_size;
    }
    queue_.shader.run(launch);
  }

  void write_data(Words body) {
    allow_only(body[0], 0x00100f00, "WRITE_DATA");
    if (field(body[0], 11, 8) != 5) reject("unknown destination of WRITE_DATA");
    port_.at<u32>(join(body[1], body[2]), true) = body[3];
  }

  void wait_reg_mem(Words body) {
    constexpr u32 equal_in_memory = 0x13, at_least_in_memory = 0x15;
    if (body[0] != equal_in_memory && body[0] != at_least_in_memory)
      reject("unknown condition {:#x} of WAIT_REG_MEM", body[0]);
    queue_.await([&] {
      const u32 value = port_.at<u32>(join(body[1], body[2])) & body[4];
      return body[0] == equal_in_memory ? value == body[3] : value >= body[3];
    });
  }

  void indirect_buffer(Words body, int depth) {
    constexpr u32 valid = 1U << 23;
    allow_only(body[2], valid | 0xfffff, "INDIRECT_BUFFER");
    const u64 address = join(body[0], body[1]);
    const u32 words = field(body[2], 19, 0);
    if (depth > 0) reject("a compute queue's indirect buffer cannot call another");
    if ((body[2] & valid) == 0 || address % 4 != 0 || words == 0)
      reject("an indirect buffer is not valid, not aligned or empty");
    const auto fetch = [&] {
      return reinterpret_cast<const u32*>(port_.direct(address, words * sizeof(u32), false, true));
    };
    const u32* first = fetch();
    const std::vector<u32> packets(first, first + words);
    run_all(packets, depth + 1);
    if (!std::equal(packets.begin(), packets.end(), fetch()))
      reject("the indirect buffer at {:#x} changed while it ran", address);
  }

  void event_write(Words body) {
    constexpr u32 cs_partial_flush = 0x407;
    if (body[0] != cs_partial_flush) reject("unknown event {:#x}", body[0]);
    port_.drain_dispatches();
    scratch_in_flight_.reset();
  }

  void release_mem(Words body) {
    constexpr u32 flush_event = 0x514, bottom_of_pipe_event = 0x528;
    allow_only(body[0], 0x0670ff3f, "RELEASE_MEM");
    allow_only(body[1], 0xe2000000, "RELEASE_MEM");
    if (const u32 event = field(body[0], 11, 0);
        event != flush_event && event != bottom_of_pipe_event)
      reject("unknown event {:#x}", event);
    if (bit(body[0], 12) && !bit(body[0], 13)) reject("GLM_WB needs GLM_INV");
    if (bit(body[0], 21)) port_.write_back_l2();
    const u64 address = join(body[2], body[3]);
    const u32 selection = field(body[1], 31, 29);
    if (selection == 0 || selection > 3) reject("unknown data {} of RELEASE_MEM", selection);
    if (selection == 3) {
      port_.at<u64>(address, true) = gpu_clock();
    } else {
      if (port_.has_transfers_in_flight())
        reject("missing barrier: a signal may pass a DMA transfer");
      if (port_.has_dirty_lines()) reject("missing write-back: a signal leaves results in L2");
      port_.publish();
      if (selection == 1) port_.at<u32>(address, true) = body[4];
      if (selection == 2) port_.at<u64>(address, true) = join(body[4], body[5]);
    }
    if (bit(body[1], 25)) gpu().events.interrupt(body[6]);
  }

  void dma_data(Words body) {
    constexpr u32 through_l2 = 0x60300000, sync = 1U << 31, most_bytes = 32767;
    if ((body[0] & ~sync) != through_l2) reject("unknown control {:#x} of DMA_DATA", body[0]);
    const u32 bytes = body[5];
    if (bytes == 0 || bytes > most_bytes)
      reject("unknown size or command {:#x} of DMA_DATA", bytes);
    port_.begin_transfer();
    const std::byte* from = port_.access(join(body[1], body[2]), bytes, Path::dma, false);
    std::byte* to = port_.access(join(body[3], body[4]), bytes, Path::dma, true);
    if (to != from && to < from + bytes && from < to + bytes)
      reject("a DMA transfer overlaps itself");
    std::memmove(to, from, bytes);
    if ((body[0] & sync) != 0) port_.drain_transfers();
  }

  void acquire_mem(Words body) {
    const u32 control = body[6];
    allow_only(body[0], 0, "CP_COHER_CNTL");
    allow_only(control, 0x3c3f1,
               "GCR_CNTL");  // every range is "all", so the base and size are idle
    if (bit(control, 0)) port_.invalidate(Path::instruction);
    // GL1 lies behind both the scalar and the vector caches.
    if (bit(control, 9) && bit(control, 7)) port_.invalidate(Path::scalar);
    if (bit(control, 9) && bit(control, 8)) port_.invalidate(Path::vector);
    if (bit(control, 14)) port_.invalidate_l2();
  }

  Queue& queue_;
  Port& port_;
  std::array<std::optional<u32>, register_count> registers_;
  std::optional<u32> scratch_in_flight_;
};

}  // namespace

void run_pm4_packets(Queue& queue, Words words) { Processor(queue).run_all(words, 0); }

void run_pm4(Queue& queue) {
  Processor processor(queue);
  Port& port = queue.port;
  const u64 capacity = queue.arguments.ring_size / sizeof(u32);
  std::atomic<i64>& wraps = counter("ring wraps");
  std::vector<u32> packet;
  for (u64 fetched = 0;;) {
    u64 rung = 0;
    queue.await([&] {
      rung = queue.doorbell();
      return rung != Queue::never_rung && rung != fetched && !gpu().is_evicted;
    });
    if (rung < fetched)
      reject("the doorbell went back from {} to {}; it must not wrap", fetched, rung);
    if (rung > port.at<u64>(queue.arguments.write_pointer_address))
      reject("the doorbell rang before the write pointer was stored");
    if (rung - fetched >= capacity) reject("the ring overflowed");
    const auto* ring = reinterpret_cast<const u32*>(
        port.direct(queue.arguments.ring_base_address, queue.arguments.ring_size, false, true));
    packet.resize(Processor::length_of(ring[fetched % capacity]));
    if (packet.size() > rung - fetched) reject("the doorbell rang in the middle of a packet");
    if (fetched % capacity + packet.size() >= capacity) ++wraps;
    for (u32& word : packet) word = ring[fetched++ % capacity];
    // The read pointer wraps, and moves before the packet has run.
    port.at<u32>(queue.arguments.read_pointer_address, true) = fetched % capacity;
    processor.run(packet, 0);
  }
}

}  // namespace simulator::amd
