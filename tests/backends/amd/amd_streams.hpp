#pragma once

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <iostream>

#include "backends/amd/command_list.hpp"
#include "backends/amd/compiler.hpp"
#include "backends/amd/interrupt.hpp"
#include "backends/amd/ring.hpp"
#include "compiler/registry.hpp"

/// Valid work for the simulated Radeon, made without a device so that tests can break it.
namespace frit::test::streams {

using namespace device::amd;
using pm4::Register;
using Step = std::vector<std::uint32_t>;

constexpr int threads = 64;
constexpr const char* source = R"hip(
#define KERNEL(name) extern "C" __global__ void name(int* __restrict__ out, const int* __restrict__ in)
KERNEL(produce) { out[threadIdx.x] = in[threadIdx.x] + 1; }
KERNEL(consume) { out[threadIdx.x] = in[threadIdx.x] + in[63]; }
KERNEL(uniform) { *out = in[63]; }
KERNEL(race) { volatile __shared__ int s[64]; s[threadIdx.x] = 1; out[threadIdx.x] = s[63 - threadIdx.x]; }
KERNEL(outside) { volatile __shared__ int s[64]; s[in[0] + 200] = 1; }
KERNEL(spill) { volatile int table[64]; table[in[0] + 63] = 2; *out = table[in[0] + 63]; }
KERNEL(unknown) { asm volatile(".long 0xbfff0000"); }
KERNEL(message) { asm volatile("s_sendmsg sendmsg(MSG_INTERRUPT)"); }
KERNEL(rotate) { out[threadIdx.x] = __builtin_amdgcn_ds_swizzle(threadIdx.x, 0xc020); }
KERNEL(uneven) {
  typedef _Float16 Operand __attribute__((ext_vector_type(16)));
  typedef float Sum __attribute__((ext_vector_type(8)));
  const Operand a = (_Float16)threadIdx.x;
  out[threadIdx.x] = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(a, a, Sum{})[0];
}
)hip";

/// A stream that loads code, runs `produce` and then a kernel that reads its result, and signals.
class Stream {
 public:
  explicit Stream(const std::string& second = "consume") {
    std::memcpy(staging.get(), code.image.data(), code.image.size());
    add("load",
        [&](Packets& p) { p.copy(program.address(), staging.address(), count(code.image)); });
    add("acquire", [](Packets& p) { p.acquire(pm4::all_caches); });
    add("setup", [&](Packets& p) {
      const std::uint64_t base = scratch.address() >> pm4::address_shift;
      p.set(Register::tmpring_size, {64U << pm4::tmpring_wave_size_shift | 2});
      p.set(Register::dispatch_scratch_base_lo, {low_half(base), high_half(base)});
      p.set(Register::resource_limits, {0});
    });
    add("first", [&](Packets& p) { dispatch(p, "produce", middle, input, 0); });
    add("barrier", [](Packets& p) { p.drain(); });
    add("invalidate", [](Packets& p) { p.acquire(pm4::near_caches); });
    add("second", [&](Packets& p) { dispatch(p, second, output, middle, 1); });
    add("drain", [](Packets& p) { p.drain(); });
    add("signal", [&](Packets& p) { p.signal(status.address(), 1); });
  }

  Step& operator[](const std::string& name) {
    return std::ranges::find(steps_, name, &decltype(steps_)::value_type::first)->second;
  }
  /// The value that a step gives a register.
  std::uint32_t& value(const std::string& name, Register first, int index = 0) {
    return std::ranges::find((*this)[name], static_cast<std::uint32_t>(first))[1 + index];
  }
  template <class Write>
  void add(const std::string& name, const Write& write) {
    Packets packets;
    write(packets);
    steps_.emplace_back(name, Step(packets.words().begin(), packets.words().end()));
  }
  void dispatch(Packets& packets, const std::string& name, const Buffer& out, const Buffer& in,
                int place) {
    const Dispatch dispatch(
        {.arguments = {{0}, {1}}, .grid = {{{-1, 1}, {-1, 1}, {-1, 1}}}, .block = {threads, 1, 1}},
        code.kernel(name), program.address());
    const std::array<int64_t, 2> slots{static_cast<int64_t>(out.address()),
                                       static_cast<int64_t>(in.address())};
    std::byte* own = arguments.get() + place * dispatch.argument_bytes();
    dispatch.write_arguments(own, slots);
    dispatch.write_packets(packets, address_of(own), slots);
  }

  /// Ends the process with what became of the stream, unless the simulator does so first.
  [[noreturn]] void run() {
    Step all;
    for (const auto& step : steps_) all.insert(all.end(), step.second.begin(), step.second.end());
    // The last signal comes after whatever a test has added.
    Packets last;
    last.signal(status.address(), 2);
    all.insert(all.end(), last.words().begin(), last.words().end());
    ring.push(all);
    std::uint64_t age = Interrupt::first_age;
    for (int waits = 0; waits < 5000 && *status.as<volatile std::uint64_t>() != 2; ++waits) {
      if (const auto fault = interrupt.sleep(age, 1)) end(*fault);
    }
    end("the result is " + std::to_string(output.as<int>()[5]));
  }

  Card& card = Card::open(read_topology().at(0));
  CodeObject code{codegen::hip::compile_users(source, target_named("gfx1100")), "gfx1100"};
  Buffer staging{card, 1 << 17, Place::host}, program{card, 1 << 16, Place::code};
  Buffer input{card, 1, Place::host}, middle{card, 1, Place::device}, output{card, 1, Place::host};
  Buffer arguments{card, 1, Place::host}, status{card, 1, Place::host};
  Buffer scratch{card, int64_t{64} * pm4::scratch_granule_bytes * 2 * card.node().engines,
                 Place::device};
  Interrupt interrupt{card};
  Ring ring{card};

 private:
  [[noreturn]] static void end(const std::string& text) {
    std::cerr << text << '\n';
    _exit(0);
  }

  std::vector<std::pair<std::string, Step>> steps_;
};

/// A queue whose pointers the test sets itself.
struct BareQueue {
  explicit BareQueue(Card& home) : card(home) {}

  int create() { return try_call(abi::create_queue, &request); }
  void ring_with(std::uint64_t pointer, std::uint64_t doorbell) {
    *write.as<volatile std::uint64_t>() = pointer;
    *card.doorbell(request.doorbell_offset) = doorbell;
  }

  Card& card;
  Buffer ring{card, 8192, Place::host}, read{card, 1, Place::host}, write{card, 1, Place::host};
  Buffer end_of_pipe{card, 1, Place::code}, save{card, 0x2c02000, Place::code};
  abi::CreateQueue request{.ring = ring.address(),
                           .write_pointer = write.address(),
                           .read_pointer = read.address(),
                           .ring_bytes = 8192,
                           .gpu = card.node().gpu,
                           .end_of_pipe = end_of_pipe.address(),
                           .end_of_pipe_bytes = 4096,
                           .context_save = save.address(),
                           .context_save_bytes = 0x2bea000,
                           .control_stack_bytes = 0xa000};
};

}  // namespace frit::test::streams
