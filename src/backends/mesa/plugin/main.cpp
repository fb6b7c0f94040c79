// The plugin is a program of its own, so that no fault in Mesa can end the host program, and its
// LLVM cannot clash with another. See src/backends/mesa/mesa_plugin.cpp for the caller.
#include "backends/mesa/loop_records.hpp"
#include "backends/mesa/mesa_plugin.hpp"
#include "backends/mesa/plugin/compilers.hpp"
#include "support/file.hpp"

namespace frit::mesa {
namespace {

std::string perform(const std::vector<std::string>& words) {
  const std::string& action = words.at(0);
  const Target target = target_named(words.at(1));
  load_libraries(words.at(2), target.family == Family::cpu);
  const MappedFile input(words.at(3));
  if (action == "disassemble") return disassemble_ir3(input.bytes());
  const plan::LoopUnit unit = plan::decode_unit(input.bytes());
  const std::unique_ptr<Compiler> compiler = target.family == Family::cpu    ? open_gallivm(target)
                                             : target.family == Family::cuda ? open_nak(target)
                                                                             : open_ir3(target);
  std::string text;
  for (const ir::Function& function : unit.functions) {
    const std::unique_ptr<Shader> shader = compiler->translate(function, unit.fast_math);
    if (action == "print") text += shader->text() + '\n';
    if (action == "compile") compiler->add(function, *shader);
  }
  return action == "print" ? text : compiler->finish();
}

}  // namespace
}  // namespace frit::mesa

int main(int argc, char** argv) {
  using namespace frit;
  if (argc == 2 && std::string_view(argv[1]) == "facts") {
#define FRIT_MESA_PRINT(name, value, expression) fmt::print("{} {}\n", value, #expression);
    FRIT_MESA_FACTS(FRIT_MESA_PRINT)
    return 0;
  }
  try {
    if (argc != 7 || std::string_view(argv[1]) != mesa_protocol)
      refuse("frit-mesa is started by a frit of the same version, and not by hand");
    write_file(argv[6], mesa::perform({argv + 2, argv + 6}));
    return 0;
  } catch (const OutOfRegisters& error) {
    fmt::print(stderr, "{}{}", mesa_spill, error.kernel);
    return 1;
  } catch (const std::exception& error) {
    const bool is_refusal = dynamic_cast<const InputError*>(&error) != nullptr;
    fmt::print(stderr, "{}{}", is_refusal ? mesa_refusal : "", error.what());
    return 1;
  }
}
