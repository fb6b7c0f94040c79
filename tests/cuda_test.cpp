// The GPU skeletons: compiled wherever NVRTC is, and compared with `reference` wherever a GPU is.
#include <gtest/gtest.h>

#include <cmath>
#include <cstring>

#include "compile.hpp"
#include "cuda_cases.hpp"
#include "emit/cuda/cuda.hpp"
#include "interpret/reference.hpp"
#include "support/error.hpp"

namespace frit::test {
namespace {

using Arrays = std::vector<ir::Array>;

std::vector<int64_t> shape_of(const ir::Value& value, const ir::SymbolValues& sizes) {
  std::vector<int64_t> shape;
  for (const ir::Expr& size : value->shape) shape.push_back(ir::evaluate_size(size, sizes));
  return shape;
}

Arrays inputs_for(const ir::Graph& graph, const ir::SymbolValues& sizes) {
  Arrays inputs;
  for (const ir::Value& input : graph.inputs) {
    inputs.push_back(random_array(input->dtype, shape_of(input, sizes), count(inputs)));
  }
  return inputs;
}

/// Runs into memory that starts as NaN and is followed by bytes that must not change.
ir::Array execute(plan::Executable& executable, device::Device& gpu, const Arrays& inputs,
                  const ir::Array& like, const ir::SymbolValues& sizes) {
  constexpr int64_t guard_bytes = 4096;
  std::vector<device::Memory> memories;
  std::vector<std::byte*> addresses;
  const auto place = [&](const void* bytes, int64_t size) {
    addresses.push_back(memories.emplace_back(gpu.allocate(size)).get());
    gpu.upload(addresses.back(), bytes, size);
  };
  for (const ir::Array& input : inputs) place(input.data.get(), input.bytes());
  std::string output(like.bytes() + guard_bytes, '\xff');
  place(output.data(), count(output));
  executable.run(addresses, sizes);
  gpu.download(output.data(), addresses.back(), count(output));
  EXPECT_EQ(output.find_first_not_of('\xff', like.bytes()), std::string::npos);
  return ir::Array::copy_of(like.dtype, like.shape, output.data());
}

void expect_close(const ir::Array& actual, const ir::Array& expected) {
  // A few units in the last place, of the element or of a typical one.
  const double tolerance = expected.dtype == f16 ? 8e-3 : expected.dtype == bf16 ? 6e-2 : 2e-5;
  double squares = 0;
  for (int64_t i = 0; i < expected.size(); ++i) squares += std::pow(expected.real(i), 2);
  const double typical = std::sqrt(squares / static_cast<double>(expected.size()));
  for (int64_t i = 0; i < expected.size(); ++i) {
    ASSERT_NEAR(actual.real(i), expected.real(i),
                tolerance * (std::abs(expected.real(i)) + typical))
        << "element " << i;
  }
}

std::string missing_compiler() {
  try {
    emit::cuda::compiler_identity(target_named("sm_90"));
    return "";
  } catch (const InputError& error) {
    return error.what();
  }
}

std::string source_of(const plan::Plan& plan) {
  std::string source;
  for (const std::string& unit : plan.sources) source += unit;
  return source;
}

std::vector<std::string> case_names() {
  std::vector<std::string> names;
  for (const GpuCase& entry : gpu_cases()) names.push_back(entry.name);
  return names;
}

std::string name_of_test(const testing::TestParamInfo<std::string>& info) { return info.param; }

class CudaSource : public testing::TestWithParam<std::string> {};

TEST_P(CudaSource, TakesTheIntendedPath) {
  const GpuCase& entry = gpu_case(GetParam());
  const plan::Plan hopper = compile(entry.build(f16, f16), target_named("sm_90"), {.build = false});
  EXPECT_NE(source_of(hopper).find(entry.marker), std::string::npos);
  if (entry.launches > 0) {
    EXPECT_EQ(count(hopper.launches), entry.launches);
  }
  const plan::Plan ampere = compile(entry.build(f16, f16), target_named("sm_80"), {.build = false});
  EXPECT_EQ(source_of(ampere).find("mma.sync") != std::string::npos, !entry.marker.empty());
  const plan::Plan single = compile(entry.build(f32, f32), target_named("sm_90"), {.build = false});
  EXPECT_EQ(source_of(single).find("mma"), std::string::npos) << "f32 must not use tensor cores";
}

TEST_P(CudaSource, Compiles) {
  if (const std::string reason = missing_compiler(); !reason.empty()) GTEST_SKIP() << reason;
  for (const auto& [target, dtype] : {std::pair("sm_90", f16), {"sm_80", bf16}, {"sm_75", f32}}) {
    const plan::Plan plan =
        compile(gpu_case(GetParam()).build(dtype, dtype), target_named(target), {});
    ASSERT_FALSE(plan.binaries.empty());
    for (const std::string& binary : plan.binaries) EXPECT_EQ(binary.substr(1, 3), "ELF");
  }
}

INSTANTIATE_TEST_SUITE_P(Cases, CudaSource, testing::ValuesIn(case_names()), name_of_test);

class CudaKernels : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    try {
      gpu_ = device::open("cuda");
    } catch (const InputError& error) {
      GTEST_SKIP() << error.what();
    }
  }

