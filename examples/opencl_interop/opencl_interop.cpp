// An application that has an OpenCL context of its own lets frit work in its buffers and images.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <frit/frit.hpp>
#include <frit/opencl.hpp>
#include <numeric>

namespace {

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cl_int (*)(Handle)>;

void check(cl_int status) {
  if (status != CL_SUCCESS) throw std::runtime_error("OpenCL error " + std::to_string(status));
}

void expect(bool is_right, const char* what) {
  if (!is_right) throw std::runtime_error(std::string("wrong: ") + what);
  std::printf("ok: %s\n", what);
}

template <class Element>
Owned<cl_mem> make_buffer(cl_context context, std::vector<Element> elements) {
  cl_int status = CL_SUCCESS;
  cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR,
                                 elements.size() * sizeof(Element), elements.data(), &status);
  check(status);
  return {buffer, clReleaseMemObject};
}

/// The queue is in order, so this read comes after frit's kernels.
template <class Element>
std::vector<Element> read_buffer(cl_command_queue queue, cl_mem buffer, std::size_t size) {
  std::vector<Element> elements(size);
  check(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, size * sizeof(Element), elements.data(), 0,
                            nullptr, nullptr));
  return elements;
}

void increment(const frit::Tensor& x) { x.assign(x + 1); }

void change_a_buffer(cl_context context, cl_command_queue queue, const frit::Device& device) {
  std::vector<int> numbers(64);
  std::iota(numbers.begin(), numbers.end(), 0);
  const Owned<cl_mem> buffer = make_buffer(context, numbers);

  const frit::Tensor x = frit::opencl::from_buffer(buffer.get(), {8, 8}, frit::i32, device);
  frit::jit(increment)(x);

  std::iota(numbers.begin(), numbers.end(), 1);
  expect(read_buffer<int>(queue, buffer.get(), 64) == numbers, "the buffer holds 1 to 64");
}

void replay_on_fresh_buffers(cl_context context, cl_command_queue queue,
                             const frit::Device& device) {
  const auto square = frit::jit([](const frit::Tensor& x) { return frit::matmul(x, x); });
  for (const float a : {1.F, 2.F, 3.F, 4.F}) {
    Owned<cl_mem> buffer = make_buffer<float>(context, {a, 1, 0, a});
    const frit::Tensor result =
        square(frit::opencl::from_buffer(buffer.get(), {2, 2}, frit::f32, device));
    buffer.reset();  // safe, though the kernel may not have run yet

    expect(read_buffer<float>(queue, frit::opencl::buffer_of(result).buffer, 4) ==
               std::vector<float>{a * a, 2 * a, 0, a * a},
           "a fresh 2x2 buffer is squared");
  }
}

void change_an_image(cl_context context, cl_command_queue queue, const frit::Device& device) {
  constexpr std::size_t side = 128;
  std::vector<float> pixels(side * side * 4);
  std::iota(pixels.begin(), pixels.end(), 0.F);
  const cl_image_format format{CL_RGBA, CL_FLOAT};
  const cl_image_desc description{CL_MEM_OBJECT_IMAGE2D, side, side};
  cl_int status = CL_SUCCESS;
  const Owned<cl_mem> image(clCreateImage(context, CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR,
                                          &format, &description, pixels.data(), &status),
                            clReleaseMemObject);
  check(status);

  const frit::Tensor x = frit::opencl::from_image(image.get(), device);
  frit::jit(increment)(x);

  std::vector<float> after(pixels.size());
  const std::array<std::size_t, 3> origin{}, region{side, side, 1};
  check(clEnqueueReadImage(queue, image.get(), CL_TRUE, origin.data(), region.data(), 0, 0,
                           after.data(), 0, nullptr, nullptr));
  expect(std::ranges::equal(pixels, after, [](float a, float b) { return b == a + 1; }),
         "every pixel of the image is 1 more");
}

}  // namespace

int main() try {
  cl_platform_id platform = nullptr;
  cl_device_id processor = nullptr;
  cl_int status = CL_SUCCESS;
  check(clGetPlatformIDs(1, &platform, nullptr));
  check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &processor, nullptr));
  const Owned<cl_context> context(
      clCreateContext(nullptr, 1, &processor, nullptr, nullptr, &status), clReleaseContext);
  check(status);
  const Owned<cl_command_queue> queue(clCreateCommandQueue(context.get(), processor, 0, &status),
                                      clReleaseCommandQueue);
  check(status);

  const frit::Device device = frit::opencl::adopt(queue.get());
  std::printf("%s\n", device.description().c_str());
  change_a_buffer(context.get(), queue.get(), device);
  replay_on_fresh_buffers(context.get(), queue.get(), device);
  change_an_image(context.get(), queue.get(), device);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
