#pragma once

#include "backends/mesa/plugin/arithmetic.hpp"
#include "target/target.hpp"

namespace frit::mesa {

/// What differs between the compilers that take the NIR.
struct Dialect {
  std::function<Value(int)> argument;  ///< gives the 64 bits of the kernel's argument at a position
  /// Set where the threads are the lanes of a CPU's vectors: the address of the shared memory.
  std::function<Value()> scratch;
  int first_shared_byte = 0;    ///< the driver keeps the shared memory before it
  Value block_index = nullptr;  ///< if set, it replaces the index that the hardware gives
  Refinement refinement = Refinement::none;  ///< of divisions and square roots
  bool flushes_f16 = false;  ///< whether a conversion to f16 gives zero for a subnormal result
};

/// Writes a function as the body of a shader. It must have been through passes::to_simple_scalars.
void emit(Shader& shader, const ir::Function& function, const Target& target, bool fast_math,
          const Dialect& dialect);

/// Writes the loads and stores of one function.
class Memories {
 public:
  Memories(Shader& shader, const ir::Function& function, const Dialect& dialect);

  [[nodiscard]] int arguments() const { return arguments_; }
  /// An offset counts elements and has any width. `valid` is null for always.
  Value load(int memory, Value offset, int components, Value valid = nullptr);
  void store(int memory, Value offset, Value value);

 private:
  Value address(int memory, Value offset);
  Value access_image(int memory, Value offset, Value stored);

  Shader& shader_;
  const ir::Function& function_;
  const Dialect& dialect_;
  Values bases_;  ///< addresses, or the numbers of images; null for a GPU's shared memory
  std::map<int, Value> skipped_pixels_;  ///< before the first element, in an image that has any
  int arguments_ = 0;
};

/// The matrix intrinsics, on NVIDIA's tensor cores.
class Matrices {
 public:
  Matrices(Shader& shader, Memories& memories) : shader_(shader), memories_(memories) {}
  void emit(const ir::Statement& statement, Value offset);

 private:
  Value place(Value offset, const std::array<int64_t, 2>& strides, int group, int pair);

  Shader& shader_;
  Memories& memories_;
  std::map<int64_t, Values> matrices_;  ///< in halves of 8 columns; a sum's are variables
};

}  // namespace frit::mesa
