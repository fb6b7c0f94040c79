#include "backends/opencl/recording.hpp"

#include <algorithm>
#include <chrono>
#include <utility>

#include "support/error.hpp"

namespace frit::device::opencl {
namespace {

using opencl_format::Kind;
using opencl_format::Parameter;

struct Call {
  Launch launch;
  opencl_format::Entry entry;
  Owned<cl_kernel> kernel;
  bool is_generated = false;
  std::vector<std::optional<int64_t>> bound;  ///< the word that each argument was last set from
  std::vector<Owned<cl_mem>> buffers;         ///< sub-buffers, until the launch is queued
};

class CallList final : public Recording {
 public:
  CallList(std::shared_ptr<const Queue> queue, std::vector<Call> calls)
      : queue_(std::move(queue)), context_(*queue_->context), calls_(std::move(calls)) {}

  void submit(std::span<const int64_t> slots) override {
    // A driver would otherwise queue without limit while the host runs ahead.
    constexpr int launches_ahead = 512;
    for (Call& call : calls_) enqueue(call, slots, nullptr);
    queued_ += count(calls_);
    if (queued_ < launches_ahead) return check(driver().Flush(queue_->handle.get()), "start work");
    queued_ = 0;
    if (const Owned<cl_event> earlier = std::exchange(checkpoint_, queue_->mark()))
      wait_for_event(earlier.get());
  }

