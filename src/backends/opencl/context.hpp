#pragma once

#include <atomic>
#include <optional>

#include "backends/opencl/opencl_format.hpp"
#include "backends/opencl/processor.hpp"
#include "device/address_table.hpp"
#include "device/device.hpp"

namespace frit::device::opencl {

using opencl_format::ImageShape;

std::int64_t row_bytes(const ImageShape& shape);

/// A buffer, or an image that lies over none. The addresses of an image count its pixels with no
/// padding.
struct Allocation {
  Owned<cl_mem> memory;
  std::int64_t address = 0;
  std::int64_t bytes = 0;
  std::optional<ImageShape> image;
  /// The images that lie over a buffer while they are wrapped, by offset.
  std::map<std::int64_t, std::weak_ptr<_cl_mem>> views;
  /// Whether the application has had its handle or has wrapped it, and so may keep using it.
  std::atomic<bool> is_shared = false;
};
using Place = AddressTable<Allocation>::Place;

/// Some drivers disown the handle of a buffer that only an image refers to.
struct OwnedImage {
  Owned<cl_mem> buffer;  ///< that it lies over, or null
  Owned<cl_mem> image;
};

/// The caller's image as a tensor sees it.
struct WrappedImage {
  Memory memory;
  ImageShape shape;
  std::int64_t pitch = 0;  ///< bytes between the rows in its buffer; 0 if it lies over none
};

/// A context of frit's or the caller's with one of its devices, and the memory in it.
class Context {
 public:
  Context(Processor processor, Owned<cl_context> handle, std::string name);

  [[nodiscard]] const Processor& processor() const { return processor_; }
  [[nodiscard]] cl_context handle() const { return handle_.get(); }
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] cl_mem zeros() const { return zeros_.get(); }

  Memory allocate(std::int64_t bytes);
  /// These two give the caller's object an address, and retain it. The same bytes get the same
  /// address, through whichever sub-buffer.
  Memory wrap_buffer(cl_mem buffer);
  WrappedImage wrap_image(cl_mem image);

  /// The allocation that an address lies in, and the offset. Refuses one that is in none of this
  /// context's memory.
  [[nodiscard]] Place locate(std::int64_t address) const;
  [[nodiscard]] Place locate(const void* address) const;
  /// The image that starts at a place, or null.
  [[nodiscard]] cl_mem image_at(const Place& place) const;
  /// A reference to a buffer that starts at a place and has `bytes`, or else all the rest.
  [[nodiscard]] Owned<cl_mem> buffer_from(const Place& place, std::int64_t bytes = 0) const;
  /// An uninitialised image. With `buffer`, it lies over that with rows `pitch` bytes apart.
  [[nodiscard]] Owned<cl_mem> create_image(const ImageShape& shape, cl_mem buffer = nullptr,
                                           std::int64_t pitch = 0) const;
  /// An uninitialised image over a new buffer if the driver has those, with rows at least `pitch`
  /// bytes apart; else one that the driver lays out.
  [[nodiscard]] OwnedImage create_pitched_image(const ImageShape& shape, std::int64_t pitch) const;

 private:
  [[nodiscard]] Owned<cl_mem> create_buffer(std::int64_t bytes) const;
  void require_own(cl_mem memory, cl_mem_object_type type, const char* kind) const;
  std::shared_ptr<Allocation> share(cl_mem memory, std::int64_t bytes,
                                    std::optional<ImageShape> image = {});

  Processor processor_;
  Owned<cl_context> handle_;
  std::string name_;
  Owned<cl_mem> zeros_;
  mutable std::mutex mutex_;  ///< guards `known_` and the views
  std::map<cl_mem, std::weak_ptr<Allocation>> known_;
  std::size_t next_sweep_ = 0;
};

}  // namespace frit::device::opencl
