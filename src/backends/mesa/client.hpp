#pragma once

#include <string>
#include <string_view>

/// Starts the program frit-mesa, which holds all that frit knows of Mesa.
namespace frit::mesa {

/// The path of the plugin. Refuses, saying how to get them, if it or the libraries of `compiler`
/// are missing. protocol.hpp names the compilers.
std::string find_plugin(std::string_view compiler);

/// What the plugin makes of `input`, through the cache. `action` is print, compile or disassemble.
std::string ask_plugin(std::string_view compiler, const std::string& action,
                       std::string_view input);

}  // namespace frit::mesa
