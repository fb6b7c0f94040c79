// Users' own kernels. One source serves the CPU, CUDA and AMD GPUs.
#include "backends/cuda/symbols.hpp"
#include "codegen/signature.hpp"
#include "compiler/user_code.hpp"
#include "tests/harness/foreign_memory.hpp"
#include "tests/harness/harness.hpp"

namespace frit::test {
namespace {

using testing::IsSubstring;

constexpr std::string_view source = R"(
#ifndef REAL
#define REAL float
#endif
typedef REAL real;
/* out += gain * in, over rows that are `pitch` apart in `out` */
__global__ void add(real* out, const real* __restrict__ in, int width, int height, int pitch, real gain) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x < width && y < height) out[y * pitch + x] += gain * (in ? in[y * width + x] : 1);
}
__global__ void slow_fill(volatile float* out, int size, int rounds) {
  for (int round = rounds; round >= 0; --round) out[0] = (float)round;
  for (int i = 0; i < size; ++i) out[i] = 5;
}
)";

constexpr std::string_view ptx = R"(.version 7.0
.target sm_75
.address_size 64
.visible .entry put(.param .u64 out, .param .f32 value) {
  .reg .u64 a; .reg .f32 v;
  ld.param.u64 a, [out]; ld.param.f32 v, [value]; st.f32 [a], v; ret;
})";

class Kernels : public OnDevice {
 protected:
  [[nodiscard]] Kernel add() const { return {source, "add", device()}; }
  const Launch launch{{2, 1}, {2, 2}};
};

TEST_P(Kernels, WritingCountsAsAssign) {
  const Tensor out = ones({2, 3}, f32, device()), earlier = out + 0,
               in = reshape(arange(6, f32, device()), {2, 3});
  add()(launch, {out, in, 3, 2, 3, 2});
  const Tensor copy = out.to(device());
  add()(launch, {out, nullptr, 3, std::size_t{2}, 3, 0.5});
  EXPECT_TRUE(holds(out, {1.5, 3.5, 5.5, 7.5, 9.5, 11.5}));
  EXPECT_TRUE(holds(copy, {1, 3, 5, 7, 9, 11}));
  EXPECT_TRUE(holds(earlier, {1, 1, 1, 1, 1, 1}));
  const Tensor wide = zeros({1}, f64, device());
  Kernel(source, "add", device(), {{"REAL", "double"}})({{1}, {1}, 0, device().new_stream()},
                                                        {wide, nullptr, 1, 1, 1, 0.1});
  EXPECT_TRUE(holds(wide, {0.1}));
}

TEST_P(Kernels, FillKernelAndMinAreOnePlan) {
  const Kernel kernel = add();
  const auto least = jit([&](const Tensor& in, const Tensor& gain) {
    const Tensor out = full({2, 3}, 10, f32, device());
    kernel(launch, {out, in + 1, 3, 2, 3, gain});
    return min(out);
  });
  const Tensor in = reshape(arange(6, f32, device()), {2, 3});
  EXPECT_TRUE(holds(least(in, 1.0F), {11}));
  EXPECT_TRUE(holds(least(in, -3.0F), {-8}));
  const Model plan = load_from_memory(least.to_bytes(), {device()});
  EXPECT_TRUE(holds(
      plan({{"input0", in}, {"input1", full({}, -1, f32, Device("cpu"))}}).at("output0"), {4}));
  Floats values(100003, 2);
  values.back() = 1;
  EXPECT_TRUE(holds(min(tensor(values, device())), {1}));
}

TEST_P(Kernels, PitchedMemoryIsTheSamePlainlyAndReplayed) {
  const Kernel kernel = add();
  const auto twice = [&](const Tensor& out) {
    kernel(launch, {out, nullptr, 3, 2, 4, 1});
    const Tensor between = sum(out);
    kernel(launch, {out, nullptr, 3, 2, 4, 10});
    return between;
  };
  const ForeignMemory<float> memory(device(), {0, 1, 2, -1, 3, 4, 5, -1});
  const Tensor out = memory.wrap({2, 3}, {.strides = {4, 1}});
  EXPECT_TRUE(holds(twice(out), {21}));
  EXPECT_TRUE(holds(jit(twice)(out), {87}));
  EXPECT_EQ(memory.read(), (Floats{22, 23, 24, -1, 25, 26, 27, -1}));
}

TEST_P(Kernels, WorkWaitsForAReadyEvent) {
  const auto next = jit([](const Tensor& x) { return x + 1; });
  const ForeignMemory<float> memory(device(), {0, 0, 0});
  next(memory.wrap());
  device().wait();
  const Device other = device().new_stream();
  const Kernel slow(source, "slow_fill", other);
  slow({{1}, {1}}, {from_blob(memory.get(), {3}, f32, other), 3, 5000000});
  const Event filled(other);
  const Event handed_over = filled.native() == nullptr ? filled : Event(device(), filled.native());
  EXPECT_TRUE(holds(next(memory.wrap({3}, {.ready = handed_over})), {6, 6, 6}));
}

TEST_P(Kernels, TheTunerLeavesTensorsAlone) {
  const Kernel kernel = add();
  const Tensor out = zeros({37, 50}, f32, device());
  const std::vector<KernelArgument> arguments{out, nullptr, 50, 37, 50, 1};
  kernel(kernel.tune({50, 37}, arguments), arguments);
  EXPECT_TRUE(holds(stack({min(out), max(out)}), {1, 1}));
}

