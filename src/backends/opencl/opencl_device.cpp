#include "backends/opencl/opencl_device.hpp"

#include <algorithm>
#include <list>

#include "backends/opencl/recording.hpp"
#include "device/pool.hpp"
#include "device/releases.hpp"
#include "support/error.hpp"
#include "support/hash.hpp"

namespace frit::device::opencl {
namespace {

using Triple = std::array<std::size_t, 3>;
constexpr Triple origin{};

class QueueEvent final : public Event {
 public:
  explicit QueueEvent(Owned<cl_event> handle) : handle_(std::move(handle)) {}

  void wait() override { wait_for_event(handle_.get()); }
  double seconds_since(Event& start) override {
    if (dynamic_cast<QueueEvent*>(&start) == nullptr)
      refuse("the events are of different kinds of device");
    start.wait();
    wait();
    return seconds_between(static_cast<cl_event>(start.native()), CL_PROFILING_COMMAND_END,
                           handle_.get());
  }
  [[nodiscard]] void* native() const override { return handle_.get(); }

 private:
  Owned<cl_event> handle_;
};

/// All the pixels of the image at a place, which a transfer of `bytes` must cover.
Triple whole_image(const Place& place, int64_t bytes) {
  const Allocation& allocation = *place.allocation;
  if (place.offset != 0 || bytes != allocation.bytes) refuse("an image is copied only as a whole");
  const ImageShape shape = allocation.image.value_or(ImageShape());
  return {std::size_t(shape.width), std::size_t(shape.height), 1};
}

std::shared_ptr<Pool> make_pool(const std::shared_ptr<const Queue>& queue) {
  return std::make_shared<Pool>(
      [queue](int64_t bytes) { return queue->context->allocate(bytes); },
      [queue] { check(driver().Finish(queue->handle.get()), "run the kernels"); },
      [queue](const Memory& piece) {
        return queue->context->locate(piece.get()).allocation->is_shared.load();
      });
}

class QueueDevice final : public Device {
 public:
  explicit QueueDevice(Queue queue)
      : queue_(std::make_shared<const Queue>(std::move(queue))), context_(*queue_->context) {}

  explicit QueueDevice(const std::shared_ptr<Context>& context)
      : QueueDevice(Queue{context,
                          create("make a queue", driver().CreateCommandQueue, context->handle(),
                                 context->processor().id, CL_QUEUE_PROFILING_ENABLE),
                          true}) {}

  [[nodiscard]] Context& context() const { return context_; }
  [[nodiscard]] std::string name() const override { return context_.name(); }
  [[nodiscard]] std::string description() const override {
    return context_.processor().description;
  }
  [[nodiscard]] const Target& target() const override { return context_.processor().target; }
  [[nodiscard]] bool is_host() const override { return false; }
  [[nodiscard]] bool compiles_on_load() const override { return true; }

  Memory allocate(int64_t bytes) override {
    // The pool rounds sizes up, which would blind a checker of bounds or pass the driver's limit.
    const Processor& processor = context_.processor();
    return processor.is_oclgrind || bytes > processor.target.largest_buffer / 2
               ? context_.allocate(bytes)
               : pool_->allocate(bytes);
  }

  Memory import(void* address, int64_t begin, int64_t end, std::function<void()> release) override {
    if (begin >= end && !AddressTable<Allocation>::is_address(address))
      return {nullptr, releases_->deferred(nullptr, std::move(release), marker())};
    const Place place = context_.locate(address);
    if (place.offset + begin < 0 || place.offset + end > place.allocation->bytes) {
      refuse("the tensor spans the bytes {} to {} of a buffer that has {}", place.offset + begin,
             place.offset + end, place.allocation->bytes);
    }
    place.allocation->is_shared = true;
    return {static_cast<std::byte*>(address),
            releases_->deferred(place.allocation, std::move(release), marker())};
  }

  void upload(std::byte* to, const void* from, int64_t bytes) override {
    if (bytes == 0) return;
    const Place place = context_.locate(to);
    cl_mem memory = place.allocation->memory.get();
    check(place.allocation->image
              ? driver().EnqueueWriteImage(queue(), memory, CL_TRUE, origin.data(),
                                           whole_image(place, bytes).data(), 0, 0, from, 0, nullptr,
                                           nullptr)
              : driver().EnqueueWriteBuffer(queue(), memory, CL_TRUE, place.offset, bytes, from, 0,
                                            nullptr, nullptr),
          "copy to the device");
  }

  void download(void* to, const std::byte* from, int64_t bytes) override {
    if (bytes == 0) return wait();
    const Place place = context_.locate(from);
    cl_mem memory = place.allocation->memory.get();
    check(place.allocation->image
              ? driver().EnqueueReadImage(queue(), memory, CL_TRUE, origin.data(),
                                          whole_image(place, bytes).data(), 0, 0, to, 0, nullptr,
                                          nullptr)
              : driver().EnqueueReadBuffer(queue(), memory, CL_TRUE, place.offset, bytes, to, 0,
                                           nullptr, nullptr),
          "copy from the device");
    releases_->flush();
  }

  void copy(std::byte* to, const std::byte* from, int64_t bytes) override {
    if (bytes == 0) return;
    const Place source = context_.locate(from);
    const Place target = context_.locate(to);
    FRIT_ASSERT(!target.allocation->image);
    cl_mem read = source.allocation->memory.get();
    cl_mem written = target.allocation->memory.get();
    check(source.allocation->image
              ? driver().EnqueueCopyImageToBuffer(queue(), read, written, origin.data(),
                                                  whole_image(source, bytes).data(), target.offset,
                                                  0, nullptr, nullptr)
              : driver().EnqueueCopyBuffer(queue(), read, written, source.offset, target.offset,
                                           bytes, 0, nullptr, nullptr),
          "copy within the device");
  }

