#include "compiler/host_maps.hpp"

#include "compiler/compile.hpp"
#include "compiler/registry.hpp"
#include "interpret/machine.hpp"
#include "tests/passes/programs.hpp"

namespace frit::test {
namespace {

std::vector<std::byte> packed_by(const plan::Weights& weights, const plan::MapRunner& runner) {
  std::vector<std::byte> block(weights.bytes);
  std::vector<std::byte*> destinations;
  for (const plan::Weights::Piece& piece : weights.pieces)
    destinations.push_back(&block[piece.offset]);
  plan::pack(weights, destinations, runner);
  return block;
}

TEST(HostMaps, PackTheBitsThatTheInterpreterPacks) {
  using programs::input, programs::weights;
  const Tensor scaled =
      conv(input({1, 130, 24, 24}), weights({141, 130, 3, 3}), {.padding = {1, 1}}) *
      weights({141, 1, 1}, 2);
  const Tensor mixed = weights({397, 351}, 3) * weights({351}, 4) + weights({397, 351}, 5) / 3;
  const ir::Graph graph = programs::graph_of({scaled, matmul(input({40, 397}), mixed)});
  for (const auto& [name, precision] :
       {std::pair("portable", f32), {"sm_90", f16}, {"sm_80", bf16}}) {
    CompileRequest request{.build = false};
    request.options.precision = precision;
    const plan::Weights packing = compile(graph, target_named(name), request).packing;
    ASSERT_GT(packing.bytes, 500000) << name;
    const auto interpret = [](const auto&... arguments) { interpret::run_map(arguments...); };
    EXPECT_TRUE(packed_by(packing, host_map_runner()) == packed_by(packing, interpret)) << name;
  }
}

}  // namespace
}  // namespace frit::test
