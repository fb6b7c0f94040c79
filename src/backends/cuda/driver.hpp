#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>

/// The part of NVIDIA's driver API that frit uses, declared here so that building needs no toolkit.
namespace frit::device::cuda {

using Result = int;
using Address = std::uint64_t;
using ContextHandle = struct OpaqueContext*;
using StreamHandle = struct OpaqueStream*;
using EventHandle = struct OpaqueEvent*;
using PoolHandle = struct OpaquePool*;
using ModuleHandle = struct OpaqueModule*;
using FunctionHandle = struct OpaqueFunction*;
using GraphHandle = struct OpaqueGraph*;
using NodeHandle = struct OpaqueNode*;
using ExecutableHandle = struct OpaqueExecutable*;

constexpr Result success = 0;
constexpr Result out_of_memory = 2;

enum class Attribute : int {  // NOLINT(performance-enum-size): the driver's ABI
  multiprocessors = 16,
  l2_bytes = 38,
  capability_major = 75,
  capability_minor = 76,
  shared_bytes_per_block = 97,
  has_memory_pools = 115,
};

constexpr int function_max_shared_bytes = 8;
constexpr int function_shared_percent = 9;
constexpr int pool_release_threshold = 4;
constexpr unsigned stream_non_blocking = 1;
constexpr unsigned event_sleeps_to_wait = 1;
constexpr int pointer_memory_type = 2;
constexpr int pointer_device_address = 3;
constexpr int pointer_device_ordinal = 9;
constexpr unsigned memory_type_device = 2;

struct PoolProperties {
  int allocation_type = 1;  ///< pinned
  int handle_types = 0;
  int location_type = 1;  ///< a device
  int location = 0;
  std::array<std::uint64_t, 9> reserved{};
};

struct KernelNode {
  FunctionHandle function = nullptr;
  std::array<unsigned, 3> grid{};
  std::array<unsigned, 3> block{};
  unsigned shared_bytes = 0;
  void** parameters = nullptr;
  std::array<void*, 3> unused{};
};

/// The edge that lets a kernel start once the one before it allows (programmatic dependent launch).
struct EarlyEdge {
  std::uint8_t from_port = 1;
  std::uint8_t to_port = 0;
  std::uint8_t type = 1;
  std::array<std::uint8_t, 5> reserved{};
};

struct alignas(128) EncodedTensorMap {
  std::array<std::uint64_t, 16> words{};
};

struct Driver {
  /// Loads and initialises the driver, or refuses with the reason.
  Driver();
  /// Throws unless `result` is success. `action` completes "CUDA could not ...".
  void check(Result result, const char* action) const;

  int version = 0;  ///< 12030 for CUDA 12.3

  Result (*error_text)(Result, const char**) = nullptr;
  Result (*device_count)(int*) = nullptr;
  Result (*device_get)(int*, int) = nullptr;
  Result (*device_name)(char*, int, int) = nullptr;
  Result (*device_attribute)(int*, Attribute, int) = nullptr;
  Result (*device_bytes)(std::size_t*, int) = nullptr;
  Result (*context_retain)(ContextHandle*, int) = nullptr;
  Result (*context_release)(int) = nullptr;
  Result (*context_push)(ContextHandle) = nullptr;
  Result (*context_pop)(ContextHandle*) = nullptr;
  Result (*stream_create)(StreamHandle*, unsigned) = nullptr;
  Result (*stream_destroy)(StreamHandle) = nullptr;
  Result (*stream_wait)(StreamHandle) = nullptr;
  Result (*event_create)(EventHandle*, unsigned) = nullptr;
  Result (*event_destroy)(EventHandle) = nullptr;
  Result (*event_record)(EventHandle, StreamHandle) = nullptr;
  Result (*event_wait)(EventHandle) = nullptr;
  Result (*stream_wait_event)(StreamHandle, EventHandle, unsigned) = nullptr;
  Result (*pointer_attribute)(void*, int, Address) = nullptr;
  /// Null before CUDA 12.4.
  Result (*parameter_info)(FunctionHandle, std::size_t, std::size_t*, std::size_t*) = nullptr;
  Result (*event_milliseconds)(float*, EventHandle, EventHandle) = nullptr;
  Result (*pool_create)(PoolHandle*, const PoolProperties*) = nullptr;
  Result (*pool_destroy)(PoolHandle) = nullptr;
  Result (*pool_set)(PoolHandle, int, void*) = nullptr;
  Result (*pool_trim)(PoolHandle, std::size_t) = nullptr;
  Result (*allocate)(Address*, std::size_t, PoolHandle, StreamHandle) = nullptr;
  Result (*release)(Address, StreamHandle) = nullptr;
  Result (*allocate_plain)(Address*, std::size_t) = nullptr;
  Result (*release_plain)(Address) = nullptr;
  Result (*allocate_locked)(void**, std::size_t) = nullptr;
  Result (*release_locked)(void*) = nullptr;
  Result (*upload)(Address, const void*, std::size_t, StreamHandle) = nullptr;
  Result (*download)(void*, Address, std::size_t, StreamHandle) = nullptr;
  Result (*copy)(Address, Address, std::size_t, StreamHandle) = nullptr;
  Result (*module_load)(ModuleHandle*, const void*) = nullptr;
  Result (*module_unload)(ModuleHandle) = nullptr;
  Result (*module_function)(FunctionHandle*, ModuleHandle, const char*) = nullptr;
  Result (*function_set)(FunctionHandle, int, int) = nullptr;
  Result (*graph_create)(GraphHandle*, unsigned) = nullptr;
  Result (*graph_destroy)(GraphHandle) = nullptr;
  Result (*graph_add_kernel)(NodeHandle*, GraphHandle, const NodeHandle*, std::size_t,
                             const KernelNode*) = nullptr;
  Result (*graph_add_edges)(GraphHandle, const NodeHandle*, const NodeHandle*,
                            std::size_t) = nullptr;
  /// Null before CUDA 12.3.
  Result (*graph_add_early_edges)(GraphHandle, const NodeHandle*, const NodeHandle*,
                                  const EarlyEdge*, std::size_t) = nullptr;
  Result (*graph_instantiate)(ExecutableHandle*, GraphHandle, unsigned long long) = nullptr;
  Result (*executable_destroy)(ExecutableHandle) = nullptr;
  Result (*executable_set_kernel)(ExecutableHandle, NodeHandle, const KernelNode*) = nullptr;
  Result (*executable_launch)(ExecutableHandle, StreamHandle) = nullptr;
  Result (*encode_tiled)(EncodedTensorMap*, int type, unsigned rank, Address,
                         const std::uint64_t* sizes, const std::uint64_t* strides,
                         const unsigned* box, const unsigned* steps, int interleave, int swizzle,
                         int promotion, int fill) = nullptr;
  Result (*encode_windows)(EncodedTensorMap*, int type, unsigned rank, Address,
                           const std::uint64_t* sizes, const std::uint64_t* strides,
                           const int* first, const int* last, unsigned channels, unsigned pixels,
                           const unsigned* steps, int interleave, int swizzle, int promotion,
                           int fill) = nullptr;
};

/// The one driver of the process. Refuses if there is none.
const Driver& driver();
/// The version of the installed driver, or 0 if there is none. It does not start the driver.
int installed_version();
int attribute_of(int device, Attribute which);

/// Owns a handle, given the function that destroys it.
template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Result (*)(Handle)>;

}  // namespace frit::device::cuda
