#include "backends/vulkan/recording.hpp"

#include <algorithm>
#include <cstring>
#include <limits>

#include "backends/vulkan/pipelines.hpp"
#include "backends/vulkan/spirv_bundle.hpp"
#include "support/error.hpp"

namespace frit::device::vulkan {
namespace {

constexpr int64_t word_bytes = sizeof(int64_t);
/// While the device runs one submission, the next is queued and the host writes a third.
constexpr int frames_in_flight = 3;
constexpr int dispatch_words = 2;  // hold a VkDispatchIndirectCommand

struct Call {
  const Pipeline* pipeline;
  std::vector<Word> words;  ///< the arguments, then the grid
  int64_t start;            ///< of its part of the table, in words
  bool is_indirect;
  bool waits;  ///< for a launch since the last one that waited
  Work work;

  [[nodiscard]] int64_t dispatch() const { return start + spirv_bundle::zero_words + count(words); }
};

VkDispatchIndirectCommand dispatch_for(const Call& call, std::span<const int64_t> slots) {
  int64_t blocks = 1;
  for (auto size = call.words.end() - 3; size != call.words.end(); ++size)
    blocks *= size->resolve(slots);
  if (blocks > std::numeric_limits<int>::max()) refuse("a kernel cannot have {} blocks", blocks);
  const int64_t rows = std::max<int64_t>(ceil_div(blocks, spirv_bundle::widest_dispatch), 1);
  return {static_cast<std::uint32_t>(ceil_div(blocks, rows)), static_cast<std::uint32_t>(rows), 1};
}

/// Where each submission ends. The kernel resets a GPU whose job runs for some seconds (two, with
/// amdgpu), so each gets about a tenth of a second on a slow GPU of its kind, or one launch.
void cut_by_work(const std::vector<Call>& calls, std::span<const int64_t> slots,
                 const Processor& processor, std::vector<int>& ends) {
  const double most = processor.is_discrete() ? 2e11 : 2e10;
  ends.clear();
  double total = 0;
  for (int i = 0; i < count(calls); ++i) {
    double work = calls[i].work.each;
    for (const Word& extent : calls[i].work.extents)
      work *= static_cast<double>(extent.resolve(slots));
    work += calls[i].work.fixed;
    if (i > 0 && total + work > most) {
      ends.push_back(i);
      total = 0;
    }
    total += work;
  }
  ends.push_back(count(calls));
}

struct Submissions {
  std::vector<int> ends;  ///< among the calls
  std::vector<Commands> commands;
};

/// What the device may still use when the recording is dropped.
struct Resources {
  std::vector<std::shared_ptr<Module>> modules;
  std::optional<Buffer> staging;  ///< a copy of the table for each frame
  /// For each frame: those that find the device's table as it should be, and those that fill it.
  std::array<std::array<Submissions, 2>, frames_in_flight> commands;
};

class CommandRecording final : public Recording {
 public:
  CommandRecording(Context& context, Heap& heap, std::vector<std::shared_ptr<Module>> modules,
                   const std::vector<Launch>& launches)
      : context_(context), heap_(heap) {
    int64_t size = 0;
    int first_unordered = 0;
    for (const Launch& launch : launches) {
      const auto& module = dynamic_cast<const Pipelines&>(*modules.at(launch.module));
      const bool waits =
          std::ranges::any_of(launch.after, [&](int k) { return k >= first_unordered; });
      if (waits) first_unordered = count(calls_);
      Call& call = calls_.emplace_back(
          Call{&module.named(launch.function), launch.arguments, size,
               std::ranges::any_of(launch.grid, [](const Word& word) { return word.slot >= 0; }),
               waits, launch.work});
      call.words.insert(call.words.end(), launch.grid.begin(), launch.grid.end());
      size = round_up(call.dispatch() + dispatch_words, spirv_bundle::zero_words);
      for (const std::vector<Word>* words : {&call.words, &call.work.extents}) {
        for (const Word& word : *words) bound_.resize(std::max(count(bound_), word.slot + 1));
      }
    }
    words_.resize(std::max<int64_t>(size, 1));
    table_ = heap.allocate(table_bytes());
    resources_->modules = std::move(modules);
    resources_->staging.emplace(context, table_bytes() * frames_in_flight, Buffer::Home::host);
  }

  ~CommandRecording() override { context_.retire(std::move(resources_)); }
  CommandRecording(const CommandRecording&) = delete;
  CommandRecording& operator=(const CommandRecording&) = delete;

  void submit(std::span<const int64_t> slots) override {
    update_table(slots);
    // The frame's last run has completed, so its commands may go.
    Submissions& ready = resources_->commands[frame_][is_sent_ ? 0 : 1];
    if (ready.ends != ends_) {
      Submissions fresh{ends_};
      for (int part = 0; part < count(ends_); ++part)
        fresh.commands.emplace_back(context_,
                                    [&](VkCommandBuffer buffer) { record(buffer, part, nullptr); });
      ready = std::move(fresh);
    }
    for (const Commands& commands : ready.commands)
      submissions_[frame_] = context_.submit(commands.get());
    is_sent_ = true;
  }

