#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <frit/distributed.hpp>
#include <frit/progress.hpp>
#include <tuple>

#include "commands.hpp"
#include "json.hpp"
#include "language.hpp"
#include "text.hpp"

namespace frit::program {
namespace {

int list_devices(const Arguments& arguments) {
  // Choosing the default finds out which of the devices before it fail to open.
  if (const char* named = std::getenv("FRIT_DEVICE"); named == nullptr || *named == 0)
    std::ignore = Device();
  const std::vector<DeviceStatus> all = devices();
  if (arguments.json) {
    fmt::print("{}", to_json(all));
    return success;
  }
  for (const DeviceStatus& device : all) {
    fmt::print("{:<10} {:<12} {}\n", device.name, device.available ? "available" : "unavailable",
               device.reason);
  }
  return success;
}

/// The solvers are a program of their own, so that this one needs no GDAL or netCDF.
[[noreturn]] void become_solver(char** words) {
  const std::filesystem::path solver =
      std::filesystem::read_symlink("/proc/self/exe").replace_filename("frit-sim");
  execv(solver.c_str(), words);
  reject("cannot start {}: {}. It is built where GDAL, netCDF-C and toml++ are installed",
         solver.string(), std::strerror(errno));
}

int dispatch(const Arguments& arguments) {
  // The tuner compiles again and again, under a bar of its own.
  std::optional<ProgressWatcher> watcher;
  if (!arguments.tune) watcher.emplace(show_progress);
  if (arguments.command == "generate" ||
      (!arguments.operands.empty() && llm::is_language_model(arguments.operands[0]))) {
    // The ranks share the model and get the same results, which the first prints.
    if (distributed::rank() > 0) {
      watcher.reset();
      std::ignore = std::freopen("/dev/null", "w", stdout);
    }
    if (arguments.command == "generate") return generate(arguments);
    if (arguments.command == "bench") return bench_language_model(arguments);
    if (arguments.command == "check") return check_language_model(arguments);
    reject("'{}' is a language model, which generate, bench and check take", arguments.operands[0]);
  }
  if (!arguments.language_option.empty()) {
    reject("{} is for language models, and '{}' is no GGUF file or folder with a config.json",
           arguments.language_option, arguments.operands[0]);
  }
  if (arguments.command == "run") return run(arguments);
  if (arguments.command == "compile") return compile(arguments);
  if (arguments.command == "check") return check(arguments);
  if (arguments.command == "inspect") return inspect(arguments);
  if (arguments.command == "bench") return bench(arguments);
  if (arguments.command == "devices") return list_devices(arguments);
  for (const std::string& name : diagnostics::supported_operators()) fmt::print("{}\n", name);
  return success;
}

}  // namespace
}  // namespace frit::program

int main(int argc, char** argv) {
  using namespace frit::program;
  try {
    if (argc > 1 && std::string_view(argv[1]) == "sim") become_solver(argv + 1);
    if (argc > 1 && (argv[1] == std::string_view("chat") || argv[1] == std::string_view("serve")))
      reject("{0} is a part of the Python extra frit[serve]; run python -m frit {0}", argv[1]);
    const std::optional<Arguments> arguments = parse_arguments(argc, argv);
    const int status = arguments ? dispatch(*arguments) : success;
    if (std::fflush(stdout) == 0) return status;
    note(fmt::format("cannot write the results: {}", std::strerror(errno)));
  } catch (const frit::InputError& error) {
    note(error.what());
    return bad_input;
  } catch (const std::bad_alloc&) {
    note("out of memory");
  } catch (const std::exception& error) {
    note(error.what());
  }
  return failure;
}
