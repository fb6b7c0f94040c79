#include "backends/adreno/recording.hpp"

#include <algorithm>

#include "backends/adreno/timestamp.hpp"
#include "support/error.hpp"
#include "support/integer.hpp"

namespace frit::device::adreno {
namespace {

using std::uint32_t;
using std::uint64_t;
using Slots = std::span<const int64_t>;

/// The GPU reads packets and descriptors until a submission ends, so the host patches another copy.
constexpr int copies = 4;
constexpr int64_t word_bytes = sizeof(uint32_t);

class Replay final : public Recording {
 public:
  Replay(std::shared_ptr<Queue> queue, std::vector<Dispatch> dispatches,
         std::vector<std::shared_ptr<Module>> modules, Memory private_memory)
      : queue_(std::move(queue)),
        modules_(std::move(modules)),
        private_memory_(std::move(private_memory)),
        dispatches_(std::move(dispatches)) {
    const std::vector<int64_t> zeros(count_slots());
    const Packets packets = lay_out(zeros);
    const int64_t packet_bytes =
        round_up(count(packets.words()) * word_bytes, ir3_bundle::image_alignment);
    const int64_t stride = packet_bytes + descriptor_bytes_;
    memory_ = retiring(queue_, std::make_shared<Buffer>(copies * stride));
    int64_t offset = 0;
    for (Copy& copy : copies_) {
      copy = {static_cast<std::size_t>(offset / word_bytes), offset + packet_bytes, zeros};
      std::ranges::copy(packets.words(), memory_->host<uint32_t>(offset));
      copy.lists = lists_from(copy.first_word);
      offset += stride;
    }
  }

  void submit(Slots slots) override {
    Copy& copy = bind(slots);
    copy.last_use = queue_->submit(copy.lists);
  }

  /// Each launch is a submission of its own, between two readings of the clock.
  std::vector<double> profile(Slots slots) override {
    Copy& copy = bind(slots);
    constexpr std::size_t room = 8, clock_word = 6;  // of a reading: its packets, then its result
    const auto readings =
        retiring(queue_, std::make_shared<Buffer>(2 * entries_.size() * room * word_bytes));
    const auto reading = [&](std::size_t number) {
      patch_.clear();
      patch_.timestamp(readings->address() + (number * room + clock_word) * word_bytes);
      FRIT_ASSERT(patch_.size() <= clock_word);
      std::ranges::copy(patch_.words(), readings->host<uint32_t>() + number * room);
      return CommandList{readings.get(), number * room, number * room + patch_.size()};
    };
    for (std::size_t i = 0; i < entries_.size(); ++i) {
      const CommandList launch{memory_.get(), copy.first_word + entries_[i].begin,
                               copy.first_word + entries_[i].end};
      copy.last_use = queue_->submit(std::array{reading(2 * i), launch, reading(2 * i + 1)});
    }
    queue_->wait();
    const auto clock = [&](std::size_t number) {
      return readings->host<uint64_t>()[(number * room + clock_word) / 2];
    };
    std::vector<double> seconds;
    for (std::size_t i = 0; i < entries_.size(); ++i)
      seconds.push_back(seconds_between(clock(2 * i), clock(2 * i + 1)));
    return seconds;
  }

 private:
  /// Where a dispatch lies in a copy.
  struct Entry {
    std::size_t begin, end;  ///< words of its packets
    int64_t descriptors;
  };
  struct Copy {
    std::size_t first_word = 0;
    int64_t descriptors = 0;
    std::vector<int64_t> slots;
    std::vector<CommandList> lists;
    bool is_bound = false;
    uint64_t last_use = 0;
  };

  [[nodiscard]] int count_slots() const {
    int slots = 0;
    for (const Dispatch& dispatch : dispatches_) {
      slots = std::max(slots, dispatch.launch().grid[0].slot + 1);
      for (const Word& word : dispatch.launch().arguments) slots = std::max(slots, word.slot + 1);
    }
    return slots;
  }

  /// Dispatches overlap unless one depends on another, or both may use the private memory.
  Packets lay_out(Slots slots) {
    Packets packets;
    int first_running = 0;
    bool private_is_busy = false;
    for (const Dispatch& dispatch : dispatches_) {
      const bool spills = dispatch.private_bytes() > 0;
      if ((spills && private_is_busy) ||
          std::ranges::any_of(dispatch.launch().after,
                              [&](int earlier) { return earlier >= first_running; })) {
        packets.barrier(queue_->scratch());
        first_running = count(entries_);
        private_is_busy = false;
      }
      private_is_busy = private_is_busy || spills;
      const std::size_t begin = packets.size();
      dispatch.write_packets(packets, 0, 0, slots);
      entries_.push_back({begin, packets.size(), descriptor_bytes_});
      descriptor_bytes_ += dispatch.descriptor_bytes();
    }
    return packets;
  }

  /// One list can hold only so many words, which is some 10,000 launches.
  [[nodiscard]] std::vector<CommandList> lists_from(std::size_t first_word) const {
    std::vector<CommandList> lists{{memory_.get(), first_word, first_word}};
    for (const Entry& entry : entries_) {
      if (first_word + entry.end - lists.back().begin > a6xx::most_list_words)
        lists.push_back({memory_.get(), lists.back().end});
      lists.back().end = first_word + entry.end;
    }
    return lists;
  }

  /// A copy with these slots. If none has them, the oldest is patched once the GPU is done with it.
  Copy& bind(Slots slots) {
    slots = slots.first(copies_[0].slots.size());
    for (Copy& copy : copies_) {
      if (copy.is_bound && std::ranges::equal(copy.slots, slots)) return copy;
    }
    Copy& copy = *std::ranges::min_element(copies_, {}, &Copy::last_use);
    if (!queue_->has_ended(copy.last_use)) queue_->wait(copy.last_use);
    const bool was_bound = std::exchange(copy.is_bound, false);
    for (std::size_t i = 0; i < dispatches_.size(); ++i) {
      if (was_bound && !dispatches_[i].differs(copy.slots, slots)) continue;
      const Entry& entry = entries_[i];
      const int64_t descriptors = copy.descriptors + entry.descriptors;
      dispatches_[i].write_descriptors(memory_->host<uint32_t>(descriptors), slots);
      patch_.clear();
      dispatches_[i].write_packets(patch_, memory_->address() + descriptors,
                                   address_of(private_memory_.get()), slots);
      FRIT_ASSERT(patch_.size() == entry.end - entry.begin);
      std::ranges::copy(patch_.words(), memory_->host<uint32_t>() + copy.first_word + entry.begin);
    }
    std::ranges::copy(slots, copy.slots.begin());
    copy.is_bound = true;
    return copy;
  }

  std::shared_ptr<Queue> queue_;
  std::vector<std::shared_ptr<Module>> modules_;
  Memory private_memory_;
  std::vector<Dispatch> dispatches_;
  std::vector<Entry> entries_;
  int64_t descriptor_bytes_ = 0;
  std::shared_ptr<Buffer> memory_;
  std::array<Copy, copies> copies_;
  Packets patch_;
};

}  // namespace

std::unique_ptr<Recording> make_recording(std::shared_ptr<Queue> queue,
                                          std::vector<Dispatch> dispatches,
                                          std::vector<std::shared_ptr<Module>> modules,
                                          Memory private_memory) {
  return std::make_unique<Replay>(std::move(queue), std::move(dispatches), std::move(modules),
                                  std::move(private_memory));
}

}  // namespace frit::device::adreno
