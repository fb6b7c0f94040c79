// The devices amd and hip, on a GPU or under ./dev simulate.
#include <sys/mman.h>
#include <unistd.h>

#include <cmath>
#include <cstring>
#include <numeric>
#include <random>

#include "backends/amd/compiler.hpp"
#include "backends/hip/runtime.hpp"
#include "compiler/registry.hpp"
#include "support/scope.hpp"
#include "tests/harness/foreign_memory.hpp"
#include "tests/harness/gpu_check.hpp"
#include "tests/harness/simulated.hpp"

namespace frit::test {
namespace {

using testing::IsSubstring;

constexpr std::string_view source = R"(
__global__ void spill(float* out, const int* picks) {
  float table[300];
  for (int i = 0; i < 300; ++i) table[(i * 7 + picks[0]) % 300] = i + threadIdx.x;
  out[blockIdx.x * blockDim.x + threadIdx.x] = table[picks[1]] + blockIdx.x;
}
__global__ void sizes(int* out, char first, double second) {
  out[0] = gridDim.x, out[1] = gridDim.y, out[2] = gridDim.z;
  out[3] = blockDim.x, out[4] = blockDim.y, out[5] = blockDim.z;
  out[6] = first, out[7] = second;
}
__global__ void __launch_bounds__(64) narrow(int* out) { *out = 1; }
__global__ void count_down(volatile int* out, int rounds) { while (rounds > 0) *out = --rounds; }
)";

std::vector<std::string> both_devices() {
  std::vector<std::string> names = devices_of("amd");
  for (const std::string& name : devices_of("hip")) names.push_back(name);
  return names;
}

class AmdKernels : public OnDevice {
 protected:
  [[nodiscard]] const Target& target() const { return api::Access::backend(device())->target(); }
  void check(const std::string& name, DType dtype,
             const std::vector<CompileRequest>& options = {{}}) const {
    SCOPED_TRACE(name);
    check_case(gpu_case(name), dtype, api::Access::backend(device()), target(), options);
  }
};

TEST_P(AmdKernels, MatrixInstructionsMatchTheReference) {
  const int64_t before = has_simulator() ? simulator::count("matrix products") : 0;
  check("product_by_transposed", f16, {{}, {.choice = {.tiling = 1}}});
  for (const char* name : {"transposed_product", "odd_product", "conv_1d", "symbolic_rows"})
    check(name, f16);
  check("odd_product", bf16);
  for (const char* name : {"conv_few_channels", "conv_few_channels_last", "attention_odd",
                           "attention_causal", "attention_growing_cache"})
    check(name, f16);
  check("attention_narrow", bf16);
  if (has_simulator()) {
    EXPECT_GT(simulator::count("matrix products"), before);
  }
}

TEST_P(AmdKernels, SkeletonsMatchTheReference) {
  if (is_brief()) {
    for (const char* name :
         {"symbolic_depth", "attention_narrow", "softmax_odd", "running_maximum"})
      check(name, f32);
    return;
  }
  for (const GpuCase& entry : gpu_cases()) {
    for (const DType dtype : {f32, f16}) check(entry.name, dtype);
  }
}

TEST_P(AmdKernels, UpdatesOfOnePlaceDoNotRace) {
  const Tensor places = zeros({2, 100}, i64, device()), updates = ones({2, 100}, f32, device());
  EXPECT_TRUE(holds(put_along_axis(ones({2, 2}, f32, device()), places, updates, 1, Combine::add),
                    {101, 1, 101, 1}));
}

TEST_P(AmdKernels, DivisionAndSquareRootAreCorrectlyRounded) {
  // Random bits reach subnormal numbers, overflow and every scaling step of the division.
  const auto check_type = [&]<class Real>(Real) {
    std::mt19937_64 engine(1);
    std::vector<Real> a(20000), b(a.size());
    std::vector<double> quotients, roots;
    for (std::size_t i = 0; i < a.size(); ++i) {
      const std::array bits{engine(), engine()};
      std::memcpy(&a[i], &bits[0], sizeof(Real));
      std::memcpy(&b[i], &bits[1], sizeof(Real));
      quotients.push_back(a[i] / b[i]);
      roots.push_back(std::sqrt(a[i]));
    }
    const Tensor x = tensor(a, device());
    EXPECT_TRUE(static_cast<bool>(holds(x / tensor(b, device()), quotients))) << sizeof(Real);
    EXPECT_TRUE(static_cast<bool>(holds(sqrt(x), roots))) << sizeof(Real);
  };
  check_type(0.0F);
  check_type(0.0);
}

TEST_P(AmdKernels, ScratchMemoryKeepsLanesApart) {
  const std::string binary = codegen::hip::compile_users(std::string(source), target());
  const Tensor out = zeros({3, 100}, f32, device());
  Kernel(binary, "spill", device())({{3}, {100}}, {out, tensor<int>({5, 19}, device())});
  const Device host("reference");
  EXPECT_TRUE(close(out, reshape(arange(3, f32, host), {3, 1}) + arange(100, f32, host) + 2, 0));
}

TEST_P(AmdKernels, AModuleHasItsOwnVariables) {
  const Kernel kernel(
      "static __device__ int start[2] = {5, 6}, zeros[100000];\n"
      "__global__ void tally(int* x) { *x = ++start[*x] + zeros[99999 - *x]++; }",
      "tally", device());
  const Tensor x = ones({1}, i32, device());
  kernel({{1}, {1}}, {x});
  EXPECT_TRUE(holds(x, {7}));
}

TEST_P(AmdKernels, AKernelSeesItsLaunchAndOddlySizedArguments) {
  const Tensor out = zeros({8}, i32, device());
  const Kernel kernel(source, "sizes", device());
  kernel({{2, 3, 4}, {5, 6, 7}}, {out, 9, 10.0});
  kernel({{0}, {1}}, {out, 0, 0.0});
  EXPECT_TRUE(holds(out, {2, 3, 4, 5, 6, 7, 9, 10}));
}

TEST_P(AmdKernels, LaunchesThatHardwareCannotRunAreRefused) {
  const Tensor out = zeros({1}, i32, device());
  const Kernel kernel(source, "narrow", device());
  EXPECT_PRED_FORMAT2(IsSubstring, "at most 64 threads", refusal_of([&] {
                        kernel({{1}, {65}}, {out});
                      }));
  EXPECT_PRED_FORMAT2(IsSubstring, "2^32 - 1 threads", refusal_of([&] {
                        kernel({{1 << 30}, {64}}, {out});
                      }));
  const std::string other =
      codegen::hip::compile_users(std::string(source), target_named("gfx1102"));
  if (target().name != "gfx1102") {
    EXPECT_PRED_FORMAT2(IsSubstring, "compiled for 'gfx1102'",
                        refusal_of([&] { Kernel(other, "narrow", device()); }));
  }
  kernel({{1}, {64}}, {out});
  EXPECT_TRUE(holds(out, {1}));
}

TEST_P(AmdKernels, CopiesOfEverySizeArrive) {
  for (const std::size_t size : {1, 32641, (5 << 20) + 3}) {
    std::vector<std::uint8_t> bytes(size);
    for (std::size_t i = 0; i < size; ++i) bytes[i] = static_cast<std::uint8_t>(i * i % 251);
    const ForeignMemory<std::uint8_t> from(device(), bytes),
        to(device(), std::vector<std::uint8_t>(size + 1));
    api::Access::backend(device())->copy(reinterpret_cast<std::byte*>(to.get() + 1),
                                         reinterpret_cast<std::byte*>(from.get()),
                                         static_cast<int64_t>(size));
    bytes.insert(bytes.begin(), 0);
    EXPECT_TRUE(to.read() == bytes) << size;
  }
}

TEST_P(AmdKernels, TimestampsMeasureTheWorkBetweenThem) {
  const Tensor out = zeros({1}, i32, device());
  const Kernel kernel(source, "count_down", device());
  kernel({{1}, {1}}, {out, 1});
  device().wait();
  const auto before = std::chrono::steady_clock::now();
  const Event start(device());
  kernel({{1}, {1}}, {out, 1000000});
  const double seconds = Event(device()).seconds_since(start);
  const std::chrono::duration<double> on_host = std::chrono::steady_clock::now() - before;
  EXPECT_LT(seconds, on_host.count());
  EXPECT_GT(seconds, on_host.count() / 8);
}

FRIT_TEST_ON(AmdKernels, both_devices());
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(AmdKernels);

class AmdQueue : public OnDevice {};

int occurrences(const std::string& text, std::string_view word) {
  int found = 0;
  for (auto place = text.find(word); place != std::string::npos; place = text.find(word, place + 1))
    ++found;
  return found;
}

TEST_P(AmdQueue, APlanIsOneIndirectBufferAndOneSubmission) {
  const auto step = jit([](const Tensor& x) { return softmax(matmul(softmax(x, 0), x)); });
  const Tensor x = sample({16, 16}, f32, device(), 1), y = sample({16, 16}, f32, device(), 2);
  step(x);
  step(y);
  std::string packets;
  device().watch_packets([&](std::string_view text) { packets += text; });
  const Tensor result = step(y);
  device().watch_packets(nullptr);
  EXPECT_EQ(occurrences(packets, "; submission"), 1) << packets;
  EXPECT_EQ(occurrences(packets, "INDIRECT_BUFFER"), 1);
  EXPECT_GE(occurrences(packets, "DISPATCH_DIRECT"), 2);
  const Tensor host = y.to(Device("reference"));
  EXPECT_TRUE(close(result, softmax(matmul(softmax(host, 0), host)), 4e-6));
  EXPECT_PRED_FORMAT2(IsSubstring, "no packets",
                      refusal_of([] { Device("cpu").watch_packets(nullptr); }));
}

TEST_P(AmdQueue, TheRingFillsAndWrapsManyTimes) {
  constexpr int calls = 30000;
  const Tensor total = zeros({1}, i32, device()), idle = zeros({1}, i32, device());
  const auto step = jit([&] { total.assign(total + 1); });
  step();
  const int64_t before = has_simulator() ? simulator::count("ring wraps") : 0;
  // Behind a slow kernel, the host runs into the read pointer.
  Kernel(source, "count_down", device())({{1}, {1}}, {idle, 2000000});
  for (int call = 1; call < calls; ++call) step();
  EXPECT_TRUE(holds(total, {calls}));
  if (has_simulator()) {
    EXPECT_GE(simulator::count("ring wraps") - before, 50);
  }
}

TEST_P(AmdQueue, KernelsThatNeedRocmAreRefused) {
  const Tensor out = zeros({1}, i32, device());
  const Kernel recursive(
      "__device__ int walk(int n) { return n < 2 ? n : walk(n - 1) * walk(n - 2) + n; }\n"
      "__global__ void f(int* x) { *x = walk(*x); }",
      "f", device());
  EXPECT_PRED_FORMAT2(IsSubstring, "only the device hip", refusal_of([&] {
                        recursive({{1}, {1}}, {out});
                      }));
  EXPECT_PRED_FORMAT2(IsSubstring, "no driver's streams",
                      refusal_of([&] { (void)device().on_stream(nullptr); }));
}

FRIT_TEST_ON(AmdQueue, devices_of("amd"));
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(AmdQueue);

class AmdDmaBuf : public OnDevice {};

TEST_P(AmdDmaBuf, IsSharedBothWaysAndReleased) {
  constexpr int64_t bytes = 8192;
  const int descriptor = memfd_create("dmabuf", MFD_CLOEXEC);
  ASSERT_EQ(ftruncate(descriptor, bytes), 0);
  auto* frame =
      static_cast<float*>(mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0));
  const AtExit unmap([&] { munmap(frame, bytes); });
  const auto refusal = [&](int file, const Shape& shape, int64_t offset, const Device& on) {
    return refusal_of([&] { from_dma_buf(file, shape, f32, on, {.offset = offset}); });
  };
  EXPECT_PRED_FORMAT2(IsSubstring, "8192 bytes", refusal(descriptor, {2049}, 0, device()));
  EXPECT_PRED_FORMAT2(IsSubstring, "8192 bytes", refusal(descriptor, {2}, 2047, device()));
  EXPECT_PRED_FORMAT2(IsSubstring, "8192 bytes", refusal(descriptor, {2}, -1, device()));
  EXPECT_PRED_FORMAT2(IsSubstring, "not a dma-buf", refusal(-1, {1}, 0, device()));
  EXPECT_PRED_FORMAT2(IsSubstring, "cannot map", refusal(descriptor, {1}, 0, Device("reference")));
  const int plain = memfd_create("plain", MFD_CLOEXEC);
  ASSERT_EQ(ftruncate(plain, bytes), 0);
  EXPECT_PRED_FORMAT2(IsSubstring, "not a dma-buf", refusal(plain, {1}, 0, device()));
  ::close(plain);

