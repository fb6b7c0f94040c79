// Imported memory, lavapipe's limit on loops, and the functions that frit computes itself.
#include <unistd.h>

#include <cmath>
#include <frit/vulkan.hpp>
#include <numeric>

#include "api/access.hpp"
#include "backends/vulkan/heap.hpp"
#include "backends/vulkan/vulkan_device.hpp"
#include "compiler/compile.hpp"
#include "compiler/registry.hpp"
#include "compiler/trial.hpp"
#include "diagnostics/diagnostics.hpp"
#include "interpret/reference.hpp"
#include "ops/reductions.hpp"
#include "runtime/executor.hpp"
#include "schedule/common/builder.hpp"
#include "support/scope.hpp"
#include "tests/harness/harness.hpp"

namespace frit::test {
namespace {

namespace vk = device::vulkan;
using testing::IsSubstring;

class Vulkan : public OnDevice {
 protected:
  [[nodiscard]] const vk::Context& context() const {
    return vk::context_of(*api::Access::backend(device()));
  }
};

TEST_P(Vulkan, LongSumsAreComplete) {
  constexpr int64_t size = 1 << 24, depth = 100000;
  EXPECT_TRUE(holds(sum(tensor(std::vector<float>(size, 1), device())), {size}));
  for (const int64_t side : {1, 8}) {
    const Tensor a = tensor(std::vector<float>(side * depth, 1), {side, depth}, device());
    const Tensor b = tensor(std::vector<float>(side * depth, 2), {depth, side}, device());
    EXPECT_TRUE(holds(matmul(a, b), std::vector<double>(side * side, 2 * depth)));
  }
}

TEST(VulkanSource, ALoopThatADriverWouldCutShortIsRefused) {
  const ir::Value x = ir::input(f32, {int64_t{1} << 14, 70000});
  const ir::Graph graph{{x},
                        {ops::cumulative(ir::Op::add, ops::reduction(ir::Op::add, x, {1}), 0)}};
  Target target = target_named("vulkan");
  EXPECT_FALSE(compile(graph, target, {}).binaries.empty());
  target.loop_trips = 10;
  EXPECT_PRED_FORMAT2(IsSubstring, "lavapipe before Mesa 25",
                      refusal_of([&] { compile(graph, target, {}); }));
}

TEST_P(Vulkan, ALongScatterIsRightOrRefused) {
  constexpr int size = 70000;
  const auto counted = [&](int64_t places) {
    const Tensor each = tensor(std::vector(size, 1), device());
    const Tensor counts =
        put_along_axis(zeros({places}, i32, device()), each, each, 0, Combine::add);
    EXPECT_TRUE(holds(slice(counts, 0, 0, 2), {0, size}));
  };
  counted(2);
  // These outgrow shared memory, so one thread takes all the updates of a place.
  const std::string refusal = refusal_of([&] { counted(size); });
  EXPECT_EQ(refusal.find("lavapipe") != std::string::npos,
            context().processor.target.loop_trips > 0);
}

TEST_P(Vulkan, AGridMayHaveMoreBlocksThanARow) {
  constexpr int64_t size = int64_t{66000} * 1024 + 1;
  const Tensor x = astype(arange(size, i32, device()), u8);
  std::vector<std::uint8_t> expected(size);
  std::iota(expected.begin(), expected.end(), 0);
  EXPECT_TRUE(x.to_vector<std::uint8_t>() == expected);
}

TEST_P(Vulkan, LongWorkIsCutIntoSubmissions) {
  const std::shared_ptr<device::Device>& backend = api::Access::backend(device());
  const ir::Value x = ir::input(f32, {ir::symbol("rows", 1, 64), 64});
  ir::Value y = x;
  for (int step = 0; step < 4; ++step) y = ops::cumulative(ir::Op::add, y, step % 2);
  const ir::Graph graph{{x}, {y}};
  plan::Plan plan = compile(graph, backend->target(), {});
  // With all the rows each launch is a submission's work on any GPU, and with one all fit in one.
  const int launches = count(plan.kernels);
  ASSERT_GT(launches, 2);
  for (plan::KernelInfo& kernel : plan.kernels)
    kernel.flops = context().processor.is_discrete() ? 150'000'000'000 : 15'000'000'000;
  const std::shared_ptr<plan::Executable> executable = runtime::instantiate(plan, backend);
  const auto mark = [&] { return vk::run_once(vk::context_of(*backend), [](VkCommandBuffer) {}); };
  for (const int64_t rows : {64, 1, 1, 1, 64, 64, 64, 64}) {
    const ir::SymbolValues symbols{{"rows", rows}};
    const std::vector inputs{api::download(sample({rows, 64}, f32, Device("reference"), 1, 0, 1))};
    trial::Trial memory(graph, {}, backend, symbols, inputs);
    const std::uint64_t before = mark();
    memory.run(*executable);
    EXPECT_EQ(mark() - before - 1, rows == 1 ? 1 : launches);
    EXPECT_LT(
        trial::relative_error(memory.outputs()[0], interpret::evaluate(graph, inputs, symbols)[0]),
        1e-6);
  }
}

/// One subgroup multiplies two matrices of 16 by 16. `layout` is 1 if their lines are columns.
ir::Function matrix_product(int threads, int64_t layout) {
  constexpr int side = 16, area = side * side;
  schedule::Builder block({{.dtype = f16}, {.dtype = f16}, {.dtype = f32}}, {2}, true);
  block.function().block[0] = threads;
  const ir::Expr thread =
      block.intrinsic(ir::Intrinsic::thread_index, {}, {}, {}, block.fresh_index(0, threads - 1));
  const auto copy = [&](int to, int from, int lanes) {
    block.intrinsic(ir::Intrinsic::barrier);
    for (int first = 0; first < area; first += threads * lanes)
      block.store(to, thread * lanes + first, block.load(from, thread * lanes + first, lanes));
    block.intrinsic(ir::Intrinsic::barrier);
  };
  for (const int operand : {0, 1}) {
    const int shared = block.allocate(ir::Space::shared, f16, area);
    copy(shared, operand, 8);
    block.intrinsic(ir::Intrinsic::matrix_load, {0}, {shared}, {operand, side, operand, layout});
  }
  const int sums = block.allocate(ir::Space::shared, f32, area);
  block.intrinsic(ir::Intrinsic::matrix_clear, {}, {}, {2});
  block.intrinsic(ir::Intrinsic::matrix_multiply, {}, {}, {2, 0, 1});
  block.intrinsic(ir::Intrinsic::matrix_store, {0}, {sums}, {2, side});
  copy(2, sums, 4);
  return block.finish("product");
}

TEST_P(Vulkan, SmallerInstructionsMakeUpAMatrixProduct) {
  device::Device& backend = *api::Access::backend(device());
  Target target = backend.target();
  if (target.matrix_side != 8) GTEST_SKIP() << "the device has no matrices of 8 by 8";
  target.matrix_side = 16;
  target.matrix_piece = {8, 8, 8};
  const Device host("reference");
  const Tensor a = astype(sample({16, 16}, i32, host, 1, -9, 9), f16);
  const Tensor b = astype(sample({16, 16}, i32, host, 2, -9, 9), f16);
  for (const int64_t layout : {0, 1}) {
    ir::Function function = matrix_product(target.subgroup, layout);
    for (const passes::LoopPass& pass : backend_for(target).legalization(target, false))
      pass.run(function);
    device::Launch launch{.function = "product", .grid = {{{-1, 1}, {-1, 1}, {-1, 1}}}};
    std::vector<float> result(256);
    std::vector<device::Memory> memory;
    for (int i = 0; i < 3; ++i) {
      memory.push_back(backend.allocate(1024));
      launch.arguments.push_back({-1, reinterpret_cast<std::intptr_t>(memory[i].get())});
    }
    backend.upload(memory[0].get(), api::download(a).data.get(), 512);
    backend.upload(memory[1].get(), api::download(b).data.get(), 512);
    backend
        .record({backend.load(backend_for(target).compile({{&function}}, target).bytes)}, {launch})
        ->submit({});
    backend.download(result.data(), memory[2].get(), 1024);
    const Tensor expected = layout == 0 ? matmul(a, b) : transpose(matmul(b, a), {1, 0});
    EXPECT_EQ(result, astype(expected, f32).to_vector<float>());
  }
}

TEST_P(Vulkan, LargeBuffersAreReusedUnlessStillWrapped) {
  constexpr int64_t bytes = 3 << 20;
  device::Device& backend = *api::Access::backend(device());
  const std::byte* first = backend.allocate(bytes).get();
  device::Memory second = backend.allocate(bytes);
  EXPECT_EQ(second.get(), first);
  const device::Memory wrapped = backend.import(second.get(), 0, bytes, nullptr);
  second.reset();
  EXPECT_NE(backend.allocate(bytes).get(), first);
}

TEST_P(Vulkan, HostMemoryIsUsedInPlace) {
  if (context().processor.host_alignment == 0) GTEST_SKIP() << "the driver imports no host memory";
  std::vector<int> host(5000);
  std::iota(host.begin(), host.end(), 0);
  {
    const Tensor whole = from_blob(host.data(), {5000}, i32, device());
    from_blob(host.data() + 1, {4999}, i32, device()).assign(slice(whole, 0, 0, 4999) * 2);
  }
  device().wait();
  for (int i = 1; i < count(host); ++i) ASSERT_EQ(host[i], 2 * (i - 1));
  std::vector<int> large(1 << 20);
  const Tensor start = from_blob(large.data(), {2}, i32, device());
  EXPECT_PRED_FORMAT2(IsSubstring, "wrap the whole first",
                      refusal_of([&] { from_blob(large.data(), {1 << 20}, i32, device()); }));
}

TEST_P(Vulkan, ADescriptorIsUsedInPlace) {
  constexpr int64_t bytes = 1 << 16;
  const vk::Context& own = context();
  if (own.api.GetMemoryFdKHR == nullptr) GTEST_SKIP() << "the driver exports no descriptors";
  std::uint32_t type = 0;
  while ((own.processor.memory.memoryTypes[type].propertyFlags &
          VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT) == 0)
    ++type;
  constexpr auto opaque = VK_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD_BIT;
  const VkMemoryAllocateFlagsInfo flags{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO, nullptr,
                                        VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
  const VkExportMemoryAllocateInfo exports{VK_STRUCTURE_TYPE_EXPORT_MEMORY_ALLOCATE_INFO, &flags,
                                           opaque};
  const auto memory = own.create("allocate memory", own.api.AllocateMemory, own.api.FreeMemory,
                                 {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &exports, bytes, type});
  const VkMemoryGetFdInfoKHR request{VK_STRUCTURE_TYPE_MEMORY_GET_FD_INFO_KHR, nullptr,
                                     memory.get(), opaque};
  int descriptor = -1;
  vk::check(own.api.GetMemoryFdKHR(own.device, &request, &descriptor), "export memory");
  const AtExit closing([&] { ::close(descriptor); });

  const auto wrap = [&](const Shape& shape, int64_t offset) {
    return vulkan::from_descriptor({descriptor, bytes, type}, shape, f32, device(),
                                   {.offset = offset});
  };
  wrap({4}, 0).assign(arange(4, f32, device()) + 5);
  device().wait();
  EXPECT_TRUE(holds(wrap({3}, 1) * 2, {12, 14, 16}));
  EXPECT_PRED_FORMAT2(IsSubstring, "spans the bytes", refusal_of([&] { wrap({bytes / 4}, 1); }));
  EXPECT_PRED_FORMAT2(IsSubstring, "not an open file", refusal_of([&] {
                        vulkan::from_descriptor({-1, bytes, type}, {1}, f32, device());
                      }));
  device().wait();
}

TEST_P(Vulkan, UsersKernelsAndQueuesAreRefused) {
  EXPECT_PRED_FORMAT2(IsSubstring, "use opencl",
                      refusal_of([&] { Kernel("void f() {}", "f", device()); }));
  int queue = 0;
  EXPECT_PRED_FORMAT2(IsSubstring, "caller's queue",
                      refusal_of([&] { (void)device().on_stream(&queue); }));
}

/// Each element counts by itself here, over the whole range of the type.
TEST_P(Vulkan, FunctionsMatchTheCLibraryInEveryBinade) {
  using Ours = Tensor (*)(const Tensor&, const Tensor&);
  using Theirs = double (*)(double, double);
#define UNARY(name)                                                                             \
  {                                                                                             \
#name, [](const Tensor& x,                                                                  \
              const Tensor&) { return name(x); }, [](double x, double) { return std::name(x); } \
  }
  const std::vector<std::tuple<const char*, Ours, Theirs>> functions{
      UNARY(exp),
      UNARY(expm1),
      UNARY(log),
      UNARY(log1p),
      UNARY(sin),
      UNARY(cos),
      UNARY(tanh),
      UNARY(erf),
      {"atan2", [](const Tensor& x, const Tensor& y) { return atan2(x, y); }, std::atan2},
      {"pow", [](const Tensor& x, const Tensor& y) { return pow(x, y); }, std::pow},
      {"remainder", [](const Tensor& x, const Tensor& y) { return remainder(abs(x), abs(y)); },
       [](double x, double y) { return std::fmod(std::abs(x), std::abs(y)); }}};
#undef UNARY
  for (const auto& [dtype, binades, tolerance] : {std::tuple(f32, 125, 1e-6), {f64, 1020, 4e-15}}) {
    std::vector<double> points;
    for (int step = -2000; step <= 2000; ++step) {
      const double power = binades * std::pow(step / 2000.0, 3);
      points.push_back((step % 2 == 0 ? 1 : -1) * std::exp2(power));
    }
    const Tensor x = diagnostics::converted(tensor(points, device()), dtype);
    const Tensor y = sample({count(points)}, dtype, device(), 1, -6, 6);
    const std::vector<double> xs = x.to_vector<double>(), ys = y.to_vector<double>();
    for (const auto& [name, ours, theirs] : functions) {
      const std::vector<double> values = ours(x, y).to_vector<double>();
      for (int i = 0; i < count(points); ++i) {
        const double exact = theirs(xs[i], ys[i]);
        const double wanted = dtype == f32 ? static_cast<float>(exact) : exact;
        if (values[i] == wanted || (std::isnan(values[i]) && std::isnan(wanted))) continue;
        // A driver may flush subnormal results.
        ASSERT_NEAR(values[i], wanted, tolerance * std::abs(wanted) + std::exp2(-binades))
            << name << " of " << xs[i] << " and " << ys[i] << " in " << name_of(dtype);
      }
    }
  }
}

FRIT_TEST_ON(Vulkan, devices_of("vulkan"));
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Vulkan);

}  // namespace
}  // namespace frit::test
