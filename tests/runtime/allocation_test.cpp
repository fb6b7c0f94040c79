// After set-up, a call neither allocates nor compiles, which it could not do without allocating.
#include <malloc.h>

#include <cstdlib>
#include <new>

#include "diagnostics/diagnostics.hpp"
#include "tests/harness/foreign_memory.hpp"
#include "tests/harness/harness.hpp"

#ifdef FRIT_SANITIZED
extern "C" int __sanitizer_install_malloc_and_free_hooks(void (*)(const volatile void*,
                                                                  std::size_t),
                                                         void (*)(const volatile void*));
#endif

namespace {
thread_local std::int64_t allocations = 0;
}

#ifdef FRIT_SANITIZED
[[maybe_unused]] static const int hooked = __sanitizer_install_malloc_and_free_hooks(
    [](const volatile void*, std::size_t) { ++allocations; }, [](const volatile void*) {});
#else
// Device memory counts too, since each piece has a shared pointer.
void* operator new(std::size_t bytes) {
  ++allocations;
  if (void* memory = std::malloc(bytes + 1)) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*bytes*/) noexcept { std::free(memory); }
#endif

namespace frit::test {
namespace {

class Allocations : public OnDevice {
 protected:
  /// What `calls` calls allocate after the first few.
  std::int64_t count_in(int calls, const std::function<void(int)>& call) {
    const std::int64_t at_first = allocations;
    for (int i = 0; i < 4; ++i) call(i);
    const std::int64_t before = allocations;
    EXPECT_GT(before, at_first);
    for (int i = 0; i < calls; ++i) call(i);
    return allocations - before;
  }

  ForeignMemory<float> memory() { return {device(), Floats(256, 1)}; }
};

TEST_P(Allocations, CallsWithOpenSizesAndALoop) {
  const std::array inputs{sample({3, 4}, f32, device(), 1), sample({9, 4}, f32, device(), 2)};
  const auto total = jit(
      [](const Tensor& xs) {
        const auto add = [](const auto& carry, const auto& x) {
          return CarryAndRows{{carry[0] + x[0]}};
        };
        return scan(add, {max(xs, {0})}, {xs}).carry[0];
      },
      {.open_axes = {{0, 0, "a name that is too long for a short string"}}});
  EXPECT_EQ(count_in(20, [&](int i) { total(inputs[i % 2]); }), 0);
}

TEST_P(Allocations, AMillionCallsWithStateScalarsAndResults) {
  const ForeignMemory<float> frames = memory();
  const std::array inputs{frames.wrap({64}), frames.wrap({64}, {.offset = 128})};
  const Tensor total = zeros({64}, f32, device());
  const auto step = jit([&](const Tensor& in, const Tensor& gain) {
    total.assign(total + in * gain);
    return std::pair(total * 2, in + 1);
  });
  Tensor last;
  const auto call = [&](int i) { last = step(inputs[i % 2], static_cast<float>(i % 2)).first; };
  EXPECT_EQ(count_in(1000, call), 0);
  device().wait();
  const std::size_t heap = mallinfo2().uordblks;
  const int calls = is_brief() ? 20000 : 1000000;
  for (int i = 0; i < calls; ++i) call(i);
  device().wait();
  EXPECT_LT(mallinfo2().uordblks, heap + (1 << 20));
  EXPECT_TRUE(holds(max(last), {calls + 1004.0}));
}

TEST_P(Allocations, TheCallersOwnOutputs) {
  const ForeignMemory<float> frames = memory();
  const std::array buffers{frames.wrap({8, 8}), frames.wrap({8, 8}, {.offset = 128})};
  const auto step =
      jit([](const Tensor& in, const Tensor& out) { out.assign(softmax(matmul(in, in))); });
  EXPECT_EQ(count_in(100, [&](int i) { step(buffers[i % 2], buffers[1 - i % 2]); }), 0);

  const std::string bytes = step.to_bytes();
  std::optional<Model> plan;
  const NamedTensors inputs{{"input0", buffers[0]}}, outputs{{"output0", buffers[1]}};
  EXPECT_EQ(
      count_in(
          100,
          [&](int) {
            (plan ? *plan : plan.emplace(load_from_memory(bytes, {device()}))).run(inputs, outputs);
          }),
      0);
}

TEST_P(Allocations, AnOnnxModelOnStridedInputsAndTheCallersOutput) {
  const Model model = diagnostics::gemm_model(2, 2, 2, f32, {device()});
  const ForeignMemory<float> in(device(), {1, 2, 0, 3, 4, 0}), out(device(), Floats(6, -1));
  const NamedTensors inputs{{"a", in.wrap({2, 2}, {.strides = {3, 1}})},
                            {"b", in.wrap({2, 2}, {.strides = {1, 3}})}};
  const NamedTensors outputs{{"c", out.wrap({2, 2}, {.strides = {3, 1}})}};
  EXPECT_EQ(count_in(100, [&](int) { model.run(inputs, outputs); }), 0);
  EXPECT_EQ(out.read(), (Floats{5, 11, -1, 11, 25, -1}));
  model.run(inputs, {{"c", inputs.at("a")}});
  EXPECT_EQ(in.read(), (Floats{5, 11, 0, 11, 25, 0}));
}

/// HIP's runtime is C++, and calls operator new on every launch.
std::vector<std::string> devices_without_hip() {
  std::vector<std::string> names = compiled_device_names();
  std::erase_if(names, [](const std::string& name) { return name.starts_with("hip"); });
  return names;
}

FRIT_TEST_ON(Allocations, devices_without_hip());
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Allocations);

}  // namespace
}  // namespace frit::test
