#pragma once

#include "schedule/common/access.hpp"
#include "target/target.hpp"

namespace frit::schedule::gpu {

constexpr int warp_size = 32;
constexpr int quad = 4;           ///< the threads that share a row of a matrix fragment
constexpr int half_bytes = 2;     ///< of an f16 or bf16 operand
constexpr int vector_bytes = 16;  ///< the widest access of one thread

enum class Loads : std::uint8_t { settled, all };

/// A Builder for one block of GPU threads.
class Block : public Builder {
 public:
  Block(const ir::LocalKernel& local, const Target& target, int threads);

  [[nodiscard]] const ir::Expr& thread() const { return thread_; }
  [[nodiscard]] const Access& access() const { return access_; }

  /// Every kernel calls this before it touches anything but settled buffers. Where launches
  /// overlap, it waits for the earlier ones and then lets the next one start.
  void await_launches();
  void barrier();
  /// Combines `value` across the threads of a warp whose indices differ only in the bits from
  /// `first` up to but not including `last`. All of them get the result. A warp is `warp_size`
  /// adjacent threads on any GPU. Where it is wider than a subgroup, values pass through shared
  /// memory, and so the whole block must make this call and the next.
  ir::Expr combine_in_warp(ir::Op op, ir::Expr value, int first, int last);
  ir::Expr shuffle_xor(const ir::Expr& value, int mask);

  /// Issues the loads that flattened `exprs` will need at `point`, so that they are in flight
  /// together. The GPU's compiler moves no load above a store or a wait.
  void preload(const ir::Exprs& exprs, const Point& point, Loads which = Loads::all);

  /// Asks for the same loads to be brought to L2, which takes no registers.
  void prefetch(const ir::Exprs& exprs, const Point& point);

 private:
  /// `value` of the threads with these indices, through shared memory.
  ir::Exprs exchange(const ir::Expr& value, const ir::Exprs& indices);

  const ir::Buffers& buffers_;
  int subgroup_;
  std::map<std::pair<DType, int>, int> exchanges_;  ///< a shared memory per type and lanes
  Access access_;
  ir::Expr thread_;
};

/// The expressions of `stores`.
ir::Exprs expressions_of(const std::vector<ir::Store>& stores);

}  // namespace frit::schedule::gpu
