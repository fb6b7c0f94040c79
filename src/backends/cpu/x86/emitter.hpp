#pragma once

#include "ir/loop.hpp"
#include "passes/loop/passes.hpp"
#include "target/target.hpp"

/// Machine code for x86-64 with AVX2 or AVX-512, made in the process.
namespace frit::x86 {

/// Xbyak is packaged for x86-64 alone, so other builds leave this folder out.
#if defined(__x86_64__)
constexpr bool has_emitter = true;
#else
constexpr bool has_emitter = false;
#endif

/// The passes that leave a function with only what `emit` has instructions for.
passes::LoopPasses legalization(const Target& target);

/// An ELF object that exports each function, and refers to nothing outside itself.
std::string emit(const std::vector<const ir::Function*>& functions, const Target& target,
                 bool fast_math);

}  // namespace frit::x86
