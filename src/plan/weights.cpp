#include "plan/weights.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <numeric>
#include <utility>

#include "interpret/machine.hpp"
#include "support/memory.hpp"
#include "support/parallel.hpp"

namespace frit::plan {
namespace {

constexpr int64_t weight_alignment = 512;  // as in the arena

/// Runs the maps on several threads, each as soon as those that it reads from are done.
class Folding {
 public:
  Folding(const Weights& weights, const ir::Buffers& buffers, std::byte* block)
      : weights_(weights),
        buffers_(buffers),
        addresses_(buffers.size()),
        scratch_(buffers.size()),
        readers_(buffers.size()),
        ready_(buffers.size()) {
    for (int b = 0; b < count(buffers); ++b) {
      ready_[b] = buffers[b].role == ir::Role::constant;
      addresses_[b] = ready_[b]                ? buffers[b].data.writable()
                      : weights.offsets[b] < 0 ? nullptr
                                               : block + weights.offsets[b];
    }
    for (const ir::Kernel& kernel : weights.kernels) {
      for (const int buffer : kernel.reads()) ++readers_[buffer];
    }
  }

  void run(const ir::Kernel& kernel) {
    const std::vector<int> reads = kernel.reads();
    for (const int buffer : reads) ready_[buffer].wait(false);
    try {
      for (const int buffer : kernel.writes()) {
        if (weights_.offsets[buffer] >= 0 || failed_) continue;
        scratch_[buffer] = allocate_host(buffers_[buffer].max_bytes());
        addresses_[buffer] = scratch_[buffer].get();
      }
      if (!failed_) interpret::run_map(kernel, buffers_, addresses_);
    } catch (...) {
      failed_ = true;
      announce(kernel);
      throw;
    }
    announce(kernel);
    for (const int buffer : reads) {
      if (--readers_[buffer] > 0) continue;
      scratch_[buffer].reset();
      buffers_[buffer].data.evict();
    }
  }

 private:
  void announce(const ir::Kernel& kernel) {
    for (const int buffer : kernel.writes()) {
      ready_[buffer] = true;
      ready_[buffer].notify_all();
    }
  }

  const Weights& weights_;
  const ir::Buffers& buffers_;
  std::vector<std::byte*> addresses_;
  std::vector<std::shared_ptr<std::byte>> scratch_;
  std::vector<std::atomic<int>> readers_;
  std::vector<std::atomic<bool>> ready_;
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

}  // namespace

Weights split_off_weights(ir::Program& program) {
  Weights weights{0, std::vector<int64_t>(program.buffers.size(), -1), {}};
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
      int64_t& offset = weights.offsets[holders[buffer]];
      if (offset < 0) {
        offset = weights.bytes;
        weights.bytes += round_up(program.buffers[buffer].max_bytes(), weight_alignment);
      }
      weights.offsets[buffer] = offset;
    }
  }
  return weights;
}

ir::Array compute_weights(const Weights& weights, const ir::Buffers& buffers) {
  ir::Array block = ir::Array::allocate(u8, {weights.bytes});
  for (int b = 0; b < count(buffers); ++b) {
    if (weights.offsets[b] < 0) continue;
    std::byte* place = block.writable() + weights.offsets[b];
    const int64_t bytes = buffers[b].max_bytes();
    std::memset(place + bytes, 0, round_up(bytes, weight_alignment) - bytes);
    if (buffers[b].role != ir::Role::constant) continue;
    std::memcpy(place, buffers[b].data.data.get(), bytes);
    buffers[b].data.evict();
  }
  Folding folding(weights, buffers, block.writable());
  parallel_for(count(weights.kernels), [&](int k) { folding.run(weights.kernels[k]); });
  return block;
}

}  // namespace frit::plan
