#include <algorithm>
#include <chrono>

#include "api/model.hpp"
#include "diagnostics/diagnostics.hpp"

namespace frit::diagnostics {
namespace {

/// On a GPU, a sample is a batch of calls this long, so that the one wait at its end is negligible.
constexpr double batch_seconds = 4e-3;
constexpr int largest_batch = 1000;
constexpr double warm_up_share = 0.15;
constexpr int least_samples = 3;
constexpr int most_profiles = 9;

double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

std::vector<std::byte*> addresses_of(const runtime::RunRecord& step) {
  std::vector<std::byte*> addresses;
  for (const runtime::Share& argument : step.arguments)
    addresses.push_back(argument ? argument->memory.get() : nullptr);
  return addresses;
}

/// Each kernel's median time over several runs.
std::vector<Kernel> profile(const std::vector<runtime::RunRecord>& steps, int runs) {
  std::vector<Kernel> kernels;
  int position = -1;
  for (const runtime::RunRecord& step : steps) {
    std::vector<plan::Profile> all(runs);
    for (auto& one : all) one = step.executable->profile(addresses_of(step), step.symbols);
    std::vector<int> numbers;  // in the report, which leaves out the sides of branches not taken
    for (const plan::KernelInfo& info : step.executable->kernels()) {
      const std::size_t index = numbers.size();
      std::ranges::sort(all, {}, [&](const auto& one) { return one.at(index).seconds; });
      const plan::KernelRun& run = all[runs / 2][index];
      numbers.push_back(count(kernels));
      ++position;
      if (run.launches == 0) continue;
      kernels.push_back({info.name, info.origins, static_cast<int64_t>(run.flops),
                         static_cast<int64_t>(run.bytes), info.producers, run.seconds, position});
      for (int& producer : kernels.back().producers) producer = numbers.at(producer);
    }
  }
  return kernels;
}

}  // namespace

Timing time_model(const Model& model, const NamedTensors& inputs, int runs, double seconds) {
  device::Device& device = *api::Access::backend(model.options().device);
  Timing timing;
  runtime::CallLog log{.needs_weights = false};
  const double started = now();
  api::call(model, inputs, &log);
  device.wait();
  timing.first_call_seconds = now() - started;
  for (const runtime::RunRecord& step : log.runs) {
    for (const runtime::Share& argument : step.arguments) {
      if (argument) argument->doubt.settle();
    }
  }

  // A program of one segment replays into the same outputs. Between several, the host must decide.
  const runtime::RunRecord* only = log.runs.size() == 1 ? log.runs.data() : nullptr;
  const std::vector addresses = only != nullptr ? addresses_of(*only) : std::vector<std::byte*>();
  const auto sample = [&] {
    const double start = now();
    for (int call = 0; call < timing.calls_per_sample; ++call) {
      if (only != nullptr) {
        only->executable->run(addresses, only->symbols);
      } else {
        model(inputs);
      }
    }
    device.wait();
    return (now() - start) / timing.calls_per_sample;
  };

  const double warm = now() + seconds * warm_up_share;
  double estimate = 0;
  do {
    estimate = sample();
    if (device.is_host()) continue;
    timing.calls_per_sample =
        static_cast<int>(std::clamp<double>(batch_seconds / estimate, 1, largest_batch));
  } while (now() < warm);

  const double end = now() + seconds;
  while (count(timing.samples) < (runs > 0 ? runs : least_samples) || (runs == 0 && now() < end)) {
    timing.samples.push_back(sample());
  }
  std::ranges::sort(timing.samples);
  const int most = device.profile_is_median() ? 1 : most_profiles;
  timing.kernels =
      profile(log.runs, static_cast<int>(std::clamp<double>(seconds / 2 / estimate, 1, most)));
  return timing;
}

}  // namespace frit::diagnostics
