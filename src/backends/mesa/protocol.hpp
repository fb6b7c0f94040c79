#pragma once

#include "codegen/backend.hpp"

/// What frit and its plugin frit-mesa send each other. Both are of one version, and no file but the
/// cache keeps these bytes.
namespace frit::mesa {

/// The plugin's first argument. It changes with the form of the requests.
constexpr std::string_view protocol = "frit-mesa-3";
/// Starts a message of the plugin that is about the caller's input.
constexpr std::string_view refusal_mark = "refused: ";

/// The names by which a request chooses one of Mesa's compilers.
constexpr std::string_view gallivm = "gallivm", nak = "nak", ir3 = "ir3";

/// A unit for the plugin to print or to compile.
struct Request {
  Target target;  ///< only its name, capability and has_f64 are sent
  std::vector<ir::Function> functions;
  bool fast_math = false;
};

std::string encode_request(Request request);
Request decode_request(std::string_view bytes);
/// The plugin's answer to a request to compile.
std::string encode_answer(const MachineCode& code);
MachineCode decode_answer(std::string_view bytes);

}  // namespace frit::mesa
