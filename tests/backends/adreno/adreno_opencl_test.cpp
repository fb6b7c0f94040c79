// Memory that adreno shares with OpenCL, against the stand-in for Qualcomm's driver.
#include <frit/adreno.hpp>
#include <numeric>

#include "backends/opencl/driver.hpp"
#include "tests/backends/adreno/adreno_support.hpp"
#include "tests/harness/foreign_memory.hpp"

namespace frit::test {
namespace {

namespace cl = device::opencl;
using cl::driver;
using testing::IsSubstring;

class AdrenoOpenCl : public OnDevice {
 protected:
  void SetUp() override {
    OnDevice::SetUp();
    std::array<cl_platform_id, 2> platforms{};
    cl::check(driver().GetPlatformIDs(2, platforms.data(), nullptr), "list the platforms");
    for (cl_platform_id platform : platforms) {
      cl_device_id processor = nullptr;
      cl::check(driver().GetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &processor, nullptr),
                "list");
      const bool is_qualcomm = cl::query<std::string>(driver().GetPlatformInfo, platform,
                                                      CL_PLATFORM_VENDOR) == "QUALCOMM";
      (is_qualcomm ? context_ : other_) =
          cl::create("start", driver().CreateContext, nullptr, 1, &processor, nullptr, nullptr);
      if (is_qualcomm)
        queue_ = cl::create("start", driver().CreateCommandQueue, context_.get(), processor, 0);
    }
  }

  static cl::Owned<cl_mem> buffer_of(const cl::Owned<cl_context>& context, Floats numbers,
                                     cl_mem_flags flags = CL_MEM_READ_WRITE) {
    return cl::create("allocate", driver().CreateBuffer, context.get(),
                      flags | CL_MEM_COPY_HOST_PTR, numbers.size() * sizeof(float), numbers.data());
  }
  static cl::Owned<cl_mem> image_of(const cl::Owned<cl_context>& context, cl_channel_type type) {
    const cl_image_format format{CL_RGBA, type};
    const cl_image_desc shape{CL_MEM_OBJECT_IMAGE2D, 5, 3};
    return cl::create("allocate", driver().CreateImage, context.get(), CL_MEM_READ_WRITE, &format,
                      &shape, nullptr);
  }
  Floats read(cl_mem buffer, std::size_t size) const {
    Floats numbers(size);
    device().wait();
    cl::check(driver().EnqueueReadBuffer(queue_.get(), buffer, CL_TRUE, 0, size * sizeof(float),
                                         numbers.data(), 0, nullptr, nullptr),
              "read");
    return numbers;
  }
  /// Writes 0, 1, 2... through OpenCL to an image of 5x3, has frit add 1, and reads it back.
  void check_image(cl_mem image, const Tensor& tensor) const {
    const std::array<std::size_t, 3> origin{}, region{5, 3, 1};
    Floats pixels(60), expected(60);
    std::iota(pixels.begin(), pixels.end(), 0.F);
    std::iota(expected.begin(), expected.end(), 1.F);
    driver().EnqueueWriteImage(queue_.get(), image, CL_TRUE, origin.data(), region.data(), 0, 0,
                               pixels.data(), 0, nullptr, nullptr);
    ASSERT_EQ(tensor.shape(), (Shape{3, 5, 4}));
    increment_in_place(tensor);
    driver().EnqueueReadImage(queue_.get(), image, CL_TRUE, origin.data(), region.data(), 0, 0,
                              pixels.data(), 0, nullptr, nullptr);
    EXPECT_EQ(pixels, expected);
  }
  /// The driver copies nothing on the way.
  void increment_in_place(const Tensor& tensor) const {
    device().wait();
    const int64_t copied = simulator::count("copied bytes");
    jit([](const Tensor& x) { x.assign(x + 1); })(tensor);
    device().wait();
    EXPECT_EQ(simulator::count("copied bytes"), copied);
  }
  static std::uint64_t& recorded_address(const cl::Owned<cl_mem>& memory) {
    return reinterpret_cast<std::uint64_t*>(memory.get())[0xa0 / 8];
  }
  static cl_uint references(cl_mem memory) {
    return cl::query<cl_uint>(driver().GetMemObjectInfo, memory, CL_MEM_REFERENCE_COUNT);
  }

