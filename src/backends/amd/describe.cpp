// Decodes the packets that Packets writes.
#include "backends/amd/packets.hpp"
#include "support/error.hpp"

namespace frit::device::amd {
namespace {

using pm4::Opcode;
using pm4::Register;
using std::uint32_t;

std::string name_of_register(uint32_t offset) {
  static const std::vector<std::pair<Register, std::vector<const char*>>> runs{
      {Register::start_x, {"START_X", "START_Y", "START_Z"}},
      {Register::num_thread_x, {"NUM_THREAD_X", "NUM_THREAD_Y", "NUM_THREAD_Z"}},
      {Register::pgm_lo, {"PGM_LO", "PGM_HI"}},
      {Register::dispatch_scratch_base_lo,
       {"DISPATCH_SCRATCH_BASE_LO", "DISPATCH_SCRATCH_BASE_HI"}},
      {Register::pgm_rsrc1, {"PGM_RSRC1", "PGM_RSRC2"}},
      {Register::resource_limits, {"RESOURCE_LIMITS"}},
      {Register::tmpring_size, {"TMPRING_SIZE"}},
      {Register::restart_x, {"RESTART_X", "RESTART_Y", "RESTART_Z"}},
      {Register::pgm_rsrc3, {"PGM_RSRC3"}}};
  for (const auto& [first, names] : runs) {
    if (const uint32_t index = offset - static_cast<uint32_t>(first); index < names.size())
      return names[index];
  }
  return fmt::format("USER_DATA_{}", offset - static_cast<uint32_t>(Register::user_data_0));
}

std::string flags(uint32_t word, std::initializer_list<std::pair<uint32_t, const char*>> names) {
  std::string text;
  for (const auto& [bit, name] : names) {
    if ((word & bit) != 0) text.append(" ").append(name);
  }
  return text;
}

std::string describe_packet(Opcode opcode, Words body) {
  const auto wide = [&](int index) { return body[index] | std::uint64_t{body[index + 1]} << 32; };
  switch (opcode) {
    case Opcode::nop: return "NOP";
    case Opcode::dispatch_direct:
      return fmt::format("DISPATCH_DIRECT  {} x {} x {} groups, wave{}", body[0], body[1], body[2],
                         (body[3] & pm4::wave32_enable) != 0 ? 32 : 64);
    case Opcode::write_data: return fmt::format("WRITE_DATA       [{:#x}] = {}", wide(1), body[3]);
    case Opcode::wait_reg_mem:
      return fmt::format("WAIT_REG_MEM     until [{:#x}] >= {}", wide(1), body[3]);
    case Opcode::indirect_buffer:
      return fmt::format("INDIRECT_BUFFER  {} words at {:#x}", body[2] & pm4::most_indirect_words,
                         wide(0));
    case Opcode::event_write: return "EVENT_WRITE      CS_PARTIAL_FLUSH";
    case Opcode::release_mem:
      return fmt::format("RELEASE_MEM      [{:#x}] = {}{}{}", wide(2),
                         body[1] == pm4::send_gpu_clock ? "clock" : std::to_string(wide(4)),
                         flags(body[0], {{pm4::release_gl2_writeback, "GL2_WB"},
                                         {pm4::release_glm_writeback, "GLM_WB"},
                                         {pm4::release_glm_invalidate, "GLM_INV"}}),
                         flags(body[1], {{pm4::interrupt_after_write, "INTERRUPT"}}));
    case Opcode::dma_data:
      return fmt::format("DMA_DATA         {} bytes from {:#x} to {:#x}{}", body[5], wide(1),
                         wide(3), flags(body[0], {{pm4::dma_sync, "CP_SYNC"}}));
    case Opcode::acquire_mem:
      return "ACQUIRE_MEM     " + flags(body[6], {{pm4::gli_invalidate, "GLI_INV"},
                                                  {pm4::glk_invalidate, "GLK_INV"},
                                                  {pm4::glv_invalidate, "GLV_INV"},
                                                  {pm4::gl1_invalidate, "GL1_INV"},
                                                  {pm4::glm_writeback, "GLM_WB"},
                                                  {pm4::glm_invalidate, "GLM_INV"},
                                                  {pm4::gl2_writeback, "GL2_WB"},
                                                  {pm4::gl2_invalidate, "GL2_INV"}});
    case Opcode::set_sh_reg: break;
  }
  std::string text;
  for (uint32_t i = 1; i < body.size(); ++i) {
    text +=
        fmt::format("{:<17}COMPUTE_{} = {:#x}{}", i == 1 ? "SET_SH_REG" : "",
                    name_of_register(body[0] + i - 1), body[i], i + 1 < body.size() ? "\n" : "");
  }
  return text;
}

}  // namespace

std::string describe(Words words) {
  std::string text;
  while (!words.empty()) {
    const std::size_t length = (words[0] >> pm4::count_shift & pm4::count_mask) + 1;
    FRIT_ASSERT(length < words.size());
    text += describe_packet(static_cast<Opcode>(words[0] >> pm4::opcode_shift),
                            words.subspan(1, length)) +
            '\n';
    words = words.subspan(length + 1);
  }
  return text;
}

}  // namespace frit::device::amd
