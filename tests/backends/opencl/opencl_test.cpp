// Sharing with an application, images and users' kernels on OpenCL.
#include <atomic>
#include <cmath>
#include <frit/opencl.hpp>
#include <numeric>
#include <thread>

#include "api/access.hpp"
#include "backends/opencl/opencl_device.hpp"
#include "backends/opencl/program.hpp"
#include "compiler/registry.hpp"
#include "diagnostics/diagnostics.hpp"
#include "tests/harness/harness.hpp"

namespace frit::test {
namespace {

namespace cl = device::opencl;
using cl::driver;
using cl::Owned;
using testing::IsSubstring;

/// Counts the calls of one of the driver's functions while it exists.
template <auto member>
class Counted {
 public:
  Counted() {
    original = driver().*member;
    calls = 0;
    const_cast<cl::Driver&>(driver()).*member = [](auto... arguments) {
      ++calls;
      return original(arguments...);
    };
  }
  ~Counted() { const_cast<cl::Driver&>(driver()).*member = original; }
  Counted(const Counted&) = delete;
  Counted& operator=(const Counted&) = delete;

  static inline int calls = 0;

 private:
  static inline std::remove_cvref_t<decltype(driver().*member)> original = nullptr;
};

template <auto... members>
int calls_in(const std::function<void()>& action) {
  const std::tuple<Counted<members>...> counters;
  action();
  return (Counted<members>::calls + ...);
}

/// The driver's calls that move bytes.
int copies_in(const std::function<void()>& action) {
  using D = cl::Driver;
  return calls_in<&D::EnqueueReadBuffer, &D::EnqueueWriteBuffer, &D::EnqueueCopyBuffer,
                  &D::EnqueueReadImage, &D::EnqueueWriteImage, &D::EnqueueCopyBufferToImage,
                  &D::EnqueueCopyImageToBuffer>(action);
}

/// Outside jit the tensor x + 1 would outlive the assignment, and need a copy of the old x.
void increment(const Tensor& tensor) {
  jit([](const Tensor& x) { x.assign(x + 1); })(tensor);
}

cl_uint references_to(cl_mem memory) {
  return cl::query<cl_uint>(driver().GetMemObjectInfo, memory, CL_MEM_REFERENCE_COUNT);
}

/// A driver's own threads may hold a buffer for a while after its last command has completed.
cl_uint references_once_settled(cl_mem memory) {
  for (int attempt = 0; attempt < 1000 && references_to(memory) > 1; ++attempt) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return references_to(memory);
}

/// Stands for an application, with a context and a queue that are not frit's.
class OpenCl : public OnDevice {
 protected:
  void SetUp() override {
    OnDevice::SetUp();
    if (IsSkipped() || HasFatalFailure()) return;
    // One for all the tests, since PoCL loads its library again for each context.
    static const auto& context = *new Owned<cl_context>(cl::create(
        "make a context", driver().CreateContext, nullptr, 1, &processor().id, nullptr, nullptr));
    own_context = context.get();
    queue = make_queue(0);
    shared.emplace(opencl::adopt(queue.get()));
  }

  [[nodiscard]] const cl::Processor& processor() const {
    return cl::context_of(*api::Access::backend(device())).processor();
  }
  [[nodiscard]] Owned<cl_command_queue> make_queue(cl_command_queue_properties properties) const {
    return cl::create("make a queue", driver().CreateCommandQueue, own_context, processor().id,
                      properties);
  }
  template <class Element>
  [[nodiscard]] Owned<cl_mem> buffer(std::vector<Element> elements, cl_mem_flags flags = 0) const {
    return cl::create("make a buffer", driver().CreateBuffer, own_context,
                      flags | CL_MEM_COPY_HOST_PTR, elements.size() * sizeof(Element),
                      elements.data());
  }
  template <class Element>
  [[nodiscard]] std::vector<Element> read(cl_mem memory, std::size_t size) const {
    std::vector<Element> elements(size);
    cl::check(driver().EnqueueReadBuffer(queue.get(), memory, CL_TRUE, 0, size * sizeof(Element),
                                         elements.data(), 0, nullptr, nullptr),
              "read");
    return elements;
  }

