#pragma once

#include <frit/device.hpp>

/// The CPU back end for other instruction sets than this machine's best.
namespace frit::test {

std::vector<std::string> cpu_variant_names();
/// Those, the other targets that this processor runs, Arm's dot products, and `cpu_amx_in_c`, in
/// which plain C stands in for the instructions of VNNI, AMX and bf16.
std::vector<std::string> dot_variant_names();
/// Throws InputError, with the reason, if this machine can neither run nor emulate it.
Device open_cpu_variant(const std::string& name);

}  // namespace frit::test
