#include "backends/mesa/client.hpp"

#include <dlfcn.h>

#include <filesystem>

#include "backends/mesa/protocol.hpp"
#include "support/cache.hpp"
#include "support/environment.hpp"
#include "support/error.hpp"
#include "support/file.hpp"
#include "support/process.hpp"

namespace frit::mesa {

std::string find_plugin(std::string_view compiler) {
  constexpr std::string_view cure = "`./dev setup --all` installs it; plans run without";
  const std::string folder = read_environment().mesa_dir;
  for (const char* part : {"/tinymesa", compiler == gallivm ? "/llvm" : ""}) {
    std::error_code absent;
    if (!std::filesystem::exists(folder + part, absent))
      refuse("Mesa is not installed: there is no {}{}. {}", folder, part, cure);
  }
  std::error_code unknown;
  const auto beside =
      std::filesystem::read_symlink("/proc/self/exe", unknown).replace_filename("frit-mesa");
  // The shared library is in a folder beside bin/, and the Python module in the one that has it.
  Dl_info library{.dli_fname = ""};
  dladdr(reinterpret_cast<void*>(&ask_plugin), &library);
  const std::filesystem::path home = std::filesystem::path(library.dli_fname).parent_path();
  std::vector<std::string> names{beside};
  if (home.is_absolute())
    names.insert(names.end(), {home / "bin/frit-mesa", home / "../bin/frit-mesa"});
  names.emplace_back("frit-mesa");
  for (const std::string& name : names) {
    if (const std::optional<std::string> path = find_program(name)) return *path;
  }
  refuse("the plugin frit-mesa is neither beside this program nor in PATH. {}", cure);
}

std::string ask_plugin(std::string_view compiler, const std::string& action,
                       std::string_view input) {
  const std::string plugin = find_plugin(compiler), libraries = read_environment().mesa_dir;
  // The contents name the plugin's version, so that a rebuilt one that is the same keeps the cache.
  static const Digest identity = Digest().add(MappedFile(plugin).bytes());
  return cached(Digest(identity).add(libraries).add(action).add(compiler).add(input), [&] {
    const TemporaryFolder folder;
    const std::string request = folder.path() + "/request", answer = folder.path() + "/answer",
                      log = folder.path() + "/log";
    write_file(request, input);
    run_program(
        {plugin, std::string(protocol), action, std::string(compiler), libraries, request, answer},
        log);
    if (std::optional<std::string> result = try_read_file(answer)) return std::move(*result);
    constexpr std::size_t longest_report = 2000;
    // A failed check of the NIR prints the whole shader, with the error somewhere inside.
    std::string report = try_read_file(log).value_or("");
    const std::size_t error = report.find("\nerror: ");
    report = report.substr(error == std::string::npos ? 0 : error + 1, longest_report);
    if (report.starts_with(refusal_mark)) refuse("{}", report.substr(refusal_mark.size()));
    fail("Mesa failed to {} with {}: {}", action, compiler, report.empty() ? "it crashed" : report);
  });
}

}  // namespace frit::mesa
