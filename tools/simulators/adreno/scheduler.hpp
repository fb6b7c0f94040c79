#pragma once

#include <array>
#include <optional>

#include "common/report.hpp"

/// Contexts and their submissions. Work runs as late as it can, when something waits for it, so a
/// driver that reuses or frees memory too early is caught on every run.
namespace simulator::adreno {

struct List {
  u64 address, words;
};
struct Point {
  u32 context, timestamp;
};

/// It has a fixed size so that submitting allocates nothing, which tests count on.
struct Submission {
  std::array<List, 16> lists;
  u32 list_count = 0;
  std::optional<Point> after;
};

/// Thrown by a shader that does not end. The kernel then resets the GPU and drops the context.
struct Hang {};

/// Each of these fails as the ioctl does.
u32 create_context();
void destroy_context(u32 context);
/// Returns the timestamp.
u32 submit(u32 context, const Submission& submission);
void wait(const Point& point);
u32 last_retired(u32 context);

}  // namespace simulator::adreno
