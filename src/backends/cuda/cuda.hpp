#pragma once

#include "ir/loop.hpp"
#include "target/target.hpp"

/// CUDA C with inline PTX and no headers, and its compilation by NVRTC.
namespace frit::codegen::cuda {

/// The C type of each dtype, under its name.
std::string_view type_definitions();
/// What comes once before the functions of a unit.
std::string prelude(const Target& target);
/// With `fast_math`, exp, erf and division in f32 keep about five digits.
std::string print(const ir::Function& function, const Target& target, bool fast_math);

/// Names the compiler and its options, for the key of a cached binary.
std::string compiler_identity(const Target& target);
/// Compiles a unit to a cubin. It needs no GPU, and several threads may call it at once.
/// A user's source gets the compiler's usual options, and the toolkit's headers if they are there.
std::string compile(const std::string& source, const Target& target, bool is_users = false);

}  // namespace frit::codegen::cuda
