#pragma once

#include <map>
#include <unordered_map>
#include <unordered_set>

#include "ops/tracing.hpp"
#include "plan/options.hpp"
#include "runtime/tensor_state.hpp"

namespace frit::runtime {

/// Turns what a function does to tensors into a graph, and changes no tensor that exists outside
/// it. While it lasts, it is its thread's current trace.
class Trace {
 public:
  /// A tensor from outside: an argument, or one that the function reached by itself.
  struct Slot {
    Handle tensor;
    int argument = -1;      ///< the first that is this tensor
    bool repeated = false;  ///< it is a later argument too
    bool captured = false;
    ir::Value input, current;
    ir::Value constant;  ///< what the function reads where it has captured a constant tensor
    int first_write = 0, last_read = 0;  ///< on a clock that starts at 1
  };

  /// While one lasts, the trace is in a function that a loop or branch may run any number of times.
  /// The tensors that are made there cannot be used after it.
  class Body {
   public:
    explicit Body(Trace& trace);
    /// Takes back its assignments to other tensors.
    ~Body();
    Body(const Body&) = delete;
    Body& operator=(const Body&) = delete;

    /// The earlier value of a tensor from outside that now has another, or null.
    [[nodiscard]] ir::Value changed() const;
    /// Whether nothing has read a tensor since the body assigned to it.
    [[nodiscard]] bool is_unread(const Handle& tensor) const {
      return trace_.unread_.contains(tensor.get());
    }

   private:
    friend class Trace;
    Trace& trace_;
    Body* outer_;
    std::size_t first_made_;
    std::map<Handle, ir::Value> originals_;
  };

  /// `sizes` are the values that the open sizes have in this call. A trace that `runs_once`
  /// is for a gradient or a loop outside jit.
  Trace(const CompileOptions& options, ir::SymbolValues sizes, bool runs_once);
  ~Trace();
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;

  static Trace* current();
  /// Refuses, if a trace is under way, an action that needs values or that a replay cannot repeat.
  static void forbid(std::string_view action);

  /// A number that no other trace has.
  [[nodiscard]] std::uint64_t serial() const { return serial_; }

  /// A new handle that stands for an argument, as `input` does in the graph.
  Handle parameter(const Handle& argument, int position, ir::Value input);
  void note_made(const Handle& tensor);
  ir::Value read(const Handle& tensor);
  void assign(const Handle& tensor, ir::Value value);
  /// Has `assign` call `refuse` in place of changing this tensor.
  void forbid_writes(const Handle& tensor, void (*refuse)());
  /// Has each call compute a value that no result needs, for the sake of the checks under it.
  void demand(const ir::Value& value);
  [[nodiscard]] const ir::Values& demands() const { return demands_; }
  /// The strides of the memory behind a tensor, if that is wrapped.
  Shape strides_of(const Handle& tensor);
  [[nodiscard]] const CompileOptions& options() const { return options_; }
  /// Whether the operations that it now meets run once, as those outside any trace do.
  [[nodiscard]] bool is_plain_evaluation() const { return runs_once_ && body_ == nullptr; }
  /// The stream of a run-time scalar before the trace has met a tensor. It goes with any other.
  static const std::shared_ptr<Stream>& any_stream();
  /// Lets tensors of this host stream go with those of another stream of the same processor, on
  /// which the function then runs.
  void let_yield(std::shared_ptr<Stream> stream) { yielding_ = std::move(stream); }
  /// Whether one of two streams yields to the other.
  [[nodiscard]] bool joins(const Stream& a, const Stream& b) const;

  /// One input per slot. The outputs are `results`, then the new values of the changed slots.
  ir::Graph finish(const ir::Values& results);
  /// The tests of the open sizes that a call must pass for the graph to serve it.
  ir::Exprs take_assumptions() { return tracing_.take_assumptions(); }
  [[nodiscard]] const std::vector<Slot>& slots() const { return slots_; }
  /// The pairs of slots of which the first is read after the second was assigned to.
  [[nodiscard]] std::vector<std::pair<int, int>> reads_after_writes() const;
  /// The one stream of all the tensors, or null if there were none.
  [[nodiscard]] const std::shared_ptr<Stream>& stream() const { return stream_; }

 private:
  Slot* slot_of(const Handle& tensor);
  int add_slot(const Handle& tensor, ir::Value input = nullptr);
  void note_stream(const std::shared_ptr<Stream>& stream);
  ir::Value current_value(const Handle& tensor);
  void set_value(const Handle& tensor, ir::Value value);
  void refuse_if_escaped(const Handle& tensor) const;

  const CompileOptions& options_;
  const std::uint64_t serial_;
  const bool runs_once_;
  ops::Tracing tracing_;
  Body* body_ = nullptr;  ///< the innermost
  /// The tensors that were made in a body, which is null once it has ended.
  std::map<std::weak_ptr<TensorState>, const Body*, std::owner_less<>> bodies_;
  std::unordered_set<const TensorState*> unread_;
  int clock_ = 0;
  std::shared_ptr<Stream> stream_, yielding_;
  std::vector<Slot> slots_;
  ir::Values demands_;
  std::unordered_map<const void*, int> outside_;
  struct Parameter {
    std::weak_ptr<TensorState> handle;  ///< also keeps its address from being used again
    int slot = 0;
  };
  std::unordered_map<const TensorState*, Parameter> parameters_;
  std::vector<std::weak_ptr<TensorState>> made_;
  std::map<ir::Value, std::shared_ptr<Stream>> uploads_;
  std::map<std::weak_ptr<TensorState>, void (*)(), std::owner_less<>> unwritable_;
};

}  // namespace frit::runtime
