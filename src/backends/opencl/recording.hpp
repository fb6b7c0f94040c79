#pragma once

#include "backends/opencl/program.hpp"

namespace frit::device::opencl {

/// An in-order queue, which keeps its context alive.
struct Queue {
  std::shared_ptr<Context> context;
  Owned<cl_command_queue> handle;
  bool has_timers = false;

  /// An event behind the work so far, which is on its way to the device.
  [[nodiscard]] Owned<cl_event> mark() const;
};

void wait_for_event(cl_event event);
/// From the `first` of one event, such as CL_PROFILING_COMMAND_START, to the end of another.
double seconds_between(cl_event start, cl_profiling_info first, cl_event end);

/// A list of calls with one kernel object each, so that only arguments that change are set again.
/// A block of no threads lets the driver choose one, and the grid then counts threads.
std::unique_ptr<Recording> make_recording(std::shared_ptr<const Queue> queue,
                                          const std::vector<std::shared_ptr<Module>>& modules,
                                          std::vector<Launch> launches);

}  // namespace frit::device::opencl
