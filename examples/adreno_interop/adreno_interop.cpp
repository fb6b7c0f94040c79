// The three steps of opencl_interop, with frit's kernels on the device adreno. By default both
// drivers map a dma-buf. With --undocumented, frit works in memory that OpenCL has allocated.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <frit/adreno.hpp>
#include <frit/frit.hpp>
#include <numeric>

namespace {

using frit::adreno::Shared;

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cl_int (*)(Handle)>;

void check(cl_int status) {
  if (status != CL_SUCCESS) throw std::runtime_error("OpenCL error " + std::to_string(status));
}

void expect(bool is_right, const char* what) {
  if (!is_right) throw std::runtime_error(std::string("wrong: ") + what);
  std::printf("ok: %s\n", what);
}

struct Application {
  cl_context context;
  cl_command_queue queue;
  frit::Device device;
  bool is_undocumented;

  [[nodiscard]] Shared buffer(const frit::Shape& shape, frit::DType dtype,
                              std::size_t bytes) const {
    if (!is_undocumented) return frit::adreno::shared_buffer(context, shape, dtype, device);
    cl_int status = CL_SUCCESS;
    const Owned<cl_mem> memory(clCreateBuffer(context, CL_MEM_READ_WRITE, bytes, nullptr, &status),
                               clReleaseMemObject);
    check(status);
    return {frit::adreno::from_undocumented_buffer(memory.get(), shape, dtype, device),
            memory.get()};
  }

  [[nodiscard]] Shared image(std::size_t side) const {
    const auto size = static_cast<std::int64_t>(side);
    if (!is_undocumented) return frit::adreno::shared_image(context, size, size, frit::f32, device);
    const cl_image_format format{CL_RGBA, CL_FLOAT};
    const cl_image_desc description{CL_MEM_OBJECT_IMAGE2D, side, side};
    cl_int status = CL_SUCCESS;
    const Owned<cl_mem> memory(
        clCreateImage(context, CL_MEM_READ_WRITE, &format, &description, nullptr, &status),
        clReleaseMemObject);
    check(status);
    return {frit::adreno::from_undocumented_image(memory.get(), device), memory.get()};
  }

  /// A buffer that OpenCL has filled. The drivers have separate queues, so this waits for OpenCL's.
  template <class Element>
  [[nodiscard]] Shared filled(const frit::Shape& shape,
                              const std::vector<Element>& elements) const {
    const std::size_t bytes = elements.size() * sizeof(Element);
    Shared shared = buffer(shape, frit::dtype_of<Element>(), bytes);
    check(clEnqueueWriteBuffer(queue, shared.memory, CL_TRUE, 0, bytes, elements.data(), 0, nullptr,
                               nullptr));
    check(clFinish(queue));
    return shared;
  }

  /// What OpenCL finds in a buffer, once frit's kernels have ended.
  template <class Element>
  [[nodiscard]] std::vector<Element> read(const Shared& shared) const {
    std::vector<Element> elements(shared.tensor.size());
    device.wait();
    check(clEnqueueReadBuffer(queue, shared.memory, CL_TRUE, 0, elements.size() * sizeof(Element),
                              elements.data(), 0, nullptr, nullptr));
    return elements;
  }
};

void increment(const frit::Tensor& x) { x.assign(x + 1); }

void change_a_buffer(const Application& application) {
  std::vector<int> numbers(64);
  std::iota(numbers.begin(), numbers.end(), 0);
  const Shared buffer = application.filled({8, 8}, numbers);

  frit::jit(increment)(buffer.tensor);

  std::iota(numbers.begin(), numbers.end(), 1);
  expect(application.read<int>(buffer) == numbers, "the buffer holds 1 to 64");
}

void replay_on_fresh_buffers(const Application& application) {
  const auto square = frit::jit(
      [](const frit::Tensor& x, const frit::Tensor& out) { out.assign(frit::matmul(x, x)); });
  for (const float a : {1.F, 2.F, 3.F, 4.F}) {
    const Shared result = application.buffer({2, 2}, frit::f32, 4 * sizeof(float));
    // Dropping the input is safe, though the kernel may not have run yet.
    square(application.filled<float>({2, 2}, {a, 1, 0, a}).tensor, result.tensor);

    expect(application.read<float>(result) == std::vector<float>{a * a, 2 * a, 0, a * a},
           "a fresh 2x2 buffer is squared");
  }
}

void change_an_image(const Application& application) {
  constexpr std::size_t side = 128;
  const std::array<std::size_t, 3> origin{}, region{side, side, 1};
  std::vector<float> pixels(side * side * 4), after(pixels.size());
  std::iota(pixels.begin(), pixels.end(), 0.F);
  const Shared image = application.image(side);
  check(clEnqueueWriteImage(application.queue, image.memory, CL_TRUE, origin.data(), region.data(),
                            0, 0, pixels.data(), 0, nullptr, nullptr));
  check(clFinish(application.queue));

  frit::jit(increment)(image.tensor);

  application.device.wait();
  check(clEnqueueReadImage(application.queue, image.memory, CL_TRUE, origin.data(), region.data(),
                           0, 0, after.data(), 0, nullptr, nullptr));
  expect(std::ranges::equal(pixels, after, [](float a, float b) { return b == a + 1; }),
         "every pixel of the image is 1 more");
}

}  // namespace

int main(int argc, char** argv) try {
  const bool is_undocumented = argc == 2 && std::string_view(argv[1]) == "--undocumented";
  if (argc > 1 && !is_undocumented)
    throw std::runtime_error("usage: adreno_interop [--undocumented]");
  const frit::Device device("adreno");
  cl_platform_id platform = nullptr;
  cl_device_id processor = nullptr;
  cl_int status = CL_SUCCESS;
  check(clGetPlatformIDs(1, &platform, nullptr));
  check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_GPU, 1, &processor, nullptr));
  const Owned<cl_context> context(
      clCreateContext(nullptr, 1, &processor, nullptr, nullptr, &status), clReleaseContext);
  check(status);
  const Owned<cl_command_queue> queue(clCreateCommandQueue(context.get(), processor, 0, &status),
                                      clReleaseCommandQueue);
  check(status);

  int dispatches = 0, copies = 0;
  device.watch_packets([&](std::string_view packets) {
    for (std::size_t at = 0; (at = packets.find("CP_EXEC_CS", at)) != packets.npos; ++at)
      ++dispatches;
    copies += packets.find("CP_MEMCPY") != packets.npos ? 1 : 0;
  });
  const Application application{context.get(), queue.get(), device, is_undocumented};
  change_a_buffer(application);
  replay_on_fresh_buffers(application);
  change_an_image(application);
  device.watch_packets({});
  std::printf("%s ran %d kernels and %d copies\n", device.description().c_str(), dispatches,
              copies);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
