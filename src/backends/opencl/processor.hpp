#pragma once

#include <vector>

#include "backends/opencl/driver.hpp"
#include "target/target.hpp"

namespace frit::device::opencl {

/// What a driver says about one of its devices.
struct Processor {
  explicit Processor(cl_device_id device);

  cl_device_id id;
  bool is_gpu = false;
  bool is_oclgrind = false;
  bool is_intel_runtime = false;  ///< Intel's driver for CPUs
  std::string description;
  std::string identity;  ///< of the hardware and its compiler, for the keys of binaries
  std::string defect;    ///< why frit cannot use it, or empty
  std::string options;   ///< for building generated source
  Target target;
  std::int64_t parameter_bytes = 0;   ///< that one kernel may have
  std::int64_t buffer_alignment = 0;  ///< bytes at whose multiples a sub-buffer may start
  /// Pixels of which the pitch and the start of an image over a buffer must be multiples; 0 if the
  /// driver has no such images.
  std::int64_t pitch_alignment = 0;
  std::int64_t image_alignment = 0;
};

/// The OpenCL devices: GPUs first, and those with a defect last. Refuses if there is none.
const std::vector<Processor>& processors();

}  // namespace frit::device::opencl
