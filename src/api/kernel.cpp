#include <algorithm>
#include <limits>
#include <list>

#include "api/kernel_arguments.hpp"
#include "ir/traverse.hpp"
#include "runtime/evaluate.hpp"
#include "runtime/trace.hpp"
#include "support/error.hpp"
#include "support/file.hpp"

namespace frit {
namespace {

using api::Access;
using api::Handle;
using runtime::Share;

constexpr int64_t largest_block = 1024;

std::array<int64_t, 3> three_sizes(const Shape& sizes, std::string_view what, int64_t least) {
  std::array<int64_t, 3> result{1, 1, 1};
  if (sizes.empty() || sizes.size() > result.size() || std::ranges::min(sizes) < least ||
      std::ranges::max(sizes) > std::numeric_limits<int>::max()) {
    refuse("a kernel's {} must be one to three sizes from {} to 2^31 - 1, not {}", what, least,
           ir::to_string(ir::to_shape(sizes)));
  }
  std::ranges::copy(sizes, result.begin());
  return result;
}

/// A wrapper's memory as it is, and any other tensor's in row-major order.
Share readable(const Handle& tensor) {
  return tensor->wraps() ? tensor->share() : runtime::dense(tensor);
}

/// The tensor's memory, once nothing else can see a change to it.
Share made_writable(const Handle& tensor) {
  runtime::evaluated(tensor);
  if (!tensor->wraps()) return tensor->writable();
  if (tensor->share().has_lazy_readers()) runtime::detach_readers(tensor);
  return tensor->share();
}

std::vector<Shape> block_shapes(const Shape& threads, bool is_host) {
  std::vector<Shape> shapes{{}};
  for (const int64_t extent : threads) {
    std::vector<Shape> longer;
    for (const Shape& shape : shapes) {
      const int64_t room = largest_block / ir::product(ir::to_shape(shape))->high;
      for (int64_t size = 1; size <= room && (size == 1 || size / 2 < extent);
           size *= is_host || threads.size() > 2 ? 4 : 2)
        longer.emplace_back(shape).push_back(size);
    }
    shapes = std::move(longer);
  }
  constexpr int64_t warp = 32;
  const auto volume = [](const Shape& shape) { return ir::product(ir::to_shape(shape))->high; };
  const int64_t smallest = std::min(warp, volume(std::ranges::max(shapes, {}, volume)));
  std::erase_if(shapes, [&](const Shape& shape) { return volume(shape) < smallest; });
  return shapes;
}

}  // namespace

struct Kernel::State {
  State(std::string_view text, std::string function, const Device& home, const Defines& defines)
      : name(std::move(function)),
        device(home),
        code(text, name, defines, Access::backend(home)->target()),
        signature(code.signature()) {}

  const foreign::Binary& binary_for(const std::optional<foreign::ArgumentTypes>& types) {
    const auto key = code.depends_on_arguments() ? types : std::nullopt;
    const auto found = binaries.find(key);
    return found != binaries.end() ? found->second : binaries[key] = code.build(key);
  }

  ir::ForeignCall describe(const Launch& launch, const api::BoundArguments& bound) {
    const Target& target = Access::backend(device)->target();
    ir::ForeignCall call{.name = name,
                         .target = target.name,
                         .grid = three_sizes(launch.grid, "grid", 0),
                         .shared_bytes = launch.shared_bytes,
                         .arguments = bound.arguments};
    std::ranges::copy(three_sizes(launch.block, "block", 1), call.block.begin());
    if (!target.is_cpu && ir::product(ir::to_shape(launch.block))->high > largest_block)
      refuse("a block has at most {} threads, not {}", largest_block,
             ir::to_string(ir::to_shape(launch.block)));
    if (launch.shared_bytes < 0 ||
        (target.shared_bytes > 0 && launch.shared_bytes > target.shared_bytes)) {
      refuse("{} cannot give a block {} bytes of shared memory", device.name(),
             launch.shared_bytes);
    }
    return call;
  }

  /// Everything but the block's shape is a slot, so that one recording serves most launches.
  void submit(const Device& stream, const ir::ForeignCall& call,
              const foreign::ArgumentTypes& types, const std::vector<std::byte*>& addresses) {
    constexpr std::size_t most_recordings = 16;
    const foreign::Binary& binary = binary_for(types);
    std::vector<int64_t> slots;
    for (const auto& [tensor, bits] : call.arguments)
      slots.push_back(tensor < 0 ? ir::evaluate_size(bits, {})
                                 : reinterpret_cast<std::intptr_t>(addresses[tensor]));
    slots.insert(slots.end(), call.grid.begin(), call.grid.end());
    auto found = std::ranges::find_if(recordings, [&](const Recorded& entry) {
      return entry.stream == stream && entry.binary == &binary && entry.block == call.block &&
             entry.shared_bytes == call.shared_bytes && entry.slots == slots.size();
    });
    if (found == recordings.end()) {
      device::Launch launch{
          .function = binary.entry, .block = call.block, .shared_bytes = call.shared_bytes};
      int slot = 0;
      while (slot < count(call.arguments)) launch.arguments.push_back({slot++});
      for (device::Word& size : launch.grid) size.slot = slot++;
      device::Device& backend = *Access::backend(stream);
      if (recordings.size() == most_recordings) recordings.pop_front();
      found = recordings.insert(recordings.end(),
                                {stream, &binary, call.block, call.shared_bytes, slots.size(),
                                 backend.record({backend.load(binary.bytes)}, {launch})});
    }
    found->recording->submit(slots);
  }