  std::shared_ptr<Module> load(std::string_view module) override {
    constexpr std::size_t most_kept = 8;
    if (!opencl_format::split_users_module(module))
      return std::make_shared<Program>(queue_->context, module);
    // A user's kernel is loaded again for each shape of its blocks.
    const Digest key = Digest().add(module);
    const std::lock_guard lock(mutex_);
    for (const auto& [digest, program] : recent_) {
      if (digest == key) return program;
    }
    recent_.emplace_front(key, std::make_shared<Program>(queue_->context, module));
    if (recent_.size() > most_kept) recent_.pop_back();
    return recent_.front().second;
  }

  std::unique_ptr<Recording> record(std::vector<std::shared_ptr<Module>> modules,
                                    std::vector<Launch> launches) override {
    return make_recording(queue_, modules, std::move(launches));
  }

  void wait() override {
    check(driver().Finish(queue()), "run the kernels");
    releases_->flush();
  }

  std::shared_ptr<Event> event(void* native) override {
    return native == nullptr ? marker()()
                             : std::make_shared<QueueEvent>(
                                   retain(driver().RetainEvent, static_cast<cl_event>(native)));
  }

  void wait_for(Event& event) override {
    auto* const handle = static_cast<cl_event>(event.native());
    if (dynamic_cast<QueueEvent*>(&event) == nullptr ||
        query<cl_context>(driver().GetEventInfo, handle, CL_EVENT_CONTEXT) != context_.handle()) {
      return event.wait();
    }
    // Work that its queue still holds back would never end. A queue that is gone holds none.
    if (auto* other =
            query<cl_command_queue>(driver().GetEventInfo, handle, CL_EVENT_COMMAND_QUEUE))
      driver().Flush(other);
    check(driver().EnqueueBarrierWithWaitList(queue(), 1, &handle, nullptr), "wait for an event");
  }

  std::shared_ptr<Device> on_stream(std::optional<void*> native) override {
    return native ? adopt(*native) : std::make_shared<QueueDevice>(queue_->context);
  }

  [[nodiscard]] void* stream() const override { return queue(); }

 private:
  [[nodiscard]] cl_command_queue queue() const { return queue_->handle.get(); }
  [[nodiscard]] Releases::Marker marker() const {
    return [queue = queue_] { return std::make_shared<QueueEvent>(queue->mark()); };
  }

  std::shared_ptr<const Queue> queue_;
  Context& context_;
  std::shared_ptr<Pool> pool_ = make_pool(queue_);
  std::shared_ptr<Releases> releases_ = std::make_shared<Releases>();
  std::mutex mutex_;
  std::list<std::pair<Digest, std::shared_ptr<Module>>> recent_;
};

/// Queues of one context and device share their memory. Tensors move between the others through the
/// host, which `name` tells them.
std::shared_ptr<Context> shared_context(const Processor& processor, cl_context handle,
                                        const std::string& name) {
  static std::mutex mutex;
  static auto& contexts =
      *new std::map<std::pair<cl_context, cl_device_id>, std::weak_ptr<Context>>;
  const std::lock_guard lock(mutex);
  std::erase_if(contexts, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<Context>& entry = contexts[{handle, processor.id}];
  std::shared_ptr<Context> context = entry.lock();
  if (!context) {
    entry = context =
        std::make_shared<Context>(processor, retain(driver().RetainContext, handle), name);
  }
  return context;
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
    return index < count(all) && all[index].defect.empty() && all[index].is_gpu;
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
    refuse("there is no opencl:{}; the last is opencl:{}", index, count(processors()) - 1);
  require_no_defect(index);
  const Processor& processor = processors()[index];
  const Owned<cl_context> context =
      create("make a context", driver().CreateContext, nullptr, 1, &processor.id, nullptr, nullptr);
  return std::make_shared<QueueDevice>(
      shared_context(processor, context.get(), fmt::format("opencl:{}", index)));
}

std::shared_ptr<Device> adopt(void* queue) {
  if (queue == nullptr) refuse("the OpenCL queue is a null pointer");
  auto* const handle = static_cast<cl_command_queue>(queue);
  const auto about = [&]<class Value>(Value, cl_command_queue_info which) {
    return query<Value>(driver().GetCommandQueueInfo, handle, which);
  };
  const auto properties = about(cl_command_queue_properties(), CL_QUEUE_PROPERTIES);
  if ((properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) != 0)
    refuse("frit needs an in-order OpenCL queue; make one in the same context");
  const Processor processor(about(cl_device_id(), CL_QUEUE_DEVICE));
  if (!processor.defect.empty()) refuse("{}", processor.defect);
  auto* const context = about(cl_context(), CL_QUEUE_CONTEXT);
  const auto index =
      std::ranges::find(processors(), processor.id, &Processor::id) - processors().begin();
  const std::string name =
      fmt::format("opencl:{} in the context {}", index, static_cast<void*>(context));
  return std::make_shared<QueueDevice>(Queue{shared_context(processor, context, name),
                                             retain(driver().RetainCommandQueue, handle),
                                             (properties & CL_QUEUE_PROFILING_ENABLE) != 0});
}

Context& context_of(Device& device) {
  const auto* own = dynamic_cast<QueueDevice*>(&device);
  if (own == nullptr) refuse("{} is not an OpenCL device", device.name());
  return own->context();
}

}  // namespace frit::device::opencl
