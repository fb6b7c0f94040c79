// For LD_AUDIT: hides every copy of NVRTC from the loader, but those whose paths have the text in
// FRIT_SIMULATOR_NVRTC.
#include <link.h>

#include <cstdlib>
#include <cstring>

extern "C" {

unsigned la_version(unsigned version) { return version; }

char* la_objsearch(const char* name, uintptr_t* /*cookie*/, unsigned /*flag*/) {
  const char* shown = std::getenv("FRIT_SIMULATOR_NVRTC");
  const bool is_hidden = std::strstr(name, "/libnvrtc") != nullptr &&
                         (shown == nullptr || std::strstr(name, shown) == nullptr);
  // The search goes on after a file that is missing.
  return const_cast<char*>(is_hidden ? "/nonexistent/libnvrtc.so" : name);
}

}  // extern "C"
