#include "backends/mesa/backend.hpp"

namespace frit::mesa {
namespace {

std::string request_for(const Unit& unit, const Target& target) {
  Request request{.target = target, .fast_math = unit.fast_math};
  for (const ir::Function* function : unit.functions) request.functions.push_back(*function);
  return encode_request(std::move(request));
}

}  // namespace

std::string MesaBackend::print(const Unit& unit, const Target& target) const {
  return ask_plugin(compiler_, "print", request_for(unit, target));
}

MachineCode MesaBackend::compile(const Unit& unit, const Target& target) const {
  return decode_answer(ask_plugin(compiler_, "compile", request_for(unit, target)));
}

}  // namespace frit::mesa
