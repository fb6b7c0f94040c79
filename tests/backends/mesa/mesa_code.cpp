#include "tests/backends/mesa/mesa_code.hpp"

#include <algorithm>
#include <set>
#include <sstream>

#include "api/access.hpp"
#include "backends/mesa/client.hpp"
#include "backends/mesa/protocol.hpp"
#include "compiler/compile.hpp"
#include "compiler/registry.hpp"

namespace frit::test {
namespace {

bool has(const std::string& text, const char* part) { return text.find(part) != std::string::npos; }

/// The first line that shows a fault. A branch with a wrong distance leaves its kernel, or leaves
/// the block that it was meant for out of reach; no other code that NAK writes is out of reach.
std::string fault_in_sass(const std::string& listing) {
  std::istringstream lines(listing);
  std::set<std::string> labels, targets;
  const auto unknown_target = [&] { return !std::ranges::includes(labels, targets); };
  bool reachable = true;
  for (std::string line; std::getline(lines, line);) {
    if (has(line, ".section") && unknown_target())
      return "a branch leaves the kernel before " + line;
    if (has(line, ".section")) labels.clear(), targets.clear();
    if (line.ends_with(':')) {
      labels.insert(line.substr(0, line.size() - 1));
      reachable = true;
    }
    if (!has(line, "*/") || has(line, " NOP")) continue;
    if (!reachable || has(line, "INVALID") || has(line, "???")) return line;
    if (has(line, " BRA ") || has(line, " BSSY ")) {
      const std::size_t start = line.find("`(");
      if (start == std::string::npos) return line;
      targets.insert(line.substr(start + 2, line.find(')', start) - start - 2));
    }
    reachable = has(line, "@") || !(has(line, " BRA `") || has(line, " EXIT"));
  }
  return unknown_target()        ? "a branch leaves the last kernel"
         : has(listing, " EXIT") ? ""
                                 : "no code";
}

std::string fault_in_ir3(const std::string& listing) {
  for (const char* mark : {"no match", "WARNING", "dontcare"}) {
    if (has(listing, mark)) return listing.substr(listing.find(mark), 200);
  }
  return has(listing, "end\n") ? "" : "no code";
}

}  // namespace

bool uses_f64(const Tensor& tensor) {
  return std::ranges::any_of(ir::topological_order({api::value_of(tensor)}),
                             [](const ir::Value& node) { return node->dtype == f64; });
}

void MesaCode::SetUp() {
  const std::string refusal = refusal_of([] { mesa::find_plugin(mesa::gallivm); });
  if (refusal != refusal_of([] {}) && std::getenv("CI") == nullptr) GTEST_SKIP() << refusal;
}

testing::AssertionResult MesaCode::decodes(const std::vector<Tensor>& tensors) {
  ir::Graph graph;
  const Target target = target_named(GetParam());
  for (const Tensor& tensor : tensors) {
    if (target.has_f64 || !uses_f64(tensor)) graph.outputs.push_back(api::value_of(tensor));
  }
  for (const ir::Value& node : ir::topological_order(graph.outputs)) {
    if (node->primitive == ir::Primitive::input) graph.inputs.push_back(node);
  }
  return graph_decodes(graph);
}

testing::AssertionResult MesaCode::graph_decodes(const ir::Graph& graph) {
  const Target target = target_named(GetParam());
  for (const std::string& binary : compile(graph, target, {}).binaries) {
    const std::string listing = backend_for(target).disassemble(binary, target);
    const std::string fault =
        target.backend == "nak" ? fault_in_sass(listing) : fault_in_ir3(listing);
    if (!fault.empty()) return testing::AssertionFailure() << fault;
  }
  return testing::AssertionSuccess();
}

}  // namespace frit::test
