#pragma once

#include <frit/kernel.hpp>

#include "api/access.hpp"
#include "compiler/user_code.hpp"

namespace frit::api {

/// The arguments of one launch, checked against a signature and converted where nothing is lost.
struct BoundArguments {
  std::vector<ir::ForeignCall::Argument> arguments;
  std::vector<Handle> tensors;  ///< each once
  std::vector<bool> written;
  foreign::ArgumentTypes types;
};

BoundArguments bind_arguments(const std::string& name,
                              const std::optional<foreign::Signature>& signature,
                              const std::vector<KernelArgument>& given, const Device& device);

}  // namespace frit::api
