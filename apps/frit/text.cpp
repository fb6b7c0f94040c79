#include "text.hpp"

#include <unistd.h>

#include <csignal>

namespace frit::program {
namespace {

constexpr std::string_view erase_line = "\r\x1b[K";

/// Ctrl-C still ends the process by its signal, but leaves no progress line behind.
void erase_line_on_interrupt() {
  struct sigaction action {};
  if (sigaction(SIGINT, nullptr, &action) != 0 || action.sa_handler != SIG_DFL) return;
  action.sa_handler = [](int number) {
    [[maybe_unused]] const ssize_t written =
        write(STDERR_FILENO, erase_line.data(), erase_line.size());
    raise(number);
  };
  action.sa_flags = static_cast<int>(SA_RESETHAND);
  sigaction(SIGINT, &action, nullptr);
}

}  // namespace
namespace {

void append_listed(std::string& list, std::string_view item) {
  list.append(list.empty() ? "" : ", ").append(item);
}

}  // namespace

std::string printable(std::string_view text) {
  std::string result;
  for (const char letter : text) {
    const auto code = static_cast<unsigned char>(letter);
    const bool control = (code < ' ' && letter != '\n') || code == 0x7F;
    result += control ? fmt::format("\\x{:02x}", code) : std::string(1, letter);
  }
  return result;
}

void note(std::string_view text) {
  show_progress("");
  std::fputs(fmt::format("frit: {}\n", printable(text)).c_str(), stderr);
}

void show_progress(std::string_view text) {
  std::fflush(stdout);
  if (isatty(STDERR_FILENO) == 0) return;
  if (!text.empty()) erase_line_on_interrupt();
  std::fputs(fmt::format("{}{}", erase_line, printable(text)).c_str(), stderr);
}

std::string describe(const Tensor& tensor) {
  std::string sizes;
  for (const std::int64_t size : tensor.shape()) append_listed(sizes, std::to_string(size));
  return fmt::format("{}[{}]", name_of(tensor.dtype()), sizes);
}

std::string describe(const Port& port) {
  std::string sizes = port.shape ? "" : "...";
  for (const Dimension& dimension : port.shape.value_or(std::vector<Dimension>())) {
    append_listed(sizes, dimension.size >= 0      ? std::to_string(dimension.size)
                         : dimension.name.empty() ? "?"
                                                  : printable(dimension.name));
  }
  return fmt::format("{}{}{}[{}]", port.optional ? "optional " : "",
                     port.sequence ? "sequence of " : "", port.dtype ? name_of(*port.dtype) : "?",
                     sizes);
}

std::string describe_time(double seconds) {
  if (seconds >= 1) return fmt::format("{:.2f} s", seconds);
  if (seconds >= 1e-3) return fmt::format("{:.2f} ms", seconds * 1e3);
  return fmt::format("{:.2f} us", seconds * 1e6);
}

std::string describe_bytes(std::int64_t bytes) {
  const double kibibytes = static_cast<double>(bytes) / 1024;
  return kibibytes < 1024 ? fmt::format("{:.1f} KiB", kibibytes)
                          : fmt::format("{:.1f} MiB", kibibytes / 1024);
}

std::string describe_origins(const diagnostics::Kernel& kernel) {
  constexpr std::size_t room = 60;
  std::string list;
  std::size_t shown = 0;
  for (; shown < kernel.origins.size(); ++shown) {
    if (shown > 0 && list.size() + kernel.origins[shown].size() > room) break;
    append_listed(list, printable(kernel.origins[shown]));
  }
  if (shown < kernel.origins.size()) list += fmt::format(" +{}", kernel.origins.size() - shown);
  return list;
}

}  // namespace frit::program
