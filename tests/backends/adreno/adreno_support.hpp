#pragma once

#include <cstdlib>

#include "backends/mesa/ir3_bundle.hpp"
#include "tests/harness/simulated.hpp"

namespace frit::test {

/// Has the simulator stand for another release of Linux, for as long as it lives.
class SimulatedKernel {
 public:
  explicit SimulatedKernel(const char* version) { setenv(variable, version, 1); }
  ~SimulatedKernel() { unsetenv(variable); }
  SimulatedKernel(const SimulatedKernel&) = delete;
  SimulatedKernel& operator=(const SimulatedKernel&) = delete;

 private:
  static constexpr const char* variable = "FRIT_SIMULATOR_KERNEL";
};

/// A few ir3 instructions on 32-bit words, for code that no compiler would write. Registers and
/// constants are numbered by component.
namespace ir3 {

using Word = std::uint64_t;

constexpr Word wait_for_loads = Word{1} << 60, join = Word{1} << 59;
constexpr Word nop = 0, end = Word{6} << 55, barrier = 0xe042000000000000;
constexpr Word predicate = 248, first_shared = 192;
enum Space : Word { global, shared, own };

constexpr Word jump(int distance) { return Word{2} << 55 | static_cast<std::uint32_t>(distance); }
constexpr Word branch(int distance) { return Word{1} << 55 | static_cast<std::uint32_t>(distance); }
constexpr Word move(Word to, Word from) { return 0x200cc00000000000 | to << 32 | from; }
constexpr Word constant(Word to, Word from) { return move(to, from) | Word{1} << 53; }
constexpr Word number(Word to, Word value) { return move(to, value) | Word{2} << 53; }
/// Sets the predicate where a register is less than a number.
constexpr Word is_less(Word left, Word right) {
  return 0x4290000020000000 | predicate << 32 | right << 16 | left;
}
constexpr Word load(Space space, Word to, Word address) {
  return 0xc006000001800001 | Word{space} << 54 | to << 32 | address << 14;
}
constexpr Word store(Space space, Word address, Word from) {
  return 0xc006010001800000 | (space + Word{3}) << 54 | address << 41 | from << 1;
}
constexpr Word store_constant(Word to, Word from) {
  return 0xc706000001800000 | to << 32 | from << 1;
}
constexpr Word sample(Word to, Word place, Word texture) {
  return 0xa0001f0000000001 | to << 32 | texture << 25 | place << 1;
}
constexpr Word store_pixel(Word from, Word place, Word image) {
  return 0xc022000000677a00 | image << 41 | from << 32 | place << 24;
}

/// With three registers of four, the thread's id in r2.x, and room for three arguments.
inline ir3_bundle::Kernel kernel_of(std::vector<Word> code, std::uint32_t arguments) {
  return {"k",
          {.arguments = arguments,
           .constant_vectors = 4,
           .registers = 3,
           .merged_registers = 1,
           .thread_register = 8,
           .block_register = first_shared},
          std::move(code)};
}

}  // namespace ir3
}  // namespace frit::test
