#pragma once

#include "ops/numbers.hpp"
#include "runtime/trace.hpp"

namespace frit::api {

/// Whether the user's numbers are run-time arguments, as they are everywhere but in jit.
inline bool numbers_are_arguments() {
  const runtime::Trace* trace = runtime::Trace::current();
  return trace == nullptr || trace->is_plain_evaluation();
}

/// A tensor that is filled with a constant that the user gave.
inline ir::Value filled(ir::Shape shape, const ir::Expr& number) {
  return ir::formula(std::move(shape),
                     numbers_are_arguments() ? ops::as_users_number(number) : number);
}

}  // namespace frit::api
