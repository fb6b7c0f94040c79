#include "backends/adreno/copier.hpp"

#include <algorithm>
#include <cstring>

#include "support/integer.hpp"

namespace frit::device::adreno {
namespace {

using std::uint64_t;

constexpr int64_t copied_word_bytes = 4;
constexpr int64_t piece_bytes = int64_t{1} << 20;
/// The command processor copies a word at a time, which beats waiting for the GPU only for so many.
constexpr int64_t most_queued_bytes = int64_t{64} << 10;

}  // namespace

uint64_t Copier::queue_copy(uint64_t to, uint64_t from, int64_t bytes) {
  return queue_->submit_packets([&](Packets& packets) { packets.copy(to, from, bytes); });
}

template <class Action>
void Copier::through_staging(uint64_t address, int64_t bytes, bool writes_back,
                             const Action& action) {
  const std::lock_guard lock(mutex_);
  if (!staging_)
    staging_ = retiring(queue_, std::make_shared<Buffer>(piece_bytes + copied_word_bytes));
  const auto skipped = static_cast<int64_t>(address % copied_word_bytes);
  for (int64_t done = 0; done < bytes; done += piece_bytes) {
    const int64_t length = std::min(bytes - done, piece_bytes);
    const uint64_t first = address - skipped + done;
    const int64_t whole = round_up(skipped + length, copied_word_bytes);
    queue_->wait(queue_copy(staging_->address(), first, whole));
    action(staging_->host(skipped), done, length);
    if (writes_back) queue_copy(first, staging_->address(), whole);
  }
}

void Copier::upload(uint64_t to, const std::byte* from, int64_t bytes) {
  if (bytes == 0) return;
  if (std::byte* view = Buffer::host_view(to, bytes)) {
    queue_->wait();
    std::memcpy(view, from, bytes);
    return;
  }
  through_staging(to, bytes, true, [&](std::byte* staged, int64_t done, int64_t length) {
    std::memcpy(staged, from + done, length);
  });
}

void Copier::download(std::byte* to, uint64_t from, int64_t bytes) {
  queue_->wait();
  if (bytes == 0) return;
  if (const std::byte* view = Buffer::host_view(from, bytes)) {
    std::memcpy(to, view, bytes);
    return;
  }
  through_staging(from, bytes, false, [&](const std::byte* staged, int64_t done, int64_t length) {
    std::memcpy(to + done, staged, length);
  });
}

void Copier::copy(uint64_t to, uint64_t from, int64_t bytes) {
  if (bytes == 0) return;
  if (bytes <= most_queued_bytes && (to | from | bytes) % copied_word_bytes == 0) {
    queue_copy(to, from, bytes);
    return;
  }
  std::vector<std::byte> piece(std::min(bytes, piece_bytes));
  for (int64_t done = 0; done < bytes; done += piece_bytes) {
    const int64_t length = std::min(bytes - done, piece_bytes);
    download(piece.data(), from + done, length);
    upload(to + done, piece.data(), length);
  }
}

}  // namespace frit::device::adreno