  void record(runtime::Trace& trace, ir::ForeignCall call, const api::BoundArguments& bound) {
    const foreign::Binary& binary = binary_for(bound.types);
    call.binary = binary.bytes;
    call.entry = binary.entry;
    ir::Values values;
    for (int t = 0; t < count(bound.tensors); ++t) {
      values.push_back(trace.read(bound.tensors[t]));
      const Shape& strides = call.tensors
                                 .emplace_back(ir::ForeignCall::Operand{
                                     bound.written[t], trace.strides_of(bound.tensors[t])})
                                 .strides;
      if (!strides.empty() && std::ranges::min(strides) < 0)
        refuse("inside jit, the kernel '{}' cannot take a tensor with a negative stride", name);
    }
    values = ir::call_foreign(std::make_shared<const ir::ForeignCall>(std::move(call)), values);
    for (int t = 0; t < count(values); ++t) {
      if (bound.written[t]) trace.assign(bound.tensors[t], values[t]);
    }
  }

  struct Recorded {
    Device stream;
    const foreign::Binary* binary;
    std::array<int, 3> block;
    int64_t shared_bytes;
    std::size_t slots;
    std::unique_ptr<device::Recording> recording;
  };

  const std::string name;
  const Device device;
  const foreign::Code code;
  std::optional<foreign::Signature> signature;
  std::mutex mutex;
  std::map<std::optional<foreign::ArgumentTypes>, foreign::Binary> binaries;
  std::list<Recorded> recordings;
};

Kernel::Kernel(std::string_view code, const std::string& name, const Device& device,
               const Defines& defines)
    : state_(std::make_shared<State>(code, name, device, defines)) {
  const foreign::Binary& binary = state_->binary_for(std::nullopt);
  if (Access::backend(device)->is_host()) return;
  const auto sizes = Access::backend(device)->load(binary.bytes)->parameter_sizes(binary.entry);
  if (!sizes) return;
  if (!state_->signature || state_->signature->size() != sizes->size())
    state_->signature = foreign::Signature(sizes->size());
  for (int i = 0; i < count(*sizes); ++i) (*state_->signature)[i].bytes = (*sizes)[i];
}

void Kernel::operator()(const Launch& launch, const std::vector<KernelArgument>& arguments) const {
  if (!state_) refuse("the Kernel was moved from");
  const Device& device = state_->device;
  const Device& stream = launch.stream ? *launch.stream : device;
  if (stream.name() != device.name())
    refuse("the kernel '{}' is on {}, and the stream on {}", state_->name, device.name(),
           stream.name());
  const api::BoundArguments bound =
      api::bind_arguments(state_->name, state_->signature, arguments, device);
  const std::scoped_lock lock(state_->mutex);
  ir::ForeignCall call = state_->describe(launch, bound);
  if (runtime::Trace* trace = runtime::Trace::current())
    return state_->record(*trace, std::move(call), bound);
  // Tensors that are only read come first, so that they stop referring to written ones.
  std::vector<Share> elements(bound.tensors.size());
  for (int t = 0; t < count(elements); ++t) {
    if (!bound.written[t]) elements[t] = readable(bound.tensors[t]);
  }
  std::vector<std::byte*> addresses;
  for (int t = 0; t < count(elements); ++t) {
    if (bound.written[t]) elements[t] = made_writable(bound.tensors[t]);
    elements[t]->doubt.settle();
    addresses.push_back(elements[t]->memory.get());
  }
  if (stream != device) stream.wait_for(Event(device));
  state_->submit(stream, call, bound.types, addresses);
  if (stream != device) device.wait_for(Event(stream));
}

Launch Kernel::tune(const Shape& threads, const std::vector<KernelArgument>& arguments,
                    const std::function<std::int64_t(const Shape&)>& shared_bytes) const {
  constexpr int timings = 5;
  if (!state_) refuse("the Kernel was moved from");
  runtime::Trace::forbid("tune a kernel");
  three_sizes(threads, "threads", 1);
  const Device& device = state_->device;
  device::Device& backend = *Access::backend(device);
  const api::BoundArguments bound =
      api::bind_arguments(state_->name, state_->signature, arguments, device);
  const std::scoped_lock lock(state_->mutex);
  const auto time = [&](const Launch& launch) {
    std::vector<runtime::Storage> tensors;
    std::vector<std::byte*> addresses;
    for (int t = 0; t < count(bound.tensors); ++t) {
      const Share elements = readable(bound.tensors[t]);
      addresses.push_back(
          tensors.emplace_back(bound.written[t] ? runtime::copy_of(backend, *elements) : *elements)
              .memory.get());
    }
    const ir::ForeignCall call = state_->describe(launch, bound);
    const Event start(device);
    state_->submit(device, call, bound.types, addresses);
    return Event(device).seconds_since(start);
  };
  std::optional<Launch> best;
  double least = std::numeric_limits<double>::max();
  std::string reason;
  for (const Shape& block : block_shapes(threads, backend.is_host())) {
    Launch launch{{}, block, shared_bytes ? shared_bytes(block) : 0};
    for (int d = 0; d < count(threads); ++d) launch.grid.push_back(ceil_div(threads[d], block[d]));
    try {
      for (int timing = 0; timing < timings; ++timing) {
        if (const double seconds = time(launch); seconds < least)
          std::tie(least, best) = std::pair(seconds, launch);
      }
    } catch (const Error& error) {
      // The block needs more registers or shared memory than there is. A fault shows in the wait.
      reason = error.what();
      device.wait();
    }
  }
  if (!best) refuse("no block shape works for the kernel '{}': {}", state_->name, reason);
  return *best;
}

Kernel load_kernel(const std::string& path, const std::string& name, const Device& device,
                   const Defines& defines) {
  return {MappedFile(path).bytes(), name, device, defines};
}

}  // namespace frit
