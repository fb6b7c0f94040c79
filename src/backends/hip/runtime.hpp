#pragma once

#include <array>
#include <memory>

#include "support/library.hpp"

/// The part of the HIP runtime that frit uses, which is the same in ROCm 6 and 7. It is declared
/// here so that building needs no ROCm.
namespace frit::device::hip {

using Result = int;
using StreamHandle = struct OpaqueStream*;
using EventHandle = struct OpaqueEvent*;
using ModuleHandle = struct OpaqueModule*;
using FunctionHandle = struct OpaqueFunction*;
using GraphHandle = struct OpaqueGraph*;
using NodeHandle = struct OpaqueNode*;
using ExecutableHandle = struct OpaqueExecutable*;

constexpr Result success = 0;
constexpr Result out_of_memory = 2;
constexpr int attribute_multiprocessors = 63;
constexpr unsigned stream_non_blocking = 1;
constexpr unsigned event_sleeps_to_wait = 1;
constexpr int copy_by_address = 4;
constexpr int memory_type_device = 2;

/// hipDeviceProp_tR0600, with room to spare.
struct Properties {
  std::array<char, 256> name{};
  std::array<char, 904> skipped{};
  std::array<char, 256> architecture{};  ///< such as gfx90a:sramecc+:xnack-
  std::array<std::uint64_t, 128> rest{};
};

struct PointerAttributes {
  int type = 0, device = 0;
  std::byte* device_address = nullptr;
  std::byte* host_address = nullptr;
  int is_managed = 0;
  unsigned flags = 0;
};

struct KernelNode {
  std::array<unsigned, 3> block{};
  void** extra = nullptr;
  FunctionHandle function = nullptr;
  std::array<unsigned, 3> grid{};
  void** parameters = nullptr;
  unsigned shared_bytes = 0;
};

struct Runtime {
  /// Loads the library, or refuses with the reason. The first call into it then claims the GPUs.
  Runtime();
  /// Throws unless `result` is success. `action` completes "HIP could not ...".
  void check(Result result, const char* action) const;
  /// Keeps a failure from the host program, to which HIP 7 would report it later.
  [[nodiscard]] bool succeeded(Result result) const;

  Library library;
  const char* (*error_text)(Result) = nullptr;
  Result (*take_last_error)() = nullptr;
  Result (*device_count)(int*) = nullptr;
  Result (*device_get)(int*) = nullptr;
  Result (*device_set)(int) = nullptr;
  Result (*device_properties)(Properties*, int) = nullptr;
  Result (*device_attribute)(int*, int, int) = nullptr;
  Result (*stream_create)(StreamHandle*, unsigned) = nullptr;
  Result (*stream_destroy)(StreamHandle) = nullptr;
  Result (*stream_wait)(StreamHandle) = nullptr;
  Result (*stream_wait_event)(StreamHandle, EventHandle, unsigned) = nullptr;
  Result (*event_create)(EventHandle*, unsigned) = nullptr;
  Result (*event_destroy)(EventHandle) = nullptr;
  Result (*event_record)(EventHandle, StreamHandle) = nullptr;
  Result (*event_wait)(EventHandle) = nullptr;
  Result (*event_milliseconds)(float*, EventHandle, EventHandle) = nullptr;
  Result (*allocate)(std::byte**, std::size_t) = nullptr;
  Result (*release)(void*) = nullptr;
  Result (*copy)(void*, const void*, std::size_t, int, StreamHandle) = nullptr;
  Result (*pointer_attributes)(PointerAttributes*, const void*) = nullptr;
  Result (*address_range)(std::byte**, std::size_t*, const void*) = nullptr;
  Result (*module_load)(ModuleHandle*, const void*) = nullptr;
  Result (*module_unload)(ModuleHandle) = nullptr;
  Result (*module_function)(FunctionHandle*, ModuleHandle, const char*) = nullptr;
  Result (*launch)(FunctionHandle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                   unsigned shared_bytes, StreamHandle, void** parameters, void** extra) = nullptr;
  Result (*graph_create)(GraphHandle*, unsigned) = nullptr;
  Result (*graph_destroy)(GraphHandle) = nullptr;
  Result (*graph_add_kernel)(NodeHandle*, GraphHandle, const NodeHandle*, std::size_t,
                             const KernelNode*) = nullptr;
  Result (*graph_instantiate)(ExecutableHandle*, GraphHandle, unsigned long long) = nullptr;
  Result (*executable_destroy)(ExecutableHandle) = nullptr;
  Result (*executable_launch)(ExecutableHandle, StreamHandle) = nullptr;
};

const Runtime& runtime();

/// Owns a handle, given the function that destroys it.
template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Result (*)(Handle)>;

}  // namespace frit::device::hip
