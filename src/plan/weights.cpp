#include "plan/weights.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <mutex>
#include <numeric>
#include <utility>

#include "schedule/common/access.hpp"
#include "support/memory.hpp"
#include "support/parallel.hpp"

namespace frit::plan {
namespace {

constexpr int64_t weight_alignment = 512;  // as in the arena

/// Runs the maps on several threads, each as soon as those that it reads from are done.
class Folding {
 public:
  /// `places` says, by buffer, where a result is wanted. The other results go to scratch memory.
  Folding(const std::vector<const ir::Kernel*>& maps, const ir::Buffers& buffers,
          std::vector<std::byte*> places)
      : maps_(maps),
        buffers_(buffers),
        addresses_(std::move(places)),
        scratch_(buffers.size()),
        readers_(buffers.size()),
        done_(maps.size()),
        allocated_(buffers.size()) {
    for (int b = 0; b < count(buffers); ++b) {
      if (buffers[b].role == ir::Role::constant) addresses_[b] = buffers[b].data.writable();
    }
    std::vector<std::vector<int>> writers(buffers.size());
    for (int m = 0; m < count(maps); ++m) {
      std::vector<int>& before = writers_before_.emplace_back();
      for (const int buffer : maps[m]->reads()) {
        ++readers_[buffer];
        before.insert(before.end(), writers[buffer].begin(), writers[buffer].end());
      }
      for (const int buffer : maps[m]->writes()) writers[buffer].push_back(m);
    }
  }

  void run(int number, const MapRunner& run_map) {
    const ir::Kernel& kernel = *maps_[number];
    const std::vector<int> reads = kernel.reads();
    for (const int earlier : writers_before_[number]) done_[earlier].wait(false);
    try {
      for (const int buffer : kernel.writes()) {
        std::call_once(allocated_[buffer], [&] {
          if (addresses_[buffer] != nullptr || failed_) return;
          scratch_[buffer] = allocate_host(buffers_[buffer].typical_bytes());
          addresses_[buffer] = scratch_[buffer].get();
        });
      }
      if (!failed_) run_map(kernel, buffers_, addresses_);
    } catch (...) {
      failed_ = true;
      announce(number);
      throw;
    }
    announce(number);
    for (const int buffer : reads) {
      if (--readers_[buffer] > 0) continue;
      scratch_[buffer].reset();
      buffers_[buffer].data.evict();
    }
  }

 private:
  void announce(int number) {
    done_[number] = true;
    done_[number].notify_all();
  }

