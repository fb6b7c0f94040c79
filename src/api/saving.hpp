#pragma once

#include <frit/model.hpp>

#include "plan/contents.hpp"

namespace frit::api {

/// A model or a jit function, ready to be compiled into a plan file.
struct Saved {
  Device device;
  plan::Contents contents;
  bool tune = false;
  std::function<void(double)> progress;
  bool images = false;
};

plan::Encoded encode(Saved saved, const PlanOptions& options);

}  // namespace frit::api
