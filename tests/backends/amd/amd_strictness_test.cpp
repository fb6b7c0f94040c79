// The simulator's rules. Each test breaks one step of a valid stream, and sees it rejected.
#include <sys/mman.h>

#include <cerrno>

#include "tests/backends/amd/amd_streams.hpp"
#include "tests/harness/simulated.hpp"

namespace frit::test {
namespace {

using namespace streams;

constexpr int rejected = 70;

struct Rule {
  const char* name;
  const char* message;
  void (*damage)(Stream&);
  const char* kernel = "consume";
  int status = rejected;
};

void leave(Stream& /*stream*/) {}

/// Adds a step that calls packets, which it puts in the second half of the staging buffer.
template <class Write>
void add_call(Stream& stream, const Write& write, std::size_t missing_words = 0) {
  std::uint32_t* place = stream.staging.as<std::uint32_t>() + stream.staging.bytes() / 8;
  Packets packets;
  write(packets, address_of(place));
  std::ranges::copy(packets.words(), place);
  stream.add("call",
             [&](Packets& p) { p.call(address_of(place), packets.size() - missing_words); });
}

/// Reads a dma-buf, which L2 keeps, after a signal and without invalidating L2.
void read_stale_dma_buf(Stream& stream) {
  const int descriptor = memfd_create("dmabuf", MFD_CLOEXEC);
  if (ftruncate(descriptor, abi::page_bytes) != 0) return;
  static const Buffer shared(stream.card, abi::page_bytes, descriptor);
  stream.add("copy", [&](Packets& p) { p.copy(stream.input.address(), shared.address(), 4); });
}

/// Runs a NOP of two words on a bare queue, and then rings it with other values.
void ring_wrongly(Stream& stream, std::uint64_t pointer, std::uint64_t doorbell) {
  BareQueue queue(stream.card);
  *queue.ring.as<std::uint32_t>() = pm4::header(pm4::Opcode::nop, 1);
  if (queue.create() != 0) return;
  queue.ring_with(2, 2);
  while (*queue.read.as<volatile std::uint32_t>() != 2) usleep(100);
  queue.ring_with(pointer, doorbell);
  sleep(5);
}

/// Sends one packet to an AQL queue.
void send_aql(Stream& stream, std::uint32_t header) {
  constexpr std::uint32_t aql_queue = 2;
  constexpr std::uint64_t read_index_offset = 128;
  BareQueue queue(stream.card);
  queue.request.type = aql_queue;
  queue.request.read_pointer += read_index_offset;
  *queue.ring.as<std::uint32_t>() = header;
  if (queue.create() != 0) return;
  queue.ring_with(1, 0);
  sleep(5);
}

void map_vram_for_the_host(Stream& stream) {
  Mapping mapping(1);
  abi::AllocateMemory request{.address = address_of(mapping.get()),
                              .bytes = 1,
                              .gpu = stream.card.node().gpu,
                              .flags = abi::vram};
  call(abi::allocate_memory, &request, "allocate");
  mapping.share(stream.card.render_node(), request.mmap_offset);
}

void write_to_read_only_memory(Stream& stream) {
  static const Mapping mapping(1);
  abi::AllocateMemory request{.address = address_of(mapping.get()),
                              .bytes = 1,
                              .gpu = stream.card.node().gpu,
                              .flags = abi::vram};
  call(abi::allocate_memory, &request, "allocate");
  abi::MapMemory map{request.handle, address_of(&request.gpu)};
  call(abi::map_memory, &map, "map");
  *stream.arguments.as<std::uint64_t>() = request.address;
}

const std::vector<Rule>& rules() {
  static const std::vector<Rule> all{
      {"NothingBroken", "the result is 2", leave, "consume", 0},
      {"NothingBrokenWithScratch", "the result is 0", [](Stream& s) { s.input.as<int>()[0] = -1; },
       "spill", 0},
      {"NeighboursInALine", "the result is 2",
       [](Stream& s) {
         // A copy into the bytes that follow the one word that a running kernel writes.
         Packets packets;
         packets.copy(s.output.address() + 4, s.middle.address() + 4, 4);
         packets.acquire(pm4::near_caches);
         s["drain"].insert(s["drain"].begin(), packets.words().begin(), packets.words().end());
         s.output.as<int>()[5] = 2;
       },
       "uniform", 0},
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
      {"NoTrapHandler", "TRAP_PRESENT",
       [](Stream& s) { s.value("first", Register::pgm_rsrc1, 1) &= ~pm4::rsrc2_trap_present; }},
      {"NotEnabled", "COMPUTE_SHADER_EN",
       [](Stream& s) { s["first"].back() &= ~pm4::compute_shader_enable; }},
      {"NoGroups", "has no groups", [](Stream& s) { s["first"].end()[-2] = 0; }},
      {"LateStart", "COMPUTE_START is not 0",
       [](Stream& s) {
         s["setup"].insert(s["setup"].end(), {pm4::header(pm4::Opcode::set_sh_reg, 2),
                                              static_cast<std::uint32_t>(Register::start_x), 1});
         s["first"].back() &= ~pm4::force_start_at_000;
       }},
      {"TooMuchSharedMemory", "more than 64 KiB",
       [](Stream& s) {
         s.value("first", Register::pgm_rsrc1, 1) |= 129 << pm4::rsrc2_lds_size_shift;
       }},
      {"TooManyUserRegisters", "of RSRC2",
       [](Stream& s) { s.value("first", Register::pgm_rsrc1, 1) |= 31 << 1; }},
      {"UnknownFloatMode", "float mode",
       [](Stream& s) { s.value("first", Register::pgm_rsrc1) |= 1 << 12; }},
      {"ScratchDividedTwice", "divide scratch memory differently",
       [](Stream& s) {
         Packets packets;
         packets.set(Register::tmpring_size, {40U << pm4::tmpring_wave_size_shift | 2});
         s.dispatch(packets, "spill", s.input, s.input, 2);
         s["drain"].assign(packets.words().begin(), packets.words().end());
         s.input.as<int>()[0] = -1;
       },
       "spill"},
      {"UnknownDestination", "destination of WRITE_DATA",
       [](Stream& s) {
         s.add("write", [&](Packets& p) { p.write(s.input.address(), 1); });
         s["write"][1] = 0;
       }},
      {"UnknownCondition", "of WAIT_REG_MEM",
       [](Stream& s) {
         s.add("wait", [&](Packets& p) { p.wait_until_at_least(s.input.address(), 0); });
         s["wait"][1] &= ~pm4::wait_on_memory;
       }},
      {"UnknownSignalData", "unknown data 4", [](Stream& s) { s["signal"][2] = 4U << 29; }},
      {"UnknownSignalEvent", "unknown event 0x14", [](Stream& s) { s["signal"][1] &= ~0xf00U; }},
      {"HalfAMetadataFlush", "needs GLM_INV",
       [](Stream& s) { s["signal"][1] &= ~pm4::release_glm_invalidate; }},
      {"CopyPastL2", "unknown control", [](Stream& s) { s["load"][1] &= ~pm4::dma_to_l2; }},
      {"OverlappingCopy", "overlaps itself",
       [](Stream& s) {
         s.add("copy", [&](Packets& p) { p.copy(s.middle.address() + 4, s.middle.address(), 8); });
       }},
      {"NestedCall", "cannot call another",
       [](Stream& s) { add_call(s, [](Packets& p, std::uint64_t own) { p.call(own, 4); }); }},
      {"CallCutShort", "past the end of its indirect",
       [](Stream& s) {
         add_call(
             s, [](Packets& p, std::uint64_t) { p.drain(); }, 1);
       }},
      {"PatchedWhileRunning", "changed while it ran",
       [](Stream& s) { add_call(s, [](Packets& p, std::uint64_t own) { p.write(own, 0); }); }},
      {"StaleL2", "the L2 may hold", read_stale_dma_buf},
      {"ReadOnlyMemory", "a write was not allowed", write_to_read_only_memory, "consume", 0},
      {"EarlyDoorbell", "before the write pointer", [](Stream& s) { ring_wrongly(s, 2, 4); }},
      {"WrappedDoorbell", "must not wrap", [](Stream& s) { ring_wrongly(s, 0, 0); }},
      {"UnknownAqlPacket", "unknown AQL packet 9", [](Stream& s) { send_aql(s, 9); }},
      {"UnknownAqlFormat", "unknown AQL format 7", [](Stream& s) { send_aql(s, 7 << 16); }},
      {"UnknownIoctl", "unknown ioctl 0x7f",
       [](Stream& s) { try_call(_IOW('K', 0x7f, std::uint64_t), s.input.get()); }},
      {"NoRuntime", "before RUNTIME_ENABLE",
       [](Stream& s) {
         abi::RuntimeEnable disable{.mode = 0};
         call(abi::runtime_enable, &disable, "disable the runtime");
         BareQueue(s.card).create();
       }},
      {"NoEndOfPipeBuffer", "no end-of-pipe buffer",
       [](Stream& s) {
         BareQueue queue(s.card);
         queue.request.end_of_pipe = 0;
         queue.create();
       }},
      {"VramOnTheHost", "small BAR", map_vram_for_the_host},
      {"UnknownMessage", "unknown message 1", leave, "message"},
      {"UnknownSwizzle", "mode of ds_swizzle", leave, "rotate"},
      {"HalfAWaveOfMatrices", "needs all 32 lanes",
       [](Stream& s) { s.value("second", Register::num_thread_x) = 16; }, "uneven"},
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
  const BareQueue bare(Card::open(read_topology().at(0)));
  const abi::CreateQueue& valid = bare.request;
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
  abi::MapMemory unmap{bare.ring.handle(), address_of(&valid.gpu)};
  abi::FreeMemory free{bare.ring.handle()};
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
