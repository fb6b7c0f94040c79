#include "backends/amd/command_list.hpp"

#include <algorithm>

#include "support/error.hpp"
#include "support/integer.hpp"

namespace frit::device::amd {
namespace {

using pm4::Register;

/// Names the launches from `first` up to the next barrier, which may run side by side.
std::string name_group(std::span<const Dispatch> dispatches, const std::vector<bool>& barriers,
                       std::size_t first) {
  constexpr std::size_t most_names = 8;
  std::string names = "the kernel " + dispatches[first].launch.function;
  for (std::size_t i = first + 1; i < dispatches.size() && !barriers[i]; ++i) {
    if (i - first == most_names) return names + " and more";
    names += ", " + dispatches[i].launch.function;
  }
  return names;
}

}  // namespace

int64_t Scratch::stride_for(std::span<const Dispatch> dispatches) {
  constexpr int64_t most = int64_t{pm4::tmpring_most_granules} * pm4::scratch_granule_bytes;
  int64_t stride = 0;
  for (const Dispatch& dispatch : dispatches) {
    stride = std::max(stride, dispatch.scratch_bytes_per_wave());
    if (stride > most) {
      refuse("the kernel '{}' needs {} bytes of private memory a wave, and the GPU allows {}",
             dispatch.launch.function, stride, most);
    }
  }
  return stride;
}

CommandList::CommandList(std::span<const Dispatch> dispatches, const Scratch& scratch,
                         const Marker& mark, std::uint64_t arguments,
                         std::span<const int64_t> slots) {
  const std::uint64_t base = scratch.address >> pm4::address_shift;
  const auto granules =
      static_cast<std::uint32_t>(scratch.bytes_per_wave / pm4::scratch_granule_bytes);
  packets.set(Register::start_x, {0, 0, 0});
  packets.set(Register::restart_x, {0, 0, 0});
  packets.set(Register::resource_limits, {0});
  packets.set(Register::dispatch_scratch_base_lo, {low_half(base), high_half(base)});
  packets.set(Register::tmpring_size,
              {granules << pm4::tmpring_wave_size_shift | scratch.waves_per_engine});
  setup_words = packets.size();

  const std::vector<bool> barriers = find_barriers(dispatches);
  for (std::size_t i = 0; i < dispatches.size(); ++i) {
    if (barriers[i]) {
      packets.drain();
      packets.acquire(pm4::near_caches);
    }
    if (i == 0 || barriers[i]) mark(packets, name_group(dispatches, barriers, i));
    const std::size_t begin = packets.size();
    dispatches[i].write_packets(packets, arguments + argument_bytes, slots);
    entries.push_back({begin, packets.size(), argument_bytes});
    argument_bytes += dispatches[i].argument_bytes();
  }
  packets.drain();
}

std::string list_packets(const std::vector<std::string>& binaries, std::vector<Launch> launches,
                         std::vector<int64_t> slots, const Target& target) {
  constexpr std::uint64_t spacing = std::uint64_t{1} << 32;
  constexpr std::uint64_t status = spacing, arguments = 2 * spacing, code = 4 * spacing;
  constexpr int typical_waves_per_engine = 512;
  slots.resize(std::max(slots.size(), count_slots(launches)));
  std::vector<CodeObject> objects;
  objects.reserve(binaries.size());
  for (const std::string& binary : binaries) objects.emplace_back(binary, target.name);
  std::vector<Dispatch> dispatches;
  for (Launch& launch : launches) {
    const KernelInfo& kernel = objects.at(launch.module).kernel(launch.function);
    const std::uint64_t image = code + launch.module * spacing;
    dispatches.emplace_back(std::move(launch), kernel, image, target.name.starts_with("gfx110"));
  }
  const int64_t stride = Scratch::stride_for(dispatches);
  std::uint32_t marks = 0;
  const CommandList list(
      dispatches, stride > 0 ? Scratch{3 * spacing, stride, typical_waves_per_engine} : Scratch{},
      [&](Packets& packets, const std::string&) { packets.write(status, ++marks); }, arguments,
      slots);
  std::string text;
  std::size_t done = 0;
  for (std::size_t i = 0; i < dispatches.size(); ++i) {
    const std::size_t begin = list.entries[i].begin;
    text += describe(list.packets.words().subspan(done, begin - done));
    text += fmt::format("; {}\n", dispatches[i].launch.function);
    done = begin;
  }
  return text + describe(list.packets.words().subspan(done));
}

}  // namespace frit::device::amd
