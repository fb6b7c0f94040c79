// The device adreno: images, replay and the caller's memory.
#include <sys/mman.h>
#include <unistd.h>

#include <frit/adreno.hpp>
#include <numeric>

#include "support/error.hpp"
#include "support/scope.hpp"
#include "tests/backends/adreno/adreno_support.hpp"
#include "tests/harness/foreign_memory.hpp"
#include "tests/harness/gpu_check.hpp"

namespace frit::test {
namespace {

using testing::IsSubstring;
using Halves = std::vector<std::uint16_t>;

constexpr std::uint16_t half_nan = 0x7e00;

int occurrences(const std::string& text, const std::string& part) {
  int found = 0;
  for (std::size_t at = 0; (at = text.find(part, at)) != std::string::npos; ++at) ++found;
  return found;
}

/// Pages of the host's or of a file, filled with f16 NaN.
struct Pages {
  explicit Pages(std::size_t size, int descriptor = -1)
      : bytes(size),
        start(static_cast<std::byte*>(
            mmap(nullptr, size, PROT_READ | PROT_WRITE,
                 descriptor < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, descriptor, 0))) {
    std::fill_n(as<std::uint16_t>(), size / 2, half_nan);
  }
  ~Pages() { munmap(start, bytes); }
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  template <class Element>
  [[nodiscard]] Element* as() const {
    return reinterpret_cast<Element*>(start);
  }

  std::size_t bytes;
  std::byte* start;
};

class Adreno : public OnDevice {
 protected:
  /// The packets of the submissions that `action` makes, one string for each.
  std::vector<std::string> packets_of(const std::function<void()>& action) const {
    std::vector<std::string> submissions;
    device().watch_packets([&](std::string_view text) { submissions.emplace_back(text); });
    const AtExit unwatch([&] { device().watch_packets({}); });
    action();
    return submissions;
  }
  [[nodiscard]] const std::shared_ptr<device::Device>& backend() const {
    return api::Access::backend(device());
  }

