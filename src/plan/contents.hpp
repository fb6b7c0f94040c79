#pragma once

#include "ir/layout.hpp"
#include "plan/options.hpp"
#include "plan/plan.hpp"
#include "plan/scalars.hpp"
#include "plan/unpacking.hpp"

/// Plan files. docs/plans.md describes the format.
namespace frit::plan {

struct SelfTest {
  ir::SymbolValues symbols;
  std::vector<ir::Array> inputs, outputs;
};

struct Contents {
  struct Input {
    std::string name;
    int updated_by = -1;             ///< the output that is assigned to it after each run
    std::optional<ir::Array> state;  ///< the first value of an input that the plan keeps by itself
  };

  CompileOptions options;  ///< of which a file keeps those that change results
  std::map<std::string, std::string> metadata;
  ir::Graph graph;                   ///< once read, its constants have no data
  std::vector<Input> inputs;         ///< one per input of the graph
  std::vector<std::string> outputs;  ///< the names of its first outputs
  std::vector<plan::Scalars> scalars;
  ir::Layouts layouts;
  std::string target;
  std::optional<Plan> code;  ///< none if another release wrote it
  std::optional<SelfTest> test;
  std::function<ir::Graph()> complete_graph;  ///< once read: the graph with its constants
};

/// The bytes of a file, in pieces, so that the weights are never copied.
class Encoded {
 public:
  void append(std::string bytes);
  void append(const ir::Array& array);
  void write(const std::string& path) const;
  [[nodiscard]] std::string bytes() const;

 private:
  std::vector<std::shared_ptr<const void>> owners_;
  std::vector<std::string_view> parts_;
};

/// `contents` must have code that was just compiled, with the recipe for its weights.
Encoded encode(Contents contents, const MapRunner& run_map);

/// Whether bytes begin as a plan does.
bool is_plan(std::string_view bytes);
/// The result refers to `bytes`, which must be aligned to 64 bytes. `what` names them in errors.
Contents decode(const std::shared_ptr<const std::byte>& bytes, std::size_t size,
                const std::string& what);

}  // namespace frit::plan
