#include "runtime/interpreter.hpp"

#include <algorithm>

#include "interpret/reference.hpp"
#include "interpret/strided.hpp"

namespace frit::runtime {
namespace {

class Interpreted final : public plan::Executable {
 public:
  Interpreted(const ir::Graph& graph, ir::Layouts layouts)
      : graph_(graph), layouts_(std::move(layouts)), late_(ir::late_outputs(graph)) {
    layouts_.resize(graph.inputs.size() + graph.outputs.size());
  }

  void run(std::span<std::byte* const> addresses, const ir::SymbolValues& symbols) override {
    ir::SymbolValues all = symbols;
    run_and_bind(addresses, all, nullptr);
  }

  void run_and_bind(std::span<std::byte* const> addresses, ir::SymbolValues& symbols,
                    const std::function<void()>& allocate) override {
    std::size_t next = 0;
    std::vector<ir::Array> inputs;
    for (const ir::Value& input : graph_.inputs) {
      inputs.push_back(interpret::read_strided(addresses[next], input->dtype,
                                               ir::evaluate_shape(input->shape, symbols),
                                               layouts_[next].strides));
      ++next;
    }
    // An output may be an input as it is, which an earlier output may overwrite.
    std::vector<ir::Array> outputs = interpret::evaluate_and_bind(graph_, inputs, symbols);
    if (allocate) allocate();
    for (ir::Array& output : outputs) {
      if (std::ranges::count(addresses.first(inputs.size()), output.data.get()) > 0)
        output = ir::Array::copy_of(output.dtype, output.shape, output.data.get());
    }
    for (const ir::Array& output : outputs) {
      if (allocate || !late_[next - inputs.size()])
        interpret::write_strided(addresses[next], layouts_[next].strides, output);
      ++next;
    }
  }

  plan::Profile profile(std::span<std::byte* const> addresses,
                        const ir::SymbolValues& symbols) override {
    run(addresses, symbols);
    return {};
  }

  [[nodiscard]] const std::vector<plan::KernelInfo>& kernels() const override { return kernels_; }

 private:
  ir::Graph graph_;
  ir::Layouts layouts_;
  std::vector<bool> late_;
  std::vector<plan::KernelInfo> kernels_;
};

}  // namespace

std::shared_ptr<plan::Executable> make_interpreter(const ir::Graph& graph,
                                                   const ir::Layouts& layouts) {
  ir::verify(graph);
  return std::make_shared<Interpreted>(graph, layouts);
}

}  // namespace frit::runtime
