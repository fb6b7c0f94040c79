#include "backends/amd/copier.hpp"

#include <algorithm>
#include <cstring>

#include "support/integer.hpp"

namespace frit::device::amd {
namespace {

constexpr int64_t stage_bytes = int64_t{2} << 20;  // also the most that one submission copies
constexpr int64_t copied_line_bytes = 128;

}  // namespace

Copier::Copier(std::shared_ptr<Queue> queue) : queue_(std::move(queue)) {
  for (Stage& stage : stages_)
    stage.buffer = std::make_shared<Buffer>(queue_->card(), stage_bytes, Place::host);
}

Copier::~Copier() {
  for (Stage& stage : stages_) queue_->retire(std::move(stage.buffer));
}

std::uint64_t Copier::copy(const std::byte* to, const std::byte* from, int64_t bytes) {
  std::uint64_t last = 0;
  for (int64_t done = 0; done < bytes; done += stage_bytes) {
    last = queue_->submit([&](Packets& packets) {
      packets.copy(address_of(to + done), address_of(from + done),
                   std::min(stage_bytes, bytes - done));
    });
  }
  return last;
}

void Copier::upload(std::byte* to, const std::byte* from, int64_t bytes) {
  const std::lock_guard lock(mutex_);
  for (int64_t done = 0; done < bytes; done += stage_bytes) {
    const int64_t part = std::min(stage_bytes, bytes - done);
    if (stages_[current_].used + part > stage_bytes) {
      queue_->wait(stages_[1 - current_].last_use);
      current_ = 1 - current_;
      stages_[current_].used = 0;
    }
    Stage& stage = stages_[current_];
    std::byte* place = stage.buffer->get() + stage.used;
    std::memcpy(place, from + done, part);
    stage.used += round_up(part, copied_line_bytes);
    stage.last_use = copy(to + done, place, part);
  }
}

void Copier::download(std::byte* to, const std::byte* from, int64_t bytes) {
  if (bytes == 0) return queue_->wait();
  const std::lock_guard lock(mutex_);
  const auto stage_at = [&](int64_t done) -> Stage& { return stages_[done / stage_bytes % 2]; };
  // The queue runs earlier uploads first, so this may overwrite what they staged.
  const auto fetch = [&](int64_t done) {
    Stage& stage = stage_at(done);
    stage.used = stage_bytes;
    stage.last_use = copy(stage.buffer->get(), from + done, std::min(stage_bytes, bytes - done));
  };
  fetch(0);
  for (int64_t done = 0; done < bytes; done += stage_bytes) {
    if (done + stage_bytes < bytes) fetch(done + stage_bytes);
    queue_->wait(stage_at(done).last_use);
    std::memcpy(to + done, stage_at(done).buffer->get(), std::min(stage_bytes, bytes - done));
  }
  for (Stage& stage : stages_) stage.used = 0;
}

}  // namespace frit::device::amd
