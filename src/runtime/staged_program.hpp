#pragma once

#include "compiler/compile.hpp"
#include "ops/tracing.hpp"
#include "runtime/cutter.hpp"
#include "runtime/resident.hpp"

namespace frit::model {

using NamedResidents = std::map<std::string, Resident>;

/// Builds the outputs from the inputs. It must build the same graph for the same answers.
using Tracer =
    std::function<std::map<std::string, ir::Value>(const ir::Values&, const ops::Oracle&)>;

/// One compiled graph as a call ran it.
struct Step {
  ir::Graph graph;
  std::shared_ptr<plan::Executable> executable;
  Residents arguments;  ///< the inputs, then the outputs
  ir::SymbolValues symbols;
};

/// Records a call for the tools.
struct Log {
  bool run_last = true;       ///< without, the last step has only its graph and the call no outputs
  bool needs_weights = true;  ///< without, the constants in a graph may lack their data
  std::vector<Step> steps;
};

/// A program whose graph may depend on values that it computes, as shapes, branches and loops do.
/// Each such question ends a stage, and each answer leads to its own next stage. Most programs ask
/// nothing and are one stage. One thread uses it at a time.
class StagedProgram {
 public:
  StagedProgram(ir::Values inputs, Tracer tracer, std::shared_ptr<device::Device> device,
                CompileOptions options);

  NamedResidents run(const Residents& inputs, const ir::SymbolValues& symbols, Log* log);

 private:
  struct Stage {
    ir::Exprs assumptions;
    std::optional<Piece> piece;  ///< none if the question is about a register
    std::shared_ptr<plan::Executable> executable;
    int question = -1;  ///< a register, or -1 in a last stage
    bool asks_size = false;
    std::map<std::string, int> next;  ///< by Answer::key
    std::vector<std::string> names;   ///< of a last stage's outputs
  };

  struct Call {
    Residents registers;
    ir::SymbolValues symbols;  ///< the caller's, and one for each size that became a symbol
    Log* log;
    ir::Exprs sizes;  ///< those symbols
  };

  struct Answer {
    std::string key;  ///< equal for answers that lead to the same graph
    ir::Array contents;
    ir::Expr size;
  };

  std::optional<NamedResidents> replay(Call& call);
  NamedResidents trace(Call& call);
  Answer ask(Stage& stage, Call& call);
  void execute(Stage& stage, Call& call);
  NamedResidents conclude(Stage& stage, Call& call);
  std::shared_ptr<plan::Executable> prepare_shared(const ir::Graph& graph);

  ir::Values inputs_;
  ir::Exprs input_symbols_;
  Tracer tracer_;
  std::shared_ptr<device::Device> device_;
  CompileOptions options_;
  std::vector<Stage> stages_;  ///< a tree, with its root first
  std::map<Digest, std::weak_ptr<plan::Executable>> executables_;
  int paths_ = 0;
};

}  // namespace frit::model
