#pragma once

#include <algorithm>
#include <map>

#include "backends/adreno/buffer.hpp"
#include "backends/adreno/context.hpp"
#include "backends/adreno/dispatch.hpp"
#include "tests/backends/adreno/adreno_support.hpp"

/// Valid work for the simulated Adreno, made without a device so that tests can break it.
namespace frit::test::adreno_streams {

using namespace device::adreno;
using a6xx::Opcode;
using a6xx::Register;
using std::uint32_t;

/// One submission, in which a kernel copies a word from `in` to `out`. The kernel has `in` as an
/// image too, of 4x4 pixels.
struct Stream {
  Stream() {
    kernel.images = {{0, 4, 4, 4}};
    kernel.textures = {0};
    *in.host<uint32_t>() = 7;
  }

  /// Puts code in place of the copy. It finds the two addresses in r0.xy and r0.zw.
  void code(std::initializer_list<ir3::Word> body) {
    kernel.code.resize(4);
    kernel.code.insert(kernel.code.end(), body);
    kernel.code.push_back(ir3::end);
  }

  void dispatch(Packets& packets, std::uint64_t from, std::uint64_t to) const {
    const auto word = [](std::uint64_t value) {
      return device::Word{-1, static_cast<std::int64_t>(value)};
    };
    const Dispatch one({.arguments = {word(from), word(to)},
                        .grid = {word(1), word(1), word(1)},
                        .block = {threads, 1, 1}},
                       kernel, program.address());
    const std::int64_t place = packets.size() * 64;
    one.write_descriptors(descriptors.host<uint32_t>(place), {});
    for (const auto& [index, value] : descriptor_words)
      descriptors.host<uint32_t>(place)[index] = value;
    one.write_packets(packets, descriptors.address() + place, spills.address(), {});
  }

  /// Returns the word that the host finds in `out`.
  uint32_t run() {
    std::ranges::copy(kernel.code, program.host<ir3::Word>());
    Packets packets;
    packets.open(spills.address());
    before(packets);
    dispatch(packets, in.address(), out.address());
    after(packets);
    packets.close(spills.address());
    std::vector<uint32_t> words;
    for (Words rest = packets.words(); !rest.empty();) {
      const bool sets = a6xx::packet_type.of(rest[0]) == a6xx::type_registers;
      const Words packet =
          rest.first(1 + (sets ? a6xx::register_count : a6xx::opcode_count).of(rest[0]));
      rest = rest.subspan(packet.size());
      const std::string text = describe(packet);
      if (text.starts_with("CP_EXEC_CS"))
        words.insert(words.end(), changes.words().begin(), changes.words().end());
      if (dropped.empty() || !text.starts_with(dropped))
        words.insert(words.end(), packet.begin(), packet.end());
    }
    words.insert(words.end(), tail.begin(), tail.end());
    std::ranges::copy(words, commands.host<uint32_t>());
    const abi::Commands list{.address = commands.address() + skew, .bytes = 4 * words.size()};
    context.wait(context.submit({&list, 1}, nullptr));
    return *out.host<uint32_t>();
  }

  std::string name = open_driver();
  Context context;
  Buffer in{4096}, out{4096}, program{65536}, descriptors{65536}, commands{4096}, spills{4 << 20};
  ir3_bundle::Kernel kernel = ir3::kernel_of(
      {ir3::constant(0, 0), ir3::constant(1, 1), ir3::constant(2, 2), ir3::constant(3, 3),
       ir3::load(ir3::global, 4, 0), ir3::wait_for_loads | ir3::store(ir3::global, 2, 4), ir3::end},
      2);
  int threads = 128;

  std::function<void(Packets&)> before = [](Packets&) {}, after = before;  ///< the dispatch
  Packets changes;                           ///< go just before the dispatch's last packet
  std::string dropped;                       ///< the packets whose description starts so
  std::vector<uint32_t> tail;                ///< words after the last packet
  std::map<int, uint32_t> descriptor_words;  ///< of the UAV from 0, the texture 16, the sampler 32
  std::uint64_t skew = 0;                    ///< of the packets' address
};

}  // namespace frit::test::adreno_streams
