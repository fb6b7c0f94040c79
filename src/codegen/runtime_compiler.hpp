#pragma once

#include "support/library.hpp"

namespace frit::codegen {

/// NVRTC or hiprtc, which have one interface under two prefixes. Several threads may use it.
class RuntimeCompiler {
 public:
  struct Names {
    std::string title, prefix, binary, source_file;
  };

  /// Loads the first of the libraries that it can. Refuses, with `advice`, if there is none.
  RuntimeCompiler(Names names, const std::vector<std::string>& libraries, const char* advice);

  [[nodiscard]] const Library& library() const { return library_; }
  [[nodiscard]] std::pair<int, int> version() const { return version_; }
  [[nodiscard]] std::string compile(const std::string& source,
                                    const std::vector<std::string>& options,
                                    const std::string& target) const;

 private:
  using Result = int;
  using Program = struct OpaqueProgram*;

  void check(Result result) const;

  Names names_;
  Library library_;
  std::pair<int, int> version_;
  const char* (*error_text_)(Result) = nullptr;
  Result (*create_)(Program*, const char*, const char*, int, const char* const*,
                    const char* const*) = nullptr;
  Result (*destroy_)(Program*) = nullptr;
  Result (*compile_)(Program, int, const char* const*) = nullptr;
  Result (*log_size_)(Program, std::size_t*) = nullptr;
  Result (*log_)(Program, char*) = nullptr;
  Result (*binary_size_)(Program, std::size_t*) = nullptr;
  Result (*binary_)(Program, char*) = nullptr;
};

}  // namespace frit::codegen
