#pragma once

#include "ir/layout.hpp"
#include "plan/plan.hpp"

namespace frit::runtime {

/// The interpreter behind the interface of a compiled plan, for the device `reference`.
std::shared_ptr<plan::Executable> make_interpreter(const ir::Graph& graph,
                                                   const ir::Layouts& layouts);

}  // namespace frit::runtime
