#pragma once

#include <gtest/gtest.h>

#include <frit/frit.hpp>

#include "api/access.hpp"
#include "passes/passes.hpp"

/// Small graphs and programs to give to one pass, and ways to look at what it returns.
namespace frit::test::programs {

inline Tensor input(const Shape& shape, DType dtype = f32) {
  return api::Access::wrap(ir::input(dtype, ir::to_shape(shape)), Device("reference"));
}

/// A constant that no pass can take for a literal.
inline Tensor weights(const Shape& shape, unsigned seed = 1) {
  return api::Access::wrap(ir::constant(ir::random_array(f32, shape, 1, seed)),
                           Device("reference"));
}

inline ir::Graph graph_of(const std::vector<Tensor>& outputs) {
  ir::Graph graph;
  for (const Tensor& output : outputs) graph.outputs.push_back(api::value_of(output));
  for (const ir::Value& node : ir::topological_order(graph.outputs)) {
    if (node->primitive == ir::Primitive::input) graph.inputs.push_back(node);
  }
  return graph;
}

inline ir::Program fused(const std::vector<Tensor>& outputs, std::optional<DType> precision = {},
                         const ir::Layouts& layouts = {}) {
  ir::Program program = passes::fuse(passes::simplify(graph_of(outputs)), precision, layouts);
  ir::verify(program);
  return program;
}

/// The verified result of `pass(program, arguments...)`.
template <class Pass, class... Arguments>
ir::Program after(ir::Program program, const Pass& pass, const Arguments&... arguments) {
  pass(program, arguments...);
  ir::verify(program);
  return program;
}

/// The kernels that are launched, without those that compute constants at compile time.
inline std::vector<ir::Kernel> launched(const ir::Program& program) {
  std::vector<ir::Kernel> kernels = program.kernels;
  std::erase_if(kernels, [&](const ir::Kernel& kernel) {
    return program.buffers[kernel.stores.at(0).buffer].constant;
  });
  return kernels;
}

/// The patterns of the launched kernels, as in "map reduce".
inline std::string patterns(const ir::Program& program) {
  std::string text;
  for (const ir::Kernel& kernel : launched(program))
    text += (text.empty() ? "" : " ") + std::string(ir::name_of(kernel.pattern));
  return text;
}

/// The number of points of some axes.
inline int64_t points(const ir::Exprs& axes) { return ir::product(ir::extents_of(axes))->high; }

inline int occurrences(const ir::Exprs& exprs, ir::Op op) { return count(ir::collect(exprs, op)); }

}  // namespace frit::test::programs
