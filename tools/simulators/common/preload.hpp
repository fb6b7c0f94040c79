#pragma once

#include <memory>
#include <string_view>

#include "common/report.hpp"

/// Takes the place of the C library's open, close, ioctl and mmap for a simulated driver's files.
namespace simulator {

/// Thrown to fail a system call.
struct SystemError {
  int number;
};

inline void require(bool condition, int error) {
  if (!condition) throw SystemError{error};
}

/// Pages of a real file.
struct Pages {
  int descriptor;
  u64 offset;
};

/// An open device file.
class File {
 public:
  virtual ~File() = default;
  virtual void ioctl(unsigned long request, void* arguments) = 0;
  virtual Pages map(u64 offset, u64 bytes, int protection) = 0;
};

/// Null for a descriptor that is not simulated.
std::shared_ptr<File> file_of(int descriptor);

// Each simulator defines these two.

/// Null for a path that is not the driver's.
std::shared_ptr<File> open_device(std::string_view path);
/// The real file or folder that stands for a path in sysfs, or nothing.
std::string redirect(std::string_view path);

}  // namespace simulator
