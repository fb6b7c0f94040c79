#pragma once

#include "ir/loop.hpp"
#include "plan/arena.hpp"
#include "plan/plan.hpp"
#include "plan/weights.hpp"

namespace frit::plan {

/// The code of one kernel of a program.
struct Call {
  const ir::Function* function = nullptr;  ///< null for a user's kernel
  int module = 0;
  std::vector<int> buffers;  ///< the program's buffer for each argument
  ir::Bindings symbols;      ///< as in LocalKernel
};

/// Adds the arena, the launches and their descriptions to a plan that has its inputs and outputs.
void assemble(Plan& plan, const ir::Program& program, const std::vector<Call>& calls,
              const Weights& weights, bool keep_intermediates);

/// A name that says what a kernel does, such as contraction_3136x64x576.
std::string kernel_name(const ir::Kernel& kernel);

}  // namespace frit::plan