  cl_context own_context = nullptr;
  Owned<cl_command_queue> queue;
  std::optional<Device> shared;
};

TEST_P(OpenCl, BuffersAreSharedWithNoCopyAndReleased) {
  const Owned<cl_mem> memory = buffer<int>({0, 1, 2, 3});
  const auto next = jit([](const Tensor& x) { return x + 1; });
  std::atomic<int> releases = 0;
  Tensor result;
  EXPECT_EQ(copies_in([&] {
              const Tensor x = opencl::from_buffer(memory.get(), {2, 2}, i32, *shared,
                                                   {.release = [&] { ++releases; }});
              EXPECT_EQ(references_to(memory.get()), 2);
              EXPECT_EQ(opencl::buffer_of(x).buffer, memory.get());
              result = next(x);
              increment(x);
              EXPECT_EQ(opencl::context_of(*shared), own_context);
              EXPECT_EQ(opencl::queue_of(*shared), queue.get());
            }),
            0);
  EXPECT_EQ(read<int>(memory.get(), 4), (std::vector{1, 2, 3, 4}));
  EXPECT_EQ(read<int>(opencl::buffer_of(result).buffer, 4), (std::vector{1, 2, 3, 4}));
  shared->wait();
  EXPECT_EQ(releases, 1);
  EXPECT_EQ(references_once_settled(memory.get()), 1);
  EXPECT_EQ(copies_in([&] { EXPECT_TRUE(holds(result.to(device()), {1, 2, 3, 4})); }), 3);

  // A driver may give a new buffer the handle of one that was released.
  for (int round = 0; round < 4; ++round) {
    const Tensor fresh =
        opencl::from_buffer(buffer(std::vector(4, round)).get(), {2, 2}, i32, *shared);
    EXPECT_EQ(next(fresh).to_vector<int>(), std::vector(4, round + 1));
  }
}

TEST_P(OpenCl, ResultsReuseBuffersUnlessTheApplicationHasThem) {
  if (is_simulated()) GTEST_SKIP() << "the device has no pool, so that it can check bounds";
  const auto next = [](const Tensor& x) { return x + 1; };
  const Tensor one = tensor<int>({1}, *shared), five = tensor<int>({5}, *shared);
  EXPECT_TRUE(holds(next(one), {2}));
  EXPECT_EQ(calls_in<&cl::Driver::CreateBuffer>([&] { EXPECT_TRUE(holds(next(five), {6})); }), 0);

  const auto kept = cl::retain(driver().RetainMemObject, opencl::buffer_of(next(one)).buffer);
  const Tensor wrapped = from_blob(next(one).data(), {1}, i32, *shared);
  EXPECT_TRUE(holds(next(five), {6}));
  EXPECT_EQ(read<int>(kept.get(), 1), std::vector{2});
  EXPECT_TRUE(holds(wrapped, {2}));
}

TEST_P(OpenCl, SubBuffersOverlapTheirParent) {
  const auto half = static_cast<std::size_t>(processor().buffer_alignment) / sizeof(int);
  const auto size = static_cast<int64_t>(2 * half);
  std::vector<int> numbers(3 * half);
  std::iota(numbers.begin(), numbers.end(), 0);
  const Owned<cl_mem> whole = buffer(numbers);
  const cl_buffer_region region{half * sizeof(int), 2 * half * sizeof(int)};
  const Owned<cl_mem> part = cl::create("make a sub-buffer", driver().CreateSubBuffer, whole.get(),
                                        0, CL_BUFFER_CREATE_TYPE_REGION, &region);
  opencl::from_buffer(part.get(), {size}, i32, *shared)
      .assign(flip(opencl::from_buffer(whole.get(), {size}, i32, *shared), 0));
  std::iota(numbers.rbegin(), numbers.rbegin() + size, 0);
  EXPECT_EQ(read<int>(whole.get(), numbers.size()), numbers);
  EXPECT_PRED_FORMAT2(IsSubstring, "does not lie within", refusal_of([&] {
                        opencl::from_buffer(part.get(), {size}, i32, *shared, {.offset = -1});
                      }));
}

TEST_P(OpenCl, WorkWaitsForTheCallersEvent) {
  const auto next = jit([](const Tensor& x) { return x + 1; });
  const Owned<cl_mem> memory = buffer<float>({0, 0, 0});
  next(opencl::from_buffer(memory.get(), {3}, f32, *shared));
  shared->wait();
  const Device other = shared->on_stream(make_queue(0).get());
  const Kernel slow(
      "kernel void f(global volatile float* x, int rounds) {"
      "  for (int i = 0; i < rounds; ++i) x[0] = 0; x[0] = x[1] = x[2] = 5; }",
      "f", other);
  slow({{1}, {1}},
       {opencl::from_buffer(memory.get(), {3}, f32, other), is_simulated() ? 100 : 50000000});
  const Event filled(*shared, Event(other).native());
  EXPECT_TRUE(holds(next(opencl::from_buffer(memory.get(), {3}, f32, *shared, {.ready = filled})),
                    {6, 6, 6}));
  if (is_simulated()) return;  // which times every queue
  EXPECT_PRED_FORMAT2(IsSubstring, "CL_QUEUE_PROFILING_ENABLE",
                      refusal_of([&] { (void)Event(*shared).seconds_since(filled); }));
}

TEST_P(OpenCl, BadSharingIsRefused) {
  const Owned<cl_mem> memory = buffer<float>({1, 2}, CL_MEM_READ_ONLY);
  const auto refusal = [&](cl_mem object, const Shape& shape, const Device& home) {
    return refusal_of(
        [&] { opencl::from_buffer(object, shape, f32, home).assign(ones(shape, f32, home)); });
  };
  EXPECT_PRED_FORMAT2(IsSubstring, "const", refusal(memory.get(), {2}, *shared));
  EXPECT_PRED_FORMAT2(IsSubstring, "8 bytes", refusal(memory.get(), {3}, *shared));
  EXPECT_PRED_FORMAT2(IsSubstring, "another context", refusal(memory.get(), {2}, device()));
  EXPECT_PRED_FORMAT2(IsSubstring, "not an OpenCL device",
                      refusal(memory.get(), {2}, Device("cpu")));
  EXPECT_PRED_FORMAT2(IsSubstring, "null", refusal(nullptr, {2}, *shared));
  EXPECT_PRED_FORMAT2(IsSubstring, "WRITE_ONLY",
                      refusal(buffer<float>({1}, CL_MEM_WRITE_ONLY).get(), {1}, *shared));
  EXPECT_PRED_FORMAT2(IsSubstring, "not an OpenCL 2-D image",
                      refusal_of([&] { opencl::from_image(memory.get(), *shared); }));
  EXPECT_PRED_FORMAT2(IsSubstring, "pixels a side",
                      refusal_of([&] { opencl::zero_image(1, 1 << 20, f32, *shared); }));
  EXPECT_PRED_FORMAT2(IsSubstring, "f16 or f32",
                      refusal_of([&] { opencl::zero_image(1, 1, i32, *shared); }));
  EXPECT_PRED_FORMAT2(IsSubstring, "is no image",
                      refusal_of([&] { opencl::image_of(tensor<float>({1}, *shared)); }));
  EXPECT_PRED_FORMAT2(IsSubstring, "in-order", refusal_of([&] {
                        opencl::adopt(make_queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE).get());
                      }));
}

TEST_P(OpenCl, APitchedImageKeepsItsPadding) {
  constexpr std::size_t width = 256, height = 64, pitch = 2560, per_row = pitch / 2;
  // Before what uses it, so that it outlasts that.
  alignas(4096) static std::array<std::uint16_t, height * per_row> halves;
  std::vector<double> expected;
  for (std::size_t i = 0; i < halves.size(); ++i) {
    const std::size_t row = i / per_row;
    const bool is_pixel = i % per_row < 4 * width;
    halves[i] = float_to_f16(is_pixel ? static_cast<float>(row) : NAN);
    if (is_pixel) expected.push_back(static_cast<double>(row));
  }
  const bool lies_over_buffer = processor().pitch_alignment > 0;
  if (is_simulated()) GTEST_SKIP() << "oclgrind ignores the pitch of an image";
  const Owned<cl_mem> below = buffer(std::vector(halves.begin(), halves.end()));
  const cl_image_format format{CL_RGBA, CL_HALF_FLOAT};
  cl_image_desc description{CL_MEM_OBJECT_IMAGE2D, width, height, 0, 0, pitch};
  description.buffer = lies_over_buffer ? below.get() : nullptr;
  const Owned<cl_mem> image = cl::create("make an image", driver().CreateImage, own_context,
                                         lies_over_buffer ? 0 : CL_MEM_USE_HOST_PTR, &format,
                                         &description, lies_over_buffer ? nullptr : halves.data());
  const Tensor x = opencl::from_image(image.get(), *shared);
  EXPECT_EQ(x.shape(), (Shape{height, width, 4}));
  EXPECT_EQ(opencl::image_of(x), image.get());
  EXPECT_TRUE(holds(x, expected));
  EXPECT_TRUE(holds(x * 1, expected));
  EXPECT_EQ(copies_in([&] { increment(x); }), 0);
  for (double& value : expected) ++value;
  EXPECT_TRUE(holds(x, expected));
  if (!lies_over_buffer) return;
  const std::vector after = read<std::uint16_t>(below.get(), halves.size());
  EXPECT_EQ(after[4 * width], halves[4 * width]);
  EXPECT_EQ(f16_to_float(after[per_row]), 2);
}

TEST_P(OpenCl, AnyProgramReadsAndWritesImages) {
  const auto program = [](const Tensor& in, const Tensor& out) {
    out.assign(softmax(in) + slice(flip(in, 1), 2, 1, 2));
    const Tensor sums = sum(out, {0, 1});
    const Tensor at = tensor<int>({2}, {1, 1, 1}, in.device());
    in.assign(put_along_axis(in, at, slice(out, 0, 0, 1), 0));
    return sums;
  };
  for (const DType dtype : {f32, f16}) {
    const Tensor in = opencl::zero_image(3, 5, dtype, device(), 256);
    const Tensor out = opencl::zero_image(3, 5, dtype, device());
    const Device reference("reference");
    const Tensor plain_in = sample({3, 5, 4}, dtype, reference, 1);
    const Tensor plain_out = zeros({3, 5, 4}, dtype, reference);
    in.assign(plain_in.to(device()));
    const auto step = jit(program);
    const double tolerance = dtype == f16 ? 0x1p-9 : 4e-6;
    for (int call = 0; call < 2; ++call)
      EXPECT_TRUE(close(step(in, out), program(plain_in, plain_out), tolerance));
    EXPECT_TRUE(close(in, plain_in, tolerance));
    EXPECT_TRUE(close(out, plain_out, tolerance));
  }
}

TEST_P(OpenCl, AModelRunsThroughImages) {
  const Model model =
      diagnostics::demo_model({.device = device(), .precision = f16, .images = true});
  const NamedTensors inputs = diagnostics::random_inputs(model);
  const diagnostics::Inspection inspection = diagnostics::inspect(model, inputs, "", false);
  int contractions = 0;
  for (const diagnostics::Kernel& kernel : inspection.kernels) {
    if (!kernel.name.starts_with("contraction")) continue;
    ++contractions;
    const std::size_t start = inspection.source.find("// kernel " + kernel.name + " ");
    const std::string entry =
        inspection.source.substr(start, inspection.source.find('\n', start) - start);
    EXPECT_NE(entry.find(" image/"), entry.rfind(" image/")) << entry;
    EXPECT_PRED_FORMAT2(IsSubstring, "f16/constant", entry);
  }
  EXPECT_EQ(contractions, 9);
  EXPECT_PRED_FORMAT2(IsSubstring, "images need an opencl device", refusal_of([&] {
                        const Model other =
                            diagnostics::demo_model({.device = Device("cpu"), .images = true});
                        other(diagnostics::random_inputs(other));
                      }));
  if (is_simulated() || !is_full()) return;
  EXPECT_LT(diagnostics::check_model(model, inputs, 1).outputs.at(0).relative_l2, 2e-3);
}

constexpr std::string_view source = R"(
typedef REAL real;
__kernel void add(__global real* out, __global const real* in, __local real* tile, short n, real gain) {
  const int i = get_global_id(0), own = get_local_id(0);
  tile[own] = in ? in[i] : 1;
  barrier(CLK_LOCAL_MEM_FENCE);
  if (i < n) out[i] += gain * tile[get_local_size(0) - 1 - own];
}
__kernel void transpose(__read_only image2d_t in, __write_only image2d_t out) {
  const int2 place = (int2)(get_global_id(0), get_global_id(1));
  write_imagef(out, place.yx, read_imagef(in, place));
}
)";

