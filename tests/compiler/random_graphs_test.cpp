#include <cmath>

#include "api/access.hpp"
#include "interpret/reference.hpp"
#include "runtime/executor.hpp"
#include "tests/harness/harness.hpp"
#include "tests/harness/random_graph.hpp"

namespace frit::test {
namespace {

/// The largest difference, relative to the larger of 1 and the largest expected element.
double error_of(const ir::Array& actual, const ir::Array& expected) {
  double error = 0, largest = 1;
  for (int64_t position = 0; position < expected.size(); ++position) {
    const double difference = std::abs(actual.real(position) - expected.real(position));
    error = std::isnan(difference) ? INFINITY : std::max(error, difference);
    largest = std::max(largest, std::abs(expected.real(position)));
  }
  return error / largest;
}

class RandomGraphs : public OnDevice {
 protected:
  void check(unsigned usual, bool symbolic, const CompileRequest& options, double tolerance,
             ir::Graph (*generate)(unsigned, bool) = random_graph) {
    const auto backend = api::Access::backend(device());
    const auto [first, last] =
        seeds(is_brief() || (is_simulated() && !has_simulator()) ? 1 + usual / 30 : usual);
    for (unsigned seed = first; seed <= last; ++seed) {
      SCOPED_TRACE("seed " + std::to_string(seed));
      const ir::Graph graph = generate(seed, symbolic);
      std::shared_ptr<plan::Executable> executable;
      EXPECT_NO_THROW(executable = runtime::build_executable(
                          graph, std::make_shared<runtime::PlanMemory>(backend), options));
      for (const int64_t size : {largest_graph_symbol, int64_t{1}, int64_t{2 + seed % 18}}) {
        if (executable) compare(graph, *executable, *backend, {{graph_symbol, size}}, tolerance);
        if (!symbolic) break;
      }
    }
  }

 private:
  static void compare(const ir::Graph& graph, plan::Executable& executable, device::Device& backend,
                      const ir::SymbolValues& symbols, double tolerance) {
    std::vector<ir::Array> inputs;
    std::vector<runtime::Storage> arguments;
    for (const ir::Value& input : graph.inputs) {
      inputs.push_back(
          ir::random_array(f32, ir::evaluate_shape(input->shape, symbols), 1, count(inputs)));
      arguments.push_back(runtime::upload(backend, inputs.back()));
    }
    const std::vector<ir::Array> expected = interpret::evaluate(graph, inputs, symbols);
    // An element that is never written stays far from its right value.
    for (const ir::Array& output : expected) {
      arguments.push_back(runtime::upload(backend, ir::random_array(f32, output.shape, 1e9, 0)));
    }
    std::vector<std::byte*> addresses;
    for (const runtime::Storage& argument : arguments) addresses.push_back(argument.memory.get());
    executable.run(addresses, symbols);
    for (int output = 0; output < count(expected); ++output) {
      EXPECT_LE(error_of(download(backend, arguments[inputs.size() + output]), expected[output]),
                tolerance)
          << "output " << output << ", with n = " << symbols.at(graph_symbol);
    }
  }
};

TEST_P(RandomGraphs, MatchTheReference) { check(60, false, {}, 5e-5); }
TEST_P(RandomGraphs, MatchTheReferenceAtEverySize) { check(30, true, {}, 5e-5); }
TEST_P(RandomGraphs, MatchTheReferenceInHalfPrecision) {
  check(20, false, {{.precision = f16}}, 2e-2);
}
TEST_P(RandomGraphs, StencilsMatchTheReference) { check(24, false, {}, 5e-5, random_stencil); }
TEST_P(RandomGraphs, StencilsMatchTheReferenceAtEverySize) {
  check(8, true, {}, 5e-5, random_stencil);
}

FRIT_TEST_ON(RandomGraphs, with_cpu_variants(compiled_device_names()));

}  // namespace
}  // namespace frit::test
