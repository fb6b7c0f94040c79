// The simulator's rules. Each test breaks one step of a valid stream, and sees it rejected.
#include <algorithm>
#include <cerrno>
#include <cstring>
#include <iostream>

#include "device/amd/command_list.hpp"
#include "device/amd/interrupt.hpp"
#include "device/amd/ring.hpp"
#include "emit/hip/hip.hpp"
#include "simulated.hpp"

namespace frit::test {
namespace {

using namespace device::amd;
using pm4::Register;
using Step = std::vector<std::uint32_t>;

constexpr int threads = 64;
constexpr int rejected = 70;
constexpr const char* source = R"(
#define KERNEL(name) extern "C" __global__ void name(int* __restrict__ out, const int* __restrict__ in)
KERNEL(produce) { out[threadIdx.x] = in[threadIdx.x] + 1; }
KERNEL(consume) { out[threadIdx.x] = in[threadIdx.x] + in[63]; }
KERNEL(uniform) { *out = in[63]; }
KERNEL(race) { volatile __shared__ int s[64]; s[threadIdx.x] = 1; out[threadIdx.x] = s[63 - threadIdx.x]; }
KERNEL(outside) { volatile __shared__ int s[64]; s[in[0] + 200] = 1; }
KERNEL(spill) { volatile int table[64]; table[in[0] + 63] = 2; *out = table[in[0] + 63]; }
KERNEL(unknown) { asm volatile(".long 0xbfff0000"); }
KERNEL(uneven) {
  typedef _Float16 Operand __attribute__((ext_vector_type(16)));
  typedef float Sum __attribute__((ext_vector_type(8)));
  const Operand a = (_Float16)threadIdx.x;
  out[threadIdx.x] = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(a, a, Sum{})[0];
}
)";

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
  CodeObject code{emit::hip::compile_users(source, target_named("gfx1100")), "gfx1100"};
  Buffer staging{card, 1 << 16, Place::host}, program{card, 1 << 16, Place::code};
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

struct Rule {
  const char* name;
  const char* message;
  void (*damage)(Stream&);
  const char* kernel = "consume";
  int status = rejected;
};

void leave(Stream& /*stream*/) {}

const std::vector<Rule>& rules() {
  static const std::vector<Rule> all{
      {"NothingBroken", "the result is 2", leave, "consume", 0},
      {"NothingBrokenWithScratch", "the result is 0", [](Stream& s) { s.input.as<int>()[0] = -1; },
       "spill", 0},
      {"UnknownOpcode", "unknown opcode in BFFF0000", leave, "unknown"},
      {"UnknownPacket", "unknown packet 0xee", [](Stream& s) { s["barrier"][0] = 0xc000ee00; }},
      {"NoHeader", "no header of type 3", [](Stream& s) { s["barrier"][0] = 0; }},
      {"WrongLength", "has 2 words, not 1", [](Stream& s) { s["barrier"][0] += 1 << 16; }},
      {"UnknownEvent", "unknown event", [](Stream& s) { s["barrier"][1] = 0x07; }},
      {"UnknownRegister", "unknown register 0x300", [](Stream& s) { s["setup"][1] = 0x300; }},
      {"UnknownRegisterValue", "unknown value",
       [](Stream& s) { s.value("first", Register::pgm_lo, 1) = 0x100; }},
      {"UnknownInitiator", "COMPUTE_DISPATCH_INITIATOR",
       [](Stream& s) { s["first"].back() |= 1U << 12; }},
      {"UnknownCacheBit", "GCR_CNTL", [](Stream& s) { s["acquire"].back() |= 1U << 13; }},
      {"UnsetRegister", "never set", [](Stream& s) { s["setup"].clear(); }},
      {"Unprivileged", "RSRC1.PRIV",
       [](Stream& s) { s.value("first", Register::pgm_rsrc1) &= ~pm4::rsrc1_priv; }},
      {"TooFewRegisters", "vector registers, and RSRC1 gives it 8",
       [](Stream& s) { s.value("second", Register::pgm_rsrc1) &= ~0x3fU; }, "uneven"},
      {"TooManyThreads", "a group has 1025",
       [](Stream& s) { s.value("first", Register::num_thread_x) = 1025; }},
      {"UnmappedData", "page at 0x7000 .nothing is mapped",
       [](Stream& s) { *s.arguments.as<std::uint64_t>() = 0x7000; }, "consume", 0},
      {"UnmappedPacketAddress", "page at 0x9000",
       [](Stream& s) { s.add("write", [](Packets& p) { p.write(0x9000, 1); }); }, "consume", 0},
      {"CodeInData", "not executable",
       [](Stream& s) { s.add("call", [&](Packets& p) { p.call(s.middle.address(), 2); }); },
       "consume", 0},
      {"ReadAfterWrite", "missing barrier: .* is read while",
       [](Stream& s) { s["barrier"].clear(); }},
      {"WriteAfterRead", "missing barrier: .* is written while earlier work may still read",
       [](Stream& s) {
         Packets packets;
         s.dispatch(packets, "produce", s.middle, s.input, 2);
         s["drain"].assign(packets.words().begin(), packets.words().end());
       }},
      {"UnfinishedCopy", "missing barrier: .* is read while",
       [](Stream& s) { s["load"][1] &= ~pm4::dma_sync; }},
      {"SignalBeforeCopy", "may pass a DMA transfer",
       [](Stream& s) {
         s.add("copy", [&](Packets& p) { p.copy(s.input.address(), s.middle.address(), 4); });
         s["copy"][1] &= ~pm4::dma_sync;
       }},
      {"LongCopy", "size or command 0x8000", [](Stream& s) { s["load"].back() = 32768; }},
      {"InvalidationBeforeBarrier", "missing invalidation",
       [](Stream& s) { std::swap(s["barrier"], s["invalidate"]); }},
      {"StaleVectorCache", "the vector cache may hold",
       [](Stream& s) { s["invalidate"].back() &= ~pm4::glv_invalidate; }},
      {"StaleScalarCache", "the scalar cache may hold",
       [](Stream& s) { s["invalidate"].back() &= ~pm4::glk_invalidate; }, "uniform"},
      {"StaleGl1", "missing invalidation",
       [](Stream& s) { s["invalidate"].back() &= ~pm4::gl1_invalidate; }},
      {"StaleInstructionCache", "the instruction cache may hold",
       [](Stream& s) { s["acquire"].back() &= ~pm4::gli_invalidate; }},
      {"StaleArguments", "before the host wrote it",
       [](Stream& s) {
         s.add("again", [&](Packets& p) { s.dispatch(p, "produce", s.output, s.input, 2); });
       }},
      {"ResultsLeftInL2", "missing write-back",
       [](Stream& s) { s["signal"][1] &= ~pm4::release_gl2_writeback; }},
      {"UnalignedSignal", "not aligned", [](Stream& s) { s["signal"][3] += 4; }},
      {"InvalidIndirectBuffer", "is not valid",
       [](Stream& s) {
         s.add("call", [&](Packets& p) { p.call(s.staging.address(), 2); });
         s["call"].back() &= ~pm4::indirect_valid;
       }},
      {"HalfAPacket", "in the middle of a packet",
       [](Stream& s) { s["signal"][0] = pm4::header(pm4::Opcode::nop, 99); }},
      {"RingOverflow", "the ring overflowed", [](Stream& s) { s["drain"].resize(Ring::capacity); }},
      {"SharedMemoryRace", "two waves race", leave, "race"},
      {"OutsideSharedMemory", "shared memory has 512 bytes", leave, "outside"},
      {"OutsideScratch", "bytes of scratch memory", [](Stream& s) { s.input.as<int>()[0] = 1000; },
       "spill"},
      {"NoScratch", "no room for a group's scratch",
       [](Stream& s) { s.value("setup", Register::tmpring_size) = 0; }, "spill"},
      {"ScratchTooSmall", "memory fault",
       [](Stream& s) { ++s.value("setup", Register::tmpring_size); }, "spill", 0},
      {"UnevenMatrixOperands", "different operands", leave, "uneven"}};
  return all;
}

class AmdRules : public testing::TestWithParam<std::size_t> {};

TEST_P(AmdRules, AreEnforced) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const Rule& rule = rules()[GetParam()];
  const auto run = [&] {
    // The listing is for instructions that are meant to run.
    unsetenv("FRIT_SIMULATOR_LISTING");
    Stream stream(rule.kernel);
    rule.damage(stream);
    stream.run();
  };
  EXPECT_EXIT(run(), testing::ExitedWithCode(rule.status), rule.message);
}