  /// The GPU as if it had few multiprocessors, so that small programs get the shapes of large ones.
  [[nodiscard]] Target crowded() const {
    Target target = gpu_->target();
    target.cores = 2;
    return target;
  }

  /// Checks the plan for each of the `variants`, at each of the case's sizes.
  void check(DType dtype, const Target& target, const std::vector<int>& variants = {0}) {
    const GpuCase& entry = gpu_case(GetParam());
    const ir::Graph graph = entry.build(dtype, dtype);
    Arrays expected;
    for (const ir::SymbolValues& sizes : entry.sizes) {
      // In f64, since in 16 bits the reference's own rounding of attention scores is the larger
      // error.
      Arrays inputs = inputs_for(graph, sizes);
      for (ir::Array& input : inputs) input = converted(input, f64);
      const Arrays outputs = interpret::evaluate(entry.build(f64, dtype), inputs, sizes);
      expected.push_back(converted(outputs.at(0), dtype));
    }
    for (const int variant : variants) {
      const plan::Plan plan = compile(graph, target, {.variant = variant});
      const auto executable = plan::instantiate(plan, gpu_);
      for (int i = 0; i < count(expected); ++i) {
        SCOPED_TRACE(fmt::format("{} for {} cores of {}, variant {}, sizes {}", name_of(dtype),
                                 target.cores, target.capability, variant, i));
        const Arrays inputs = inputs_for(graph, entry.sizes[i]);
        const ir::Array first = execute(*executable, *gpu_, inputs, expected[i], entry.sizes[i]);
        const ir::Array again = execute(*executable, *gpu_, inputs, expected[i], entry.sizes[i]);
        expect_close(first, expected[i]);
        EXPECT_EQ(std::memcmp(first.data.get(), again.data.get(), first.bytes()), 0);
      }
    }
  }

  std::shared_ptr<device::Device> gpu_;
};

TEST_P(CudaKernels, MatchReferenceInHalfPrecision) {
  check(f16, gpu_->target());
  check(f16, crowded());
  check(bf16, gpu_->target());
}

TEST_P(CudaKernels, MatchReferenceInFullPrecision) {
  check(f32, gpu_->target());
  check(f32, crowded());
  check(f64, gpu_->target());
}

TEST_P(CudaKernels, MatchReferenceWithTheInstructionsOfSm80) {
  for (Target target : {gpu_->target(), crowded()}) {
    target.capability = std::min(target.capability, 80);  // the name still picks the machine code
    check(f16, target);
  }
}

INSTANTIATE_TEST_SUITE_P(Cases, CudaKernels, testing::ValuesIn(case_names()), name_of_test);

class CudaTilings : public CudaKernels {};

TEST_P(CudaTilings, MatchReference) {
  std::vector<int> variants;
  for (int variant = 1; variant < 48; variant += 1 + variant / 6) variants.push_back(variant);
  check(f16, gpu_->target(), variants);
  check(f16, crowded(), variants);
}

INSTANTIATE_TEST_SUITE_P(Cases, CudaTilings,
                         testing::Values("product", "linear_with_residual", "deep_product",
                                         "conv_single_image", "symbolic_rows"),
                         name_of_test);

}  // namespace
}  // namespace frit::test
