#include "codegen/runtime_compiler.hpp"

#include <memory>

#include "support/error.hpp"
#include "support/integer.hpp"

namespace frit::codegen {
namespace {

constexpr int success = 0;
constexpr int invalid_option = 5;

}  // namespace

RuntimeCompiler::RuntimeCompiler(Names names, const std::vector<std::string>& libraries,
                                 const char* advice)
    : names_(std::move(names)), library_(libraries, names_.title + "; " + advice) {
  const auto bind = [&](auto& function, const std::string& name) {
    library_.bind(function, (names_.prefix + name).c_str());
  };
  Result (*get_version)(int*, int*) = nullptr;
  bind(get_version, "Version");
  bind(error_text_, "GetErrorString");
  bind(create_, "CreateProgram");
  bind(destroy_, "DestroyProgram");
  bind(compile_, "CompileProgram");
  bind(log_size_, "GetProgramLogSize");
  bind(log_, "GetProgramLog");
  bind(binary_size_, "Get" + names_.binary + "Size");
  bind(binary_, "Get" + names_.binary);
  check(get_version(&version_.first, &version_.second));
}

void RuntimeCompiler::check(Result result) const {
  if (result != success) fail("{} failed: {}", names_.title, error_text_(result));
}

std::string RuntimeCompiler::compile(const std::string& source,
                                     const std::vector<std::string>& options,
                                     const std::string& target) const {
  Program program = nullptr;
  check(create_(&program, source.c_str(), names_.source_file.c_str(), 0, nullptr, nullptr));
  const std::unique_ptr<Program, Result (*)(Program*)> owner(&program, destroy_);
  const auto fetch = [&](auto size_of, auto read) {
    std::size_t size = 0;
    check(size_of(program, &size));
    std::string bytes(size, '\0');
    check(read(program, bytes.data()));
    return bytes;
  };
  std::vector<const char*> pointers;
  for (const std::string& option : options) pointers.push_back(option.c_str());
  const Result result = compile_(program, count(pointers), pointers.data());
  if (result == invalid_option) {
    refuse("{} {}.{} cannot compile for {}; install a release that supports this GPU", names_.title,
           version_.first, version_.second, target);
  }
  if (result != success) {
    constexpr std::size_t longest_log = 2000;
    fail("{} could not compile the kernels ({}):\n{}", names_.title, error_text_(result),
         fetch(log_size_, log_).substr(0, longest_log).c_str());
  }
  return fetch(binary_size_, binary_);
}

}  // namespace frit::codegen
