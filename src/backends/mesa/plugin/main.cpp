// The plugin is a program of its own, so that no fault in Mesa can end the host program, and its
// LLVM cannot clash with another. See src/backends/mesa/client.cpp for the caller.
#include "backends/mesa/plugin/compilers.hpp"
#include "backends/mesa/protocol.hpp"
#include "support/file.hpp"

namespace frit::mesa {
namespace {

std::string perform(const std::vector<std::string>& words) {
  const std::string& action = words.at(0);
  const std::string& chosen = words.at(1);
  load_libraries(words.at(2), chosen == gallivm);
  const MappedFile input(words.at(3));
  if (action == "disassemble") return disassemble_ir3(input.bytes());
  const Request request = decode_request(input.bytes());
  const std::unique_ptr<Compiler> compiler = (chosen == gallivm ? open_gallivm
                                              : chosen == nak   ? open_nak
                                                                : open_ir3)(request.target);
  std::string text;
  for (const ir::Function& function : request.functions) {
    const std::unique_ptr<Shader> shader = compiler->translate(function, request.fast_math);
    if (action == "print") text += shader->text() + '\n';
    if (action == "compile") compiler->add(function, *shader);
  }
  return action == "print" ? text : encode_answer(compiler->finish());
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
    if (argc != 7 || std::string_view(argv[1]) != mesa::protocol)
      refuse("frit-mesa is started by a frit of the same version, and not by hand");
    write_file(argv[6], mesa::perform({argv + 2, argv + 6}));
    return 0;
  } catch (const std::exception& error) {
    const bool is_refusal = dynamic_cast<const InputError*>(&error) != nullptr;
    fmt::print(stderr, "{}{}", is_refusal ? mesa::refusal_mark : "", error.what());
    return 1;
  }
}
