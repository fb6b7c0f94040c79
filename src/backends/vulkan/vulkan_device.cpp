#include "backends/vulkan/vulkan_device.hpp"

#include <algorithm>
#include <cstring>

#include "backends/vulkan/pipelines.hpp"
#include "backends/vulkan/recording.hpp"
#include "device/releases.hpp"
#include "support/error.hpp"

namespace frit::device::vulkan {
namespace {

constexpr int64_t staging_bytes = int64_t{8} << 20;

class QueueEvent final : public Event {
 public:
  explicit QueueEvent(Context& context)
      : context_(context),
        time_(std::make_shared<Timestamps>(context, 1)),
        submission_(
            run_once(context, [&](VkCommandBuffer commands) { time_->record(commands, 0); })) {
    context.retire(time_);
  }

  void wait() override { context_.wait(submission_); }
  double seconds_since(Event& start) override {
    const auto* other = dynamic_cast<QueueEvent*>(&start);
    if (other == nullptr) refuse("the events are of different kinds of device");
    start.wait();
    wait();
    return time_->seconds_since(0, *other->time_, 0);
  }
  [[nodiscard]] void* native() const override { return nullptr; }
  [[nodiscard]] bool is_of(const Context& context) const { return &context == &context_; }

 private:
  Context& context_;
  std::shared_ptr<Timestamps> time_;
  std::uint64_t submission_;
};

/// What the streams of a device share. They also share its queue, so their work runs in turn.
struct Shared {
  explicit Shared(int position) : index(position), context(processors()[position]), heap(context) {}

  const int index;
  Context context;
  Heap heap;
  std::mutex staging_mutex;
  std::optional<Buffer> staging;
};

class Stream final : public Device {
 public:
  explicit Stream(Shared& state) : shared(state), context_(state.context), heap_(state.heap) {}

  Shared& shared;

  [[nodiscard]] std::string name() const override { return fmt::format("vulkan:{}", shared.index); }
  [[nodiscard]] std::string description() const override { return context_.processor.description; }
  [[nodiscard]] const Target& target() const override { return context_.processor.target; }
  [[nodiscard]] bool is_host() const override { return false; }
  [[nodiscard]] bool compiles_on_load() const override { return true; }
  [[nodiscard]] bool has_watchdog() const override { return true; }

  Memory allocate(int64_t bytes) override { return heap_.allocate(bytes); }

  Memory import(void* address, int64_t begin, int64_t end, std::function<void()> release) override {
    using Table = AddressTable<Allocation>;
    Place place;
    if (Table::is_address(address)) {
      place = heap_.locate(address);
      if (place.offset + begin < 0 || place.offset + end > place.allocation->bytes) {
        refuse("the tensor spans the bytes {} to {} of memory that has {}", place.offset + begin,
               place.offset + end, place.allocation->bytes);
      }
    } else if (auto* host = static_cast<std::byte*>(address); begin < end) {
      place = heap_.import_host(host + begin, host + end);
      place.offset -= begin;
    }
    const auto marker = [&context = context_] { return std::make_shared<QueueEvent>(context); };
    // The driver must let go of imported pages before the caller frees them.
    if (release) {
      release = [&context = context_, inner = std::move(release)] {
        context.collect();
        inner();
      };
    }
    return {
        place.allocation ? Table::pointer_to(place.allocation->address + place.offset) : nullptr,
        releases_->deferred(place.allocation, std::move(release), marker)};
  }

  Memory import_dma_buf(int descriptor, int64_t bytes) override {
    return heap_.import_descriptor({descriptor, bytes});
  }

  void upload(std::byte* to, const void* from, int64_t bytes) override {
    in_pieces(bytes, [&](const Buffer& staging, int64_t done, int64_t size) {
      const Place place = heap_.locate(to + done);
      std::memcpy(staging.mapped(), static_cast<const std::byte*>(from) + done, size);
      context_.wait(transfer(place.buffer(), place.buffer_offset(), staging.get(), 0, size));
    });
  }