  std::vector<double> profile(std::span<const int64_t> slots) override {
    std::vector<Owned<cl_event>> events;
    std::vector<double> seconds;
    const auto finish = [&] { check(driver().Finish(queue_->handle.get()), "run the kernels"); };
    for (Call& call : calls_) {
      if (!queue_->has_timers) finish();
      const auto start = std::chrono::steady_clock::now();
      cl_event event = nullptr;
      enqueue(call, slots, &event);
      events.emplace_back(event);
      if (!queue_->has_timers) finish();
      seconds.push_back(
          std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    }
    finish();
    for (int i = 0; queue_->has_timers && i < count(events); ++i) {
      cl_event event = events[i].get();
      seconds[i] = event == nullptr ? 0 : seconds_between(event, CL_PROFILING_COMMAND_START, event);
    }
    return seconds;
  }

 private:
  /// The image that takes the place of a part of a plan's arena or weights.
  cl_mem image_for(int64_t address, const Place& place, const Parameter& parameter) {
    auto& [buffer, image] = images_[{address, parameter.shape}];
    if (image) return image.get();
    const Processor& processor = context_.processor();
    const ImageShape& shape = parameter.shape;
    if (processor.pitch_alignment > 0 && shape.width % processor.pitch_alignment == 0 &&
        place.offset % processor.buffer_alignment == 0 &&
        place.offset % row_bytes({processor.image_alignment, 1, shape.dtype}) == 0) {
      buffer = context_.buffer_from(place, row_bytes(shape) * shape.height);
      image = context_.create_image(shape, buffer.get(), row_bytes(shape));
      return image.get();
    }
    Owned<cl_mem> separate = context_.create_image(shape);
    if (parameter.constant) {
      const std::array<std::size_t, 3> origin{};
      const std::array<std::size_t, 3> region{std::size_t(shape.width), std::size_t(shape.height),
                                              1};
      check(driver().EnqueueCopyBufferToImage(queue_->handle.get(), place.allocation->memory.get(),
                                              separate.get(), place.offset, origin.data(),
                                              region.data(), 0, nullptr, nullptr),
            "copy weights to an image");
    }
    image = std::move(separate);
    return image.get();
  }

  /// The object for a parameter that takes one and no offset.
  cl_mem object_for(Call& call, int position, int64_t address) {
    const Parameter& parameter = call.entry.parameters[position];
    if (address == 0 && parameter.kind != Kind::image) return nullptr;
    if (address != 0) {
      const Place place = context_.locate(address);
      cl_mem image = parameter.kind == Kind::buffer ? nullptr : context_.image_at(place);
      if (image != nullptr) return image;
      if (parameter.kind != Kind::image)
        return call.buffers.emplace_back(context_.buffer_from(place)).get();
      if (call.is_generated) return image_for(address, place, parameter);
    }
    refuse(
        "argument {} of the kernel '{}' must be a tensor from frit::opencl::from_image or "
        "zero_image; inside jit, one whose old contents nothing else needs",
        position + 1, call.entry.name);
  }

  void set_argument(Call& call, int position, cl_uint index, int64_t word) {
    const auto set = [&](cl_uint which, std::size_t bytes, const void* value) {
      const cl_int status = driver().SetKernelArg(call.kernel.get(), which, bytes, value);
      if (status == CL_SUCCESS) return;
      refuse("argument {} of the kernel '{}' cannot be one of {} bytes: {}", position + 1,
             call.entry.name, bytes, name_of_error(status));
    };
    const Parameter& parameter = call.entry.parameters[position];
    if (parameter.kind == Kind::number)
      return set(index, std::min<std::size_t>(parameter.bytes, sizeof(word)), &word);
    if (parameter.kind == Kind::local) {
      if (AddressTable<Allocation>::is_address(AddressTable<Allocation>::pointer_to(word))) {
        refuse("argument {} of the kernel '{}' is local memory: give nullptr, and shared_bytes",
               position + 1, call.entry.name);
      }
      return set(index, word != 0 ? word : call.launch.shared_bytes, nullptr);
    }
    Place place;
    if (parameter.kind == Kind::span && word != 0) place = context_.locate(word);
    if (place.allocation && place.allocation->image)
      refuse("the address of an image is not that of a buffer; wrap it with from_image");
    const cl_mem object = parameter.kind != Kind::span ? object_for(call, position, word)
                          : place.allocation           ? place.allocation->memory.get()
                                                       : context_.zeros();
    set(index, sizeof(void*), &object);
    if (parameter.kind == Kind::span) set(index + 1, sizeof(place.offset), &place.offset);
  }

  void enqueue(Call& call, std::span<const int64_t> slots, cl_event* event) {
    const Launch& launch = call.launch;
    std::array<std::size_t, 3> global{}, local{};
    for (std::size_t d = 0; d < global.size(); ++d) {
      local[d] = launch.block[d];
      global[d] = launch.grid[d].resolve(slots) * std::max(launch.block[d], 1);
      if (global[d] == 0) return;
    }
    cl_uint index = call.is_generated ? 1 : 0;
    for (int i = 0; i < count(launch.arguments); ++i) {
      const int64_t word = launch.arguments[i].resolve(slots);
      if (!call.is_generated || call.bound[i] != word) {
        call.bound[i].reset();
        set_argument(call, i, index, word);
        call.bound[i] = word;
      }
      index += call.entry.parameters[i].kind == Kind::span ? 2 : 1;
    }
    const cl_int status = driver().EnqueueNDRangeKernel(
        queue_->handle.get(), call.kernel.get(), global.size(), nullptr, global.data(),
        local[0] == 0 ? nullptr : local.data(), 0, nullptr, event);
    call.buffers.clear();
    if (status == CL_INVALID_WORK_GROUP_SIZE || status == CL_INVALID_WORK_ITEM_SIZE) {
      refuse("{} cannot run the kernel '{}' in blocks of {}x{}x{}: {}", context_.name(),
             call.entry.name, local[0], local[1], local[2], name_of_error(status));
    }
    if (status != CL_SUCCESS) check(status, fmt::format("launch the kernel '{}'", call.entry.name));
  }

  std::shared_ptr<const Queue> queue_;
  const Context& context_;
  std::map<std::pair<int64_t, ImageShape>, OwnedImage> images_;
  std::vector<Call> calls_;
  int queued_ = 0;
  Owned<cl_event> checkpoint_;
};

}  // namespace

Owned<cl_event> Queue::mark() const {
  cl_event event = nullptr;
  check(driver().EnqueueMarkerWithWaitList(handle.get(), 0, nullptr, &event), "queue an event");
  Owned<cl_event> owned(event);
  check(driver().Flush(handle.get()), "start work");
  return owned;
}

void wait_for_event(cl_event event) {
  check(driver().WaitForEvents(1, &event), "wait for an event");
}

double seconds_between(cl_event start, cl_profiling_info first, cl_event end) {
  const auto time = [](cl_event event, cl_profiling_info which) {
    cl_ulong nanoseconds = 0;
    const cl_int status =
        driver().GetEventProfilingInfo(event, which, sizeof(nanoseconds), &nanoseconds, nullptr);
    if (status == CL_PROFILING_INFO_NOT_AVAILABLE)
      refuse("an event has a time only on a queue with CL_QUEUE_PROFILING_ENABLE");
    check(status, "read a timer");
    return static_cast<int64_t>(nanoseconds);
  };
  return static_cast<double>(time(end, CL_PROFILING_COMMAND_END) - time(start, first)) * 1e-9;
}

std::unique_ptr<Recording> make_recording(std::shared_ptr<const Queue> queue,
                                          const std::vector<std::shared_ptr<Module>>& modules,
                                          std::vector<Launch> launches) {
  std::vector<Call> calls;
  for (Launch& launch : launches) {
    const auto& program = dynamic_cast<const Program&>(*modules.at(launch.module));
    Call& call = calls.emplace_back(Call{.entry = program.entry_for(launch.function)});
    call.kernel = program.kernel(call.entry.name);
    call.is_generated = program.is_generated();
    call.bound.resize(launch.arguments.size());
    call.buffers.reserve(call.is_generated ? 0 : launch.arguments.size());
    FRIT_ASSERT(launch.arguments.size() == call.entry.parameters.size());
    call.launch = std::move(launch);
    const cl_mem zeros = queue->context->zeros();
    if (call.is_generated)
      check(driver().SetKernelArg(call.kernel.get(), 0, sizeof(void*), &zeros), "set an argument");
  }
  return std::make_unique<CallList>(std::move(queue), std::move(calls));
}

}  // namespace frit::device::opencl
