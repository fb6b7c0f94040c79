#pragma once

#include <string>
#include <vector>

namespace frit {

/// A shared library loaded at run time.
class Library {
 public:
  /// Loads the first of `names` that loads. Otherwise refuses, saying that `what` is missing.
  Library(const std::vector<std::string>& names, const std::string& what);
  ~Library();
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;

  /// The file that was loaded.
  [[nodiscard]] std::string path() const;
  /// The address of a symbol, or null if the library lacks it.
  [[nodiscard]] void* find(const char* symbol) const;

  /// Sets a function pointer, and refuses a library that lacks the symbol.
  template <class Function>
  void bind(Function*& function, const char* symbol) const {
    function = reinterpret_cast<Function*>(require(symbol));
  }

 private:
  [[nodiscard]] void* require(const char* symbol) const;

  void* handle_ = nullptr;
  std::string name_;
};

}  // namespace frit
