#pragma once

#include <array>

#include "ir/expr.hpp"

/// The Loop level: structured SSA. Every operand is a constant, a symbol or a value, and effects
/// happen in statement order. A load has one index, the offset in elements: a scalar for adjacent
/// lanes, or a vector to gather. Its `valid` is a scalar or a vector. It has its memory's dtype.
namespace frit::ir {

enum class Space : std::uint8_t {
  global,  ///< a kernel argument
  shared,  ///< one per GPU block; on a CPU, the running thread's scratch memory
  local,   ///< one per thread: registers or stack
};

struct Memory {
  Space space = Space::global;
  DType dtype = f32;
  bool writable = false;
  int alignment = 1;   ///< bytes
  int64_t size = 0;    ///< elements, unless global
  int64_t offset = 0;  ///< bytes from the start of shared memory; regions may overlap
};

/// Operations beyond arithmetic and plain memory access. Each dialect prints those it has.
enum class Intrinsic : std::uint8_t {
  block_index,  ///< attributes: dimension. On a CPU, dimension 0 numbers the tasks
  prefetch,  ///< memories: source; args: offset, which may be out of range; attributes: cache level
};

enum class Action : std::uint8_t {
  let,      ///< result = args[0], which is one operation on operands, or a variable
  declare,  ///< the variable `result` starts as args[0]
  assign,   ///< the variable `result` becomes args[0]
  store,    ///< memories[0][args[0]] = args[1] where args[2]
  loop,    ///< `body` for result = args[0]; result < args[1]; result += args[2]; attributes: unroll
  branch,  ///< if args[0] then `body` else `otherwise`
  intrinsic,  ///< `result` is optional; an argument that it changes in place is a variable
};

struct Statement {
  Action action = Action::let;
  Expr result;
  Exprs args;
  std::vector<int> memories;
  Intrinsic intrinsic = Intrinsic::block_index;
  std::vector<int64_t> attributes;
  std::vector<Statement> body, otherwise;
};

struct Function {
  std::string name;
  /// The global ones come first, in the order of the kernel's buffers. They are the arguments,
  /// followed by `symbols` as 64-bit integers.
  std::vector<Memory> memories;
  Exprs symbols;
  std::array<Expr, 3> grid{1, 1, 1};
  std::array<int, 3> block{1, 1, 1};
  int64_t shared_bytes = 0;
  std::vector<Statement> body;
};

std::string to_string(const Function& function);
void verify(const Function& function);

}  // namespace frit::ir