  const Device reference_{"reference"};
};

/// The last projection of openpilot's driving model, with the pitches of a real device.
TEST_P(Adreno, AConvolutionReadsAPaddedImageWhereItLies) {
  const Pages input(8 * 67840), output(8 * 11264);
  const Tensor x = adreno::from_image(input.start, {8, 8448, f16, 67840}, device());
  const Tensor y = adreno::from_image(output.start, {8, 1408, f16, 11264}, device());
  x.assign(sample({8, 8448, 4}, f16, device(), 1));
  const auto project = [](const Tensor& image, const Tensor& weights, const Tensor& bias) {
    const Tensor planes = transpose(reshape(image, {1, 8, 16, 2112}), {0, 3, 1, 2});
    return reshape(transpose(conv(planes, weights), {0, 2, 3, 1}) + bias, {8, 1408, 4});
  };
  const auto weights = [](const Device& on) { return sample({352, 2112, 1, 1}, f16, on, 2); };
  const auto bias = [](const Device& on) { return sample({352}, f16, on, 3); };
  const auto step = jit([&](const Tensor& in, const Tensor& out, const Tensor& w, const Tensor& b) {
    out.assign(project(in, w, b));
  });
  const Tensor w = weights(device()), b = bias(device());
  eval({w, b});
  const std::vector<std::string> packets = packets_of([&] { step(x, y, w, b); });
  ASSERT_EQ(packets.size(), 1);
  EXPECT_EQ(occurrences(packets[0], "CP_EXEC_CS"), 1);
  EXPECT_EQ(occurrences(packets[0], "SP_CS_TSIZE                    00000002"), 1);
  const Tensor expected =
      project(sample({8, 8448, 4}, f16, reference_, 1), weights(reference_), bias(reference_));
  EXPECT_TRUE(close(y, expected, 0x1p-10));
  EXPECT_EQ(input.as<std::uint16_t>()[8448 * 4], half_nan);
}

TEST_P(Adreno, TheShapesOfEverySkeletonMatchTheReference) {
  std::vector<std::string> names{"odd_product", "conv_channels_first", "symbolic_depth", "chain"};
  for (const GpuCase& entry : gpu_cases()) {
    if (!is_brief()) names.push_back(entry.name);
  }
  for (const std::string& name : names) {
    SCOPED_TRACE(name);
    check_case(gpu_case(name), f16, backend(), backend()->target(),
               {{}, {.choice = {.tiling = 1}}});
    if (!is_brief()) check_case(gpu_case(name), f32, backend(), backend()->target(), {{}});
  }
}

TEST_P(Adreno, ResultsInF16KeepTheirSubnormals) {
  const Floats numbers{0x1p-24F, -0x1.8p-24F, 0x1p-25F, 0x1.4p-23F, -3e-5F, 0x1.fffp-15F, -0.F, 1};
  const auto bits_on = [&](const Device& on) {
    return bitcast(astype(tensor(numbers, on), f16), u16).to_vector<int>();
  };
  EXPECT_EQ(bits_on(device()), bits_on(reference_));
}

TEST_P(Adreno, AnOperandIsATextureAtAnyAddressOfAWholePixel) {
  const auto square = jit([](const Tensor& x) { return matmul(x, x); });
  const Floats numbers = sample({32 * 32 + 16}, f32, reference_, 1).to_vector<float>();
  const ForeignMemory<float> memory(device(), numbers);
  for (const int64_t offset : {0, 4, 12, 1}) {
    const Tensor x = from_blob(numbers.data(), {32, 32}, f32, reference_, {.offset = offset});
    Tensor result;
    const auto packets = packets_of([&] {
      result = square(memory.wrap({32, 32}, {.offset = offset}));
    });
    EXPECT_TRUE(close(result, matmul(x, x), 4e-6)) << offset;
    EXPECT_EQ(occurrences(packets.at(0), "CP_EXEC_CS"), offset == 1 ? 2 : 1) << offset;
  }
}

TEST_P(Adreno, AKernelReadsMoreImagesThanItHasSamplers) {
  const auto program = [](const Device& on) {
    std::vector<Tensor> results{zeros({16, 16}, f32, on)};
    for (unsigned i = 0; i < 20; ++i) {
      const Tensor x = sample({16, 16}, f32, on, i);
      results[0] = results[0] + x;
      results.push_back(matmul(x, x));
    }
    eval(results);
    return results;
  };
  std::vector<Tensor> actual;
  const auto packets = packets_of([&] { actual = program(device()); });
  EXPECT_EQ(occurrences(packets.at(0), "SP_CS_TSIZE                    00000010"), 1);
  EXPECT_TRUE(close(stack(actual), stack(program(reference_)), 4e-6));
}

TEST_P(Adreno, AKernelWithManyOperandsSpillsAndHasSomeOfThemPooled) {
  const auto program = [](const Device& on) {
    std::vector<Tensor> parts;
    for (unsigned i = 0; i < 140; ++i) parts.push_back(sample({1}, i64, on, i, -1e15, 1e15));
    return concatenate(parts);
  };
  const Tensor joined = program(device());
  const std::string packets = packets_of([&] { eval({joined}); }).at(0);
  EXPECT_TRUE(close(joined, program(reference_), 0));
  EXPECT_GT(occurrences(packets, "CP_EXEC_CS"), 1);
  EXPECT_EQ(occurrences(packets, "SP_CS_PVT_MEM_PARAM            00000000"),
            occurrences(packets, "CP_EXEC_CS") - 1);
}

TEST_P(Adreno, AGridOfMoreThan65535GroupsIsFolded) {
  constexpr int side = 5801;
  const Tensor line = arange(side, u8, device());
  eval({line});
  const Tensor table = reshape(line, {side, 1}) ^ line;
  const auto packets = packets_of([&] { eval({table}); });
  EXPECT_PRED_FORMAT2(IsSubstring, "CP_EXEC_CS                     00000000 00008000 00000003",
                      packets.at(0));
  const std::vector<std::uint8_t> bytes = table.to_vector<std::uint8_t>();
  const std::uint8_t* next = bytes.data();
  int wrong = 0;
  for (int row = 0; row < side; ++row) {
    for (int column = 0; column < side; ++column) wrong += *next++ != ((row ^ column) & 0xff);
  }
  EXPECT_EQ(wrong, 0);
}

TEST_P(Adreno, ExactQuotientsAndRootsAreExact) {
  const Tensor n = arange(2000, f32, device()) + 1;
  const Tensor squares = n * n, multiples = n * 49;
  eval({n, squares, multiples});
  for (const Tensor& result : {sqrt(squares), squares / n, multiples / 49})
    EXPECT_TRUE(holds(result, n.to_vector<double>()));
  EXPECT_TRUE(
      holds(astype(tensor<int>({(1 << 24) + 3, INT32_MAX}, device()), f32), {0x1p24 + 4, 0x1p31}));
}

TEST_P(Adreno, AComparisonIsBothStoredAndSelectedOn) {
  const Tensor x = tensor<float>({1, -2, 3}, device()), is_positive = x > 0;
  const Tensor chosen = where(is_positive, x * 2, x + 5);
  eval({is_positive, chosen});
  EXPECT_TRUE(holds(is_positive, {1, 0, 1}));
  EXPECT_TRUE(holds(chosen, {2, 3, 6}));
}

TEST_P(Adreno, AReplayIsOneSubmissionWithPatchedAddresses) {
  const auto step = jit([](const Tensor& x) { return softmax(matmul(relu(matmul(x, x)), x)); });
  std::vector<Tensor> inputs, results;
  for (unsigned seed = 0; seed < 9; ++seed) inputs.push_back(sample({16, 16}, f32, device(), seed));
  eval(inputs);
  const auto packets = packets_of([&] {
    for (const Tensor& x : inputs) results.push_back(step(x));
  });
  ASSERT_EQ(packets.size(), inputs.size());
  for (unsigned seed = 0; seed < 9; ++seed) {
    const Tensor x = sample({16, 16}, f32, reference_, seed);
    EXPECT_TRUE(close(results[seed], softmax(matmul(relu(matmul(x, x)), x)), 2e-5));
    EXPECT_EQ(occurrences(packets[seed], "CP_EXEC_CS"), 3);
    const auto address = reinterpret_cast<std::uint64_t>(results[seed].data());
    EXPECT_PRED_FORMAT2(IsSubstring,
                        fmt::format("{:08x} {:08x}", address & UINT32_MAX, address >> 32),
                        packets[seed]);
  }
}

TEST_P(Adreno, RowsOfAPaddedImageSkipTheirPadding) {
  constexpr int64_t pitch = 2560;
  const Pages host(64 * pitch);
  const ForeignMemory<std::uint16_t> on_gpu(device(), Halves(64 * pitch / 2, half_nan));
  for (void* pointer : {static_cast<void*>(host.start), static_cast<void*>(on_gpu.get())}) {
    const Tensor image = adreno::from_image(pointer, {64, 256, f16, pitch}, device());
    const Tensor rows = arange(64, f16, device());
    image.assign(broadcast_to(reshape(rows, {64, 1, 1}), {64, 256, 4}));
    EXPECT_TRUE(close(mean(image, {1, 2}), rows, 0));
    const Tensor sums =
        matmul(reshape(image, {64, 1024}), full({1024, 16}, 0x1p-10, f16, device()));
    EXPECT_TRUE(close(max(sums, {1}), rows, 0));
  }
  EXPECT_EQ(on_gpu.read(), Halves(host.as<std::uint16_t>(), host.as<std::uint16_t>() + 32 * pitch));
  EXPECT_EQ(host.as<std::uint16_t>()[pitch / 2 - 1], half_nan);
  EXPECT_EQ(host.as<std::uint16_t>()[pitch / 2], 0x3c00);
}

TEST_P(Adreno, ABadImageIsRefusedWithTheRule) {
  const Pages host(4096);
  const auto refusal = [&](int skew, const adreno::ImageLayout& layout, BlobOptions options = {}) {
    return refusal_of([&] { adreno::from_image(host.start + skew, layout, device(), options); });
  };
  const char* rule = "multiples of 64 bytes";
  EXPECT_PRED_FORMAT2(IsSubstring, rule, refusal(32, {2, 8, f16}));
  EXPECT_PRED_FORMAT2(IsSubstring, rule, refusal(0, {2, 8, f16}, {.offset = 4}));
  EXPECT_PRED_FORMAT2(IsSubstring, rule, refusal(0, {2, 8, f16, 96}));
  EXPECT_PRED_FORMAT2(IsSubstring, rule, refusal(0, {2, 5, f32}));
  EXPECT_PRED_FORMAT2(IsSubstring, "less than a row", refusal(0, {2, 8, f32, 64}));
  EXPECT_PRED_FORMAT2(IsSubstring, "f16 or f32", refusal(0, {2, 16, u8}));
  EXPECT_PRED_FORMAT2(IsSubstring, "1 to 16384", refusal(0, {16385, 8, f16}));
  EXPECT_PRED_FORMAT2(IsSubstring, "1 to 16384", refusal(0, {2, 0, f16}));
  EXPECT_PRED_FORMAT2(IsSubstring, "no strides", refusal(0, {2, 8, f16}, {.strides = {32, 4, 1}}));
  EXPECT_PRED_FORMAT2(IsSubstring, "needs the device adreno", refusal_of([&] {
                        adreno::from_image(host.start, {2, 8, f16}, reference_);
                      }));
}

TEST_P(Adreno, TensorsThatShareTheHostsBytesAreSeenToOverlap) {
  const Pages host(3 * 4096);
  float* numbers = host.as<float>();
  std::iota(numbers, numbers + 3072, 0.F);
  const Tensor front = from_blob(numbers, {2000}, f32, device());
  front.assign(from_blob(numbers + 1, {2000}, f32, device()) + 0);
  device().wait();
  Floats expected(2000);
  std::iota(expected.begin(), expected.end(), 1.F);
  EXPECT_EQ(Floats(numbers, numbers + 2000), expected);
  EXPECT_PRED_FORMAT2(IsSubstring, "wrap the whole",
                      refusal_of([&] { from_blob(numbers + 1999, {1000}, f32, device()); }));
  EXPECT_TRUE(holds(max(from_blob(numbers + 2000, {1000}, f32, device())), {2999}));
}

TEST_P(Adreno, MemoryOutOfReachIsRefused) {
  const Pages host(2 * 4096);
  host.as<float>()[1023] = 5;
  mprotect(host.start, 4096, PROT_READ);
  mprotect(host.start + 4096, 4096, PROT_NONE);
  const float* last = host.as<float>() + 1023;
  EXPECT_TRUE(holds(from_blob(last, {1}, f32, device()) + 1, {6}));
  EXPECT_PRED_FORMAT2(IsSubstring, "neither the GPU's",
                      refusal_of([&] { from_blob(last, {2}, f32, device()); }));
  const ForeignMemory<float> memory(device(), Floats(1024));
  EXPECT_PRED_FORMAT2(IsSubstring, "past the end", refusal_of([&] { (void)memory.wrap({1025}); }));

  void* twin =
      mmap(memory.get(), 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
  ASSERT_EQ(twin, memory.get());
  EXPECT_PRED_FORMAT2(IsSubstring, "different memory", refusal_of([&] { (void)memory.wrap(); }));
  munmap(twin, 4096);
}

TEST_P(Adreno, BytesAreCopiedToAndFromMemoryThatOnlyTheGpuIsSureToReach) {
  constexpr int64_t bytes = (1 << 20) + 4099;
  const Pages host(bytes + 4096);
  std::vector<std::uint8_t> pattern(bytes), back(bytes);
  for (int64_t i = 0; i < bytes; ++i) pattern[i] = i % 251;
  const device::Memory mapped = backend()->import(host.start + 3, 0, bytes, {});
  backend()->upload(mapped.get(), pattern.data(), bytes);
  const device::Memory own = backend()->allocate(bytes);
  backend()->copy(own.get(), mapped.get(), bytes);
  backend()->download(back.data(), own.get(), bytes);
  EXPECT_EQ(back, pattern);
  EXPECT_TRUE(std::ranges::equal(pattern, std::span(host.as<std::uint8_t>() + 3, bytes)));
  EXPECT_EQ(host.as<std::uint8_t>()[1], half_nan >> 8);
  EXPECT_EQ(host.as<std::uint8_t>()[bytes + 4], half_nan >> 8);
}

TEST_P(Adreno, WhatItCannotDoIsRefused) {
  EXPECT_PRED_FORMAT2(IsSubstring, "use opencl",
                      refusal_of([&] { Kernel("__kernel void k() {}", "k", device()); }));
  EXPECT_PRED_FORMAT2(IsSubstring, "no driver's streams",
                      refusal_of([&] { (void)device().on_stream(this); }));
  EXPECT_PRED_FORMAT2(IsSubstring, "no driver's events",
                      refusal_of([&] { Event(device(), this); }));
  EXPECT_PRED_FORMAT2(IsSubstring, "the last is adreno:0", refusal_of([] { Device("adreno:1"); }));
  EXPECT_PRED_FORMAT2(IsSubstring, "no module of ir3", refusal_of([&] { backend()->load("ELF"); }));
  EXPECT_THROW(backend()->allocate(int64_t{1} << 32), OutOfMemory);
}

FRIT_TEST_ON(Adreno, devices_of("adreno"));
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Adreno);

/// These need the simulator's dma-bufs or its counts.
class AdrenoSimulated : public OnDevice {
 protected:
  void SetUp() override {
    OnDevice::SetUp();
    device().wait();
    imports_ = simulator::count("imports");
  }
  static int new_dma_buf(int64_t bytes) {
    const int descriptor = memfd_create("dmabuf", MFD_CLOEXEC);
    EXPECT_EQ(ftruncate(descriptor, bytes), 0);
    return descriptor;
  }

