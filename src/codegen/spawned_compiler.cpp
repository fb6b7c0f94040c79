#include "codegen/spawned_compiler.hpp"

#include <sys/stat.h>

#include "support/cache.hpp"
#include "support/error.hpp"
#include "support/file.hpp"
#include "support/process.hpp"

namespace frit::codegen {

std::string spawn_compiler(std::vector<std::string> command, const char* file_name,
                           const std::string& source, const Target& target,
                           const std::vector<std::string>& libraries) {
  struct stat compiler {};
  stat(command[0].c_str(), &compiler);
  Digest key;
  key.add(compiler.st_size).add(compiler.st_mtime).add(target.name).add(source);
  for (const std::string& argument : command) key.add(argument);
  return cached(key, [&] {
    const TemporaryFolder folder;
    const std::string input = folder.path() + "/" + file_name;
    const std::string output = folder.path() + "/kernels.so";
    const std::string log = folder.path() + "/log";
    write_file(input, source);
    command.insert(command.end(), {input, "-o", output});
    command.insert(command.end(), libraries.begin(), libraries.end());
    const bool succeeded = run_program(command, log).value_or(true);
    const std::optional<std::string> binary = try_read_file(output);
    constexpr std::size_t longest_report = 2000;
    if (!succeeded || !binary)
      fail("{} failed to compile the kernels:\n{}", command[0],
           try_read_file(log).value_or("").substr(0, longest_report));
    return *binary;
  });
}

}  // namespace frit::codegen
