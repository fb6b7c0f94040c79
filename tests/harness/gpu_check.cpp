#include "tests/harness/gpu_check.hpp"
#include "runtime/executor.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <cstring>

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

void expect_close(const ir::Array& actual, const ir::Array& expected, DType precision) {
  // A few units in the last place, of the element or of a typical one.
  const double tolerance = precision == f16    ? 8e-3
                           : precision == bf16 ? 6e-2
                           : precision == f32  ? 2e-5
                                               : 1e-12;
  double squares = 0;
  for (int64_t i = 0; i < expected.size(); ++i) squares += std::pow(expected.real(i), 2);
  const double typical = std::sqrt(squares / static_cast<double>(expected.size()));
  for (int64_t i = 0; i < expected.size(); ++i) {
    ASSERT_NEAR(actual.real(i), expected.real(i),
                tolerance * (std::abs(expected.real(i)) + typical))
        << "element " << i;
  }
}

}  // namespace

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

void check_case(const GpuCase& entry, DType dtype, const std::shared_ptr<device::Device>& gpu,
                const Target& target, const std::vector<CompileRequest>& options) {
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
  for (const CompileRequest& chosen : options) {
    const plan::Plan plan = compile(graph, target, chosen);
    const auto executable = runtime::instantiate(plan, gpu);
    for (int i = 0; i < count(expected); ++i) {
      SCOPED_TRACE(fmt::format("{} for {} cores of {}, tiling {}, sizes {}", name_of(dtype),
                               target.cores, target.name, chosen.choice.tiling, i));
      const Arrays inputs = inputs_for(graph, entry.sizes[i]);
      const ir::Array first = execute(*executable, *gpu, inputs, expected[i], entry.sizes[i]);
      const ir::Array again = execute(*executable, *gpu, inputs, expected[i], entry.sizes[i]);
      // TF32 has the digits of f16.
      expect_close(first, expected[i], chosen.options.tf32 ? f16 : dtype);
      EXPECT_EQ(std::memcmp(first.data.get(), again.data.get(), first.bytes()), 0);
    }
  }
}

}  // namespace frit::test
