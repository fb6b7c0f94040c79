#pragma once

#include "plan/archive.hpp"
#include "plan/contents.hpp"

/// The fields of what a plan file holds. A change to any but the last is a change of the format.
namespace frit::plan {

/// Constants are stored by their position in `constants`. Writing adds to it; reading takes their
/// data from it, or leaves them without if it is empty.
void transfer_graph(Archive& archive, ir::Graph& graph, std::vector<ir::Array>& constants);
void transfer_interface(Archive& archive, Contents& contents);
void transfer(Archive& archive, Unpacking& unpacking);
void transfer(Archive& archive, SelfTest& test);
void transfer(Archive& archive, ir::Check& check);

/// Raise it with any change to these fields or to how kernels are called. Plans with another
/// revision are compiled again from their graph.
constexpr int code_revision = 1;
void transfer(Archive& archive, Plan& plan);

}  // namespace frit::plan
