#pragma once

#include <initializer_list>
#include <span>
#include <string>
#include <vector>

#include "backends/adreno/a6xx.hpp"

namespace frit::device::adreno {

using Words = std::span<const std::uint32_t>;

/// Writes packets for the command processor. Clearing keeps the memory.
class Packets {
 public:
  [[nodiscard]] Words words() const { return words_; }
  [[nodiscard]] std::size_t size() const { return words_.size(); }
  void clear() { words_.clear(); }

  void add(a6xx::Opcode opcode, std::initializer_list<std::uint32_t> operands = {},
           Words more = {});
  /// Sets registers from `first` on.
  void set(a6xx::Register first, std::initializer_list<std::uint32_t> values);
  void set_address(a6xx::Register first, std::uint64_t address);
  void event(a6xx::Event event);
  /// Loads constant vectors from number `first` on. `vectors` holds four words for each.
  void load_constants(std::uint32_t first, Words vectors);
  void prefetch(a6xx::State state, std::uint64_t address, std::uint32_t units);
  /// Copies memory. The addresses and the size must be multiples of 4.
  void copy(std::uint64_t to, std::uint64_t from, std::int64_t bytes);
  /// Waits for the dispatches so far, and writes 64 bits of the clock.
  void timestamp(std::uint64_t address);
  /// Later dispatches start after the earlier ones, and see what they wrote even through textures.
  /// The GPU writes a word to `scratch`.
  void barrier(std::uint64_t scratch);

  /// Starts a submission. Another process may have changed any register, and the host any memory.
  void open(std::uint64_t border_color);
  /// Ends a submission, with all its results in memory.
  void close(std::uint64_t scratch);

 private:
  void flush(std::uint64_t scratch);

  std::vector<std::uint32_t> words_;
};

/// Decodes packets for people, one line for each.
std::string describe(Words words);

}  // namespace frit::device::adreno