  std::vector<double> profile(std::span<const int64_t> slots) override {
    update_table(slots);
    const Timestamps times(context_, count(calls_) + 1);
    std::uint64_t last = 0;
    for (int part = 0; part < count(ends_); ++part)
      last = run_once(context_, [&](VkCommandBuffer buffer) { record(buffer, part, &times); });
    context_.wait(last);
    std::vector<double> seconds(calls_.size());
    for (int i = 0; i < count(calls_); ++i) seconds[i] = times.seconds_since(i + 1, times, i);
    return seconds;
  }

 private:
  [[nodiscard]] int64_t table_bytes() const { return count(words_) * word_bytes; }

  void bind(const Call& call, std::span<const int64_t> slots) {
    bool has_changed = false;
    for (int i = 0; i < count(call.words); ++i) {
      const Word& word = call.words[i];
      if (is_bound_ && (word.slot < 0 || bound_[word.slot] == slots[word.slot])) continue;
      const int64_t value = word.resolve(slots);
      words_[call.start + spirv_bundle::zero_words + i] =
          i < call.pipeline->addresses && value != 0
              ? static_cast<int64_t>(heap_.locate(value).device_address())
              : value;
      has_changed = true;
    }
    if (!has_changed) return;
    const VkDispatchIndirectCommand dispatch = dispatch_for(call, slots);
    std::memcpy(&words_[call.dispatch()], &dispatch, sizeof(dispatch));
  }

  /// Moves on to the next frame, and fills its copy of the table if the device needs one.
  void update_table(std::span<const int64_t> slots) {
    if (!is_bound_ || !std::equal(bound_.begin(), bound_.end(), slots.begin())) {
      is_sent_ = false;
      try {
        for (const Call& call : calls_) bind(call, slots);
      } catch (...) {
        is_bound_ = false;
        throw;
      }
      cut_by_work(calls_, slots, context_.processor, ends_);
      std::copy_n(slots.begin(), bound_.size(), bound_.begin());
      is_bound_ = true;
    }
    frame_ = (frame_ + 1) % frames_in_flight;
    context_.wait(submissions_[frame_]);
    if (is_sent_) return;
    std::memcpy(resources_->staging->mapped() + frame_ * table_bytes(), words_.data(),
                table_bytes());
  }

  void record(VkCommandBuffer commands, int part, const Timestamps* times) const {
    const DeviceFunctions& api = context_.api;
    const Place table = heap_.locate(table_.get());
    const auto bytes = static_cast<VkDeviceSize>(table_bytes());
    if (part == 0 && !is_sent_) {
      // Kernels would read the host's memory across the bus, each time.
      const VkBufferCopy region{frame_ * bytes, table.buffer_offset(), bytes};
      api.CmdCopyBuffer(commands, resources_->staging->get(), table.buffer(), 1, &region);
      record_barrier(context_, commands, true);
    }
    if (part == 0 && times != nullptr) times->record(commands, 0);
    for (int i = part == 0 ? 0 : ends_[part - 1]; i < ends_[part]; ++i) {
      const Call& call = calls_[i];
      if (call.waits || times != nullptr) record_barrier(context_, commands, false);
      const VkDeviceAddress own = table.device_address() + call.start * word_bytes;
      api.CmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, call.pipeline->handle.get());
      api.CmdPushConstants(commands, context_.layout(), VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof(own),
                           &own);
      if (call.is_indirect) {
        api.CmdDispatchIndirect(commands, table.buffer(),
                                table.buffer_offset() + call.dispatch() * word_bytes);
      } else if (const auto [x, y, z] = dispatch_for(call, {}); x > 0) {
        api.CmdDispatch(commands, x, y, z);
      }
      if (times != nullptr) times->record(commands, i + 1);
    }
  }

  Context& context_;
  Heap& heap_;
  std::vector<Call> calls_;
  std::vector<int64_t> words_;  ///< the table
  std::vector<int64_t> bound_;  ///< the slots that it was filled from
  std::vector<int> ends_;       ///< of the submissions, for those slots
  bool is_bound_ = false;
  bool is_sent_ = false;  ///< whether a submission has copied the table, as it is, to the device
  Memory table_;
  std::shared_ptr<Resources> resources_ = std::make_shared<Resources>();
  std::array<std::uint64_t, frames_in_flight> submissions_{};
  int frame_ = 0;
};

}  // namespace

std::unique_ptr<Recording> make_recording(Context& context, Heap& heap,
                                          std::vector<std::shared_ptr<Module>> modules,
                                          const std::vector<Launch>& launches) {
  return std::make_unique<CommandRecording>(context, heap, std::move(modules), launches);
}

}  // namespace frit::device::vulkan
