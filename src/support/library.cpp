#include "support/library.hpp"

#include <dlfcn.h>
#include <link.h>

#include "support/error.hpp"

namespace frit {

Library::Library(const std::vector<std::string>& names, const std::string& what) {
  std::string first_error;
  for (const std::string& name : names) {
    handle_ = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
    name_ = name;
    if (handle_ != nullptr) return;
    if (first_error.empty()) first_error = dlerror();
  }
  refuse("cannot load {} ({})", what, first_error);
}

Library::~Library() { dlclose(handle_); }

std::string Library::path() const {
  const link_map* map = nullptr;
  return dlinfo(handle_, RTLD_DI_LINKMAP, &map) == 0 ? map->l_name : name_;
}

void* Library::find(const char* symbol) const { return dlsym(handle_, symbol); }

void* Library::require(const char* symbol) const {
  void* address = find(symbol);
  if (address == nullptr) refuse("{} lacks {}; it may be too old", name_, symbol);
  return address;
}

}  // namespace frit
