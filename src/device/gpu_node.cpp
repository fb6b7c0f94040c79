#include "device/gpu_node.hpp"

#include <unistd.h>
#include <algorithm>
#include <array>

namespace frit::device {

bool has_gpu_node() {
  static constexpr std::array nodes{"/dev/dri", "/dev/nvidiactl", "/dev/nvhost-gpu", "/dev/nvgpu",
                                    "/dev/kfd", "/dev/kgsl-3d0",  "/dev/mali0",      "/dev/mali",
                                    "/dev/dxg", "/dev/galcore",   "/dev/pvr_sync"};
  return std::ranges::any_of(nodes, [](const char* node) { return access(node, F_OK) == 0; });
}

}  // namespace frit::device
