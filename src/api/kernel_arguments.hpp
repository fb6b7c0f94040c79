#pragma once

#include <frit/kernel.hpp>

#include "api/access.hpp"
#include "compiler/user_code.hpp"

namespace frit::foreign {

/// The arguments of one launch, checked against a signature and converted where nothing is lost.
struct BoundArguments {
  std::vector<ir::ForeignCall::Argument> arguments;
  std::vector<api::Handle> tensors;  ///< each once
  std::vector<bool> written;
  ArgumentTypes types;
};

BoundArguments bind_arguments(const std::string& name, const std::optional<Signature>& signature,
                              const std::vector<KernelArgument>& given, const Device& device);

}  // namespace frit::foreign
