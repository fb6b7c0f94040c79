#pragma once

#include "ir/kernel.hpp"
#include "ir/loop.hpp"

namespace frit::schedule {

/// Writes a Loop function. Skeletons pass it whole expressions, keeping indices symbolic so that
/// they simplify; it breaks them into statements, reuses what an enclosing scope has computed, and
/// does index arithmetic in 32 bits where bounds allow. Reads of variables and of writable memory
/// happen at the call that they are passed to; `let` pins such a read.
class Builder {
 public:
  /// `narrow_scalars` is for GPUs: on a CPU only vectors gain from 32-bit indices.
  Builder(const ir::Buffers& buffers, const std::vector<int>& written, bool narrow_scalars);

  /// Computes `expr` here and returns a leaf that stands for it.
  ir::Expr let(const ir::Expr& expr);
  /// Computes these breadth first, for later statements to reuse.
  void compute_in_step(const ir::Exprs& exprs);
  ir::Expr variable(const ir::Expr& initial);
  void assign(const ir::Expr& variable, const ir::Expr& value);

  /// Adds shared or local memory. Shared memory is placed after what exists, or at `offset`.
  int allocate(ir::Space space, DType dtype, int64_t size, int alignment = 64, int64_t offset = -1);
  /// Promises that no store comes between two equal loads in one scope, so that one serves both.
  void share_loads(int memory) { shared_loads_.push_back(memory); }
  [[nodiscard]] ir::Expr load(int memory, const ir::Expr& offset, int lanes = 1,
                              const ir::Expr& valid = ir::truth(true)) const;
  void store(int memory, const ir::Expr& offset, const ir::Expr& value,
             const ir::Expr& valid = ir::truth(true));

  using Body = std::function<void(const ir::Expr&)>;
  /// A loop over [begin, end). With a known single trip the body is emitted in place. `unroll` is a
  /// request to the compiler: 0 leaves it free, 1 forbids unrolling.
  void loop(const ir::Expr& begin, const ir::Expr& end, const Body& body, const ir::Expr& step = 1,
            int unroll = 0);
  /// Nested loops over axes. The body gets `bindings` extended by the axes.
  void loops(const ir::Exprs& axes, const ir::Bindings& bindings,
             const std::function<void(const ir::Bindings&)>& body);
  void branch(const ir::Expr& condition, const std::function<void()>& body,
              const std::function<void()>& otherwise = nullptr);

  /// Variables among `args` are passed as they are. Give `result` from fresh or fresh_index.
  ir::Expr intrinsic(ir::Intrinsic which, const ir::Exprs& args = {},
                     std::vector<int> memories = {}, std::vector<int64_t> attributes = {},
                     const ir::Expr& result = {});
  ir::Expr fresh(DType dtype, int lanes = 1);
  /// An index within the bounds of these. Its statement gets the narrowest type that holds them.
  ir::Expr fresh_index(const ir::Expr& first, const ir::Expr& last, int64_t divisor = 1);
  /// Sets one dimension of the grid and returns this block's position in it.
  ir::Expr block_index(const ir::Expr& extent, int dimension = 0);

  ir::Function& function() { return function_; }
  ir::Function finish(std::string name);

 private:
  struct Scope {
    std::vector<ir::Statement> statements;
    ir::Bindings computed;
  };

  ir::Expr operand(const ir::Expr& expr);
  ir::Expr operand(const ir::Expr& expr, ir::Bindings& seen);
  ir::Expr operation(const ir::Expr& expr, ir::Bindings& seen);
  ir::Expr convert(const ir::Expr& leaf, DType dtype);
  ir::Expr define(const ir::Expr& operation, const ir::Expr& bounds = {});
  ir::Expr define_all(const ir::Expr& expr);
  ir::Expr concrete(const ir::Expr& result);
  [[nodiscard]] DType index_type(const ir::Expr& expr) const;
  std::vector<ir::Statement> nested(const std::function<void()>& body);

  ir::Function function_;
  std::vector<Scope> scopes_;
  ir::Bindings narrowed_;  ///< from i64 values that skeletons hold to the i32 values that exist
  std::vector<int> shared_loads_;
  bool narrow_scalars_;
  int next_id_ = 0;
};

}  // namespace frit::schedule
