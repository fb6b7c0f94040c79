#include "compiler/tune.hpp"

#include <algorithm>
#include <chrono>
#include <cstring>

#include "compiler/trial.hpp"
#include "support/cache.hpp"

namespace frit {
namespace {

/// Of a longer list of tilings, only so many are timed.
constexpr int most_tilings = 12;
constexpr int timings = 7;
/// No further round is started after this long.
constexpr std::chrono::seconds time_limit{120};
/// A candidate must win by more than the noise of a timing.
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

  schedule::Choices run() {
    const auto deadline = std::chrono::steady_clock::now() + time_limit;
    const auto candidates = tuning_candidates(graph_, device_->target(), request_);
    if (candidates.empty()) {
      report(1);
      return {};
    }
    int rounds = 0;
    for (const auto& [key, list] : candidates) rounds = std::max(rounds, count(list));
    const std::shared_ptr<plan::Executable> usual = build({});
    expected_ = results_of(*usual);
    Times best = times_of(*usual);
    schedule::Choices chosen;
    for (int round = 1; round < rounds && std::chrono::steady_clock::now() < deadline; ++round) {
      report(static_cast<double>(round) / (rounds + 1));
      schedule::Choices tried;
      for (const auto& [key, list] : candidates) {
        if (round < count(list)) tried[key] = list[round];
      }
      const std::shared_ptr<plan::Executable> candidate = build(tried);
      if (!agrees(*candidate)) continue;
      for (const auto& [key, seconds] : times_of(*candidate)) {
        if (!tried.contains(key) || !best.contains(key) || seconds >= clear_gain * best[key])
          continue;
        best[key] = seconds;
        chosen[key] = tried[key];
      }
    }
    if (!chosen.empty() && !confirm(*build(chosen), *usual)) chosen.clear();
    report(1);
    return chosen;
  }

 private:
  void report(double fraction) const {
    if (request_.options.progress) request_.options.progress(fraction);
  }

  std::shared_ptr<plan::Executable> build(const schedule::Choices& choices) {
    request_.choices = choices;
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
    const double tolerance = trial::tolerance_for(graph_, request_.options);
    const std::vector<ir::Array> results = results_of(executable);
    return std::equal(results.begin(), results.end(), expected_.begin(),
                      [&](const ir::Array& actual, const ir::Array& wanted) {
                        return trial::relative_error(actual, wanted) <= tolerance;
                      });
  }

  /// The least time of each fused kernel, with the launches that copy its operands.
  Times times_of(plan::Executable& executable) const {
    trial::Trial memory = fresh_trial();
    Times least;
    const int profiles = device_->profile_is_median() ? 1 : timings;
    for (int timing = 0; timing < profiles; ++timing) {
      const plan::Profile runs = memory.profile(executable);
      Times sums;
      Digest key;
      for (int k = count(runs) - 1; k >= 0; --k) {
        if (executable.kernels()[k].tuning_key != Digest())
          key = executable.kernels()[k].tuning_key;
        sums[key] += runs[k].seconds;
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

std::map<Digest, std::vector<schedule::Choice>> tuning_candidates(const ir::Graph& graph,
                                                                  const Target& target,
                                                                  CompileRequest request) {
  request.options.tune = true;
  request.choices.clear();
  std::map<Digest, std::vector<schedule::Choice>> candidates;
  // Each algorithm leads to its own kernels, with their own lists of tilings.
  for (int algorithm = 0, algorithms = 1; algorithm < algorithms; ++algorithm) {
    request.choice = {.algorithm = algorithm};
    for (const auto& [key, listed] : count_candidates(graph, target, request)) {
      if (key == Digest() || algorithm >= listed.algorithms) continue;
      algorithms = std::max(algorithms, listed.algorithms);
      for (int tiling = 0; tiling < std::min(listed.tilings, most_tilings); ++tiling)
        candidates[key].push_back({algorithm, tiling});
    }
  }
  std::erase_if(candidates, [](const auto& entry) { return entry.second.size() == 1; });
  // If time runs out, it is the least promising that go untried.
  for (auto& [key, list] : candidates) {
    std::ranges::stable_sort(
        list, {}, [](const schedule::Choice& choice) { return choice.algorithm + choice.tiling; });
  }
  return candidates;
}

CompileRequest tuned(const ir::Graph& graph, const std::shared_ptr<device::Device>& device,
                     CompileRequest request, const PlanLoader& load) {
  // A user's kernel may not survive made-up inputs.
  const ir::Values nodes = ir::topological_order(graph.outputs);
  if (std::any_of(nodes.begin(), nodes.end(),
                  [](const ir::Value& node) { return node->foreign != nullptr; }))
    return request;
  CompileRequest outline = request;
  outline.build = false;
  Digest key = Digest().add("schedule choices").add(device->description());
  for (const std::string& source : compile(graph, device->target(), outline).sources)
    key.add(source);

  struct Entry {
    Digest kernel;
    schedule::Choice choice;
  };
  const std::string bytes = cached(key, [&] {
    std::string text;
    for (const auto& [kernel, choice] : Tuner(graph, device, request, load).run()) {
      const Entry entry{kernel, choice};
      text.append(reinterpret_cast<const char*>(&entry), sizeof(entry));
    }
    return text;
  });
  for (std::size_t place = 0; place + sizeof(Entry) <= bytes.size(); place += sizeof(Entry)) {
    Entry entry{};
    std::memcpy(&entry, bytes.data() + place, sizeof(entry));
    request.choices[entry.kernel] = entry.choice;
  }
  return request;
}

}  // namespace frit
