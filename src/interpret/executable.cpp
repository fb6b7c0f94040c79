#include "interpret/executable.hpp"

#include <cstring>

#include "interpret/reference.hpp"

namespace frit::interpret {
namespace {

class Interpreted final : public plan::Executable {
 public:
  explicit Interpreted(const ir::Graph& graph) {
    // The inputs are copied without their bindings, so that the graph keeps no caller's memory.
    std::unordered_map<const ir::Node*, ir::Value> copies;
    for (const ir::Value& input : graph.inputs)
      graph_.inputs.push_back(copies[input.get()] = ir::input(input->dtype, input->shape));
    for (const ir::Value& node : ir::topological_order(graph.outputs)) {
      ir::Values inputs;
      for (const ir::Value& input : node->inputs) inputs.push_back(copies.at(input.get()));
      copies.emplace(node.get(), ir::with_inputs(node, std::move(inputs)));
    }
    for (const ir::Value& output : graph.outputs) graph_.outputs.push_back(copies.at(output.get()));
  }

  void run(std::span<std::byte* const> addresses, const ir::SymbolValues& symbols) override {
    auto address = addresses.begin();
    std::vector<ir::Array> inputs;
    for (const ir::Value& input : graph_.inputs) {
      ir::Array array{input->dtype, {}, {std::shared_ptr<void>(), *address++}};
      for (const ir::Expr& size : input->shape)
        array.shape.push_back(ir::evaluate_size(size, symbols));
      inputs.push_back(std::move(array));
    }
    for (const ir::Array& output : evaluate(graph_, inputs, symbols)) {
      if (output.size() > 0) std::memmove(*address, output.data.get(), output.bytes());
      ++address;
    }
  }

  std::vector<double> profile(std::span<std::byte* const> addresses,
                              const ir::SymbolValues& symbols) override {
    run(addresses, symbols);
    return {};
  }

  [[nodiscard]] const std::vector<plan::KernelInfo>& kernels() const override { return kernels_; }

 private:
  ir::Graph graph_;
  std::vector<plan::KernelInfo> kernels_;
};

}  // namespace

std::shared_ptr<plan::Executable> make_executable(const ir::Graph& graph) {
  ir::verify(graph);
  return std::make_shared<Interpreted>(graph);
}

}  // namespace frit::interpret
