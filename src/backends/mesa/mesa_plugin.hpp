#pragma once

#include <frit/error.hpp>
#include <string>
#include <string_view>

/// The program frit-mesa, which holds all that frit knows of Mesa.
namespace frit {

/// Changes with the form of the requests.
constexpr std::string_view mesa_protocol = "frit-mesa-2";
/// Starts a message about the caller's input.
constexpr std::string_view mesa_refusal = "refused: ";
/// Comes before the name of a kernel that is OutOfRegisters.
constexpr std::string_view mesa_spill = "spilled: ";

/// NAK would spill without regard to the stack that CUDA keeps in the same memory.
struct OutOfRegisters : InputError {
  explicit OutOfRegisters(const std::string& name)
      : InputError("the kernel " + name +
                   " needs more registers than NAK has; use the device cuda"),
        kernel(name) {}

  std::string kernel;
};

/// The path of the plugin. Refuses, saying how to get them, if it or Mesa's libraries are missing.
std::string find_mesa_plugin(bool with_llvm);

/// What the plugin makes of `input`, through the cache. `action` is print, compile or disassemble.
std::string ask_mesa(const std::string& action, const std::string& target, std::string_view input);

}  // namespace frit
