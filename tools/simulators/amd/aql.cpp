// The packets of the HSA specification and AMD's two extensions, for ROCm's runtime.
#include <algorithm>

#include "amd/queue.hpp"

namespace simulator::amd {
namespace {

enum PacketType : u8 { vendor = 0, invalid = 1, kernel = 2, barrier_and = 3, barrier_or = 5 };
constexpr u64 packet_bytes = 64;

struct DispatchPacket {
  u16 header, setup;
  std::array<u16, 4> block;
  std::array<u32, 3> threads;
  u32 private_bytes, shared_bytes;
  u64 descriptor, arguments, reserved, completion;
};

struct BarrierPacket {
  u64 header;
  std::array<u64, 5> signals;
  u64 reserved, completion;
};

struct VendorPacket {
  enum Format : u8 { pm4 = 1, barrier_value = 2 };
  u16 header, format;
  std::array<u32, 13> words;
  u64 completion;
};

struct Descriptor {
  u32 shared_bytes, private_bytes, argument_bytes, reserved;
  i64 entry;
  std::array<u32, 5> more_reserved;
  u32 rsrc3, rsrc1, rsrc2;
  u16 properties, preload;
  u32 last_reserved;
};

// Offsets in amd_signal_t and amd_queue_t.
constexpr u64 signal_value = 8, signal_mailbox = 16, signal_event = 24, signal_start = 32;
constexpr u64 signal_end = 40;
constexpr u64 queue_read_index = 128, queue_tmpring_size = 140, queue_scratch = 160;
constexpr u64 queue_properties = 180, queue_inactive_signal = 192;

class Processor {
 public:
  explicit Processor(Queue& queue)
      : queue_(queue),
        port_(queue.port),
        fields_(queue.arguments.read_pointer_address - queue_read_index) {}

  void run(u64 address, u64 index) {
    const auto packet = fetch<BarrierPacket>(address);
    const auto header = static_cast<u32>(packet.header);
    const u64 start = gpu_clock();
    const u32 type = field(header, 7, 0);
    if (bit(header, 8) || type != kernel) port_.drain_dispatches();
    if (type == barrier_and || type == barrier_or) barrier(packet, type == barrier_and);
    if (type == vendor) extension(fetch<VendorPacket>(address));
    if (field(header, 10, 9) != 0) {
      port_.invalidate(Path::scalar);
      port_.invalidate(Path::vector);
    }
    if (type == kernel) dispatch(fetch<DispatchPacket>(address), address, index);
    if (type > barrier_and && type != barrier_or) reject("unknown AQL packet {}", type);
    port_.at<u16>(address, true) = invalid;
    port_.at<u64>(fields_ + queue_read_index, true) = index + 1;
    if (packet.completion == 0) return;
    // ROCm orders its copies by waiting for this signal on the host, which cannot be seen here.
    port_.drain_dispatches();
    port_.publish();
    port_.at<u64>(packet.completion + signal_start, true) = start;
    port_.at<u64>(packet.completion + signal_end, true) = gpu_clock();
    // Once the value changes, the host may free the signal.
    const Mailbox mailbox = mailbox_of(packet.completion);
    --port_.at<i64>(packet.completion + signal_value, true);
    raise(mailbox);
  }

 private:
  struct Mailbox {
    u64 address;
    u32 event;
  };

  template <class Record>
  Record fetch(u64 address) {
    Record record;
    std::memcpy(&record, port_.direct(address, sizeof(record)), sizeof(record));
    return record;
  }

  Mailbox mailbox_of(u64 signal) {
    return {port_.at<u64>(signal + signal_mailbox), port_.at<u32>(signal + signal_event)};
  }

  void raise(const Mailbox& mailbox) {
    if (mailbox.address == 0) return;
    port_.at<u64>(mailbox.address, true) = mailbox.event;
    gpu().events.interrupt(mailbox.event);
  }

  void barrier(const BarrierPacket& packet, bool needs_all) {
    queue_.await([&] {
      const auto is_met = [&](u64 signal) {
        return signal == 0 ? needs_all : port_.at<i64>(signal + signal_value) == 0;
      };
      return needs_all ? std::ranges::all_of(packet.signals, is_met)
                       : std::ranges::any_of(packet.signals, is_met);
    });
  }