TEST_P(OpenCl, UsersKernelsRunPlainlyAndInsideJit) {
  const Kernel add(source, "add", device(), {{"REAL", "float"}});
  const Launch launch{{2}, {2}, 8};
  const Tensor in = tensor<float>({1, 2, 3, 4}, device());
  const Tensor out = tensor<float>({0, 0, 0, 0}, device()), earlier = out.to(device());
  add(launch, {out, in, nullptr, 4, 10});
  add(launch, {out, nullptr, nullptr, 3, 0.5});
  EXPECT_TRUE(holds(out, {20.5, 10.5, 40.5, 30}));
  EXPECT_TRUE(holds(earlier, {0, 0, 0, 0}));

  const auto least = jit([&](const Tensor& x, const Tensor& gain) {
    const Tensor filled = full({4}, 10, f32, device());
    add(launch, {filled, x + 1, nullptr, 4, gain});
    return min(filled);
  });
  EXPECT_TRUE(holds(least(in, 1.0F), {12}));
  EXPECT_TRUE(holds(least(in, -3.0F), {-5}));
  const Model plan = load_from_memory(least.to_bytes(), {device()});
  EXPECT_TRUE(holds(
      plan({{"input0", in}, {"input1", full({}, -1, f32, Device("cpu"))}}).at("output0"), {5}));

  const auto refusal = [&](const std::vector<KernelArgument>& arguments) {
    return refusal_of([&] { add(launch, arguments); });
  };
  EXPECT_PRED_FORMAT2(IsSubstring, "takes 5 arguments", refusal({out}));
  EXPECT_PRED_FORMAT2(IsSubstring, "is i16, which cannot hold",
                      refusal({out, in, nullptr, 40000, 1}));
  EXPECT_PRED_FORMAT2(IsSubstring, "local memory", refusal({out, in, out, 4, 1}));
  EXPECT_PRED_FORMAT2(IsSubstring, "points to f32",
                      refusal({tensor<int>({1}, device()), in, nullptr, 4, 1}));
  EXPECT_PRED_FORMAT2(IsSubstring, "no kernel named", refusal_of([&] {
                        Kernel(source, "absent", device(), {{"REAL", "float"}});
                      }));
  EXPECT_PRED_FORMAT2(IsSubstring, "oops",
                      refusal_of([&] { Kernel("kernel void f() { oops = 1; }", "f", device()); }));
}

