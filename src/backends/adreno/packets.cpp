#include "backends/adreno/packets.hpp"

#include <bit>

#include "support/error.hpp"

namespace frit::device::adreno {

using namespace a6xx;
using std::uint64_t;

namespace {

uint32_t odd_parity(uint64_t value) { return 1 - std::popcount(value) % 2; }
uint32_t low(uint64_t address) { return static_cast<uint32_t>(address); }
uint32_t high(uint64_t address) { return static_cast<uint32_t>(address >> 32); }

uint32_t state_word(State state, uint32_t source, uint64_t units) {
  return state_type(state.type) | state_source(source) | state_block(state.block) |
         state_units(units);
}

const char* name_of(Opcode code) {
#define FRIT_A6XX_CASE(name, value) \
  case (value): return #name;
  switch (static_cast<uint32_t>(code)) {
    FRIT_A6XX_OPCODES(FRIT_A6XX_CASE)
    default: return "?";
  }
}

const char* name_of(Register place) {
  switch (static_cast<uint32_t>(place)) {
    FRIT_A6XX_REGISTERS(FRIT_A6XX_CASE)
    default: return "?";
  }
#undef FRIT_A6XX_CASE
}

}  // namespace

uint32_t Field::operator()(uint64_t value) const {
  FRIT_ASSERT(value <= most());
  return static_cast<uint32_t>(value) << low;
}

void Packets::add(Opcode code, std::initializer_list<uint32_t> operands, Words more) {
  const std::size_t count = operands.size() + more.size();
  const auto number = static_cast<uint32_t>(code);
  words_.push_back(packet_type(type_opcode) | opcode(number) | opcode_parity(odd_parity(number)) |
                   opcode_count(count) | opcode_count_parity(odd_parity(count)));
  words_.insert(words_.end(), operands);
  words_.insert(words_.end(), more.begin(), more.end());
}

void Packets::set(Register first, std::initializer_list<uint32_t> values) {
  const auto number = static_cast<uint32_t>(first);
  words_.push_back(packet_type(type_registers) | first_register(number) |
                   first_register_parity(odd_parity(number)) | register_count(values.size()) |
                   register_count_parity(odd_parity(values.size())));
  words_.insert(words_.end(), values);
}

void Packets::set_address(Register first, uint64_t address) {
  set(first, {low(address), high(address)});
}

void Packets::event(Event event) { add(Opcode::CP_EVENT_WRITE, {static_cast<uint32_t>(event)}); }

void Packets::load_constants(uint32_t first, Words vectors) {
  if (vectors.empty()) return;
  add(Opcode::CP_LOAD_STATE6_FRAG,
      {state_offset(first) | state_word(state_constants, source_packet, vectors.size() / 4), 0, 0},
      vectors);
}

void Packets::prefetch(State state, uint64_t address, uint32_t units) {
  add(Opcode::CP_LOAD_STATE6_FRAG,
      {state_word(state, source_memory, units), low(address), high(address)});
}

void Packets::copy(uint64_t to, uint64_t from, std::int64_t bytes) {
  add(Opcode::CP_MEMCPY,
      {static_cast<uint32_t>(bytes / 4), low(from), high(from), low(to), high(to)});
}

void Packets::timestamp(uint64_t address) {
  add(Opcode::CP_WAIT_FOR_IDLE);
  add(Opcode::CP_REG_TO_MEM, {read_register(static_cast<uint32_t>(Register::CP_ALWAYS_ON_COUNTER)) |
                                  read_count(2) | read_to_wide_address(),
                              low(address), high(address)});
}

void Packets::flush(uint64_t scratch) {
  add(Opcode::CP_EVENT_WRITE,
      {static_cast<uint32_t>(Event::cache_flush), low(scratch), high(scratch), 0});
}

void Packets::barrier(uint64_t scratch) {
  flush(scratch);
  event(Event::cache_invalidate);
  add(Opcode::CP_WAIT_FOR_IDLE);
}

void Packets::open(uint64_t border_color) {
  event(Event::cache_invalidate);
  set(Register::SP_UPDATE_CNTL, {update_everything(update_everything.most())});
  add(Opcode::CP_WAIT_FOR_IDLE);
  add(Opcode::CP_WAIT_FOR_ME);
  set(Register::SP_DBG_ECO_CNTL, {0});
  set(Register::SP_CHICKEN_BITS, {shader_workarounds});
  set(Register::SP_NC_MODE_CNTL_2, {0});  // so that f16 overflows to infinity
  set(Register::SP_PERFCTR_SHADER_MASK, {count_all_stages});
  set(Register::TPL1_DBG_ECO_CNTL, {texture_workarounds});
  set(Register::HLSQ_DBG_ECO_CNTL, {sequencer_workarounds});
  set(Register::HLSQ_SHARED_CONSTS, {0});
  set(Register::UCHE_CLIENT_PF, {cache_prefetch});
  set(Register::SP_MODE_CNTL, {constant_demotion() | shader_sample_mode(sample_mode_gl)});
  set(Register::TPL1_MODE_CNTL,
      {texture_sample_mode(sample_mode_gl) | clamp_before_rounding() | type_from_instruction()});
  set_address(Register::TPL1_CS_BORDER_COLOR_BASE, border_color);
  add(Opcode::CP_SET_MARKER, {marker_compute});
}

void Packets::close(uint64_t scratch) {
  flush(scratch);
  add(Opcode::CP_WAIT_MEM_WRITES);
  add(Opcode::CP_WAIT_FOR_IDLE);
}

std::string describe(Words words) {
  std::string text;
  while (!words.empty()) {
    const uint32_t header = words[0];
    const bool sets = packet_type.of(header) == type_registers;
    const std::size_t count = (sets ? register_count : opcode_count).of(header);
    text += fmt::format("{:<30}", sets ? name_of(Register{first_register.of(header)})
                                       : name_of(Opcode{opcode.of(header)}));
    for (const uint32_t word : words.subspan(1, count)) text += fmt::format(" {:08x}", word);
    text.erase(text.find_last_not_of(' ') + 1) += '\n';
    words = words.subspan(1 + count);
  }
  return text;
}

}  // namespace frit::device::adreno