  void extension(const VendorPacket& packet) {
    const auto wide = [&](int i) { return join(packet.words[i], packet.words[i + 1]); };
    if (packet.format == VendorPacket::pm4)
      return run_pm4_packets(queue_, std::span(packet.words).first(4));
    if (packet.format != VendorPacket::barrier_value)
      reject("unknown AQL format {}", packet.format);
    queue_.await([&] {
      if (wide(1) == 0) return true;
      const auto value = static_cast<i64>(port_.at<u64>(wide(1) + signal_value) & wide(5));
      const auto wanted = static_cast<i64>(wide(3));
      return std::array{value == wanted, value != wanted, value < wanted, value >= wanted}.at(
          packet.words[7]);
    });
  }

  /// Stops the queue with a code for the runtime, which sets the signal back to 0 when it is done.
  void ask_runtime(i64 code) {
    const u64 signal = port_.at<u64>(fields_ + queue_inactive_signal);
    port_.at<i64>(signal + signal_value, true) = code;
    raise(mailbox_of(signal));
    queue_.await([&] { return port_.at<i64>(signal + signal_value) == 0; });
  }

  void dispatch(const DispatchPacket& packet, u64 address, u64 index) {
    constexpr i64 needs_scratch_for_wave64 = 1, needs_scratch_for_wave32 = 0x400;
    constexpr i64 returns_scratch = 512;
    constexpr int uses_scratch_once = 4;
    const auto code = fetch<Descriptor>(packet.descriptor);
    Launch launch{.entry = packet.descriptor + code.entry,
                  .rsrc1 = code.rsrc1,
                  .rsrc2 = code.rsrc2 | (packet.shared_bytes + 511) / 512 << 15,
                  .wave32 = bit(code.properties, 10)};
    std::copy_n(packet.block.begin(), 3, launch.block.begin());
    std::ranges::copy(packet.threads, launch.threads.begin());
    if (bit(code.properties, 0) || bit(code.properties, 5) || code.preload != 0)
      reject("a kernel descriptor asks for registers that gfx11 does not set");
    launch.user_data.fill(poison);
    auto next = launch.user_data.begin();
    int property = 1;
    for (const u64 value : {address, fields_, packet.arguments, index}) {
      if (!bit(code.properties, property++)) continue;
      *next++ = static_cast<u32>(value);
      *next++ = static_cast<u32>(value >> 32);
    }
    if (bit(code.properties, 6)) *next = packet.private_bytes;
    const u64 wave_bytes = u64{packet.private_bytes} * (launch.wave32 ? 32 : 64);
    while (u64{field(port_.at<u32>(fields_ + queue_tmpring_size), 26, 12)} * 256 < wave_bytes)
      ask_runtime(launch.wave32 ? needs_scratch_for_wave32 : needs_scratch_for_wave64);
    launch.scratch = port_.at<u64>(fields_ + queue_scratch);
    launch.tmpring_size = port_.at<u32>(fields_ + queue_tmpring_size);
    queue_.shader.run(launch);
    if (wave_bytes > 0 && bit(port_.at<u32>(fields_ + queue_properties), uses_scratch_once)) {
      ask_runtime(returns_scratch);
      queue_.await(
          [&] { return !bit(port_.at<u32>(fields_ + queue_properties), uses_scratch_once); });
    }
  }

  Queue& queue_;
  Port& port_;
  u64 fields_;
};

}  // namespace

void run_aql(Queue& queue) {
  Processor processor(queue);
  queue.port.trust_the_host();
  u64 end =
      0;  // the doorbell holds the index of the last packet, and threads may ring out of order
  for (u64 index = 0;; ++index) {
    const u64 address =
        queue.arguments.ring_base_address + index * packet_bytes % queue.arguments.ring_size;
    queue.await([&] {
      end = std::max(end, queue.doorbell() + 1);
      return index < end && field(queue.port.at<u16>(address), 7, 0) != invalid;
    });
    processor.run(address, index);
  }
}

}  // namespace simulator::amd
