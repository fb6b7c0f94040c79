#pragma once

#include "compiler/compile.hpp"

namespace frit::runtime {

/// Loads a plan on a device.
std::shared_ptr<plan::Executable> instantiate(const plan::Plan& plan,
                                              std::shared_ptr<device::Device> device);

/// Compiles and loads; on `reference`, wraps the interpreter.
std::shared_ptr<plan::Executable> build_executable(const ir::Graph& graph,
                                                   const std::shared_ptr<device::Device>& device,
                                                   const CompileRequest& request);

}  // namespace frit::runtime
