#pragma once

#include <cstdio>
#include <memory>
#include <string_view>

namespace frit::device::cpu {

/// Code in a file that has no name and is only in memory. A process may map one as executable even
/// where it may not change the protection of its pages, as under systemd's MemoryDenyWriteExecute.
class MemoryFile {
 public:
  explicit MemoryFile(std::string_view bytes);
  [[nodiscard]] int descriptor() const { return fileno(file_.get()); }

 private:
  struct Closer {
    void operator()(std::FILE* file) const { std::fclose(file); }
  };
  std::unique_ptr<std::FILE, Closer> file_;
};

}  // namespace frit::device::cpu