TEST_P(OpenCl, UsersKernelsTakeImagesAndComeAsBinaries) {
  const auto program = std::dynamic_pointer_cast<cl::Program>(
      api::Access::backend(device())->load(opencl_format::users_module(source, "-DREAL=float")));
  const Tensor in = opencl::zero_image(1, 2, f32, device());
  in.assign(tensor<float>({0, 1, 2, 3, 4, 5, 6, 7}, {1, 2, 4}, device()));
  const Launch launch{{2, 1}, {1, 1}};
  for (const Kernel& kernel : {Kernel(source, "transpose", device(), {{"REAL", "float"}}),
                               Kernel(program->binary(), "transpose", device())}) {
    const Tensor out = opencl::zero_image(2, 1, f16, device());
    kernel(launch, {in, out});
    EXPECT_TRUE(holds(out, {0, 1, 2, 3, 4, 5, 6, 7}));
  }
  const Kernel kernel(source, "transpose", device(), {{"REAL", "float"}});
  EXPECT_PRED_FORMAT2(IsSubstring, "from_image", refusal_of([&] {
                        kernel(launch, {in, tensor<float>({1}, device())});
                      }));
}

TEST_P(OpenCl, AKernelMayReadMoreTensorsThanTheDriverPasses) {
  std::vector<Tensor> parts;
  std::vector<double> expected;
  for (int i = 0; i < 66; ++i) {
    parts.push_back(transpose(tensor<int>({i, 1, 2, -i}, {2, 2}, device())));
    expected.insert(expected.end(), {static_cast<double>(i), 2, 1, static_cast<double>(-i)});
  }
  EXPECT_TRUE(holds(concatenate(parts), expected));
}

