#pragma once

#include <array>
#include <span>
#include <string>
#include <vector>

#include "backends/amd/pm4.hpp"

namespace frit::device::amd {

using Words = std::span<const std::uint32_t>;

constexpr std::uint32_t low_half(std::uint64_t value) { return static_cast<std::uint32_t>(value); }
constexpr std::uint32_t high_half(std::uint64_t value) { return low_half(value >> 32); }

/// Writes PM4 packets. Once it has grown, clearing and refilling it allocates nothing.
class Packets {
 public:
  [[nodiscard]] Words words() const { return words_; }
  [[nodiscard]] std::size_t size() const { return words_.size(); }
  void clear() { words_.clear(); }

  /// Sets consecutive registers.
  void set(pm4::Register first, Words values);
  void set(pm4::Register first, std::initializer_list<std::uint32_t> values) {
    set(first, Words(values.begin(), values.size()));
  }
  /// Starts a grid of groups. An empty grid gives a NOP of the same length.
  void dispatch(const std::array<std::uint32_t, 3>& groups, bool wave32);
  /// Holds back later packets until the dispatches so far have ended.
  void drain();
  /// Invalidates or writes back the caches that these bits of GCR_CNTL name.
  void acquire(std::uint32_t caches);
  void call(std::uint64_t address, std::size_t words);
  /// Copies through L2, and holds back later packets until that is done.
  void copy(std::uint64_t to, std::uint64_t from, std::int64_t bytes);
  void write(std::uint64_t address, std::uint32_t value);
  void wait_until_at_least(std::uint64_t address, std::uint32_t value);

  // These take effect once the dispatches so far have ended.
  /// Writes L2 back to memory, and then the value.
  void signal(std::uint64_t address, std::uint64_t value);
  void timestamp(std::uint64_t address);
  void interrupt(std::uint64_t mailbox, std::uint32_t event);

 private:
  void add(pm4::Opcode opcode, std::initializer_list<std::uint32_t> body);
  void release(std::uint32_t caches, std::uint32_t action, std::uint64_t address,
               std::uint64_t value, std::uint32_t context);

  std::vector<std::uint32_t> words_;
};

/// Decodes packets for people, one line for each packet or register.
std::string describe(Words words);

}  // namespace frit::device::amd