  const auto twice = jit([](const Tensor& x) { x.assign(x * 2); });
  int releases = 0;
  std::optional wrapped =
      from_dma_buf(descriptor, {2}, f32, device(),
                   {.strides = {2}, .offset = 1024, .release = [&] { ++releases; }});
  ::close(descriptor);
  for (const float value : {3.0F, 5.0F}) {
    std::iota(frame + 1024, frame + 1027, value);
    twice(*wrapped);
    device().wait();
    EXPECT_EQ(Floats(frame + 1024, frame + 1027), (Floats{2 * value, value + 1, 2 * value + 4}));
  }
  const Event first(device());  // so that the one for the release needs no new page
  const int64_t buffers = simulator::count("buffers");
  wrapped.reset();
  device().wait();
  device().wait();
  EXPECT_EQ(releases, 1);
  EXPECT_EQ(simulator::count("buffers"), buffers - 1);
}

FRIT_TEST_ON(AmdDmaBuf, simulator::devices_of("amd"));
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(AmdDmaBuf);

class HipInterop : public OnDevice {};

TEST_P(HipInterop, TheApplicationsStreamFillAndPointerAreUsedInPlace) {
  namespace hip = device::hip;
  const hip::Runtime& api = hip::runtime();
  hip::Result (*fill)(void*, int, std::size_t, hip::StreamHandle) = nullptr;
  api.library.bind(fill, "hipMemsetD32Async");
  hip::StreamHandle stream = nullptr;
  std::byte* memory = nullptr;
  ASSERT_EQ(api.stream_create(&stream, hip::stream_non_blocking), hip::success);
  ASSERT_EQ(api.allocate(&memory, 1000 * sizeof(int)), hip::success);
  {
    const Device shared = device().on_stream(stream);
    const Kernel lower(
        "__global__ void lower(int* x, int at, float by) { x[at] -= tanhf(by) * 8; }", "lower",
        shared);
    const Tensor x = from_blob(memory, {1000}, i32, shared);
    ASSERT_EQ(fill(memory, 5, 1000, stream), hip::success);
    lower({{1}, {1}}, {x, 999, 100.0F});
    EXPECT_TRUE(holds(stack({min(x), max(x)}), {-3, 5}));
    EXPECT_PRED_FORMAT2(IsSubstring, "not one allocation",
                        refusal_of([&] { from_blob(memory, {1 << 24}, i32, shared); }));
  }
  EXPECT_EQ(api.release(memory), hip::success);
  EXPECT_EQ(api.stream_destroy(stream), hip::success);
}

