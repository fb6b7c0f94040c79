#include "backends/amd/packets.hpp"

#include <algorithm>

namespace frit::device::amd {

using pm4::Opcode;
using std::uint32_t;
using std::uint64_t;

void Packets::add(Opcode opcode, std::initializer_list<uint32_t> body) {
  words_.push_back(pm4::header(opcode, body.size()));
  words_.insert(words_.end(), body);
}

void Packets::set(pm4::Register first, Words values) {
  words_.push_back(pm4::header(Opcode::set_sh_reg, values.size() + 1));
  words_.push_back(static_cast<uint32_t>(first));
  words_.insert(words_.end(), values.begin(), values.end());
}

void Packets::dispatch(const std::array<uint32_t, 3>& groups, bool wave32) {
  add(std::ranges::count(groups, 0U) > 0 ? Opcode::nop : Opcode::dispatch_direct,
      {groups[0], groups[1], groups[2],
       pm4::compute_shader_enable | pm4::force_start_at_000 | (wave32 ? pm4::wave32_enable : 0)});
}

void Packets::drain() { add(Opcode::event_write, {pm4::cs_partial_flush}); }

void Packets::acquire(uint32_t caches) {
  add(Opcode::acquire_mem,
      {0, pm4::whole_size_low, pm4::whole_size_high, 0, 0, pm4::poll_interval, caches});
}

void Packets::call(uint64_t address, std::size_t words) {
  add(Opcode::indirect_buffer,
      {low_half(address), high_half(address), static_cast<uint32_t>(words) | pm4::indirect_valid});
}

void Packets::copy(uint64_t to, uint64_t from, std::int64_t bytes) {
  while (bytes > 0) {
    const auto part = static_cast<uint32_t>(std::min<std::int64_t>(bytes, pm4::most_dma_bytes));
    bytes -= part;
    add(Opcode::dma_data, {pm4::dma_from_l2 | pm4::dma_to_l2 | (bytes == 0 ? pm4::dma_sync : 0),
                           low_half(from), high_half(from), low_half(to), high_half(to), part});
    from += part;
    to += part;
  }
}

void Packets::write(uint64_t address, uint32_t value) {
  add(Opcode::write_data,
      {pm4::write_to_memory | pm4::write_confirm, low_half(address), high_half(address), value});
}

void Packets::wait_until_at_least(uint64_t address, uint32_t value) {
  constexpr uint32_t all_bits = 0xffffffff;
  add(Opcode::wait_reg_mem, {pm4::wait_greater_or_equal | pm4::wait_on_memory, low_half(address),
                             high_half(address), value, all_bits, pm4::poll_interval});
}

void Packets::release(uint32_t caches, uint32_t action, uint64_t address, uint64_t value,
                      uint32_t context) {
  add(Opcode::release_mem,
      {pm4::cache_flush_and_inv_ts_event | pm4::release_bypass_cache | caches, action,
       low_half(address), high_half(address), low_half(value), high_half(value), context});
}

void Packets::signal(uint64_t address, uint64_t value) {
  release(pm4::release_gl2_writeback | pm4::release_glm_writeback | pm4::release_glm_invalidate |
              pm4::release_in_sequence,
          pm4::send_64_bits, address, value, 0);
}

void Packets::timestamp(uint64_t address) { release(0, pm4::send_gpu_clock, address, 0, 0); }

void Packets::interrupt(uint64_t mailbox, uint32_t event) {
  release(0, pm4::send_64_bits | pm4::interrupt_after_write, mailbox, event, event);
}

}  // namespace frit::device::amd
