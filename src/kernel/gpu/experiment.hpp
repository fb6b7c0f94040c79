#pragma once
#include <functional>
#include "kernel/gpu/tiling.hpp"
namespace frit::kernel::gpu {
inline thread_local std::function<Tiling(const Problem&, const std::vector<Tiling>&)> chooser;
inline std::vector<Tiling> experiment(const Problem& p, const Target& t) {
  auto all = rank_tilings(p, t);
  return chooser ? std::vector{chooser(p, all)} : all;
}
}  // namespace frit::kernel::gpu
