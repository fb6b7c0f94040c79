#include "compiler/tune.hpp"

#include <algorithm>
#include <chrono>
#include <cstring>

#include "compiler/trial.hpp"
#include "support/cache.hpp"

namespace frit {
namespace {

constexpr int variant_count = 12;
constexpr int timings = 7;
/// No further variant is started after this long.
constexpr std::chrono::seconds time_limit{120};
/// A variant must win by more than the noise of a timing.
constexpr double clear_gain = 0.98;

using Times = std::map<Digest, double>;

class Tuner {
 public:
  Tuner(const ir::Graph& graph, const std::shared_ptr<device::Device>& device,
        CompileRequest request, const PlanLoader& load)
      : graph_(graph),
        device_(device),
        request_(std::move(request)),
        load_(load),
        symbols_(trial::typical_symbols(graph, true)),
        inputs_(trial::typical_inputs(graph, symbols_)) {}

  Variants run() {
    const auto deadline = std::chrono::steady_clock::now() + time_limit;
    const std::shared_ptr<plan::Executable> usual = build(0, {});
    expected_ = results_of(*usual);
    Times best = times_of(*usual);
    Variants chosen;
    for (int variant = 1; variant < variant_count && std::chrono::steady_clock::now() < deadline;
         ++variant) {
      report(static_cast<double>(variant) / (variant_count + 1));
      const std::shared_ptr<plan::Executable> candidate = build(variant, {});
      if (!agrees(*candidate)) continue;
      for (const auto& [key, seconds] : times_of(*candidate)) {
        if (!best.contains(key) || seconds >= clear_gain * best[key]) continue;
        best[key] = seconds;
        chosen[key] = variant;
      }
    }
    if (!chosen.empty() && !confirm(*build(0, chosen), *usual)) chosen.clear();
    report(1);
    return chosen;
  }

 private:
  void report(double fraction) const {
    if (request_.options.progress) request_.options.progress(fraction);
  }

  std::shared_ptr<plan::Executable> build(int variant, const Variants& variants) {
    request_.variant = variant;
    request_.variants = variants;
    return load_(compile(graph_, device_->target(), request_));
  }

  [[nodiscard]] trial::Trial fresh_trial() const {
    return {graph_, request_.layouts, device_, symbols_, inputs_};
  }

  std::vector<ir::Array> results_of(plan::Executable& executable) const {
    trial::Trial memory = fresh_trial();
    memory.run(executable);
    return memory.outputs();
  }

  bool agrees(plan::Executable& executable) const {
    const double tolerance = trial::tolerance_for(graph_, request_.options.precision);
    const std::vector<ir::Array> results = results_of(executable);
    return std::equal(results.begin(), results.end(), expected_.begin(),
                      [&](const ir::Array& actual, const ir::Array& wanted) {
                        return trial::relative_error(actual, wanted) <= tolerance;
                      });
  }

  /// The least time of each fused kernel, with the launches that prepare its operands.
  Times times_of(plan::Executable& executable) const {
    trial::Trial memory = fresh_trial();
    Times least;
    const int profiles = device_->profile_is_median() ? 1 : timings;
    for (int timing = 0; timing < profiles; ++timing) {
      const std::vector<double> seconds = memory.profile(executable);
      Times sums;
      Digest key;
      for (int k = count(seconds) - 1; k >= 0; --k) {
        if (executable.kernels()[k].tuning_key != Digest())
          key = executable.kernels()[k].tuning_key;
        sums[key] += seconds[k];
      }
      for (const auto& [kernel, sum] : sums)
        least[kernel] = std::min(least.emplace(kernel, sum).first->second, sum);
    }
    return least;
  }

  /// Whether the winners are right and faster together too, timed in turns with the usual plan.
  bool confirm(plan::Executable& tuned, plan::Executable& usual) const {
    if (!agrees(tuned)) return false;
    trial::Trial memory = fresh_trial();
    const auto time = [&](plan::Executable& executable) {
      const auto start = std::chrono::steady_clock::now();
      for (int call = 0; call < (device_->is_host() ? 2 : timings); ++call) memory.run(executable);
      device_->wait();
      return std::chrono::steady_clock::now() - start;
    };
    int wins = 0;
    for (int timing = 0; timing < timings; ++timing) wins += time(tuned) < time(usual) ? 1 : 0;
    return 2 * wins > timings;
  }

  const ir::Graph& graph_;
  const std::shared_ptr<device::Device>& device_;
  CompileRequest request_;
  const PlanLoader& load_;
  ir::SymbolValues symbols_;
  std::vector<ir::Array> inputs_, expected_;
};

}  // namespace

CompileRequest tuned(const ir::Graph& graph, const std::shared_ptr<device::Device>& device,
                     CompileRequest request, const PlanLoader& load) {
  // A user's kernel may not survive made-up inputs.
  const ir::Values nodes = ir::topological_order(graph.outputs);
  if (std::any_of(nodes.begin(), nodes.end(),
                  [](const ir::Value& node) { return node->foreign != nullptr; }))
    return request;
  CompileRequest outline = request;
  outline.build = false;
  Digest key = Digest().add("variants").add(device->description());
  for (const std::string& source : compile(graph, device->target(), outline).sources)
    key.add(source);

  struct Entry {
    Digest kernel;
    int64_t variant;
  };
  const std::string bytes = cached(key, [&] {
    std::string text;
    for (const auto& [kernel, variant] : Tuner(graph, device, request, load).run()) {
      const Entry entry{kernel, variant};
      text.append(reinterpret_cast<const char*>(&entry), sizeof(entry));
    }
    return text;
  });
  for (std::size_t place = 0; place + sizeof(Entry) <= bytes.size(); place += sizeof(Entry)) {
    Entry entry{};
    std::memcpy(&entry, bytes.data() + place, sizeof(entry));
    request.variants[entry.kernel] = static_cast<int>(entry.variant);
  }
  return request;
}

}  // namespace frit