  const std::vector<const ir::Kernel*>& maps_;
  const ir::Buffers& buffers_;
  std::vector<std::byte*> addresses_;
  std::vector<std::shared_ptr<std::byte>> scratch_;
  std::vector<std::atomic<int>> readers_;         ///< by buffer: the maps that have yet to read it
  std::vector<std::vector<int>> writers_before_;  ///< by map: those whose results it reads
  std::vector<std::atomic<bool>> done_;           ///< by map
  std::vector<std::once_flag> allocated_;
  std::atomic<bool> failed_{false};
};

/// Drops the maps that repeat an earlier one, as when each step of a recurrence packs the same
/// weights. Returns, by buffer, the one that holds its contents.
std::vector<int> share_equal_results(std::vector<ir::Kernel>& maps, const ir::Buffers& buffers) {
  std::vector<int> holders(buffers.size()), writers(buffers.size());
  std::iota(holders.begin(), holders.end(), 0);
  for (const ir::Kernel& map : maps) {
    for (const int buffer : map.writes()) ++writers[buffer];
  }
  const auto read_holder = [&](const ir::Expr& expr) {
    if (expr->op != ir::Op::load || holders[expr->id] == expr->id) return expr;
    return ir::load(holders[expr->id], expr->dtype, {expr->args.begin() + 1, expr->args.end()},
                    expr->args[0]);
  };
  std::unordered_map<Digest, std::vector<int>, DigestHash> results;
  for (ir::Kernel& map : std::exchange(maps, {})) {
    if (std::ranges::any_of(map.reads(), [&](int buffer) { return holders[buffer] != buffer; }))
      map = map.transformed([&](const ir::Expr& root) { return ir::rewrite(root, read_holder); });
    Digest key = ir::localize(map, buffers).digest;
    for (const int buffer : map.reads()) key.add(buffer);
    const std::vector<int> written = map.writes();
    const bool is_whole =
        std::ranges::all_of(written, [&](int buffer) { return writers[buffer] == 1; });
    const std::vector<int>& first =
        is_whole ? results.emplace(key, written).first->second : written;
    for (int i = 0; i < count(written); ++i) holders[written[i]] = first[i];
    if (first == written) maps.push_back(std::move(map));
  }
  return holders;
}

/// The same map with its axes numbered in order, as it then is in any program.
ir::Kernel with_plain_axes(const ir::Kernel& map) {
  const ir::Exprs axes = ir::axes_of(ir::extents_of(map.outer));
  const ir::Bindings renumbered = ir::bind(map.outer, axes);
  ir::Kernel canonical =
      map.transformed([&](const ir::Expr& expr) { return ir::substitute(expr, renumbered); });
  canonical.outer = axes;
  return canonical;
}

/// The same map on buffers of one dimension, since their shapes make no difference to their bytes.
ir::LocalKernel on_flat_buffers(const ir::Kernel& map, const ir::Buffers& buffers) {
  const ir::LocalKernel shaped = ir::localize(with_plain_axes(map), buffers);
  ir::Buffers flat = shaped.buffers;
  for (ir::Buffer& buffer : flat) {
    buffer.shape = {buffer.typical_bytes() / static_cast<int64_t>(size_of(buffer.dtype))};
    buffer.strides = {1};
  }
  ir::LocalKernel local =
      ir::localize(schedule::flatten_accesses(shaped.kernel, shaped.buffers), flat);
  for (int& buffer : local.global) buffer = shaped.global[buffer];
  return local;
}

bool is_plain_copy(const ir::LocalKernel& flat) {
  const ir::Store& store = flat.kernel.stores.at(0);
  const ir::Buffer &from = flat.buffers.front(), &to = flat.buffers.back();
  return flat.kernel.stores.size() == 1 && flat.buffers.size() == 2 && from.dtype == to.dtype &&
         from.shape == to.shape && ir::product(ir::extents_of(flat.kernel.outer)) == to.shape[0] &&
         store.valid.is_true() && store.combine == ir::Op::constant &&
         store.value == ir::load(0, store.value->dtype, store.indices);
}

}  // namespace

void Weights::append(int buffer) {
  const int64_t size = round_up(buffers[buffer].typical_bytes(), weight_alignment);
  offsets[buffer] = bytes;
  if (size > 0) pieces.push_back({buffer, bytes, size});
  bytes += size;
}

Weights split_off_weights(ir::Program& program) {
  Weights weights{.offsets = std::vector<int64_t>(program.buffers.size(), -1),
                  .buffers = program.buffers};
  std::vector<ir::Kernel> rest;
  for (ir::Kernel& kernel : program.kernels) {
    (program.buffers[kernel.stores.at(0).buffer].constant ? weights.kernels : rest)
        .push_back(std::move(kernel));
  }
  program.kernels = std::move(rest);
  const std::vector<int> holders = share_equal_results(weights.kernels, program.buffers);
  for (const ir::Kernel& kernel : program.kernels) {
    for (const int buffer : kernel.reads()) {
      if (!program.buffers[buffer].constant) continue;
      if (weights.offsets[holders[buffer]] < 0) weights.append(holders[buffer]);
      weights.offsets[buffer] = weights.offsets[holders[buffer]];
    }
  }
  return weights;
}

std::vector<Digest> keys_of(const Weights& weights) {
  const ir::Buffers& buffers = weights.buffers;
  std::vector<bool> is_used(buffers.size());
  for (const Weights::Piece& piece : weights.pieces) is_used[piece.buffer] = true;
  for (const ir::Kernel& map : weights.kernels) {
    for (const int buffer : map.reads()) is_used[buffer] = true;
  }
  std::vector<int> sources;
  for (int b = 0; b < count(buffers); ++b) {
    if (is_used[b] && buffers[b].role == ir::Role::constant) sources.push_back(b);
  }
  std::vector<Digest> keys(buffers.size());
  parallel_for(count(sources),
               [&](int s) { keys[sources[s]] = buffers[sources[s]].data.digest(); });
  for (const ir::Kernel& map : weights.kernels) {
    const ir::LocalKernel local = on_flat_buffers(map, buffers);
    // A table that is looked up and multiplied by then needs one copy.
    if (is_plain_copy(local)) {
      keys[local.global[1]] = keys[local.global[0]];
      continue;
    }
    Digest key = local.digest;
    for (const int buffer : local.global) key.add(keys[buffer]);
    for (const int buffer : map.writes())
      keys[buffer].add(key).add(std::ranges::find(local.global, buffer) - local.global.begin());
  }
  std::vector<Digest> by_piece;
  for (const Weights::Piece& piece : weights.pieces)
    by_piece.push_back(Digest(keys[piece.buffer]).add(piece.bytes));
  return by_piece;
}

void pack(const Weights& weights, const std::vector<std::byte*>& destinations,
          const MapRunner& run_map) {
  const ir::Buffers& buffers = weights.buffers;
  std::vector<std::byte*> places(buffers.size());
  std::vector<bool> needed(buffers.size());
  for (int p = 0; p < count(destinations); ++p) {
    if (destinations[p] == nullptr) continue;
    const auto [b, offset, padded] = weights.pieces[p];
    const int64_t bytes = buffers[b].typical_bytes();
    std::memset(destinations[p] + bytes, 0, padded - bytes);
    places[b] = destinations[p];
    needed[b] = true;
    if (buffers[b].role != ir::Role::constant) continue;
    std::memcpy(places[b], buffers[b].data.data.get(), bytes);
    buffers[b].data.evict();
  }
  std::vector<const ir::Kernel*> maps;
  for (auto map = weights.kernels.rbegin(); map != weights.kernels.rend(); ++map) {
    if (std::ranges::none_of(map->writes(), [&](int buffer) { return needed[buffer]; })) continue;
    for (const int buffer : map->reads()) needed[buffer] = true;
    maps.push_back(&*map);
  }
  std::ranges::reverse(maps);
  // A map's source is resident while it runs, so the large ones go first, while little else is.
  std::stable_partition(maps.begin(), maps.end(), [&](const ir::Kernel* map) {
    constexpr int64_t large = int64_t{4} << 20;
    return std::ranges::all_of(map->reads(), [&](int buffer) {
      return buffers[buffer].role == ir::Role::constant && buffers[buffer].typical_bytes() >= large;
    });
  });
  Folding folding(maps, buffers, std::move(places));
  parallel_for(count(maps), [&](int k) { folding.run(k, run_map); });
}

}  // namespace frit::plan
