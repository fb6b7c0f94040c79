#include "backends/mesa/plugin/sass.hpp"

#include <array>
#include <cstring>

#include "support/integer.hpp"

namespace frit::mesa {
namespace {

using Instruction = unsigned __int128;

struct Field {
  int first, width;

  [[nodiscard]] constexpr Instruction mask() const {
    return ((Instruction{1} << width) - 1) << first;
  }
  [[nodiscard]] int64_t of(Instruction word) const {
    return static_cast<int64_t>((word & mask()) >> first);
  }
  void set(Instruction& word, int64_t value) const {
    word = (word & ~mask()) | (static_cast<Instruction>(value) << first & mask());
  }
};

/// An opcode is an operation and the form of its operands.
constexpr Field opcode{0, 12}, operation{0, 9}, guard{12, 4}, destination{16, 8};
constexpr std::array<Field, 3> sources{{{24, 8}, {32, 8}, {64, 8}}};
constexpr Field operands{16, 89};
/// The cycles until the warp's next instruction, and whether other warps must wait until then.
constexpr Field stall{105, 4}, keeps_turn{109, 1};
constexpr Field awaited{116, 6}, reused{122, 3};

constexpr int opcode_branch = 0x947, opcode_exit = 0x94d, opcode_nothing = 0x918;
constexpr int opcode_fence = 0x992, opcode_to_uniform = 0x2ca, opcode_fused_registers = 0x223;
constexpr int longest_stall = 15;
constexpr int always = 7, zero_register = 255;
constexpr Instruction padding = Instruction{0x000fc00000000000} << 64 | 0x7000 | opcode_nothing;

/// Three instructions have other encodings on Hopper than Ampere's, which NAK uses.
void encode_for_hopper(Instruction& word) {
  constexpr int float_extremum = 0x009, old_to_uniform = 0x3c2;
  if (opcode.of(word) == old_to_uniform) opcode.set(word, opcode_to_uniform);
  if (operation.of(word) == float_extremum) sources[2].set(word, 0);
  if (opcode.of(word) != opcode_branch) return;
  // The lowest byte of the distance has moved to a field of its own.
  constexpr Field whole{34, 48}, low_byte{16, 8};
  const int64_t sign = int64_t{1} << (whole.width - 1);
  const int64_t distance = (whole.of(word) ^ sign) - sign;
  low_byte.set(word, distance);
  whole.set(word, distance >> low_byte.width);
}

/// On Hopper and sm_100 only a stall holds back the reader of f64 arithmetic, or of a move to a
/// uniform register. ptxas 13.0 allows them up to 14 cycles, and NAK only 6 and 12.
void wait_for_slow_results(Instruction& word) {
  constexpr int first_double = 0x028, last_double = 0x02b;  // DMUL, DADD, DSETP, DFMA
  if ((operation.of(word) >= first_double && operation.of(word) <= last_double) ||
      opcode.of(word) == opcode_to_uniform)
    stall.set(word, longest_stall);
}

/// NAK allows a matrix product Ampere's 23 cycles, and ptxas allows Hopper's 24. Returns whether
/// the further cycle is still owed, since the instruction has no room for it.
bool wait_for_matrices(Instruction& word, bool is_owed) {
  constexpr int matrix_product = 0x03c;
  if (!is_owed && operation.of(word) != matrix_product) return false;
  if (stall.of(word) == longest_stall) return true;
  stall.set(word, stall.of(word) + 1);
  return false;
}

/// With each barrier NAK waits until the whole GPU can see the thread's writes. frit's barriers
/// order only shared memory, which the barrier does by itself.
void drop_fence(Instruction& word) {
  if (opcode.of(word) != opcode_fence) return;
  opcode.set(word, opcode_nothing);
  operands.set(word, 0);
}

/// The register file delivers two operands a cycle. A multiply-add keeps up only if the one before
/// it has left the third in the operand cache, which NAK never asks for.
void share_operands(Instruction& word, Instruction next) {
  const auto is_plain = [](Instruction which) {
    return opcode.of(which) == opcode_fused_registers && guard.of(which) == always;
  };
  if (!is_plain(word) || !is_plain(next) || stall.of(word) != 1 || awaited.of(next) != 0) return;
  int slots = 0;
  for (int slot = 0; slot < count(sources); ++slot) {
    const int64_t source = sources[slot].of(word);
    if (source == sources[slot].of(next) && source != destination.of(word) &&
        source != zero_register)
      slots |= 1 << slot;
  }
  if (slots == 0) return;
  reused.set(word, slots);
  keeps_turn.set(word, 1);
}

}  // namespace

Sass finish_sass(std::string_view code, int model) {
  // The processor fetches a line beyond the last instruction.
  constexpr int64_t line = 128;
  std::vector<Instruction> words((round_up(count(code), line) + line) / sizeof(Instruction),
                                 padding);
  std::memcpy(words.data(), code.data(), code.size());
  Sass sass;
  bool owes_cycle = false;
  for (std::size_t i = 0; i + 1 < words.size(); ++i) {
    Instruction& word = words[i];
    // NAK_DEBUG=serial sets the two together, which is no valid encoding.
    if (stall.of(word) == 0) keeps_turn.set(word, 0);
    drop_fence(word);
    if (model == 90) encode_for_hopper(word);
    if (model == 90 || model / 10 == 10) wait_for_slow_results(word);
    if (model == 90) owes_cycle = wait_for_matrices(word, owes_cycle);
    if (model <= 90) share_operands(word, words[i + 1]);
    if (opcode.of(word) == opcode_exit) sass.exits.push_back(i * sizeof(Instruction));
  }
  sass.code.assign(reinterpret_cast<const char*>(words.data()), words.size() * sizeof(Instruction));
  return sass;
}

}  // namespace frit::mesa
