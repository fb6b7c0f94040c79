#pragma once

#include <map>

#include "ir/kernel.hpp"
#include "ir/layout.hpp"

namespace frit::passes {

/// By the position of an output: that of the input which it overwrites element by element.
using Advances = std::map<int, int>;

/// Takes the outputs of ir::advanced_inputs that replace such an input out of `layouts`. The other
/// passes then treat them as memory of their own, and fuse and order their kernels freely.
Advances take_advances(const ir::Graph& graph, ir::Layouts& layouts);

/// Makes a scheduled program for a GPU right for those. It changes nothing where each element is
/// read only by the thread that then overwrites it.
void advance_in_place(ir::Program& program, const Advances& advances);

}  // namespace frit::passes
