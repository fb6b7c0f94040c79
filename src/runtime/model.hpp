#pragma once

#include "plan/contents.hpp"
#include "runtime/ports.hpp"
#include "runtime/segments.hpp"

namespace frit::runtime {

/// A Function that is called with named tensors: an ONNX model or a plan.
class Model {
 public:
  /// Where the graphs of a model that is not compiled yet come from.
  struct Source {
    /// The tracer for the calls whose Binding has these counts.
    std::function<Tracer(const std::vector<int>& counts)> tracer;
    /// Whether the graph has one more input: a u64 scalar that numbers the calls.
    bool numbers_calls = false;
  };
  using Receiver = std::function<void(const std::string& name, Handle result)>;
  /// Gives the tensor for an output, or null.
  using Placer = std::function<Handle(const std::string& name, const Shape& shape, DType dtype)>;

  Model(std::shared_ptr<Stream> stream, CompileOptions options, Ports inputs, Ports outputs,
        Source source);
  /// Loads a plan's code and state, and runs its self-test. `what` names it in errors.
  Model(std::shared_ptr<Stream> stream, const plan::Contents& plan, const std::string& what);

  /// One call. Using its containers again for the next keeps a call from allocating.
  class Call {
   public:
    explicit Call(Model& model) : model_(model), frame_(model.frames_.borrow()) {}
    ~Call();
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;

    /// Names must come in order, and outlast the call.
    void add_input(std::string_view name, const Handle& tensor);
    void add_output(std::string_view name, const Handle& tensor);
    /// In place of add_output, for a caller that does not know the shapes.
    void place_outputs(Placer place) { place_ = std::move(place); }
    /// Queues the run. The outputs that were not added go to `receive`, if there is one.
    void run(const Receiver& receive, CallLog* log);
    /// Only checks the inputs.
    const Binding& bind();

   private:
    friend class Model;
    struct Frame {
      NamedHandles inputs, outputs;
      Binding binding;
      SegmentCall segments;
    };

    void load_registers();
    Handle ask_for_target(const Segment& last, int output);
    void add_late_target(const Segment& last, int output, const Handle& tensor);
    void bind_targets(const Segment& last);
    void fill_late_targets(const Segment& last);

    Model& model_;
    Pool<Frame>::Loan frame_;
    Placer place_;
    /// By output: the caller's tensor, where the result is copied to it afterwards.
    std::vector<std::pair<int, Handle>> late_targets_;
  };

  /// The named outputs for these inputs, as a part of the graph of the current Tracing. `serial`
  /// stands for serial(), if there is one.
  [[nodiscard]] std::map<std::string, ir::Value> trace(ir::Values inputs,
                                                       const std::vector<int>& counts,
                                                       const ir::Value& serial) const;
  /// Likewise as a graph of its own, with its effects. Refuses a model that needs the Oracle.
  [[nodiscard]] std::pair<std::map<std::string, ir::Value>, ir::Values> trace_whole(
      ir::Values inputs, const std::vector<int>& counts, const ir::Value& serial) const;

  [[nodiscard]] const Ports& inputs() const { return inputs_; }
  [[nodiscard]] const Ports& outputs() const { return outputs_; }
  /// The number of the next call, for a Source that needs it; otherwise null.
  [[nodiscard]] const Handle& serial() const { return serial_; }
  Function& function() { return function_; }

 private:
  std::shared_ptr<SegmentTree> specialize(const Binding& binding);

  const std::shared_ptr<Stream> stream_;
  Function function_;
  Ports inputs_, outputs_;
  const Source source_;
  std::shared_ptr<SegmentTree> plan_;  ///< in place of a source
  Handle serial_;
  std::mutex numbering_;  ///< held while a call takes its number
  Pool<Call::Frame> frames_;
};

/// The number of the call after the one that has `serial`.
ir::Value next_serial(const ir::Value& serial);

}  // namespace frit::runtime
