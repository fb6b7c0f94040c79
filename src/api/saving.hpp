#pragma once

#include <frit/model.hpp>

#include "plan/contents.hpp"

namespace frit::api {

/// A model or a jit function, ready to be compiled into a plan file.
struct Saved {
  std::shared_ptr<device::Device> device;
  plan::Contents contents;
  bool shares_weights = false;
  ir::SymbolValues test_sizes;  ///< for a self-test, where not every size would serve  ///< as in
                                ///< CompileRequest, so that it is the code that ran
};

plan::Encoded encode(Saved saved, const PlanOptions& options);

}  // namespace frit::api
