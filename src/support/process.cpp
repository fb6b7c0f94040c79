#include "support/process.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>

#include "support/environment.hpp"
#include "support/error.hpp"
#include "support/interrupt.hpp"
#include "support/scope.hpp"

namespace frit {
namespace {

bool is_program(const std::string& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) &&
         access(path.c_str(), X_OK) == 0;
}

/// Returns once a child has ended, or at once on a kernel that cannot tell. An interrupt ends it.
void watch_child(pid_t child) {
  pollfd watched{.fd = static_cast<int>(syscall(SYS_pidfd_open, child, 0)), .events = POLLIN};
  if (watched.fd < 0) return;
  const AtExit closing([&] { close(watched.fd); });
  try {
    for (;;) {
      const int ready = poll(&watched, 1, static_cast<int>(poll_interval.count()));
      if (ready > 0 || (ready < 0 && errno != EINTR)) return;
      poll_interrupt();
    }
  } catch (...) {
    kill(child, SIGKILL);
    while (waitpid(child, nullptr, 0) < 0 && errno == EINTR) continue;
    throw;
  }
}

}  // namespace

std::optional<std::string> find_program(const std::string& name) {
  if (name.find('/') != std::string::npos)
    return is_program(name) ? std::optional(name) : std::nullopt;
  const std::string path = read_environment().path + ':';
  for (std::size_t start = 0, end = 0; (end = path.find(':', start)) != std::string::npos;
       start = end + 1) {
    std::string candidate = path.substr(start, end - start) + '/' + name;
    if (end > start && is_program(candidate)) return candidate;
  }
  return std::nullopt;
}

std::optional<bool> run_program(const std::vector<std::string>& arguments, const std::string& log) {
  std::vector<char*> pointers;
  pointers.reserve(arguments.size() + 1);
  for (const std::string& argument : arguments)
    pointers.push_back(const_cast<char*>(argument.c_str()));
  pointers.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(),
                                   O_WRONLY | O_CREAT | O_TRUNC, S_IRUSR | S_IWUSR);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  pid_t child = 0;
  const int error = posix_spawn(&child, pointers[0], &actions, nullptr, pointers.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) fail("cannot start {}: {}", arguments[0], std::strerror(error));
  watch_child(child);
  int status = 0;
  while (waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) return std::nullopt;
  }
  return WIFEXITED(status) && WEXITSTATUS(status) == 0;
}

}  // namespace frit
