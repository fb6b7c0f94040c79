#pragma once

#include "runtime/function.hpp"

namespace frit::runtime {

/// What all copies of one public Device refer to: a processor with one queue.
class Stream {
 public:
  explicit Stream(std::shared_ptr<device::Device> opened) : device(std::move(opened)) {}

  const std::shared_ptr<device::Device> device;
  Verdicts verdicts{*device};
  /// The function behind plain evaluation, which has a specialisation for each recent expression.
  Function evaluator{{}, Function::Kind::evaluator};
};

/// Refuses `what`, which is on `actual`, unless that is `wanted`, the stream of `owner`.
void require_on(const Stream& wanted, const Stream& actual, std::string_view what,
                std::string_view owner);

}  // namespace frit::runtime
