#pragma once

#include <string>

#include "backends/adreno/kgsl_abi.hpp"

/// The process's one connection to the kernel's driver. It is never closed, since tensors in static
/// storage free their memory at any point of the exit.
namespace frit::device::adreno {

/// Opens the driver on first use and names the GPU. Refuses if it is absent or no Adreno 630.
std::string open_driver();
int driver_descriptor();

/// Makes an ioctl, again if a signal interrupts it. Returns 0 or an errno.
int try_call(int descriptor, unsigned long request, void* arguments);
inline int try_call(unsigned long request, void* arguments) {
  return try_call(driver_descriptor(), request, arguments);
}
/// Throws unless `error` is 0. `action` completes "the Adreno driver could not ...".
void check(int error, const char* action);
std::string text_of(int error);

}  // namespace frit::device::adreno
