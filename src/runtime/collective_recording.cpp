#include "runtime/collective_recording.hpp"

#include <algorithm>
#include <chrono>

#include "runtime/channel.hpp"
#include "support/scope.hpp"

namespace frit::runtime {
namespace {

bool is_transfer(const device::Launch& launch) { return launch.module == plan::collective_module; }

class CollectiveRecording final : public device::Recording {
 public:
  CollectiveRecording(device::Device& device,
                      const std::vector<std::shared_ptr<device::Module>>& modules,
                      const std::vector<device::Launch>& launches)
      : device_(device) {
    int awaited = 0;
    for (auto next = launches.begin(); next != launches.end();) {
      Step& step = steps_.emplace_back();
      if (is_transfer(*next)) {
        if (next->function == "start") {
          step.channel = channels_.emplace_back(std::make_unique<Channel>(device)).get();
          step.words = next->arguments;
          step.has_company = next + 1 != launches.end() && !is_transfer(next[1]);
        } else if (next->function == "await") {
          step.channel = channels_.at(awaited++).get();
        }
        ++next;
        continue;
      }
      const auto first = static_cast<int>(next - launches.begin());
      std::vector<device::Launch> run(next, std::find_if(next, launches.end(), is_transfer));
      next += count(run);
      for (device::Launch& launch : run) {
        std::erase_if(launch.after, [&](int earlier) { return earlier < first; });
        for (int& earlier : launch.after) earlier -= first;
      }
      step.kernels = device.record(modules, std::move(run));
    }
  }

  void submit(std::span<const int64_t> slots) override {
    const AtExit ending([&] { abandon(); });
    for (const Step& step : steps_) take(step, slots);
  }

  /// A start and an await each have the time that the host spends in them.
  std::vector<double> profile(std::span<const int64_t> slots) override {
    using Clock = std::chrono::steady_clock;
    const AtExit ending([&] { abandon(); });
    std::vector<double> seconds;
    for (const Step& step : steps_) {
      if (step.kernels) {
        std::ranges::copy(step.kernels->profile(slots), std::back_inserter(seconds));
        continue;
      }
      const Clock::time_point start = Clock::now();
      take(step, slots);
      device_.wait();
      seconds.push_back(std::chrono::duration<double>(Clock::now() - start).count());
    }
    return seconds;
  }

 private:
  /// Runs kernels, or starts a transfer if it has its words, or else awaits one.
  struct Step {
    std::unique_ptr<device::Recording> kernels;
    Channel* channel = nullptr;
    std::vector<device::Word> words;
    bool has_company = false;
  };

  void take(const Step& step, std::span<const int64_t> slots) {
    if (step.kernels) return step.kernels->submit(slots);
    if (step.channel == nullptr) return;
    if (step.words.empty()) return step.channel->finish();
    words_.clear();
    for (const device::Word& word : step.words) words_.push_back(word.resolve(slots));
    step.channel->start(words_, step.has_company);
  }

  /// After a failure, no transfer may go on in memory that the call has given back.
  void abandon() {
    for (const std::unique_ptr<Channel>& channel : channels_) channel->abandon();
  }

  device::Device& device_;
  std::vector<std::unique_ptr<Channel>> channels_;
  std::vector<Step> steps_;
  std::vector<int64_t> words_;
};

}  // namespace

std::unique_ptr<device::Recording> record_launches(
    device::Device& device, const std::vector<std::shared_ptr<device::Module>>& modules,
    const std::vector<device::Launch>& launches) {
  if (std::ranges::none_of(launches, is_transfer)) return device.record(modules, launches);
  return std::make_unique<CollectiveRecording>(device, modules, launches);
}

plan::Plan without_collectives(plan::Plan plan) {
  for (plan::Plan& list : plan::lists_of(plan)) {
    for (device::Launch& launch : list.launches) {
      if (is_transfer(launch)) launch.function.clear();
    }
  }
  return plan;
}

}  // namespace frit::runtime
