#include "backends/amd/dispatch.hpp"

#include <algorithm>
#include <cstring>

#include "support/error.hpp"
#include "support/integer.hpp"

namespace frit::device::amd {
namespace {

using pm4::Register;
using std::uint32_t;
using std::uint64_t;

constexpr int dimensions = 3;
constexpr int64_t argument_line_bytes = 64;

/// hsa_kernel_dispatch_packet_t.
struct DispatchPacket {
  std::uint16_t header = 2, setup = dimensions;
  std::array<std::uint16_t, 4> block{};
  Groups threads{};
  uint32_t private_bytes = 0, shared_bytes = 0;
  uint64_t descriptor = 0, arguments = 0, reserved = 0, signal = 0;
};
static_assert(sizeof(DispatchPacket) == argument_line_bytes);

}  // namespace

Dispatch::Dispatch(Launch given, const KernelInfo& info, uint64_t image, bool privileged)
    : BoundLaunch(std::move(given), info),
      descriptor_address_(image + info.descriptor_offset),
      privileged_(privileged) {
  const auto refuse_for = [&](std::string_view need) {
    refuse("the kernel '{}' needs {}, which only the device hip provides", info.name, need);
  };
  if (has(Descriptor::dynamic_stack)) refuse_for("a stack of unknown size");
  if (has(Descriptor::wants_private_buffer | Descriptor::wants_queue |
          Descriptor::wants_flat_scratch) ||
      info.descriptor.preloaded_arguments != 0) {
    refuse_for("the registers of an HSA queue");
  }
  for (const KernelInfo::Argument& argument : info.arguments) {
    if (argument.is_hidden() && (!hidden_value(argument.kind, {}) || argument.bytes > 8))
      refuse_for(argument.kind);
  }
}

int64_t Dispatch::packet_offset() const {
  return round_up(kernel->descriptor.argument_bytes, argument_line_bytes);
}

int64_t Dispatch::argument_bytes() const { return packet_offset() + argument_line_bytes; }

int64_t Dispatch::scratch_bytes_per_wave() const {
  constexpr int64_t lane_granule = 16;
  const int64_t lanes = has(Descriptor::wave32) ? 32 : 64;
  return round_up(kernel->descriptor.private_bytes, lane_granule) * lanes;
}

std::optional<int64_t> Dispatch::hidden_value(std::string_view kind, const Groups& groups) const {
  if (const int d = kind.back() - 'x'; d >= 0 && d < dimensions) {
    kind.remove_suffix(1);
    if (kind == "hidden_block_count_") return groups[d];
    if (kind == "hidden_group_size_") return launch.block[d];
    if (kind == "hidden_remainder_" || kind == "hidden_global_offset_") return 0;
  }
  if (kind == "hidden_grid_dims") return dimensions;
  if (kind == "hidden_dynamic_lds_size") return launch.shared_bytes;
  if (kind == "hidden_none") return 0;
  return std::nullopt;
}

void Dispatch::write_arguments(std::byte* arguments, std::span<const int64_t> slots) const {
  const Groups grid = groups(slots);
  auto word = launch.arguments.begin();
  for (const KernelInfo::Argument& argument : kernel->arguments) {
    const int64_t value = argument.is_hidden() ? hidden_value(argument.kind, grid).value_or(0)
                                               : (word++)->resolve(slots);
    std::memcpy(arguments + argument.offset, &value, argument.bytes);
  }
  if (!has(Descriptor::wants_dispatch_packet)) return;
  DispatchPacket packet{
      .private_bytes = kernel->descriptor.private_bytes,
      .shared_bytes = static_cast<uint32_t>(kernel->descriptor.shared_bytes + launch.shared_bytes),
      .descriptor = descriptor_address_,
      .arguments = reinterpret_cast<uint64_t>(arguments)};
  for (int d = 0; d < dimensions; ++d) {
    packet.block[d] = launch.block[d];
    packet.threads[d] = grid[d] * launch.block[d];
  }
  std::memcpy(arguments + packet_offset(), &packet, sizeof(packet));
}

void Dispatch::write_packets(Packets& packets, uint64_t arguments,
                             std::span<const int64_t> slots) const {
  const Descriptor& descriptor = kernel->descriptor;
  const uint64_t entry = (descriptor_address_ + descriptor.entry_offset) >> pm4::address_shift;
  const auto lds_granules = static_cast<uint32_t>(
      ceil_div(descriptor.shared_bytes + launch.shared_bytes, pm4::lds_granule_bytes));
  packets.set(Register::pgm_lo, {low_half(entry), high_half(entry)});
  // To preempt a wave, the GPU runs the kernel's trap handler.
  packets.set(Register::pgm_rsrc1, {descriptor.rsrc1 | (privileged_ ? pm4::rsrc1_priv : 0),
                                    descriptor.rsrc2 | pm4::rsrc2_trap_present |
                                        lds_granules << pm4::rsrc2_lds_size_shift});
  packets.set(Register::pgm_rsrc3, {descriptor.rsrc3});

  std::array<uint32_t, 8> user_data{};
  std::size_t used = 0;
  for (const auto& [property, value] :
       {std::pair<std::uint16_t, uint64_t>(Descriptor::wants_dispatch_packet,
                                           arguments + packet_offset()),
        {Descriptor::wants_arguments, arguments},
        {Descriptor::wants_dispatch_id, 0}}) {
    if (!has(property)) continue;
    user_data[used++] = low_half(value);
    user_data[used++] = high_half(value);
  }
  if (has(Descriptor::wants_private_size)) user_data[used++] = descriptor.private_bytes;
  if (used > 0) packets.set(Register::user_data_0, Words(user_data).first(used));

  const auto threads = [&](int d) { return static_cast<uint32_t>(launch.block[d]); };
  packets.set(Register::num_thread_x, {threads(0), threads(1), threads(2)});
  packets.dispatch(groups(slots), has(Descriptor::wave32));
}

std::vector<bool> find_barriers(std::span<const Dispatch> dispatches) {
  std::vector<bool> barriers;
  int last_barrier = 0;
  for (const Dispatch& dispatch : dispatches) {
    const bool waits = std::ranges::any_of(dispatch.launch.after,
                                           [&](int earlier) { return earlier >= last_barrier; });
    if (waits) last_barrier = count(barriers);
    barriers.push_back(waits);
  }
  return barriers;
}

}  // namespace frit::device::amd
