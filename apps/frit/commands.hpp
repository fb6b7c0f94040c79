#pragma once

#include "arguments.hpp"

/// Each returns the exit status.
namespace frit::program {

int run(const Arguments& arguments);
int compile(const Arguments& arguments);
int check(const Arguments& arguments);
int inspect(const Arguments& arguments);
int bench(const Arguments& arguments);
int bench_kernel(const Arguments& arguments);

}  // namespace frit::program
