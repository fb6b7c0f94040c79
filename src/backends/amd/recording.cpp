#include "backends/amd/recording.hpp"

#include <algorithm>
#include <utility>

#include "backends/amd/timestamp.hpp"
#include "support/error.hpp"
#include "support/integer.hpp"

namespace frit::device::amd {
namespace {

using std::uint32_t;
using std::uint64_t;

/// The GPU reads packets and arguments until a submission ends, so the host patches another copy.
constexpr int copies = 4;
constexpr int64_t line_bytes = 128;

class IndirectBuffer final : public Recording {
 public:
  IndirectBuffer(std::shared_ptr<Queue> queue, std::vector<Dispatch> dispatches,
                 const Scratch& scratch, std::size_t slots,
                 std::vector<std::shared_ptr<const void>> kept)
      : queue_(std::move(queue)),
        kept_(std::move(kept)),
        dispatches_(std::move(dispatches)),
        list_(dispatches_, scratch, std::bind_front(&Queue::mark, queue_.get()), 0,
              std::vector<int64_t>(slots)) {
    const int64_t packet_bytes =
        round_up(static_cast<int64_t>(list_.packets.words().size_bytes()), line_bytes);
    // The spare line is for scalar loads, which may read past the last argument.
    const int64_t stride = packet_bytes + round_up(list_.argument_bytes, line_bytes) + line_bytes;
    memory_ = std::make_shared<Buffer>(queue_->card(), copies * stride, Place::host);
    std::byte* place = memory_->get();
    for (Copy& copy : copies_) {
      copy = {reinterpret_cast<uint32_t*>(place), place + packet_bytes,
              std::vector<int64_t>(slots)};
      std::ranges::copy(list_.packets.words(), copy.words);
      place += stride;
    }
    // A packet can call only so many words, which is some 30,000 launches.
    for (const CommandList::Entry& entry : list_.entries) {
      if (entry.end - cuts_.back() > pm4::most_indirect_words / 2) cuts_.push_back(entry.begin);
    }
    cuts_.push_back(list_.packets.size());
  }
  ~IndirectBuffer() override { queue_->retire(std::move(memory_)); }
  IndirectBuffer(const IndirectBuffer&) = delete;
  IndirectBuffer& operator=(const IndirectBuffer&) = delete;

  void submit(std::span<const int64_t> slots) override {
    Copy& copy = bind(slots);
    const auto body = [&](Packets& packets) {
      for (std::size_t i = 1; i < cuts_.size(); ++i)
        packets.call(address_of(copy.words + cuts_[i - 1]), cuts_[i] - cuts_[i - 1]);
    };
    copy.last_use = queue_->submit(body, {copy.words, list_.packets.size()});
  }

  std::vector<double> profile(std::span<const int64_t> slots) override {
    Copy& copy = bind(slots);
    if (!clocks_) {
      clocks_ = std::make_shared<Buffer>(
          queue_->card(), (2 * dispatches_.size() + 1) * sizeof(uint64_t), Place::host);
    }
    const uint64_t* clocks = clocks_->as<uint64_t>();
    for (std::size_t i = 0; i < dispatches_.size(); ++i) {
      const CommandList::Entry& entry = list_.entries[i];
      copy.last_use = queue_->submit([&](Packets& packets) {
        queue_->mark(packets, "the kernel " + dispatches_[i].launch.function);
        packets.call(address_of(copy.words), list_.setup_words);
        packets.timestamp(address_of(clocks + 2 * i));
        packets.call(address_of(copy.words + entry.begin), entry.end - entry.begin);
        packets.timestamp(address_of(clocks + 2 * i + 1));
        packets.drain();
      });
    }
    queue_->wait();
    std::vector<double> seconds;
    for (std::size_t i = 0; i < dispatches_.size(); ++i)
      seconds.push_back(seconds_between(clocks[2 * i], clocks[2 * i + 1]));
    return seconds;
  }

 private:
  struct Copy {
    uint32_t* words = nullptr;
    std::byte* arguments = nullptr;
    std::vector<int64_t> slots;
    bool is_bound = false;
    uint64_t last_use = 0;
  };

  /// A copy with these slots. If none has them, the oldest is patched once the GPU is done with it.
  Copy& bind(std::span<const int64_t> slots) {
    slots = slots.first(copies_[0].slots.size());
    for (Copy& copy : copies_) {
      if (copy.is_bound && std::ranges::equal(copy.slots, slots)) return copy;
    }
    Copy& copy = *std::ranges::min_element(copies_, {}, &Copy::last_use);
    if (!queue_->has_completed(copy.last_use)) queue_->wait(copy.last_use);
    const bool was_bound = std::exchange(copy.is_bound, false);
    for (std::size_t i = 0; i < dispatches_.size(); ++i) {
      if (was_bound && !dispatches_[i].differs(copy.slots, slots)) continue;
      const CommandList::Entry& entry = list_.entries[i];
      std::byte* arguments = copy.arguments + entry.argument_offset;
      dispatches_[i].write_arguments(arguments, slots);
      patch_.clear();
      dispatches_[i].write_packets(patch_, address_of(arguments), slots);
      FRIT_ASSERT(patch_.size() == entry.end - entry.begin);
      std::ranges::copy(patch_.words(), copy.words + entry.begin);
    }
    std::ranges::copy(slots, copy.slots.begin());
    copy.is_bound = true;
    return copy;
  }

  std::shared_ptr<Queue> queue_;
  std::vector<std::shared_ptr<const void>> kept_;
  std::vector<Dispatch> dispatches_;
  CommandList list_;
  std::vector<std::size_t> cuts_{0};
  std::shared_ptr<Buffer> memory_, clocks_;
  std::array<Copy, copies> copies_;
  Packets patch_;
};

}  // namespace

std::unique_ptr<Recording> make_recording(std::shared_ptr<Queue> queue,
                                          std::vector<Dispatch> dispatches, const Scratch& scratch,
                                          std::size_t slots,
                                          std::vector<std::shared_ptr<const void>> kept) {
  return std::make_unique<IndirectBuffer>(std::move(queue), std::move(dispatches), scratch, slots,
                                          std::move(kept));
}

}  // namespace frit::device::amd
