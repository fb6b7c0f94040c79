#include "backends/opencl/processor.hpp"

#include <algorithm>

#include "backends/opencl/targets.hpp"
#include "support/error.hpp"

namespace frit::device::opencl {
namespace {

/// Drivers allow more, but not for a kernel that uses many registers.
constexpr int largest_block = 256;
/// The offset of any element of an image fits 32 bits.
constexpr std::size_t largest_image_side = 16384;

template <class Handle, class Function, class... Arguments>
std::vector<Handle> enumerate(Function function, Arguments... arguments) {
  cl_uint size = 0;
  if (function(arguments..., 0, nullptr, &size) != CL_SUCCESS || size == 0) return {};
  std::vector<Handle> handles(size);
  check(function(arguments..., size, handles.data(), nullptr), "list its devices");
  return handles;
}

std::vector<Processor> find_processors() {
  std::vector<Processor> found;
  for (cl_platform_id platform : enumerate<cl_platform_id>(driver().GetPlatformIDs)) {
    for (cl_device_id id :
         enumerate<cl_device_id>(driver().GetDeviceIDs, platform, CL_DEVICE_TYPE_ALL))
      found.emplace_back(id);
  }
  if (found.empty())
    refuse("no OpenCL driver has a device; install the GPU's, or PoCL (pocl-opencl-icd)");
  std::ranges::stable_sort(found, std::greater(), [](const Processor& processor) {
    return std::pair(processor.defect.empty(), processor.is_gpu);
  });
  return found;
}

}  // namespace

Processor::Processor(cl_device_id device) : id(device), target(least_target()) {
  const auto info = [&]<class Value>(Value, cl_device_info which) {
    return query<Value>(driver().GetDeviceInfo, id, which);
  };
  const auto text = [&](cl_device_info which) { return info(std::string(), which); };
  const auto size = [&](cl_device_info which) { return info(std::size_t(), which); };
  const auto bytes = [&](cl_device_info which) {
    return static_cast<std::int64_t>(info(cl_ulong(), which));
  };
  const std::string name = text(CL_DEVICE_NAME);
  const std::string version = text(CL_DEVICE_VERSION);
  const std::string extensions = text(CL_DEVICE_EXTENSIONS);
  const auto has = [&](const char* word) { return extensions.find(word) != std::string::npos; };
  // A simulator claims every type.
  const cl_device_type type = info(cl_device_type(), CL_DEVICE_TYPE);
  is_gpu = (type & CL_DEVICE_TYPE_GPU) != 0 && (type & CL_DEVICE_TYPE_CPU) == 0;
  is_oclgrind = name.starts_with("Oclgrind");
  identity = fmt::format("{} {} {}", name, version, text(CL_DRIVER_VERSION));

  const Target least = target;
  target.cores = static_cast<int>(info(cl_uint(), CL_DEVICE_MAX_COMPUTE_UNITS));
  target.shared_bytes = bytes(CL_DEVICE_LOCAL_MEM_SIZE);
  // On PoCL the tiles of larger blocks, with 8x8 results a thread, are several times slower.
  if (is_gpu && size(CL_DEVICE_MAX_WORK_GROUP_SIZE) >= largest_block)
    target.block_threads = largest_block;
  target.name = target_name(target);
  target.has_f64 = has("cl_khr_fp64");
  if (has("cl_khr_integer_dot_product")) target.byte_dots = ByteDots::any;
  target.image_side = 0;
  if (info(cl_bool(), CL_DEVICE_IMAGE_SUPPORT) != CL_FALSE) {
    target.image_side =
        static_cast<int>(std::min({size(CL_DEVICE_IMAGE2D_MAX_WIDTH),
                                   size(CL_DEVICE_IMAGE2D_MAX_HEIGHT), largest_image_side}));
  }
  if (target.image_side > 0 &&
      (has("cl_khr_image2d_from_buffer") || version.starts_with("OpenCL 2"))) {
    pitch_alignment = info(cl_uint(), CL_DEVICE_IMAGE_PITCH_ALIGNMENT);
    image_alignment = std::max(info(cl_uint(), CL_DEVICE_IMAGE_BASE_ADDRESS_ALIGNMENT), 1U);
  }
  target.largest_buffer = bytes(CL_DEVICE_MAX_MEM_ALLOC_SIZE);
  parameter_bytes = static_cast<std::int64_t>(size(CL_DEVICE_MAX_PARAMETER_SIZE));
  buffer_alignment = std::max(info(cl_uint(), CL_DEVICE_MEM_BASE_ADDR_ALIGN) / 8, 1U);

  const cl_device_fp_config floats = info(cl_device_fp_config(), CL_DEVICE_SINGLE_FP_CONFIG);
  options = "-w";
  if ((floats & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0)
    options += " -cl-fp32-correctly-rounded-divide-sqrt";
  if ((floats & CL_FP_FMA) == 0 && is_gpu) options += " -DFUSED=mad";

  const auto platform = info(cl_platform_id(), CL_DEVICE_PLATFORM);
  const auto platform_name =
      query<std::string>(driver().GetPlatformInfo, platform, CL_PLATFORM_NAME);
  is_intel_runtime = !is_gpu && platform_name.starts_with("Intel");
  description = fmt::format("{} ({}){}{}", name, platform_name, target.has_f64 ? "" : ", no f64",
                            target.image_side == 0 ? ", no images"
                            : pitch_alignment == 0 ? ", no images over buffers"
                                                   : "");
  if (version < "OpenCL 1.2") {
    defect = fmt::format("{} has {}, and frit needs 1.2", name, version);
  } else if (text(CL_DEVICE_PROFILE) != "FULL_PROFILE" && !has("cles_khr_int64")) {
    defect = name + " has no 64-bit integers";
  } else if (size(CL_DEVICE_MAX_WORK_GROUP_SIZE) < std::size_t(least.block_threads) ||
             target.shared_bytes < least.shared_bytes) {
    defect = fmt::format("{} has no blocks of {} threads with {} bytes of local memory", name,
                         least.block_threads, least.shared_bytes);
  }
}

const std::vector<Processor>& processors() {
  static const auto& all = *new std::vector(find_processors());
  return all;
}

}  // namespace frit::device::opencl
