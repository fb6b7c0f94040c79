#include <dlpack/dlpack.h>

#include <atomic>
#include <ctime>
#include <thread>

#include "tests/harness/foreign_memory.hpp"
#include "tests/harness/harness.hpp"

namespace frit::test {
namespace {

using testing::IsSubstring;

class Blobs : public OnDevice {};

TEST_P(Blobs, HostMemoryIsMappedOrRefusedButNeverCopied) {
  const auto next = jit([](const Tensor& x) { return max(x + 1); });
  for (int round = 0; round < (is_simulated() && !is_full() ? 20 : 1000); ++round) {
    Floats host(1 << 18);
    Tensor wrapped;
    const std::string refusal =
        refusal_of([&] { wrapped = from_blob(host.data(), {1 << 18}, f32, device()); });
    if (refusal.find("cannot reach the memory") != std::string::npos &&
        !api::Access::backend(device())->is_host())
      continue;
    host.back() = static_cast<float>(round);
    ASSERT_EQ(next(wrapped).item<float>(), round + 1);
  }
}

TEST_P(Blobs, ReleaseComesOnceAfterTheLastUse) {
  const ForeignMemory<float> memory(device(), {3, 4});
  std::atomic<int> releases = 0;
  const Tensor total = sum(memory.wrap({2}, {.release = [&] { ++releases; }}));
  device().wait();
  EXPECT_EQ(releases, 0);
  eval({total});
  device().wait();
  EXPECT_EQ(releases, 1);
  EXPECT_TRUE(holds(total, {7}));

  const auto twice = jit([](const Tensor& x) { return x * 2; });
  const Tensor result = twice(memory.wrap({2}, {.release = [&] { ++releases; }}));
  device().wait();
  EXPECT_EQ(releases, 2);
  EXPECT_TRUE(holds(result, {6, 8}));
}

TEST_P(Blobs, StridesAndOffsets) {
  const ForeignMemory<float> memory(device(), {0, 1, 2, 3, 4, 5, 6, 7, 8});
  EXPECT_TRUE(holds(memory.wrap({3, 2}, {.strides = {1, 3}}), {0, 3, 1, 4, 2, 5}));
  EXPECT_TRUE(holds(memory.wrap({3, 2}, {.strides = {1, 3}}) + 0, {0, 3, 1, 4, 2, 5}));
  EXPECT_TRUE(
      holds(memory.wrap({2, 3}, {.strides = {0, -2}, .offset = 5}) * 1, {5, 3, 1, 5, 3, 1}));
  const auto twice = jit([](const Tensor& x) { return x * 2; });
  EXPECT_TRUE(holds(twice(memory.wrap({8})), {0, 2, 4, 6, 8, 10, 12, 14}));
  const Model plan = load_from_memory(twice.to_bytes(), {device()});
  const Tensor misaligned = memory.wrap({8}, {.offset = 1});
  EXPECT_TRUE(holds(twice(misaligned), {2, 4, 6, 8, 10, 12, 14, 16}));
  EXPECT_TRUE(holds(plan({{"input0", misaligned}}).at("output0"), {2, 4, 6, 8, 10, 12, 14, 16}));
}

TEST_P(Blobs, AssignWritesThroughAndSparesEarlierResults) {
  const ForeignMemory<float> memory(device(), {1, -1, 2, -1});
  const Tensor wrapped = memory.wrap({2}, {.strides = {2}});
  const Tensor earlier = wrapped + 10, alias = wrapped.to(device());
  wrapped.assign(flip(wrapped, 0));
  alias.assign(alias * 100);
  EXPECT_EQ(memory.read(), (Floats{2, -1, 1, -1}));
  EXPECT_TRUE(holds(earlier, {11, 12}));
  EXPECT_TRUE(holds(alias, {100, 200}));
  EXPECT_EQ(wrapped.data(), memory.get());
}

TEST_P(Blobs, BadRequestsAreRefused) {
  const ForeignMemory<float> memory(device(), {1, 2});
  const Tensor value = ones({2}, f32, device());
  const float* constant = memory.get();
  EXPECT_PRED_FORMAT2(IsSubstring, "const",
                      refusal_of([&] { from_blob(constant, {2}, f32, device()).assign(value); }));
  EXPECT_PRED_FORMAT2(IsSubstring, "share a place",
                      refusal_of([&] { memory.wrap({2}, {.strides = {0}}).assign(value); }));
  EXPECT_PRED_FORMAT2(IsSubstring, "2 strides", refusal_of([&] {
                        (void)memory.wrap({2}, {.strides = {1, 1}});
                      }));
  EXPECT_PRED_FORMAT2(IsSubstring, "null", refusal_of([&] {
                        from_blob(static_cast<void*>(nullptr), {2}, f32, device());
                      }));
  EXPECT_PRED_FORMAT2(IsSubstring, "multiple", refusal_of([&] {
                        from_blob(reinterpret_cast<char*>(memory.get()) + 1, {1}, f32, device());
                      }));
  EXPECT_EQ(memory.read(), (Floats{1, 2}));
}

TEST_P(Blobs, DlpackSharesMemoryBothWays) {
  const auto twice = jit([](const Tensor& x) { return x * 2; });
  DLManagedTensor* exported = to_dlpack(twice(tensor<float>({1, 2, 3, 4, 5, 6}, {2, 3}, device())));
  EXPECT_EQ(Shape(exported->dl_tensor.strides, exported->dl_tensor.strides + 2), (Shape{3, 1}));
  EXPECT_EQ(exported->dl_tensor.dtype.code, kDLFloat);
  twice(zeros({2, 3}, f32, device()));
  const void* address = exported->dl_tensor.data;
  const Tensor imported = from_dlpack(exported, device());
  EXPECT_EQ(imported.data(), address);
  EXPECT_TRUE(holds(imported, {2, 4, 6, 8, 10, 12}));
}

TEST_P(Blobs, WritingToAnExportSparesEarlierResults) {
  const Tensor x = tensor<float>({1}, device()), earlier = x + 1;
  from_dlpack(to_dlpack(x), device()).assign(full({1}, 50, f32, device()));
  EXPECT_TRUE(holds(concatenate({x, earlier}), {50, 2}));
}

TEST_P(Blobs, TensorsMoveBetweenStreamsAndDevices) {
  const Device stream = device().new_stream();
  const Event start(stream);
  const Tensor moved = (arange(3, f32, device()) + 1).to(stream) * 2;
  EXPECT_TRUE(holds(moved.to(Device("reference")).to(device()) + 1, {3, 5, 7}));
  EXPECT_GT(Event(stream).seconds_since(start), 0);
  EXPECT_PRED_FORMAT2(IsSubstring, "Tensor::to",
                      refusal_of([&] { moved + ones({3}, f32, device()); }));
  if (stream.native_stream() == nullptr) return;
  EXPECT_TRUE(holds(arange(2, f32, device().on_stream(stream.native_stream())) + 1, {1, 2}));
}

FRIT_TEST_ON(Blobs, compiled_device_names());

TEST(ThreadPool, UsesNoProcessorWhenIdle) {
  const Device device("cpu", 3);
  EXPECT_TRUE(holds(max(arange(1 << 22, f32, device)), {(1 << 22) - 1}));
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(std::chrono::milliseconds(300));
  EXPECT_LT(std::clock() - before, CLOCKS_PER_SEC / 100);
}

}  // namespace
}  // namespace frit::test
