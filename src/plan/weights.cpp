#include "plan/weights.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>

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

}  // namespace

Weights split_off_weights(ir::Program& program) {
  Weights weights{0, std::vector<int64_t>(program.buffers.size(), -1), {}};
  std::vector<ir::Kernel> rest;
  for (ir::Kernel& kernel : program.kernels) {
    (program.buffers[kernel.stores.at(0).buffer].constant ? weights.kernels : rest)
        .push_back(std::move(kernel));
  }
  program.kernels = std::move(rest);
  for (const ir::Kernel& kernel : program.kernels) {
    for (const int buffer : kernel.reads()) {
      if (!program.buffers[buffer].constant || weights.offsets[buffer] >= 0) continue;
      weights.offsets[buffer] = weights.bytes;
      weights.bytes += round_up(program.buffers[buffer].max_bytes(), weight_alignment);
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