  cl::Owned<cl_context> context_, other_;
  cl::Owned<cl_command_queue> queue_;
};

TEST_P(AdrenoOpenCl, SharedMemoryComesFromEachKindOfHeap) {
  device().wait();
  const int64_t imports = simulator::count("imports");
  for (const char* version : {"4.9", "4.19", "5.10"}) {
    const SimulatedKernel kernel(version);
    // A whole page, so that the driver's padding needs another.
    const adreno::Shared buffer = adreno::shared_buffer(context_.get(), {1024}, f32, device());
    increment_in_place(buffer.tensor);
    EXPECT_EQ(read(buffer.memory, 1024), Floats(1024, 1)) << version;
    const adreno::Shared image = adreno::shared_image(context_.get(), 3, 5, f32, device());
    check_image(image.memory, image.tensor);
  }
  device().wait();
  EXPECT_EQ(simulator::count("imports"), imports);
}

TEST_P(AdrenoOpenCl, SharedMemoryOutlivesItsTensorIfRetained) {
  std::optional shared = adreno::shared_buffer(context_.get(), {2}, f32, device());
  shared->tensor.assign(tensor<float>({3, 4}, device()));
  const cl::Owned<cl_mem> kept = cl::retain(driver().RetainMemObject, shared->memory);
  shared.reset();
  EXPECT_EQ(read(kept.get(), 2), (Floats{3, 4}));
  EXPECT_EQ(references(kept.get()), 1);
}

TEST_P(AdrenoOpenCl, TheOptInWrapsTheDriversOwnMemory) {
  const cl::Owned<cl_mem> buffer = buffer_of(context_, {1, 2, 3});
  int releases = 0;
  std::optional x = adreno::from_undocumented_buffer(buffer.get(), {2}, f32, device(),
                                                     {.offset = 1, .release = [&] { ++releases; }});
  EXPECT_EQ(reinterpret_cast<std::uint64_t>(x->data()), recorded_address(buffer) + sizeof(float));
  EXPECT_EQ(references(buffer.get()), 2);
  increment_in_place(*x);
  x.reset();
  EXPECT_EQ(read(buffer.get(), 3), (Floats{1, 3, 4}));
  EXPECT_EQ(releases, 1);
  EXPECT_EQ(references(buffer.get()), 1);

  const cl::Owned<cl_mem> image = image_of(context_, CL_FLOAT);
  check_image(image.get(), adreno::from_undocumented_image(image.get(), device()));
  EXPECT_EQ(
      adreno::from_undocumented_image(image_of(context_, CL_HALF_FLOAT).get(), device()).dtype(),
      f16);
}

TEST_P(AdrenoOpenCl, AnotherVendorIsRefused) {
  const std::vector<std::function<void()>> actions{
      [&] { adreno::from_undocumented_buffer(buffer_of(other_, {1}).get(), {1}, f32, device()); },
      [&] { adreno::from_undocumented_image(image_of(other_, CL_FLOAT).get(), device()); },
      [&] { adreno::shared_buffer(other_.get(), {1}, f32, device()); },
      [&] { adreno::shared_image(other_.get(), 1, 1, f32, device()); }};
  for (const auto& action : actions)
    EXPECT_PRED_FORMAT2(IsSubstring, "this one is from Mesa/X.org", refusal_of(action));
}

TEST_P(AdrenoOpenCl, ABadAddressInTheRecordIsRefused) {
  const cl::Owned<cl_mem> buffer = buffer_of(context_, Floats(1024));
  const ForeignMemory<float> own(device(), Floats(1024));
  const Floats host(1024);
  const std::uint64_t right = recorded_address(buffer);
  for (const std::uint64_t wrong :
       {std::uint64_t{0}, ~std::uint64_t{0}, right + 64, reinterpret_cast<std::uint64_t>(own.get()),
        reinterpret_cast<std::uint64_t>(host.data())}) {
    recorded_address(buffer) = wrong;
    EXPECT_PRED_FORMAT2(IsSubstring, "lays it out differently", refusal_of([&] {
                          adreno::from_undocumented_buffer(buffer.get(), {1}, f32, device());
                        }));
  }
  EXPECT_EQ(references(buffer.get()), 1);
}

TEST_P(AdrenoOpenCl, BadRequestsAreRefused) {
  const cl::Owned<cl_mem> buffer = buffer_of(context_, Floats(64), CL_MEM_READ_ONLY),
                          image = image_of(context_, CL_UNORM_INT8);
  const cl_buffer_region region{128, 4};
  const cl::Owned<cl_mem> part = cl::create("divide", driver().CreateSubBuffer, buffer.get(), 0,
                                            CL_BUFFER_CREATE_TYPE_REGION, &region);
  const auto wrap = [&](cl_mem memory, int64_t size) {
    return adreno::from_undocumented_buffer(memory, {size}, f32, device());
  };
  const std::vector<std::pair<const char*, std::function<void()>>> cases{
      {"null", [&] { wrap(nullptr, 1); }},
      {"256 bytes", [&] { wrap(buffer.get(), 65); }},
      {"const", [&] { wrap(buffer.get(), 1).assign(ones({1}, f32, device())); }},
      {"sub-buffer", [&] { wrap(part.get(), 1); }},
      {"not a buffer", [&] { wrap(image.get(), 1); }},
      {"not a 2D image", [&] { adreno::from_undocumented_image(buffer.get(), device()); }},
      {"RGBA of f16 or f32", [&] { adreno::from_undocumented_image(image.get(), device()); }},
      {"no offset",
       [&] { adreno::from_undocumented_image(image.get(), device(), {.offset = 16}); }},
      {"null", [&] { adreno::shared_buffer(nullptr, {1}, f32, device()); }},
      {"f16 or f32", [&] { adreno::shared_image(context_.get(), 1, 1, i32, device()); }},
      {"the device adreno",
       [&] { adreno::shared_buffer(context_.get(), {1}, f32, Device("cpu")); }}};
  for (const auto& [message, action] : cases)
    EXPECT_PRED_FORMAT2(IsSubstring, message, refusal_of(action));
  device().wait();
}

FRIT_TEST_ON(AdrenoOpenCl, simulator::devices_of("adreno"));
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(AdrenoOpenCl);

}  // namespace
}  // namespace frit::test
