#include "backends/amd/amd_device.hpp"

#include <algorithm>
#include <utility>

#include "backends/amd/copier.hpp"
#include "backends/amd/recording.hpp"
#include "backends/amd/timestamp.hpp"
#include "device/pool.hpp"
#include "device/releases.hpp"
#include "support/error.hpp"
#include "support/integer.hpp"

namespace frit::device::amd {
namespace {

/// A buffer that outlives its last owner until the queue is done with it.
template <class... Arguments>
std::shared_ptr<Buffer> make_retiring(const std::shared_ptr<Queue>& queue, Arguments... arguments) {
  auto buffer = std::make_shared<Buffer>(queue->card(), arguments...);
  Buffer* pointer = buffer.get();
  return {pointer, [owner = queue, buffer = std::move(buffer)](Buffer*) mutable {
            std::exchange(owner, nullptr)->retire(std::move(buffer));
          }};
}

std::shared_ptr<Pool> make_pool(const std::shared_ptr<Queue>& queue) {
  const auto make = [queue](int64_t bytes) {
    const auto buffer = make_retiring(queue, bytes, Place::device);
    return Memory(buffer, buffer->get());
  };
  return std::make_shared<Pool>(make, [queue] { queue->wait(); });
}

struct LoadedModule final : Module {
  LoadedModule(std::string_view binary, const Target& target) : code(binary, target.name) {}

  [[nodiscard]] std::optional<std::vector<int>> parameter_sizes(
      const std::string& name) const override {
    return code.kernel(name).parameter_sizes();
  }

  CodeObject code;
  std::shared_ptr<Buffer> memory;
};

class Gpu final : public Device {
 public:
  Gpu(int index, Card& card)
      : index_(index),
        target_(card.node().target()),
        queue_(std::make_shared<Queue>(card)),
        pool_(make_pool(queue_)),
        timestamps_(std::make_shared<Timestamps>(queue_)),
        copier_(queue_) {}

  [[nodiscard]] std::string name() const override { return fmt::format("amd:{}", index_); }
  [[nodiscard]] std::string description() const override { return node().description(); }
  [[nodiscard]] const Target& target() const override { return target_; }
  [[nodiscard]] bool is_host() const override { return false; }

  Memory allocate(int64_t bytes) override { return pool_->allocate(bytes); }

  Memory import(void* address, int64_t begin, int64_t end, std::function<void()> release) override {
    auto* first = static_cast<std::byte*>(address);
    if (begin < end && !queue_->card().holds(first + begin, first + end)) {
      refuse(
          "{} cannot reach the memory at {}: it must be frit's own on that GPU; use "
          "frit::from_dma_buf, or copy it with frit::tensor",
          name(), address);
    }
    return {first, releases_->deferred(nullptr, std::move(release),
                                       [stamps = timestamps_] { return stamps->record(); })};
  }

  Memory import_dma_buf(int descriptor, int64_t bytes) override {
    const auto buffer = make_retiring(queue_, bytes, descriptor);
    return {buffer, buffer->get()};
  }

  void upload(std::byte* to, const void* from, int64_t bytes) override {
    copier_.upload(to, static_cast<const std::byte*>(from), bytes);
  }
  void download(void* to, const std::byte* from, int64_t bytes) override {
    copier_.download(static_cast<std::byte*>(to), from, bytes);
    releases_->flush();
  }
  void copy(std::byte* to, const std::byte* from, int64_t bytes) override {
    copier_.copy(to, from, bytes);
  }

  std::shared_ptr<Module> load(std::string_view binary) override {
    constexpr int64_t prefetched_bytes = 8192;  // as far as INST_PREF_SIZE can reach
    auto module = std::make_shared<LoadedModule>(binary, target_);
    if (module->code.has_relocations)
      refuse("the code object has relocations, which only the device hip applies");
    module->memory =
        make_retiring(queue_, module->code.memory_bytes + prefetched_bytes, Place::code);
    std::string image = std::exchange(module->code.image, {});
    image.resize(module->code.memory_bytes);
    upload(module->memory->get(), image.data(), module->code.memory_bytes);
    return module;
  }

