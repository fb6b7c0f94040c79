#include "backends/opencl/context.hpp"

#include <limits>

#include "support/error.hpp"

namespace frit::device::opencl {
namespace {

constexpr int64_t channels = 4;
constexpr int64_t widest_access = 16;

/// One for all contexts, so that an address of another is recognised as that.
AddressTable<Allocation>& addresses() {
  static auto& table = *new AddressTable<Allocation>;
  return table;
}

template <class Value>
Value about(cl_mem memory, cl_mem_info which) {
  return query<Value>(driver().GetMemObjectInfo, memory, which);
}

/// Null if the driver has disowned the handle; see OwnedImage.
cl_mem if_valid(cl_mem memory) {
  std::size_t bytes = 0;
  return memory != nullptr && driver().GetMemObjectInfo(memory, CL_MEM_SIZE, sizeof(bytes), &bytes,
                                                        nullptr) == CL_SUCCESS
             ? memory
             : nullptr;
}

int64_t image_size(cl_mem image, cl_image_info which) {
  return static_cast<int64_t>(query<std::size_t>(driver().GetImageInfo, image, which));
}

Memory memory_at(const std::shared_ptr<void>& owner, int64_t address) {
  // Its own count of references tells a tensor whether anything else uses its memory.
  return {AddressTable<Allocation>::pointer_to(address), [owner](std::byte*) {}};
}

}  // namespace

int64_t row_bytes(const ImageShape& shape) {
  return shape.width * channels * static_cast<int64_t>(size_of(shape.dtype));
}

Context::Context(Processor processor, Owned<cl_context> handle, std::string name)
    : processor_(std::move(processor)), handle_(std::move(handle)), name_(std::move(name)) {
  std::array<std::byte, opencl_format::zero_bytes> zeros{};
  zeros_ = create("allocate memory", driver().CreateBuffer, handle_.get(),
                  CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR, zeros.size(), zeros.data());
}

Owned<cl_mem> Context::create_buffer(int64_t bytes) const {
  if (bytes > processor_.target.largest_buffer) {
    throw OutOfMemory(fmt::format("{} cannot allocate {} bytes: its largest buffer has {}", name_,
                                  bytes, processor_.target.largest_buffer));
  }
  return create("allocate memory", driver().CreateBuffer, handle(), CL_MEM_READ_WRITE,
                std::max<int64_t>(bytes, 1), nullptr);
}

std::shared_ptr<Allocation> Context::share(cl_mem memory, int64_t bytes,
                                           std::optional<ImageShape> image) {
  const std::lock_guard lock(mutex_);
  if (known_.size() >= next_sweep_) {
    std::erase_if(known_, [](const auto& entry) { return entry.second.expired(); });
    next_sweep_ = 2 * known_.size() + 1;
  }
  std::weak_ptr<Allocation>& entry = known_[memory];
  if (auto allocation = entry.lock()) return allocation;
  // A driver may work in the caller's own memory, which need not suit the widest access.
  const auto skew = image ? 0 : about<std::uintptr_t>(memory, CL_MEM_HOST_PTR) % widest_access;
  std::shared_ptr<Allocation> allocation(
      new Allocation{retain(driver().RetainMemObject, memory), 0, bytes, image});
  allocation->address = addresses().add(allocation, bytes, static_cast<int64_t>(skew));
  entry = allocation;
  return allocation;
}

Memory Context::allocate(int64_t bytes) {
  const std::shared_ptr<Allocation> allocation = share(create_buffer(bytes).get(), bytes);
  return memory_at(allocation, allocation->address);
}

void Context::require_own(cl_mem memory, cl_mem_object_type type, const char* kind) const {
  if (memory == nullptr) refuse("the OpenCL {} is a null pointer", kind);
  if (about<cl_mem_object_type>(memory, CL_MEM_TYPE) != type)
    refuse("the cl_mem is not an OpenCL {}", kind);
  if (about<cl_context>(memory, CL_MEM_CONTEXT) != handle()) {
    refuse("the OpenCL {} belongs to another context than {}; adopt a queue of that one", kind,
           name_);
  }
  if ((about<cl_mem_flags>(memory, CL_MEM_FLAGS) & CL_MEM_WRITE_ONLY) != 0)
    refuse("the OpenCL {} is CL_MEM_WRITE_ONLY, and kernels may read what they have written", kind);
}

Memory Context::wrap_buffer(cl_mem buffer) {
  require_own(buffer, CL_MEM_OBJECT_BUFFER, "buffer");
  auto* const parent = if_valid(about<cl_mem>(buffer, CL_MEM_ASSOCIATED_MEMOBJECT));
  cl_mem whole = parent != nullptr ? parent : buffer;
  const auto allocation =
      share(whole, static_cast<int64_t>(about<std::size_t>(whole, CL_MEM_SIZE)));
  const std::size_t offset = parent != nullptr ? about<std::size_t>(buffer, CL_MEM_OFFSET) : 0;
  return memory_at(allocation, allocation->address + static_cast<int64_t>(offset));
}

WrappedImage Context::wrap_image(cl_mem image) {
  require_own(image, CL_MEM_OBJECT_IMAGE2D, "2-D image");
  const auto [order, type] = query<cl_image_format>(driver().GetImageInfo, image, CL_IMAGE_FORMAT);
  if (order != CL_RGBA || (type != CL_FLOAT && type != CL_HALF_FLOAT))
    refuse("an image must be CL_RGBA, of CL_FLOAT or CL_HALF_FLOAT");
  const ImageShape shape{image_size(image, CL_IMAGE_WIDTH), image_size(image, CL_IMAGE_HEIGHT),
                         type == CL_FLOAT ? f32 : f16};
  auto* const buffer = if_valid(query<cl_mem>(driver().GetImageInfo, image, CL_IMAGE_BUFFER));
  if (buffer == nullptr) {
    if (shape.width * shape.height * channels > std::numeric_limits<int>::max())
      refuse("an image may have 2^29 pixels, not {}x{}", shape.width, shape.height);
    const auto allocation = share(image, row_bytes(shape) * shape.height, shape);
    return {memory_at(allocation, allocation->address), shape};
  }
  const Memory memory = wrap_buffer(buffer);
  const Place place = locate(memory.get());
  const std::lock_guard lock(mutex_);
  std::weak_ptr<_cl_mem>& entry = place.allocation->views[place.offset];
  std::shared_ptr<_cl_mem> view = entry.lock();
  if (view && view.get() != image)
    refuse("another image over the same bytes is wrapped already; drop that tensor first");
  if (!view) entry = view = retain(driver().RetainMemObject, image);
  return {
      {memory.get(), [memory, view](std::byte*) {}}, shape, image_size(image, CL_IMAGE_ROW_PITCH)};
}

Place Context::locate(int64_t address) const {
  Place place = addresses().find(address);
  if (place.allocation) {
    const std::lock_guard lock(mutex_);
    if (known_.contains(place.allocation->memory.get())) return place;
  }
  refuse(
      "{} cannot reach the memory at {:#x}: wrap a cl_mem of its context with "
      "frit::opencl::from_buffer, or copy the memory with frit::tensor",
      name_, address);
}

Place Context::locate(const void* address) const {
  return locate(reinterpret_cast<std::intptr_t>(address));
}

cl_mem Context::image_at(const Place& place) const {
  const Allocation& allocation = *place.allocation;
  if (allocation.image) return place.offset == 0 ? allocation.memory.get() : nullptr;
  const std::lock_guard lock(mutex_);
  const auto found = allocation.views.find(place.offset);
  return found == allocation.views.end() ? nullptr : found->second.lock().get();
}

Owned<cl_mem> Context::buffer_from(const Place& place, int64_t bytes) const {
  const Allocation& allocation = *place.allocation;
  if (allocation.image) refuse("the kernel takes a buffer where it was given an image");
  if (place.offset == 0 || place.offset == allocation.bytes)
    return retain(driver().RetainMemObject, allocation.memory.get());
  if (place.offset % processor_.buffer_alignment != 0) {
    refuse("a tensor starts {} bytes into its buffer, and a kernel on {} needs a multiple of {}",
           place.offset, name_, processor_.buffer_alignment);
  }
  const cl_buffer_region region{
      static_cast<std::size_t>(place.offset),
      static_cast<std::size_t>(bytes > 0 ? bytes : allocation.bytes - place.offset)};
  return create("make a sub-buffer", driver().CreateSubBuffer, allocation.memory.get(), 0,
                CL_BUFFER_CREATE_TYPE_REGION, &region);
}

Owned<cl_mem> Context::create_image(const ImageShape& shape, cl_mem buffer, int64_t pitch) const {
  const int side = processor_.target.image_side;
  if (side == 0) refuse("{} has no images", name_);
  if (shape.dtype != f32 && shape.dtype != f16)
    refuse("an image holds f16 or f32, not {}", name_of(shape.dtype));
  if (std::min(shape.width, shape.height) < 1 || std::max(shape.width, shape.height) > side) {
    refuse("an image on {} has 1 to {} pixels a side, not {}x{}", name_, side, shape.width,
           shape.height);
  }
  const cl_image_format format{CL_RGBA,
                               cl_channel_type(shape.dtype == f32 ? CL_FLOAT : CL_HALF_FLOAT)};
  cl_image_desc description{};
  description.image_type = CL_MEM_OBJECT_IMAGE2D;
  description.image_width = shape.width;
  description.image_height = shape.height;
  description.image_row_pitch = pitch;
  description.buffer = buffer;
  return create("make an image", driver().CreateImage, handle(), CL_MEM_READ_WRITE, &format,
                &description, nullptr);
}

OwnedImage Context::create_pitched_image(const ImageShape& shape, int64_t pitch) const {
  constexpr int64_t largest_pitch = int64_t{1} << 30;
  const int64_t side = processor_.target.image_side;
  const bool fits =
      std::min(shape.width, shape.height) > 0 && std::max(shape.width, shape.height) <= side;
  if (fits && pitch != 0 && (pitch < row_bytes(shape) || pitch > largest_pitch))
    refuse("the pitch must be from a row's {} bytes to 2^30, not {}", row_bytes(shape), pitch);
  if (!fits || processor_.pitch_alignment == 0) return {nullptr, create_image(shape)};
  pitch = round_up(std::max(pitch, row_bytes(shape)),
                   row_bytes({processor_.pitch_alignment, 1, shape.dtype}));
  OwnedImage result{create_buffer(pitch * shape.height)};
  result.image = create_image(shape, result.buffer.get(), pitch);
  return result;
}

}  // namespace frit::device::opencl
