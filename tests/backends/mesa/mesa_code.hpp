#pragma once

#include "ir/node.hpp"
#include "target/target.hpp"
#include "tests/harness/harness.hpp"

namespace frit::test {

/// Whether a lazy tensor or anything that it is computed from has that type.
bool uses_f64(const Tensor& tensor);

/// A test that runs once per target of Mesa's, and is skipped where Mesa is not installed.
class MesaCode : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;
  /// Whether the tensors compile, to code in which the disassembler knows every instruction.
  /// Those that need f64 are left out for a target without it.
  static testing::AssertionResult decodes(const std::vector<Tensor>& tensors);
  static testing::AssertionResult graph_decodes(const ir::Graph& graph);
};

}  // namespace frit::test