  std::unique_ptr<Recording> record(std::vector<std::shared_ptr<Module>> modules,
                                    std::vector<Launch> launches) override {
    const std::size_t slots = count_slots(launches);
    std::vector<Dispatch> dispatches;
    for (Launch& launch : launches) {
      const auto& module = dynamic_cast<const LoadedModule&>(*modules.at(launch.module));
      const KernelInfo& kernel = module.code.kernel(launch.function);
      dispatches.emplace_back(std::move(launch), kernel, module.memory->address(),
                              node().needs_privileged_waves);
    }
    std::vector<std::shared_ptr<const void>> kept(modules.begin(), modules.end());
    Scratch scratch{.bytes_per_wave = Scratch::stride_for(dispatches)};
    if (scratch.bytes_per_wave > 0) {
      scratch.waves_per_engine = std::min(node().scratch_waves_per_engine, pm4::tmpring_most_waves);
      const auto memory =
          scratch_memory(scratch.bytes_per_wave * scratch.waves_per_engine * node().engines);
      scratch.address = memory->address();
      kept.push_back(memory);
    }
    return make_recording(queue_, std::move(dispatches), scratch, slots, std::move(kept));
  }

  void wait() override {
    queue_->wait();
    releases_->flush();
  }

  std::shared_ptr<Event> event(void* native) override {
    if (native != nullptr) refuse("{} has no driver's events; use the device hip", name());
    return timestamps_->record();
  }
  void wait_for(Event& event) override { timestamps_->wait_for(event); }

  std::shared_ptr<Device> on_stream(std::optional<void*> native) override {
    if (native) refuse("{} has no driver's streams; use the device hip", name());
    return std::make_shared<Gpu>(index_, queue_->card());
  }
  [[nodiscard]] void* stream() const override { return nullptr; }

  bool watch_packets(const Queue::Watcher& watcher) override {
    queue_->watch(watcher);
    return true;
  }

 private:
  [[nodiscard]] const Node& node() const { return queue_->card().node(); }

  /// Submissions never overlap, so recordings share the largest that any of them needs.
  std::shared_ptr<Buffer> scratch_memory(int64_t bytes) {
    const std::lock_guard lock(scratch_mutex_);
    std::shared_ptr<Buffer> memory = scratch_.lock();
    if (!memory || memory->bytes() < bytes)
      scratch_ = memory = make_retiring(queue_, bytes, Place::device);
    return memory;
  }

  int index_;
  Target target_;
  std::shared_ptr<Queue> queue_;
  std::shared_ptr<Pool> pool_;
  std::shared_ptr<Timestamps> timestamps_;
  Copier copier_;
  std::mutex scratch_mutex_;
  std::weak_ptr<Buffer> scratch_;
  std::shared_ptr<Releases> releases_ = std::make_shared<Releases>();
};

std::vector<Node> supported_nodes() {
  std::vector<Node> nodes = read_topology();
  const std::string first = nodes.at(0).target().name;
  std::erase_if(nodes, [](const Node& node) { return !has_packets(node.target()); });
  if (nodes.empty())
    refuse("amd drives RDNA3 (gfx11), and the GPU is {}; use the device hip", first);
  return nodes;
}

}  // namespace

bool has_packets(const Target& target) { return target.name.starts_with("gfx11"); }

std::vector<std::string> list_gpus() {
  std::vector<std::string> descriptions;
  for (const Node& node : supported_nodes()) descriptions.push_back(node.description());
  return descriptions;
}

void require_usable_gpu(int index) { require_sound_kernel(supported_nodes().at(index)); }

std::shared_ptr<Device> open_gpu(int index) {
  const std::vector<Node> nodes = supported_nodes();
  if (index >= count(nodes))
    refuse("there is no amd:{}; the last is amd:{}", index, count(nodes) - 1);
  require_sound_kernel(nodes[index]);
  return std::make_shared<Gpu>(index, Card::open(nodes[index]));
}

}  // namespace frit::device::amd
