#pragma once

#include <frit/model.hpp>
#include <list>
#include <mutex>

#include "onnx/model.hpp"
#include "runtime/staged_program.hpp"

namespace frit::model {

/// Checks a call's inputs against an ONNX model, and keeps a program for each recent set of shapes.
class Runner {
 public:
  Runner(std::shared_ptr<const onnx::Model> model, std::shared_ptr<device::Device> device,
         CompileOptions options, std::map<std::string, Range> dims);

  NamedResidents run(const NamedResidents& inputs, Log* log = nullptr);

  /// The whole model as one graph on these inputs, which `run`'s checks apply to. `serial` numbers
  /// the calls of a model that is random. Refuses a model whose graph depends on its inputs'
  /// values.
  [[nodiscard]] std::map<std::string, ir::Value> import(
      const std::map<std::string, ir::Value>& inputs, const ir::Value& serial) const;
  /// An input node for each port, with a symbol for each dimension that has a range.
  [[nodiscard]] std::map<std::string, ir::Value> declared_inputs() const;

  [[nodiscard]] const onnx::Model& model() const { return *model_; }
  [[nodiscard]] const CompileOptions& options() const { return options_; }

 private:
  /// The inputs of a call, in the model's order.
  struct Signature {
    std::vector<int> counts;  ///< tensors per port; -1 for an optional one that is absent
    std::vector<ir::Shape> shapes;
    friend bool operator==(const Signature&, const Signature&) = default;
  };

  /// Checks the inputs and gives their names in the model's order.
  std::vector<std::string> arrange(const NamedResidents& inputs, Signature& signature,
                                   ir::SymbolValues& symbols) const;
  ir::Shape match(const onnx::Port& port, const std::string& name, const Resident& given,
                  ir::SymbolValues& symbols) const;
  StagedProgram& program_for(const Signature& signature, const Residents& inputs);

  std::shared_ptr<const onnx::Model> model_;
  std::shared_ptr<device::Device> device_;
  CompileOptions options_;
  std::map<std::string, Range> dims_;
  std::mutex mutex_;
  std::uint64_t calls_ = 0;                                  ///< seeds the random operators
  std::list<std::pair<Signature, StagedProgram>> programs_;  ///< the most recently used first
};

/// The name of a sequence's tensor.
std::string member_name(std::string_view sequence, int position);

}  // namespace frit::model
