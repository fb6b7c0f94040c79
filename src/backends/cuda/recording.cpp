#include "backends/cuda/recording.hpp"

#include <algorithm>
#include <optional>
#include <set>

#include "support/environment.hpp"
#include "support/integer.hpp"

namespace frit::device::cuda {
namespace {

/// An instantiated graph of those of `launches` that have work.
class Graph {
 public:
  /// With `in_order` each launch follows the one before it; otherwise only those that it needs.
  Graph(std::span<const BoundLaunch> launches, bool in_order)
      : graph_(nullptr, driver().graph_destroy),
        executable_(nullptr, driver().executable_destroy),
        nodes_(launches.size()) {
    const Driver& api = driver();
    GraphHandle graph = nullptr;
    api.check(api.graph_create(&graph, 0), "create a graph");
    graph_.reset(graph);
    // An empty launch has no node, so those that wait for it wait for what it would.
    std::vector<std::set<int>> awaited(launches.size());
    for (int i = 0; i < count(launches); ++i) {
      const Launch& launch = launches[i].launch();
      for (const int earlier : in_order ? std::vector(i > 0 ? 1 : 0, i - 1) : launch.after) {
        if (launches[earlier].is_empty()) {
          awaited[i].insert(awaited[earlier].begin(), awaited[earlier].end());
        } else {
          awaited[i].insert(earlier);
        }
      }
      if (launches[i].is_empty()) continue;
      api.check(api.graph_add_kernel(&nodes_[i], graph, nullptr, 0, &launches[i].node()),
                "add a kernel to a graph");
      for (const int earlier : awaited[i]) connect(earlier, i, launch.starts_early);
    }
    ExecutableHandle executable = nullptr;
    api.check(api.graph_instantiate(&executable, graph, 0), "instantiate a graph");
    executable_.reset(executable);
  }

  /// Runs that are already queued keep the old parameters.
  void patch(int position, const BoundLaunch& launch) {
    driver().check(
        driver().executable_set_kernel(executable_.get(), nodes_[position], &launch.node()),
        "update a graph");
  }

  void launch(StreamHandle stream) const {
    driver().check(driver().executable_launch(executable_.get(), stream), "launch a graph");
  }

 private:
  void connect(int from, int to, bool early) {
    const Driver& api = driver();
    const EarlyEdge edge;
    // Behind a plain edge, a kernel that could start early finds that it has nothing to wait for.
    api.check(early && api.graph_add_early_edges != nullptr
                  ? api.graph_add_early_edges(graph_.get(), &nodes_[from], &nodes_[to], &edge, 1)
                  : api.graph_add_edges(graph_.get(), &nodes_[from], &nodes_[to], 1),
              "order the kernels of a graph");
  }

  Owned<GraphHandle> graph_;
  Owned<ExecutableHandle> executable_;
  std::vector<NodeHandle> nodes_;
};

Owned<EventHandle> record_event(StreamHandle stream) {
  const Driver& api = driver();
  EventHandle handle = nullptr;
  api.check(api.event_create(&handle, 0), "create an event");
  Owned<EventHandle> event(handle, api.event_destroy);
  api.check(api.event_record(handle, stream), "record an event");
  return event;
}

double seconds_between(const Owned<EventHandle>& start, const Owned<EventHandle>& end) {
  float milliseconds = 0;
  driver().check(driver().event_milliseconds(&milliseconds, start.get(), end.get()),
                 "read a timer");
  return milliseconds * 1e-3;
}

class GraphRecording final : public Recording {
 public:
  GraphRecording(std::shared_ptr<const Context> context,
                 std::vector<std::shared_ptr<Module>> modules, std::vector<BoundLaunch> launches)
      : context_(std::move(context)),
        modules_(std::move(modules)),
        launches_(std::move(launches)),
        stale_(launches_.size(), true) {
    for (int i = 0; i < count(launches_); ++i) {
      for (const int slot : launches_[i].slots()) {
        if (slot >= count(readers_)) readers_.resize(slot + 1);
        readers_[slot].push_back(i);
      }
    }
    bound_.resize(readers_.size());
  }

