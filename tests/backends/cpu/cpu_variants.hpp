#pragma once

#include <frit/device.hpp>

/// The CPU back end for other instruction sets than this machine's best.
namespace frit::test {

std::vector<std::string> cpu_variant_names();
/// Throws InputError, with the reason, if this machine can neither run nor emulate it.
Device open_cpu_variant(const std::string& name);

}  // namespace frit::test