INSTANTIATE_TEST_SUITE_P(, AmdRules,
                         testing::Range<std::size_t>(0, simulator::devices_of("amd").empty()
                                                            ? 0
                                                            : rules().size()),
                         [](const auto& info) { return rules()[info.param].name; });
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(AmdRules);

class AmdKernelChecks : public OnDevice {};

TEST_P(AmdKernelChecks, AQueueNeedsBuffersOfExactlyItsSizes) {
  Card& card = Card::open(read_topology().at(0));
  const Node& node = card.node();
  const Buffer ring(card, 8192, Place::host), read(card, 1, Place::host),
      write(card, 1, Place::host);
  const Buffer end_of_pipe(card, 1, Place::code), save(card, 0x2c02000, Place::code);
  const abi::CreateQueue valid{.ring = ring.address(),
                               .write_pointer = write.address(),
                               .read_pointer = read.address(),
                               .ring_bytes = 8192,
                               .gpu = node.gpu,
                               .end_of_pipe = end_of_pipe.address(),
                               .end_of_pipe_bytes = 4096,
                               .context_save = save.address(),
                               .context_save_bytes = 0x2bea000,
                               .control_stack_bytes = 0xa000};
  using Request = abi::CreateQueue;
  for (const auto& damage : std::vector<std::function<void(Request&)>>{
           [](Request& r) { r.ring_bytes = 4096; }, [](Request& r) { r.ring_bytes = 8196; },
           [](Request& r) { r.read_pointer = r.ring; },
           [](Request& r) { r.write_pointer = 0x1000; },
           [](Request& r) { r.write_pointer = r.end_of_pipe; },
           [](Request& r) { r.end_of_pipe_bytes = 2048; },
           [](Request& r) { r.context_save_bytes += 4096; },
           [](Request& r) { r.control_stack_bytes += 4096; }, [](Request& r) { r.priority = 16; },
           [](Request& r) { ++r.gpu; }}) {
    Request request = valid;
    damage(request);
    EXPECT_EQ(try_call(abi::create_queue, &request), EINVAL);
  }
  Request request = valid;
  ASSERT_EQ(try_call(abi::create_queue, &request), 0);
  abi::MapMemory unmap{ring.handle(), address_of(&node.gpu)};
  abi::FreeMemory free{ring.handle()};
  abi::RuntimeEnable enable;
  abi::Identifier queue{request.id};
  EXPECT_EQ(try_call(abi::unmap_memory, &unmap), EBUSY);
  EXPECT_EQ(try_call(abi::free_memory, &free), EBUSY);
  EXPECT_NE(try_call(abi::runtime_enable, &enable), 0);
  EXPECT_EQ(try_call(abi::destroy_queue, &queue), 0);
  EXPECT_EQ(try_call(abi::destroy_queue, &queue), EINVAL);
}

FRIT_TEST_ON(AmdKernelChecks, simulator::devices_of("amd"));
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(AmdKernelChecks);

}  // namespace
}  // namespace frit::test
