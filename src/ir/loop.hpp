#pragma once

#include <array>

#include "ir/expr.hpp"
#include "target/tensor_map.hpp"

/// The Loop level: structured SSA. Every operand is a constant, a symbol or a value, and effects
/// happen in statement order. A load has one index, the offset in elements: a scalar for adjacent
/// lanes, or a vector to gather. Its `valid` is a scalar or a vector. It has its memory's dtype.
/// Integer division and shifts are as in C and always defined: there is no floor_divide or
/// remainder.
namespace frit::ir {

enum class Space : std::uint8_t {
  global,  ///< a kernel argument
  shared,  ///< one per GPU block; on a CPU, the running thread's scratch memory
  local,   ///< one per thread: registers or stack
};

constexpr int pixel_lanes = 4;
inline int64_t pixel_bytes(DType dtype) {
  return pixel_lanes * static_cast<int64_t>(size_of(dtype));
}

struct Memory {
  Space space = Space::global;
  DType dtype = f32;
  bool writable = false;
  int alignment = 1;   ///< of the first element, in bytes
  int64_t size = 0;    ///< in elements; not set for global memory
  int64_t offset = 0;  ///< bytes from the start of shared memory; regions may overlap
  /// If not 0, a global memory is an RGBA image whose rows of this many pixels hold the elements in
  /// order. It is only read, or only written and then in whole pixels.
  int64_t image_width = 0;
  int64_t image_height = 0;
  bool constant = false;  ///< whether the contents are known at compile time
};

/// Operations beyond arithmetic and plain memory access. Each dialect prints those it has.
enum class Intrinsic : std::uint8_t {
  block_index,  ///< attributes: dimension. On a CPU, dimension 0 numbers the tasks
  prefetch,  ///< memories: source; args: offset, which may be out of range; attributes: cache level

  read_lane,  ///< args[0] of thread attributes[0], where the threads are the lanes of a CPU's
              ///< vector

  /// args[0] plus the products of the elements that are packed in each i32 lane of args[1] and
  /// args[2], whose dtypes are attributes 0 and 1: four bytes or two i16 for a sum of i32, which
  /// wraps, or two bf16 for one of f32. An attributes[2] of 1 promises that the sums of the first
  /// two and of the last two products of bytes fit in an i16.
  dot,

  // CPUs with Target::has_words. A word is an i32 that packs adjacent elements, the first in its
  // low bits.
  /// The words from element args[0] of memories[0] on. With attributes, the even bytes of each
  /// word become i16, or the odd ones if attributes[1] is 1. attributes[0] is their dtype.
  load_words,
  store_words,  ///< stores the words args[1] from element args[0] of memories[0] on

  // Every GPU.
  thread_index,
  barrier,      ///< waits for all threads of the block
  shuffle_xor,  ///< args[0] of the thread whose index differs in the bits of attributes[0] (< 32)
  fast_exp2,    ///< 2^args[0] in f32, two ulps off, with subnormal results flushed

  // GPUs with Target::matrix_side. A subgroup holds numbered square matrices, and attributes[0] is
  // the number of one. Those that are loaded are f16 or, on AMD GPUs, bf16. The sums are f32.
  // On a CPU the matrices are AMX's eight tiles of 16 rows of 64 bytes, in any memory.
  matrix_clear,  ///< sets a sum to zero
  /// Loads an operand from shared memories[0] at args[0]. attributes[1..]: the elements between the
  /// starts of two lines, whether it is a right operand, whether the lines are columns
  matrix_load,
  /// Adds the product of attributes[1] and attributes[2] to a sum. On a CPU their dtypes follow.
  matrix_multiply,
  matrix_store,  ///< stores a sum to shared memories[0] at args[0], with pitch attributes[1]

  /// GPUs with Target::has_atomics. Combines the integer args[1] into element args[0] of global
  /// memories[0], with the Op in attributes[0]: add, maximum or minimum.
  atomic_update,

  // NVIDIA from sm_80. Offsets count elements of the memory that they go with.
  mask_and_set,  ///< (args[0] & attributes[0]) | attributes[1] in u32, as one instruction
  warp_barrier,  ///< waits for all threads of the warp
  warp_index,    ///< known to the compiler to be the same throughout a warp
  /// Copies 16 bytes, or attributes[0], or zeros. memories: to, from; args: both offsets, valid
  async_copy,
  async_commit,    ///< closes a group of copies
  async_wait,      ///< waits until at most attributes[0] groups of copies are in flight
  load_fragments,  ///< four 8x8 matrices (ldmatrix); args: the offset of this thread's row
  /// A 16x16 product, 32 bytes deep or 8 f64. args: accumulator, left and right fragments;
  /// attributes: first lane
  warp_multiply,

  // NVIDIA from sm_90. A signal is an mbarrier: args[0] indexes a u64 shared memory.
  await_launches,       ///< waits for earlier launches; see Buffer::settled for what may precede
  allow_launches,       ///< lets later launches start, up to their own `await_launches`
  elect,                ///< true in one thread of the warp
  set_registers,        ///< sets a warpgroup's registers; attributes: count, whether more
  signal_init,          ///< attributes: the arrivals that complete a phase
  signal_publish,       ///< makes initialised signals visible to the copy engine and the cluster
  signal_arrive,        ///< an optional args[1] names another block of the cluster
  signal_expect,        ///< arrives, and makes the phase wait for attributes[0] copied bytes too
  signal_wait,          ///< waits for the end of the phase with parity args[1]
  tensor_map_prefetch,  ///< attributes: the map
  /// memories: tiles, signals; args: offset, signal, coordinates, then taps if the map has windows;
  /// attributes: the map, a mask of the cluster's blocks that receive it (0 for this one alone)
  tensor_copy,
  /// A 64xNx16 product (wgmma) on swizzled tiles in memories[0]. args: accumulator, whether to add
  /// to it, the left offset or fragment, the right offset; attributes: left and right transposed,
  /// the bytes between a transposed tile's panels of 64
  warpgroup_multiply,
  warpgroup_fence,   ///< must precede products; args: the variables that they use
  warpgroup_commit,  ///< closes a group of products
  warpgroup_wait,    ///< waits until at most attributes[0] groups are in flight; args: results
  cluster_arrive,    ///< attributes: whether it also publishes this thread's stores
  cluster_wait,
  cluster_store,  ///< stores to another block's shared memory; args: offset, 1 or 2 f32, block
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
  /// The global memories come first, in the order of the kernel's buffers. They are the arguments,
  /// followed by `symbols` as 64-bit integers.
  std::vector<Memory> memories;
  Exprs symbols;
  std::array<Expr, 3> grid{1, 1, 1};
  std::array<int, 3> block{1, 1, 1};
  int64_t shared_bytes = 0;
  std::vector<Statement> body;

  // For GPUs.
  std::vector<TensorMap<Expr>> tensor_maps;  ///< passed after the other arguments
  int cluster = 1;            ///< adjacent blocks that run together and reach each other's memory
  int resident_blocks = 0;    ///< how many must fit a multiprocessor's registers; 0 for any number
  bool starts_early = false;  ///< whether the body has an `await_launches`
  /// Every result is smooth and rounded to 16 bits, so exp, erf and division need only five digits.
  bool narrow_results = false;
};

std::string to_string(const Function& function);
void verify(const Function& function);

}  // namespace frit::ir
