// What the snippets of the docs take from the program around them.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <frit/adreno.hpp>
#include <frit/frit.hpp>
#include <frit/opencl.hpp>

extern frit::Device device;
extern frit::Tensor frame, ids, mask, x;
extern void* pointer;
extern int descriptor;
extern frit::Event event;
void give_back();
frit::Tensor filter(const frit::Tensor& in);
void step(const frit::Tensor& in, const frit::Tensor& out);

// A page's own names hide the ones above.
namespace opencl_page {
extern cl_command_queue queue;
extern cl_mem image, buffer;
extern void* event;
}  // namespace opencl_page
namespace adreno_page {
extern cl_context context;
extern cl_command_queue queue;
}  // namespace adreno_page