  int64_t imports_ = 0;  ///< before the test
};

TEST_P(AdrenoSimulated, ADmaBufIsABufferOrAnImageAndIsReleased) {
  const int descriptor = new_dma_buf(8192);
  const Pages frame(8192, descriptor);
  const auto twice = jit([](const Tensor& x) { x.assign(x * 2); });
  std::iota(frame.as<float>(), frame.as<float>() + 2048, 0.F);
  int releases = 0;
  std::optional buffer =
      from_dma_buf(descriptor, {2}, f32, device(),
                   {.strides = {2}, .offset = 1, .release = [&] { ++releases; }});
  std::optional image =
      adreno::from_dma_buf_image(descriptor, {2, 1, f32, 128}, device(), {.offset = 1024});
  EXPECT_PRED_FORMAT2(IsSubstring, "8192 bytes", refusal_of([&] {
                        adreno::from_dma_buf_image(descriptor, {3, 1, f32, 4096}, device());
                      }));
  EXPECT_PRED_FORMAT2(
      IsSubstring, "multiples of 64", refusal_of([&] {
        adreno::from_dma_buf_image(descriptor, {1, 4, f32}, device(), {.offset = 4});
      }));
  ::close(descriptor);
  twice(*buffer);
  twice(*image);
  device().wait();
  EXPECT_EQ(Floats(frame.as<float>(), frame.as<float>() + 4), (Floats{0, 2, 2, 6}));
  EXPECT_EQ(Floats(frame.as<float>() + 1058, frame.as<float>() + 1061), (Floats{2116, 2118, 1060}));
  buffer.reset();
  image.reset();
  device().wait();
  EXPECT_EQ(releases, 1);
  EXPECT_EQ(simulator::count("imports"), imports_);

  const int plain = memfd_create("plain", MFD_CLOEXEC);
  ASSERT_EQ(ftruncate(plain, 4096), 0);
  EXPECT_PRED_FORMAT2(IsSubstring, "not a dma-buf",
                      refusal_of([&] { from_dma_buf(plain, {1}, f32, device()); }));
  ::close(plain);
}

/// As openpilot wraps a camera's frame. The kernel maps such memory from the dma-buf's start.
TEST_P(AdrenoSimulated, AHostAddressInsideADmaBufKeepsItsOffset) {
  const int descriptor = new_dma_buf(3 * 4096);
  const Pages frame(3 * 4096, descriptor);
  std::iota(frame.as<float>(), frame.as<float>() + 3072, 0.F);
  EXPECT_TRUE(holds(from_blob(frame.as<float>() + 2050, {2}, f32, device()) + 0, {2050, 2051}));
  EXPECT_PRED_FORMAT2(IsSubstring, "past the end of the dma-buf", refusal_of([&] {
                        from_blob(frame.as<float>() + 2050, {1024}, f32, device());
                      }));
  ::close(descriptor);
}

TEST_P(AdrenoSimulated, HostMemoryIsRefusedWhereTheGpuWouldSeeItStale) {
  const SimulatedKernel old("4.4");
  float number = 1;
  EXPECT_PRED_FORMAT2(IsSubstring, "the CPU's caches",
                      refusal_of([&] { from_blob(&number, {1}, f32, device()); }));
  device().wait();
  EXPECT_EQ(simulator::count("imports"), imports_);
}

TEST_P(AdrenoSimulated, AStreamGivesBackItsContextAndMemory) {
  const auto use_a_stream = [&] {
    float number = 1;
    const Device stream = device().new_stream();
    EXPECT_TRUE(holds(from_blob(&number, {1}, f32, stream) + 1, {2}));
    device().wait_for(Event(stream));
    device().wait();
  };
  use_a_stream();
  const int64_t objects = simulator::count("objects"), contexts = simulator::count("contexts");
  use_a_stream();
  EXPECT_EQ(simulator::count("objects"), objects);
  EXPECT_EQ(simulator::count("contexts"), contexts);
}

TEST_P(AdrenoSimulated, ConvolutionsPassTheirResultsInImages) {
  const auto network =
      jit([](const Tensor& x, const Tensor& w) { return conv(relu(conv(x, w)), w); });
  const int64_t stores = simulator::count("image stores"), textures = simulator::count("textures");
  network(ones({1, 16, 8, 8}, f16, device()), ones({16, 16, 1, 1}, f16, device()));
  device().wait();
  EXPECT_GE(simulator::count("image stores"), stores + 1);
  EXPECT_GE(simulator::count("textures"), textures + 4);
}

FRIT_TEST_ON(AdrenoSimulated, simulator::devices_of("adreno"));
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(AdrenoSimulated);

}  // namespace
}  // namespace frit::test
