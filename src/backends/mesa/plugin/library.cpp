#include "backends/mesa/plugin/library.hpp"

#include <dlfcn.h>
#include <link.h>

#include <filesystem>
#include <unordered_map>

namespace frit::mesa {
namespace {

void load(const std::string& path) {
  if (dlopen(path.c_str(), RTLD_LAZY | RTLD_GLOBAL) == nullptr)
    refuse("cannot load Mesa: {}; `./dev setup --all` installs it", dlerror());
}

void check_wheel(const std::string& folder) {
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator(folder, absent)) {
    const std::string name = entry.path().stem();
    if (entry.path().extension() == ".dist-info" && name.starts_with("tinymesa-") &&
        name != std::string("tinymesa-") + wheel_version)
      refuse("{} holds {}, and frit needs tinymesa-{}", folder, name, wheel_version);
  }
}

/// The library states no version, but its tables change size with nearly every release.
void check_table(const char* name, std::size_t bytes) {
  Dl_info place{};
  ElfW(Sym)* entry = nullptr;
  dladdr1(symbol(name), &place, reinterpret_cast<void**>(&entry), RTLD_DL_SYMENT);
  if (entry == nullptr || entry->st_size != bytes)
    refuse("{} is not the Mesa of tinymesa-{}, which frit needs", place.dli_fname, wheel_version);
}

}  // namespace

void load_libraries(const std::string& folder, bool with_llvm) {
  check_wheel(folder);
  if (with_llvm) load(folder + "/llvm/lib/libLLVM.so.20.1");
  load(folder + (with_llvm ? "/tinymesa/libtinymesa_cpu.so" : "/tinymesa/libtinymesa.so"));
  check_table("nir_op_infos", std::size_t{operation_count} * operation_info_size);
  check_table("nir_intrinsic_infos", std::size_t{intrinsic_count} * intrinsic_info_size);
  call<void>("glsl_type_singleton_init_or_ref");
}

void* symbol(const char* name) {
  static std::unordered_map<std::string_view, void*> found;
  void*& address = found[name];
  if (address == nullptr) address = dlsym(RTLD_DEFAULT, name);
  if (address == nullptr)
    refuse("this Mesa lacks {}, so it is not that of tinymesa-{}", name, wheel_version);
  return address;
}

}  // namespace frit::mesa