  void download(void* to, const std::byte* from, int64_t bytes) override {
    in_pieces(bytes, [&](const Buffer& staging, int64_t done, int64_t size) {
      const Place place = heap_.locate(from + done);
      context_.wait(transfer(staging.get(), 0, place.buffer(), place.buffer_offset(), size));
      std::memcpy(static_cast<std::byte*>(to) + done, staging.mapped(), size);
    });
    wait();
  }

  void copy(std::byte* to, const std::byte* from, int64_t bytes) override {
    if (bytes == 0) return;
    const Place target = heap_.locate(to);
    const Place source = heap_.locate(from);
    transfer(target.buffer(), target.buffer_offset(), source.buffer(), source.buffer_offset(),
             bytes);
  }

  std::shared_ptr<Module> load(std::string_view binary) override {
    return std::make_shared<Pipelines>(context_, binary);
  }

  std::unique_ptr<Recording> record(std::vector<std::shared_ptr<Module>> modules,
                                    std::vector<Launch> launches) override {
    return make_recording(context_, heap_, std::move(modules), launches);
  }

  void wait() override {
    context_.finish();
    releases_->flush();
  }

  std::shared_ptr<Event> event(void* native) override {
    if (native != nullptr) refuse("vulkan takes no event of the caller's; wait for it on the host");
    return std::make_shared<QueueEvent>(context_);
  }

  void wait_for(Event& event) override {
    const auto* own = dynamic_cast<QueueEvent*>(&event);
    if (own == nullptr || !own->is_of(context_)) event.wait();
  }

  std::shared_ptr<Device> on_stream(std::optional<void*> native) override {
    if (native) refuse("vulkan cannot run on the caller's queue; share memory with it instead");
    return std::make_shared<Stream>(shared);
  }

  [[nodiscard]] void* stream() const override { return nullptr; }

 private:
  std::uint64_t transfer(VkBuffer to, VkDeviceSize to_offset, VkBuffer from,
                         VkDeviceSize from_offset, int64_t bytes) {
    const VkBufferCopy region{from_offset, to_offset, static_cast<VkDeviceSize>(bytes)};
    return run_once(context_, [&](VkCommandBuffer commands) {
      context_.api.CmdCopyBuffer(commands, from, to, 1, &region);
    });
  }

  void in_pieces(int64_t bytes, const std::function<void(const Buffer&, int64_t, int64_t)>& body) {
    const std::lock_guard lock(shared.staging_mutex);
    const Buffer& staging =
        shared.staging ? *shared.staging
                       : shared.staging.emplace(context_, staging_bytes, Buffer::Home::host);
    for (int64_t done = 0; done < bytes; done += staging_bytes)
      body(staging, done, std::min(bytes - done, staging_bytes));
  }

  Context& context_;
  Heap& heap_;
  std::shared_ptr<Releases> releases_ = std::make_shared<Releases>();
};

Shared& shared_of(Device& device) {
  const auto* own = dynamic_cast<Stream*>(&device);
  if (own == nullptr) refuse("{} is not a Vulkan device", device.name());
  return own->shared;
}

}  // namespace

std::vector<std::string> list_devices() {
  std::vector<std::string> descriptions;
  for (const Processor& processor : processors()) descriptions.push_back(processor.description);
  return descriptions;
}

bool is_sound_gpu(int index) {
  try {
    const std::vector<Processor>& all = processors();
    return index < count(all) && all[index].defect.empty() && all[index].is_gpu() &&
           all[index].lacking.empty();
  } catch (const Error&) {
    return false;
  }
}

void require_no_defect(int index) {
  if (const std::string& defect = processors().at(index).defect; !defect.empty())
    refuse("{}", defect);
}

std::shared_ptr<Device> open_device(int index) {
  if (index >= count(processors()))
    refuse("there is no vulkan:{}; the last is vulkan:{}", index, count(processors()) - 1);
  require_no_defect(index);
  // Never destroyed, as the registry never closes a device.
  return std::make_shared<Stream>(*new Shared(index));
}

Context& context_of(Device& device) { return shared_of(device).context; }
Heap& heap_of(Device& device) { return shared_of(device).heap; }

}  // namespace frit::device::vulkan