TEST_P(HipInterop, PageLockedMemoryIsShared) {
  const device::hip::Runtime& api = device::hip::runtime();
  int (*allocate)(float**, std::size_t, unsigned) = nullptr;
  int (*release)(void*) = nullptr;
  api.library.bind(allocate, "hipHostMalloc");
  api.library.bind(release, "hipHostFree");
  float* memory = nullptr;
  ASSERT_EQ(allocate(&memory, 3 * sizeof(float), 0), 0);
  std::iota(memory, memory + 3, 1.0F);
  const Tensor x = from_blob(memory, {3}, f32, device());
  x.assign(x * 2);
  device().wait();
  EXPECT_EQ(Floats(memory, memory + 3), (Floats{2, 4, 6}));
  EXPECT_EQ(release(memory), 0);
}

TEST_P(HipInterop, GraphsFollowTheirArguments) {
  const auto step =
      jit([](const Tensor& x, const Tensor& out) { out.assign(flip(cumsum(x, 0), 0) - max(x)); });
  std::vector<Tensor> inputs;
  for (int i = 0; i < 12; ++i) inputs.push_back(tensor<int>({i, 1}, device()));
  const Tensor out = zeros({2}, i64, device());
  // More inputs than a recording keeps graphs for, each often enough to get one.
  for (int call = 0; call < 2 * 12 * 6; ++call) {
    const int i = call / 6 % 12;
    step(inputs[i], out);
    ASSERT_TRUE(holds(out, {i + 1.0 - std::max(i, 1), i - 1.0 * std::max(i, 1)})) << call;
  }
}

TEST_P(HipInterop, TheDirectDriverIsRefusedOnceHipHasTheGpu) {
  EXPECT_PRED_FORMAT2(IsSubstring, "use the device hip", refusal_of([] { Device("amd"); }));
}

FRIT_TEST_ON(HipInterop, devices_of("hip"));
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(HipInterop);

}  // namespace
}  // namespace frit::test
