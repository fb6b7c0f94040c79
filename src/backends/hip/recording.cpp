// A graph is never updated, since what that does to runs in flight differs between releases of HIP.
// A set of slots gets its own graph when it comes a second time, and plain launches before that.
#include "backends/hip/recording.hpp"

#include <algorithm>
#include <deque>

#include "support/integer.hpp"

namespace frit::device::hip {
namespace {

constexpr int remembered_sets = 8;

class GraphRecording final : public Recording {
 public:
  GraphRecording(std::shared_ptr<const Stream> stream, std::vector<KernelCall> calls,
                 std::size_t slots)
      : stream_(std::move(stream)), calls_(std::move(calls)) {
    for (Entry& entry : entries_) entry.slots.resize(slots);
    std::size_t most = 0;
    for (const KernelCall& call : calls_) most = std::max(most, call.bound.launch.arguments.size());
    arguments_.resize(most);
    for (int64_t& argument : arguments_) parameters_.push_back(&argument);
  }
  ~GraphRecording() override { stream_->try_wait(); }
  GraphRecording(const GraphRecording&) = delete;
  GraphRecording& operator=(const GraphRecording&) = delete;

  void submit(std::span<const int64_t> slots) override {
    const Stream::Scope scope(*stream_);
    // A refusal must come before the first launch.
    const auto working = std::ranges::count_if(
        calls_, [&](const KernelCall& call) { return has_work(call.bound.groups(slots)); });
    if (Entry* entry = working > 1 ? find_repeat(slots) : nullptr) {
      if (!entry->executable) build(*entry, slots);
      return runtime().check(runtime().executable_launch(entry->executable.get(), stream_->get()),
                             "launch a graph");
    }
    for (const KernelCall& call : calls_) launch(node_for(call, slots));
  }

  std::vector<double> profile(std::span<const int64_t> slots) override {
    const Stream::Scope scope(*stream_);
    std::deque<StreamEvent> events;
    events.emplace_back(*stream_);
    for (const KernelCall& call : calls_) {
      launch(node_for(call, slots));
      events.emplace_back(*stream_);
    }
    std::vector<double> seconds;
    for (int i = 1; i < count(events); ++i)
      seconds.push_back(events[i].seconds_since(events[i - 1]));
    stream_->wait();
    return seconds;
  }

 private:
  struct Entry {
    std::vector<int64_t> slots;
    int64_t last_use = 0;
    Owned<GraphHandle> graph{nullptr, runtime().graph_destroy};
    Owned<ExecutableHandle> executable{nullptr, runtime().executable_destroy};
  };

  static bool has_work(const amd::Groups& groups) { return std::ranges::count(groups, 0U) == 0; }

  /// Remembers slots that are new, in place of those used longest ago.
  Entry* find_repeat(std::span<const int64_t> slots) {
    slots = slots.first(entries_[0].slots.size());
    for (Entry& entry : entries_) {
      if (entry.last_use == 0 || !std::ranges::equal(entry.slots, slots)) continue;
      entry.last_use = ++uses_;
      return &entry;
    }
    Entry& oldest = *std::ranges::min_element(entries_, {}, &Entry::last_use);
    if (oldest.executable) stream_->wait();
    oldest.executable.reset();
    oldest.graph.reset();
    std::ranges::copy(slots, oldest.slots.begin());
    oldest.last_use = ++uses_;
    return nullptr;
  }

  /// Its parameters last until the next call; HIP copies them.
  KernelNode node_for(const KernelCall& call, std::span<const int64_t> slots) {
    const Launch& launch = call.bound.launch;
    for (int i = 0; i < count(launch.arguments); ++i)
      arguments_[i] = launch.arguments[i].resolve(slots);
    KernelNode node{.function = call.function,
                    .grid = call.bound.groups(slots),
                    .parameters = parameters_.data(),
                    .shared_bytes = static_cast<unsigned>(launch.shared_bytes)};
    std::ranges::copy(launch.block, node.block.begin());
    return node;
  }

  void launch(const KernelNode& node) const {
    if (!has_work(node.grid)) return;
    runtime().check(runtime().launch(node.function, node.grid[0], node.grid[1], node.grid[2],
                                     node.block[0], node.block[1], node.block[2], node.shared_bytes,
                                     stream_->get(), node.parameters, nullptr),
                    "launch a kernel");
  }

  /// One chain, which HIP sends as prebuilt packets; branches would cost it a stream each.
  void build(Entry& entry, std::span<const int64_t> slots) {
    const Runtime& api = runtime();
    GraphHandle graph = nullptr;
    api.check(api.graph_create(&graph, 0), "create a graph");
    entry.graph.reset(graph);
    NodeHandle last = nullptr;
    for (const KernelCall& call : calls_) {
      const KernelNode node = node_for(call, slots);
      if (!has_work(node.grid)) continue;
      NodeHandle previous = last;
      api.check(api.graph_add_kernel(&last, graph, previous == nullptr ? nullptr : &previous,
                                     previous == nullptr ? 0 : 1, &node),
                "add a kernel to a graph");
    }
    ExecutableHandle executable = nullptr;
    api.check(api.graph_instantiate(&executable, graph, 0), "instantiate a graph");
    entry.executable.reset(executable);
  }

  std::shared_ptr<const Stream> stream_;
  std::vector<KernelCall> calls_;
  std::vector<int64_t> arguments_;
  std::vector<void*> parameters_;
  std::array<Entry, remembered_sets> entries_;
  int64_t uses_ = 0;
};

}  // namespace

std::unique_ptr<Recording> make_recording(std::shared_ptr<const Stream> stream,
                                          std::vector<KernelCall> calls, std::size_t slots) {
  return std::make_unique<GraphRecording>(std::move(stream), std::move(calls), slots);
}

}  // namespace frit::device::hip