TEST_P(OpenCl, BinariesAreCached) {
  const auto& backend = api::Access::backend(device());
  const std::string module =
      "\n// kernel empty\n__kernel void empty(__global const void* zeros) {}";
  backend->load(module);
  EXPECT_EQ(calls_in<&cl::Driver::CreateProgramWithSource>([&] { backend->load(module); }), 0);
}

TEST_P(OpenCl, AMissingTypeIsNamed) {
  cl::Processor narrow = processor();
  narrow.target.has_f64 = false;
  const auto context = std::make_shared<cl::Context>(
      narrow, cl::retain(driver().RetainContext, own_context), "narrow");
  const Model model = diagnostics::gemm_model(2, 2, 2, f64, {.device = device()});
  const std::string module =
      diagnostics::inspect(model, diagnostics::random_inputs(model), "", false).source;
  EXPECT_PRED_FORMAT2(IsSubstring, "needs f64", refusal_of([&] { cl::Program(context, module); }));
}

TEST(OpenClTargets, RunWhereTheirLimitsAreMet) {
  const Target target = target_named("opencl-b256-k32");
  EXPECT_TRUE(can_run(target, "opencl") && can_run(target, "opencl-b128-k32"));
  EXPECT_FALSE(can_run(target, "opencl-b256-k48") || can_run(target, "vulkan"));
  EXPECT_PRED_FORMAT2(IsSubstring, "unknown target",
                      refusal_of([] { target_named("opencl-b7-k32"); }));
}

FRIT_TEST_ON(OpenCl, devices_of("opencl"));
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(OpenCl);

}  // namespace
}  // namespace frit::test
