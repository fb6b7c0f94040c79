#include "codegen/disassembler.hpp"

#include "support/error.hpp"
#include "support/file.hpp"
#include "support/process.hpp"

namespace frit::codegen {

std::string run_disassembler(std::vector<std::string> command, std::string_view binary) {
  const TemporaryFolder folder;
  const std::string log = folder.path() + "/listing";
  write_file(command.emplace_back(folder.path() + "/kernels"), binary);
  const bool succeeded = run_program(command, log).value_or(true);
  std::string listing = try_read_file(log).value_or("");
  if (!succeeded) fail("{} failed: {}", command[0], listing);
  return listing;
}

}  // namespace frit::codegen
