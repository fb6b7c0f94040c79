#include <algorithm>
#include <utility>

#include "passes/passes.hpp"
#include "passes/tensor/fusion_state.hpp"

namespace frit::passes {
namespace {

using ir::Expr;
using ir::Kernel;

/// More streams than this outrun a CPU's prefetchers and some GPUs' bindings.
constexpr int most_buffers = 16;
/// A map of so few points costs little more than its launch.
bool is_tiny(const Kernel& map) {
  constexpr int64_t most_points = 4096;
  return ir::product(ir::extents_of(map.outer))->typical <= most_points;
}

/// The loads that differ at every point of a map, which two maps gain from sharing.
ir::Exprs streams_of(const Kernel& kernel) {
  ir::Exprs loads = ir::collect(kernel.expressions(), ir::Op::load);
  std::erase_if(loads, [&](const Expr& load) {
    return (load->uses & ir::uses_axes) != ir::axis_mask(kernel.outer);
  });
  return loads;
}

/// The guest on the host's axes, if those have its extents in order. Where a tiny host has more,
/// the guest stores at the first point of those.
std::optional<Kernel> on_axes_of(const Kernel& host, const Kernel& guest) {
  ir::Bindings axes;
  Expr is_first = ir::truth(true);
  auto own = guest.outer.begin();
  for (const Expr& axis : host.outer) {
    if (own != guest.outer.end() && (*own)->extent == axis->extent) {
      axes[*own++] = axis;
    } else if (axis->extent->low > 0 && is_tiny(host) && axis != host.outer.back()) {
      is_first = is_first & ir::equal(axis, 0);
    } else {
      return {};
    }
  }
  if (own != guest.outer.end()) return {};
  Kernel moved = guest.transformed([&](const Expr& expr) { return ir::substitute(expr, axes); });
  for (ir::Store& store : moved.stores) store.valid = store.valid & is_first;
  return moved;
}

/// Adds the guest's stores to the host, if they fit its axes and are not too many.
bool absorb(Kernel& host, const Kernel& guest) {
  const std::optional<Kernel> moved = on_axes_of(host, guest);
  if (!moved) return false;
  Kernel both = host;
  both.stores.insert(both.stores.end(), moved->stores.begin(), moved->stores.end());
  int operations = 0;
  ir::visit(both.expressions(),
            [&](const Expr& expr) { operations += expr->args.empty() ? 0 : 1; });
  if (operations > largest_kernel || count(both.reads()) + count(both.writes()) > most_buffers)
    return false;
  for (const std::string& origin : guest.origins) {
    if (std::ranges::count(both.origins, origin) == 0) both.origins.push_back(origin);
  }
  host = std::move(both);
  return true;
}

/// Whether a map can run as late as the `next` kernel.
bool can_wait(const std::vector<Kernel>& kernels, int map, const Kernel& next,
              const ir::Buffers& buffers) {
  constexpr int most_passed = 4;
  const std::vector<int> reads = kernels[map].reads(), writes = kernels[map].writes();
  const auto meets = [](const std::vector<int>& some, const std::vector<int>& others) {
    return std::ranges::find_first_of(some, others) != some.end();
  };
  const bool reads_input = std::ranges::any_of(
      reads, [&](int buffer) { return buffers[buffer].role == ir::Role::input; });
  const auto is_aliased = [&](int buffer) { return buffers[buffer].aliased; };
  const auto clashes = [&](const Kernel& other) {
    const std::vector<int> changed = other.writes();
    return meets(other.reads(), writes) || meets(changed, reads) ||
           (reads_input && std::ranges::any_of(changed, is_aliased));
  };
  return count(kernels) - map <= most_passed && !clashes(next) &&
         std::none_of(kernels.begin() + map + 1, kernels.end(), clashes);
}

}  // namespace

void merge_maps(ir::Program& program, bool may_delay) {
  std::vector<int> writers(program.buffers.size());
  for (const Kernel& kernel : program.kernels) {
    for (const int buffer : kernel.writes()) ++writers[buffer];
  }
  const auto is_plain = [&](const ir::Store& store) {
    const ir::Buffer& buffer = program.buffers[store.buffer];
    return writers[store.buffer] == 1 && !buffer.constant && buffer.image_width == 0;
  };
  std::vector<Kernel> kernels;
  std::vector<int> written_by(program.buffers.size(), -1);
  std::unordered_map<Expr, int, ir::ExprHash> last_reader;
  int last_input_reader = -1;
  int last_map = -1;
  for (Kernel& kernel : program.kernels) {
    int place = count(kernels);
    std::vector<int> reads = kernel.reads();
    if (kernel.pattern == ir::Pattern::map && std::ranges::all_of(kernel.stores, is_plain)) {
      int ready = -1;
      for (const int buffer : reads) ready = std::max(ready, written_by[buffer]);
      for (const int buffer : kernel.writes()) {
        if (program.buffers[buffer].aliased) ready = std::max(ready, last_input_reader);
      }
      const ir::Exprs streams = streams_of(kernel);
      std::vector<int> hosts;
      for (const Expr& load : streams) {
        if (last_reader.contains(load)) hosts.push_back(last_reader.at(load));
      }
      if (is_tiny(kernel)) hosts.push_back(last_map);
      const auto host = std::ranges::find_if(
          hosts, [&](int other) { return other > ready && absorb(kernels[other], kernel); });
      if (host != hosts.end()) {
        place = *host;
      } else if (may_delay && last_map >= 0 && is_tiny(kernel) && is_tiny(kernels[last_map]) &&
                 can_wait(kernels, last_map, kernel, program.buffers) &&
                 absorb(kernels[last_map], kernel)) {
        kernel = std::exchange(kernels[last_map], {});
        reads = kernel.reads();
        std::erase_if(last_reader, [&](const auto& entry) { return entry.second == last_map; });
      }
      last_map = place;
      for (const Expr& load : streams) last_reader[load] = place;
    }
    for (const int buffer : reads) {
      if (program.buffers[buffer].role == ir::Role::input)
        last_input_reader = std::max(last_input_reader, place);
    }
    for (const int buffer : kernel.writes()) written_by[buffer] = place;
    if (place == count(kernels)) kernels.push_back(std::move(kernel));
  }
  std::erase_if(kernels, [](const Kernel& kernel) { return kernel.stores.empty(); });
  program.kernels = std::move(kernels);
}

}  // namespace frit::passes
