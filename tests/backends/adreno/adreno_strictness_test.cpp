// The Adreno simulator's rules. Each test breaks one step of a valid stream, and sees it rejected.
#include <sys/mman.h>

#include <cerrno>

#include "tests/backends/adreno/adreno_streams.hpp"

namespace frit::test {
namespace {

using namespace adreno_streams;
using namespace ir3;
using enum a6xx::Register;
using enum a6xx::Opcode;

constexpr int rejected = 70;
constexpr Word half_move = 0x2008800000000000, byte_to_float = 0x2018400000000000,
               count_half_zeros = 0x46a0000000000000;

struct Rule {
  const char* message;
  void (*damage)(Stream&);
};

/// Has the kernel run again, with other addresses and after `between`.
void again(Stream& s, const Buffer& from, const Buffer& to, void (*between)(Packets&) = nullptr) {
  s.after = [&s, &from, &to, between](Packets& packets) {
    if (between != nullptr) between(packets);
    s.dispatch(packets, from.address(), to.address());
  };
}

void drain(Packets& packets) {
  packets.add(CP_WAIT_FOR_IDLE);
  packets.add(CP_WAIT_FOR_ME);
}

template <class Request>
int call(unsigned long number, Request request) {
  return try_call(number, &request);
}

// clang-format off
const std::vector<Rule> rules{
    // The kernel driver
    {"unknown ioctl", [](Stream&) { call(_IOW(abi::type, 0x7f, int), 0); }},
    {"property 0x2 ", [](Stream&) { call(abi::get_property, abi::Property{2}); }},
    {"property 0xe ", [](Stream&) { call(abi::set_property, abi::Property{0xe}); }},
    {"context flags", [](Stream&) { call(abi::create_context, abi::CreateContext{0x12}); }},
    {"memory flags", [](Stream&) { call(abi::allocate, abi::Allocate{1, 1 << 28}); }},
    {"memory flags", [](Stream&) { call(abi::allocate, abi::Allocate{1, 1ULL << 32}); }},
    {"import type 2", [](Stream&) { call(abi::import, abi::Import{.type = 2}); }},
    {"import type 3", [](Stream&) { call(abi::map_host_memory, abi::MapHostMemory{.type = 3}); }},
    {"on an event", [](Stream&) { call(abi::free, abi::Free{1}); }},
    {"timestamp type", [](Stream&) { call(abi::read_timestamp, abi::ReadTimestamp{}); }},
    {"submission of this form", [](Stream&) { call(abi::submit, abi::Submit{}); }},
    {"has not been submitted", [](Stream& s) { s.context.wait(1); }},
    // Packets
    {"packets at the odd address", [](Stream& s) { s.skew = 2; }},
    {"no header", [](Stream& s) { s.tail = {0xc0001000}; }},
    {"wrong parity", [](Stream& s) { s.tail = {0x70260000}; }},
    {"wrong parity", [](Stream& s) { s.tail = {0x70a68000}; }},
    {"wrong parity", [](Stream& s) { s.tail = {0x48ab0001, 5}; }},
    {"past the end of its list", [](Stream& s) { s.tail = {0x70100001}; }},
    {"unknown packet", [](Stream& s) { s.changes.add(Opcode{0x31}, {0}); }},
    {"1 operands, and not 0", [](Stream& s) { s.changes.add(CP_WAIT_FOR_IDLE, {0}); }},
    {"unknown register", [](Stream& s) { s.changes.set(Register{0x8000}, {0}); }},
    {"unknown bits", [](Stream& s) { s.changes.set(SP_CS_CNTL_1, {0x81}); }},
    {"unknown event", [](Stream& s) { s.changes.event(a6xx::Event{5}); }},
    {"marker 0x1", [](Stream& s) { s.changes.add(CP_SET_MARKER, {1}); }},
    {"reading the registers", [](Stream& s) { s.changes.add(CP_REG_TO_MEM, {0x980, 0, 0}); }},
    {"loading the state", [](Stream& s) { s.changes.prefetch({2, 13}, 0, 1); }},
    {"past their end", [](Stream& s) { s.changes.load_constants(256, std::array<uint32_t, 4>{}); }},
    {"packet has the odd address", [](Stream& s) { s.changes.timestamp(s.out.address() + 2); }},
    // State
    {"0xa9b0 never set", [](Stream& s) { s.dropped = "SP_CS_CNTL_0"; }},
    {"0xae04 never set", [](Stream& s) { s.dropped = "SP_NC_MODE_CNTL_2"; }},
    {"without the marker", [](Stream& s) { s.dropped = "CP_SET_MARKER"; }},
    {"no SP_UPDATE_CNTL", [](Stream& s) { s.dropped = "SP_UPDATE_CNTL"; }},
    {"set while a dispatch", [](Stream& s) { s.after = [](Packets& p) { p.set(SP_DBG_ECO_CNTL, {0}); }; }},
    {"modes are not", [](Stream& s) { s.changes.set(SP_MODE_CNTL, {4}); }},
    {"stage disabled", [](Stream& s) { s.changes.set(SP_CS_CONFIG, {0}); }},
    {"instructions that were loaded", [](Stream& s) { s.changes.set_address(SP_CS_BASE, s.in.address()); }},
    {"cut off", [](Stream& s) { s.kernel.code.resize(2000), s.dropped = "SP_PS_INSTR_SIZE"; }},
    {"65536 groups", [](Stream& s) { s.changes.add(CP_EXEC_CS, {0, 65536, 1, 1}); }},
    {"global size", [](Stream& s) { s.changes.add(CP_EXEC_CS, {0, 2, 1, 1}); }},
    {"cannot take them", [](Stream& s) { s.kernel.resources.block_register = 4; }},
    {"size of a wave", [](Stream& s) { s.changes.set(SP_CS_WGE_CNTL, {0x2fc}); }},
    {"keeps them apart", [](Stream& s) { s.code({half_move}), s.kernel.resources.merged_registers = 0; }},
    {"uses 5 registers", [](Stream& s) { s.kernel.resources.registers = 1; }},
    {"does not fit a core", [](Stream& s) { s.kernel.resources.registers = 48, s.threads = 512; }},
    {"share of the local", [](Stream& s) { s.changes.set(SP_CS_CONST_CONFIG, {0x140}); }},
    {"past the length", [](Stream& s) { s.changes.load_constants(4, std::array<uint32_t, 4>{}); }},
    {"threads overlaps", [](Stream& s) { s.changes.set(SP_CS_PVT_MEM_PARAM, {1}); }},
    {"page fault", [](Stream& s) { s.kernel.resources.private_bytes = 2048; }},
    // Descriptors
    {"more images than", [](Stream& s) { s.changes.set(SP_CS_TSIZE, {0}); }},
    {"textures that were loaded", [](Stream& s) { s.changes.set_address(SP_CS_TEXMEMOBJ_BASE, s.in.address()); }},
    {"not linear", [](Stream& s) { s.descriptor_words[16] = 0x20806883; }},
    {"misaligned", [](Stream& s) { s.descriptor_words[4] = 32; }},
    {"misaligned", [](Stream& s) { s.descriptor_words[18] = 1 << 29 | 96 << 7; }},
    {"image of 5x4", [](Stream& s) { s.descriptor_words[17] = 5 | 4 << 15; }},
    {"sampler that filters", [](Stream& s) { s.descriptor_words[32] = 0x1b62; }},
    // Ordering and caches
    {"has not invalidated", [](Stream& s) { s.dropped = "CP_EVENT_WRITE                 00000031"; }},
    {"not been flushed", [](Stream& s) { s.dropped = "CP_EVENT_WRITE                 00000004"; }},
    {"without waiting for its work", [](Stream& s) {
       s.dropped = "CP_WAIT_MEM_WRITES", s.after = [&](Packets& p) { p.timestamp(s.in.address()); }; }},
    {"race: a dispatch reads", [](Stream& s) { again(s, s.out, s.spills); }},
    {"race: a dispatch writes", [](Stream& s) { again(s, s.spills, s.in); }},
    {"race: a dispatch writes", [](Stream& s) { again(s, s.in, s.out); }},
    {"use private memory", [](Stream& s) { s.kernel.resources.private_bytes = 4, again(s, s.in, s.spills); }},
    {"stale read", [](Stream& s) {
       s.code({number(4, 0), number(5, 0), sample(4, 4, 0), wait_for_loads | store(global, 2, 4)});
       again(s, s.out, s.spills, drain); }},
    {"stale read", [](Stream& s) { s.changes.timestamp(s.in.address()), drain(s.changes); }},
    {"without having waited", [](Stream& s) {
       s.after = [&](Packets& p) { p.barrier(s.spills.address()), p.copy(s.in.address(), s.out.address(), 4); }; }},
    {"processor reads 0x", [](Stream& s) {
       s.after = [&](Packets& p) { drain(p), p.copy(s.in.address(), s.out.address(), 4); }; }},
    {"processor writes memory while", [](Stream& s) {
       s.after = [&](Packets& p) { p.add(CP_REG_TO_MEM, {0x40080980, 0, 0}); }; }},
    {"page fault", [](Stream& s) { s.code({number(1, 0), load(global, 4, 0)}); }},
    {"is read-only", [](Stream& s) {
       abi::Allocate memory{4096, abi::memory_read_only};
       try_call(abi::allocate, &memory);
       abi::ObjectInfo info{.object = memory.object};
       try_call(abi::object_info, &info);
       s.changes.timestamp(info.address); }},
    // Code
    {"unknown instruction", [](Stream& s) { s.code({Word{7} << 55}); }},
    {"past the last register", [](Stream& s) { s.code({sample(190, 0, 0)}); }},
    {"runs out of its code", [](Stream& s) { s.code({jump(100)}); }},
    {"has not been loaded", [](Stream& s) { s.code({constant(4, 4)}); }},
    {"before its value has arrived", [](Stream& s) { s.code({load(global, 4, 0), move(5, 4)}); }},
    {"before its value has arrived", [](Stream& s) { s.code({load(global, 4, 0), number(4, 1)}); }},
    {"different values", [](Stream& s) { s.code({move(first_shared, 8)}); }},
    {"no conversion", [](Stream& s) { s.code({byte_to_float}); }},
    {"leading bits of a half", [](Stream& s) { s.code({count_half_zeros}); }},
    {"misaligned address", [](Stream& s) { s.code({number(4, 2), load(shared, 5, 4)}); }},
    {"shared memory has 2048", [](Stream& s) { s.code({number(4, 2048), load(shared, 5, 4)}); }},
    {"private memory has 0", [](Stream& s) { s.code({number(4, 0), load(own, 5, 4)}); }},
    {"no barrier between", [](Stream& s) { s.code({number(4, 0), store(shared, 4, 8)}); }},
    {"outside an image", [](Stream& s) { s.code({number(4, 4), number(5, 0), sample(4, 4, 0)}); }},
    {"isam.* has no descriptor", [](Stream& s) { s.code({sample(4, 4, 1)}); }},
    {"stib.* has no descriptor", [](Stream& s) { s.code({store_pixel(4, 4, 1)}); }},
    {"more than one thread", [](Stream& s) { s.code({store_constant(0, 0)}); }},
    {"stored past", [](Stream& s) { s.code({store_constant(16, 0)}), s.threads = 1; }},
    {"branch stack", [](Stream& s) { s.code({is_less(8, 1), branch(2), nop, join}); }},
    {"does not let them join", [](Stream& s) {
       s.code({is_less(8, 1), branch(2), nop, nop}), s.kernel.resources.branch_stack = 1; }},
    {"only some threads", [](Stream& s) {
       s.code({is_less(8, 65), branch(2), barrier, join}), s.kernel.resources.branch_stack = 1; }},
    {"while another waits", [](Stream& s) { s.code({is_less(8, 64), branch(2), barrier, join}); }},
};
// clang-format on

class AdrenoStrictness : public simulator::InOwnProcess {};

TEST_P(AdrenoStrictness, TheValidStreamRuns) {
  EXPECT_EQ(Stream().run(), 7);
  Stream twice;
  twice.after = [&](Packets& packets) {
    packets.barrier(twice.spills.address());
    twice.dispatch(packets, twice.out.address(), twice.in.address());
  };
  EXPECT_EQ(twice.run(), 7);
}

TEST_P(AdrenoStrictness, EachBrokenRuleIsRejected) {
  for (const Rule& rule : rules) {
    EXPECT_EXIT(
        {
          Stream stream;
          rule.damage(stream);
          stream.run();
        },
        testing::ExitedWithCode(rejected), rule.message)
        << "rule " << &rule - rules.data();
  }
}

TEST_P(AdrenoStrictness, TheKernelRefusesBadRequests) {
  const Stream stream;
  const auto map = [](const void* address, std::uint64_t bytes) {
    return call(abi::map_host_memory, abi::MapHostMemory{.bytes = bytes,
                                                         .host_address = address_of(address),
                                                         .type = abi::source_address});
  };
  const abi::Commands empty{stream.commands.address()};
  const abi::Timestamp future = stream.context.timestamp_of(1);
  const abi::Commands list{.address = stream.commands.address(), .bytes = 4};
  const abi::SyncPoint point{&future};
  abi::DeviceInfo info;
  EXPECT_EQ(call(abi::get_property, abi::Property{abi::property_device, &info, 4}), EINVAL);
  EXPECT_EQ(call(abi::create_context, abi::CreateContext{abi::context_no_tile_memory}), EINVAL);
  EXPECT_EQ(call(abi::destroy_context, abi::DestroyContext{0}), EINVAL);
  EXPECT_EQ(call(abi::allocate, abi::Allocate{0}), EINVAL);
  EXPECT_EQ(call(abi::allocate, abi::Allocate{1ULL << 32}), EINVAL);
  EXPECT_EQ(call(abi::allocate, abi::Allocate{abi::most_object_bytes}), ENOMEM);
  EXPECT_EQ(call(abi::free, abi::Free{}), EINVAL);
  EXPECT_EQ(call(abi::free_by_address, abi::FreeByAddress{4096}), EINVAL);
  EXPECT_EQ(map(stream.in.host(1), 4096), EINVAL);
  EXPECT_EQ(map(stream.in.host(), 4096), EFAULT);
  EXPECT_EQ(call(abi::submit,
                 abi::Submit{.commands = &empty, .command_count = 1, .context = future.context}),
            EINVAL);
  EXPECT_EQ(call(abi::submit, abi::Submit{.commands = &list,
                                          .command_count = 1,
                                          .points = &point,
                                          .point_count = 1,
                                          .context = future.context}),
            EINVAL);
  const auto object = static_cast<off_t>(object_at(stream.in.address())->object);
  EXPECT_EQ(mmap(nullptr, 8192, PROT_READ, MAP_SHARED, driver_descriptor(), object * 4096),
            MAP_FAILED);
  EXPECT_EQ(errno, ERANGE);
}

FRIT_TEST_ON(AdrenoStrictness, simulator::devices_of("adreno"));
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(AdrenoStrictness);

}  // namespace
}  // namespace frit::test
