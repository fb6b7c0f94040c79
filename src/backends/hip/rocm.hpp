#pragma once

#include <vector>

#include "support/environment.hpp"

namespace frit {

/// Where a library of ROCm 7 or 6 may be, such as "amdhip64". The loader's own path comes first, so
/// that frit shares the copy that the host program has.
inline std::vector<std::string> rocm_libraries(const std::string& name) {
  std::vector<std::string> paths;
  for (const std::string& folder : {std::string(), read_environment().rocm_dir + "/lib/"}) {
    for (const char* suffix : {".so.7", ".so.6"})
      paths.push_back(std::string(folder).append("lib").append(name).append(suffix));
  }
  return paths;
}

}  // namespace frit
