#include "interpret/control.hpp"

#include <algorithm>
#include <cstring>

#include "interpret/reference.hpp"
#include "ir/collective.hpp"
#include "ranks/world.hpp"
#include "support/interrupt.hpp"

namespace frit::interpret {
namespace {

using Arrays = std::vector<ir::Array>;

void bind_symbols(const ir::Control& control, const ir::Exprs& sizes, ir::SymbolValues& symbols) {
  const std::vector<int64_t> values = ir::evaluate_shape(sizes, symbols);
  for (int s = 0; s < count(values); ++s) symbols[control.symbols[s]->name] = values[s];
}

ir::Array stacked(const Arrays& rows, const ir::Node& row, const ir::SymbolValues& symbols) {
  std::vector<int64_t> shape = ir::evaluate_shape(row.shape, symbols);
  shape.insert(shape.begin(), static_cast<int64_t>(rows.size()));
  ir::Array all = ir::Array::allocate(row.dtype, shape);
  for (int r = 0; all.size() > 0 && r < count(rows); ++r)
    std::memcpy(all.writable() + r * rows[r].bytes(), rows[r].data.get(), rows[r].bytes());
  return all;
}

Arrays run_loop(const ir::Control& control, Arrays values, ir::SymbolValues& symbols) {
  const ir::Graph& body = control.bodies[0];
  const int64_t trips = std::max<int64_t>(ir::evaluate_size(control.trips, symbols), 0);
  std::vector<Arrays> stacks(body.outputs.size() - control.carried);
  bind_symbols(control, control.first, symbols);
  int64_t made = 0;
  for (; made < trips && (!control.conditional || values[0].integer(0) != 0); ++made) {
    poll_interrupt();
    symbols[control.trip->name] = control.reverse ? trips - 1 - made : made;
    const Arrays outputs = evaluate_and_bind(body, values, symbols);
    std::copy_n(outputs.begin(), control.carried, values.begin());
    for (int s = 0; s < count(stacks); ++s) stacks[s].push_back(outputs[control.carried + s]);
    bind_symbols(control, control.second, symbols);
  }
  if (!control.trips_made.known()) symbols[control.trips_made->name] = made;
  values.resize(control.carried);
  for (Arrays& rows : stacks) {
    if (control.reverse) std::ranges::reverse(rows);
    values.push_back(stacked(rows, *body.outputs[values.size()], symbols));
  }
  return values;
}

Arrays run_collective(const ir::Collective& collective, const Arrays& inputs) {
  ranks::Transfer transfer{collective.kind, collective.ranks};
  const bool is_in_place = ranks::is_in_place(collective.kind);
  Arrays outputs;
  for (const ir::Array& input : inputs) {
    const int peer = collective.peers[outputs.size()];
    const ir::Shape shape = collective.result_shape(ir::to_shape(input.shape));
    const ir::Array& output = outputs.emplace_back(
        is_in_place ? ir::Array::copy_of(input.dtype, input.shape, input.data.get())
                    : ir::Array::allocate(input.dtype, ir::evaluate_shape(shape, {})));
    transfer.items.push_back({input.dtype, peer, (is_in_place ? output : input).writable(),
                              output.writable(), input.shape});
  }
  ranks::World::of(transfer).carry_out(transfer);
  return outputs;
}

}  // namespace

Arrays run_control(const ir::Node& node, Arrays inputs, ir::SymbolValues& symbols) {
  const ir::Control& control = *node.control;
  if (ir::is_collective(node)) return run_collective(ir::Collective::of(node), inputs);
  if (node.primitive == ir::Primitive::loop) return run_loop(control, std::move(inputs), symbols);
  if (node.primitive == ir::Primitive::branch) {
    const bool holds = inputs[0].integer(0) != 0;
    Arrays outputs = evaluate_and_bind(control.bodies[holds ? 0 : 1],
                                       {inputs.begin() + 1, inputs.end()}, symbols);
    bind_symbols(control, holds ? control.first : control.second, symbols);
    return outputs;
  }
  ir::require_sizes(control.test, symbols, control.subject);
  if (node.primitive == ir::Primitive::measure)
    ir::bind_measured(control.symbols[0], inputs[0].integer(0), symbols, control.subject);
  return {};
}

}  // namespace frit::interpret
