#include "backends/cuda/inline_ptx.hpp"

#include "support/error.hpp"

namespace frit::codegen::cuda {

std::string InlinePtx::output(std::string_view constraint, const std::string& name) {
  FRIT_ASSERT(inputs_.empty());
  outputs_.push_back(fmt::format("\"{}\"({})", constraint, name));
  return fmt::format("%{}", outputs_.size() - 1);
}

std::string InlinePtx::input(std::string_view constraint, const std::string& value) {
  const char* cast = constraint == "r" ? "(u32)" : constraint == "h" ? "(u16)" : "";
  inputs_.push_back(fmt::format("\"{}\"({}({}))", constraint, cast, value));
  return fmt::format("%{}", outputs_.size() + inputs_.size() - 1);
}

std::string InlinePtx::outputs(std::string_view constraint, const Texts& names) {
  Texts list;
  for (const std::string& name : names) list.push_back(output(constraint, name));
  return "{" + join(list) + "}";
}

std::string InlinePtx::inputs(std::string_view constraint, const Texts& values) {
  Texts list;
  for (const std::string& value : values) list.push_back(input(constraint, value));
  return "{" + join(list) + "}";
}

std::string InlinePtx::with_predicate(const std::string& condition, std::string_view code) {
  return fmt::format("{{.reg .pred p; setp.ne.u32 p, {}, 0; {}}}", input("r", condition), code);
}

void InlinePtx::write(CPrinter& printer, std::string_view code, bool orders_memory) const {
  printer.line(fmt::format("asm volatile(\"{}\" : {} : {}{});", code, join(outputs_), join(inputs_),
                           orders_memory ? " : \"memory\"" : ""));
}

}  // namespace frit::codegen::cuda