  void submit(std::span<const std::int64_t> slots) override {
    const Context::Scope scope(*context_);
    update(slots).launch(context_->stream());
  }

  /// Kernels overlap, and an event between two would part them. So a launch's time is what it adds
  /// to a graph of the launches before it.
  std::vector<double> profile(std::span<const std::int64_t> slots) override {
    constexpr int longest_prefix = 256;  // bounds the quadratic cost
    const Context::Scope scope(*context_);
    const Graph& whole = update(slots);
    // Under FRIT_DEBUG this is the call itself, which must not advance its state several times.
    if (read_environment().debug >= debug_kernels) return time_each_once();
    whole.launch(context_->stream());
    std::vector<double> seconds;
    double before = 0;
    for (int i = 0; i < count(launches_); ++i) {
      const int length = i % longest_prefix + 1;
      const double total = time(Graph(std::span(launches_).subspan(i + 1 - length, length), true));
      seconds.push_back(std::max(length == 1 ? total : total - before, 0.0));
      before = total;
    }
    whole.launch(context_->stream());
    context_->wait();
    return seconds;
  }

 private:
  /// Rebinds the launches whose slots changed. The graph is built anew only when a launch gains or
  /// loses all its work, since a node cannot have an empty grid.
  const Graph& update(std::span<const std::int64_t> slots) {
    for (int slot = 0; slot < count(readers_); ++slot) {
      if (bound_[slot] == slots[slot]) continue;
      bound_[slot] = slots[slot];
      for (const int reader : readers_[slot]) stale_[reader] = true;
    }
    try {
      for (int i = 0; i < count(launches_); ++i) {
        if (!stale_[i]) continue;
        BoundLaunch& launch = launches_[i];
        const bool was_empty = launch.is_empty();
        launch.bind(slots);
        if (launch.is_empty() != was_empty) graph_.reset();
        if (graph_ && !was_empty) graph_->patch(i, launch);
        stale_[i] = false;
      }
    } catch (...) {
      graph_.reset();
      throw;
    }
    if (!graph_) graph_.emplace(launches_, false);
    return *graph_;
  }

  [[nodiscard]] std::vector<double> time_each_once() const {
    std::vector<double> seconds;
    for (const BoundLaunch& launch : launches_) {
      const Graph alone({&launch, 1}, true);
      const Owned<EventHandle> start = record_event(context_->stream());
      alone.launch(context_->stream());
      const Owned<EventHandle> end = record_event(context_->stream());
      context_->wait();
      seconds.push_back(seconds_between(start, end));
    }
    return seconds;
  }

  /// The median of a few runs, queued back to back so that the host's share is hidden.
  [[nodiscard]] double time(const Graph& graph) const {
    constexpr int runs = 5;
    std::vector<Owned<EventHandle>> events;
    for (int run = 0; run <= runs; ++run) {
      graph.launch(context_->stream());
      events.push_back(record_event(context_->stream()));
    }
    context_->wait();
    std::array<double, runs> seconds{};
    for (int run = 0; run < runs; ++run)
      seconds[run] = seconds_between(events[run], events[run + 1]);
    std::ranges::sort(seconds);
    return seconds[runs / 2];
  }

  std::shared_ptr<const Context> context_;
  std::vector<std::shared_ptr<Module>> modules_;
  std::vector<BoundLaunch> launches_;
  std::vector<bool> stale_;
  std::vector<std::vector<int>> readers_;  ///< for each slot, the launches that read it
  std::vector<std::int64_t> bound_;        ///< the slots of the last submission
  std::optional<Graph> graph_;
};

}  // namespace

std::unique_ptr<Recording> make_recording(std::shared_ptr<const Context> context,
                                          std::vector<std::shared_ptr<Module>> modules,
                                          std::vector<BoundLaunch> launches) {
  return std::make_unique<GraphRecording>(std::move(context), std::move(modules),
                                          std::move(launches));
}

}  // namespace frit::device::cuda