TEST_P(Kernels, MayShareANameWithTheCLibrary) {
  const Tensor out = zeros({1}, f32, device()), earlier = out + 1;
  Kernel("typedef float* Pointer; __global__ void advance(const Pointer x) { *x += 3; }", "advance",
         device())({{1}, {1}}, {out});
  EXPECT_TRUE(holds(concatenate({out, earlier}), {3, 1}));
}

TEST_P(Kernels, NothingIsNarrowedSilently) {
  const Kernel kernel = add();
  const Tensor out = zeros({2, 3}, f32, device());
  const auto refusal = [&](const std::vector<KernelArgument>& arguments) {
    return refusal_of([&] { kernel(launch, arguments); });
  };
  EXPECT_PRED_FORMAT2(IsSubstring, "takes 6 arguments", refusal({out}));
  EXPECT_PRED_FORMAT2(IsSubstring, "(real gain) of the kernel 'add' is f32, which cannot hold",
                      refusal({out, out, 3, 2, 3, 0.1}));
  EXPECT_PRED_FORMAT2(IsSubstring, "argument 3",
                      refusal({out, out, std::int64_t{1} << 32, 2, 3, 1}));
  EXPECT_PRED_FORMAT2(IsSubstring, "argument 6", refusal({out, out, 3, 2, 3, 2147483647}));
  EXPECT_PRED_FORMAT2(IsSubstring, "argument 4", refusal({out, out, 3, 2.0, 3, 1}));
  EXPECT_PRED_FORMAT2(IsSubstring, "points to f32, but the tensor is i32",
                      refusal({astype(out, i32), out, 3, 2, 3, 1}));
  EXPECT_PRED_FORMAT2(IsSubstring, "is a pointer", refusal({out, 1, 3, 2, 3, 1}));
  EXPECT_PRED_FORMAT2(IsSubstring, "oops", refusal_of([&] {
                        Kernel("__global__ void f(void) { oops = 1; }", "f", device());
                      }));
  EXPECT_PRED_FORMAT2(IsSubstring, "absent",
                      refusal_of([&] { Kernel(source, "absent", device()); }));
}

TEST_P(Kernels, BinariesAndSharedMemory) {
  const Tensor out = zeros({1}, f32, device());
  const Target& target = api::Access::backend(device())->target();
  if (target.is_cpu) {
    EXPECT_PRED_FORMAT2(IsSubstring, "cpu takes C source",
                        refusal_of([&] { Kernel(ptx, "put", device()); }));
    const Kernel kernel(
        "void f(float* out) { float* s = frit_shared; s[threadIdx.z] = threadIdx.z; *out = s[0] + "
        "s[threadIdx.z] + gridDim.z; }",
        "f", device());
    kernel({{1, 1, 1}, {1, 1, 4}, 16}, {out});
    EXPECT_TRUE(holds(out, {4}));
    return;
  }
  if (target.name.starts_with("gfx")) {
    EXPECT_PRED_FORMAT2(IsSubstring, "not a linked code object",
                        refusal_of([&] { Kernel(ptx, "put", device()); }));
    out.assign(out + 3);
  } else {
    Kernel(ptx, "put", device())({{1}, {1}}, {out, 3});
  }
  const std::string binary = foreign::Code(source, "add", {}, target).build(std::nullopt).bytes;
  const Kernel cubin(binary, "add", device());
  cubin({{1}, {1}}, {out, nullptr, 1, 1, 1, 4.0F});
  EXPECT_TRUE(holds(out, {7}));
  EXPECT_PRED_FORMAT2(IsSubstring, "has 4 bytes, but got f64", refusal_of([&] {
                        cubin({{1}, {1}}, {out, nullptr, 1, 1, 1, 4.0});
                      }));
  const Kernel kernel(
      "__global__ void f(float* out) { extern __shared__ float s[]; s[15000 + threadIdx.z] = "
      "threadIdx.z; __syncthreads(); *out = s[15003]; }",
      "f", device());
  kernel({{1, 1, 1}, {1, 1, 4}, 64000}, {out});
  EXPECT_TRUE(holds(out, {3}));
}

/// OpenCL C is another language, and vulkan and adreno take none.
std::vector<std::string> devices_with_cuda_c() {
  std::vector<std::string> names = compiled_device_names();
  std::erase_if(names, [](const std::string& name) {
    return name.starts_with("opencl") || name.starts_with("vulkan") || name.starts_with("adreno");
  });
  return names;
}

FRIT_TEST_ON(Kernels, devices_with_cuda_c());
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Kernels);

TEST(KernelSignatures, AreReadOnlyWhereTheyAreCertain) {
  const auto signature = foreign::source_signature(
                             "\xef\xbb\xbf// void f(int x) {\r\n#if A\r\ntypedef float "
                             "real;\r\n#else\r\ntypedef double real;\r\n#endif\r\n"
                             "void f(int);\nvoid f (\tunsigned long long n, real r, const short "
                             "table[], struct Pair p, float** rows)\r\n{ }",
                             "f")
                             .value();
  ASSERT_EQ(signature.size(), 5);
  EXPECT_EQ(signature[0].dtype, u64);
  EXPECT_FALSE(signature[1].dtype);
  EXPECT_TRUE(signature[2].dtype == i16 && signature[2].is_pointer == true &&
              signature[2].read_only);
  EXPECT_FALSE(signature[3].is_pointer);
  EXPECT_TRUE(signature[4].is_pointer == true && !signature[4].dtype);
  EXPECT_FALSE(foreign::source_signature("#define BOTH int a, int b\nvoid f(BOTH) { }", "f"));
  EXPECT_EQ(foreign::ptx_signature(ptx, "put").value().at(1).dtype, f32);
}

}  // namespace
}  // namespace frit::test
