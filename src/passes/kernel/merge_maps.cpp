#include <algorithm>

#include "passes/passes.hpp"
#include "passes/tensor/fusion_state.hpp"

namespace frit::passes {
namespace {

using ir::Expr;
using ir::Kernel;

/// More streams than this outrun a CPU's prefetchers and some GPUs' bindings.
constexpr int most_buffers = 16;
/// A map of so few points costs little more than its launch.
constexpr int64_t tiny = 4096;

/// The loads that differ at every point of a map, which two maps gain from sharing.
ir::Exprs streams_of(const Kernel& kernel) {
  ir::Exprs loads = ir::collect(kernel.expressions(), ir::Op::load);
  std::erase_if(loads, [&](const Expr& load) {
    return (load->uses & ir::uses_axes) != ir::axis_mask(kernel.outer);
  });
  return loads;
}

/// Adds the guest's stores to the host, if they run over axes of the same extents and are not too
/// many.
bool absorb(Kernel& host, const Kernel& guest) {
  if (ir::extents_of(host.outer) != ir::extents_of(guest.outer)) return false;
  const ir::Bindings axes = ir::bind(guest.outer, host.outer);
  const Kernel moved =
      guest.transformed([&](const Expr& expr) { return ir::substitute(expr, axes); });
  Kernel both = host;
  both.stores.insert(both.stores.end(), moved.stores.begin(), moved.stores.end());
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

}  // namespace

void merge_maps(ir::Program& program) {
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
    const std::vector<int> reads = kernel.reads();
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
      if (ir::product(ir::extents_of(kernel.outer))->typical <= tiny) hosts.push_back(last_map);
      const auto host = std::ranges::find_if(
          hosts, [&](int other) { return other > ready && absorb(kernels[other], kernel); });
      last_map = place = host == hosts.end() ? place : *host;
      for (const Expr& load : streams) last_reader[load] = place;
    }
    for (const int buffer : reads) {
      if (program.buffers[buffer].role == ir::Role::input)
        last_input_reader = std::max(last_input_reader, place);
    }
    for (const int buffer : kernel.writes()) written_by[buffer] = place;
    if (place == count(kernels)) kernels.push_back(std::move(kernel));
  }
  program.kernels = std::move(kernels);
}

}  // namespace frit::passes
