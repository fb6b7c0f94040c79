#include "backends/amd/copier.hpp"

#include <algorithm>
#include <cstring>

#include "support/integer.hpp"

namespace frit::device::amd {
namespace {

constexpr int64_t staging_bytes = int64_t{2} << 20;  // also the most that one submission copies
constexpr int64_t copied_line_bytes = 128;

}  // namespace

Copier::Copier(std::shared_ptr<Queue> queue) : queue_(std::move(queue)) {
  for (StagingBuffer& staging : staging_)
    staging.buffer = std::make_shared<Buffer>(queue_->card(), staging_bytes, Place::host);
}

Copier::~Copier() {
  for (StagingBuffer& staging : staging_) queue_->retire(std::move(staging.buffer));
}

std::uint64_t Copier::copy(const std::byte* to, const std::byte* from, int64_t bytes) {
  std::uint64_t last = 0;
  for (int64_t done = 0; done < bytes; done += staging_bytes) {
    last = queue_->submit([&](Packets& packets) {
      packets.copy(address_of(to + done), address_of(from + done),
                   std::min(staging_bytes, bytes - done));
    });
  }
  return last;
}

void Copier::upload(std::byte* to, const std::byte* from, int64_t bytes) {
  const std::lock_guard lock(mutex_);
  for (int64_t done = 0; done < bytes; done += staging_bytes) {
    const int64_t part = std::min(staging_bytes, bytes - done);
    if (staging_[current_].used + part > staging_bytes) {
      queue_->wait(staging_[1 - current_].last_use);
      current_ = 1 - current_;
      staging_[current_].used = 0;
    }
    StagingBuffer& staging = staging_[current_];
    std::byte* place = staging.buffer->get() + staging.used;
    std::memcpy(place, from + done, part);
    staging.used += round_up(part, copied_line_bytes);
    staging.last_use = copy(to + done, place, part);
  }
}

void Copier::download(std::byte* to, const std::byte* from, int64_t bytes) {
  if (bytes == 0) return queue_->wait();
  const std::lock_guard lock(mutex_);
  const auto staging_at = [&](int64_t done) -> StagingBuffer& {
    return staging_[done / staging_bytes % 2];
  };
  // The queue runs earlier uploads first, so this may overwrite what they staged.
  const auto fetch = [&](int64_t done) {
    StagingBuffer& staging = staging_at(done);
    staging.used = staging_bytes;
    staging.last_use =
        copy(staging.buffer->get(), from + done, std::min(staging_bytes, bytes - done));
  };
  fetch(0);
  for (int64_t done = 0; done < bytes; done += staging_bytes) {
    if (done + staging_bytes < bytes) fetch(done + staging_bytes);
    queue_->wait(staging_at(done).last_use);
    std::memcpy(to + done, staging_at(done).buffer->get(), std::min(staging_bytes, bytes - done));
  }
  for (StagingBuffer& staging : staging_) staging.used = 0;
}

}  // namespace frit::device::amd
