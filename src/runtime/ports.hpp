#pragma once

#include "plan/scalars.hpp"
#include "runtime/routine.hpp"

namespace frit::runtime {

/// One size of a port. Unless it is fixed it is a symbol, which a range may narrow. Sizes of one
/// name share their symbol. They must be equal if they have a range; others get a symbol of their
/// own in the calls where they differ.
struct PortSize {
  int64_t size = -1;  ///< if it is fixed
  std::string name;
  std::optional<std::pair<int64_t, int64_t>> range;
};

/// A named input or output, as a model or a plan declares it.
struct Port {
  std::string name;
  std::optional<DType> dtype;
  std::optional<std::vector<PortSize>> shape;
  bool sequence = false;
  bool optional = false;
  bool has_default = false;  ///< optional, since the model has a value for it
  /// Set for numbers that reach the kernels as arguments, and so are no input of the graph.
  std::optional<plan::Scalars> scalars;
  /// Set for an input that the function supplies by itself. It has no name.
  Handle state;
  int updated_by = -1;  ///< the output that is assigned to it
};
using Ports = std::vector<Port>;

/// Tensors by name, in the order of their names.
using NamedHandles = std::vector<std::pair<std::string_view, Handle>>;

/// A call's inputs, matched to ports. Using one again allocates nothing.
struct Binding {
  std::vector<Handle> inputs;  ///< of the graph, in order
  std::vector<int> counts;     ///< by port: its inputs, or -1 for an optional one that is absent
  std::string signature;       ///< equal for the calls that have the same input nodes
  /// The symbol of each size that is not fixed, in order. They point into the call's symbols.
  std::vector<const std::string*> symbols;
  bool has_images = false;
};

/// Checks a call's inputs against the ports, and sets the symbols that they determine.
void bind_ports(const Ports& ports, const Stream& stream, const NamedHandles& given,
                Binding& binding, ir::SymbolValues& symbols);
/// An input node for each input of a binding, with a symbol for each size that is not fixed.
ir::Values input_nodes(const Ports& ports, const Binding& binding);
/// An input node for each port. Refuses a port that has no rank.
ir::Values declared_nodes(const Ports& ports);

/// Refuses a tensor for the output `name` that is not like `node`.
void check_output(std::string_view name, const Stream& stream, const Handle& tensor,
                  const ir::Value& node, const ir::SymbolValues& symbols);

bool has_open_size(const Port& port);
/// The name of one tensor of a sequence.
std::string member_name(std::string_view sequence, int position);
/// Such as 'a', 'b', for a message.
std::string quoted_list(const std::vector<std::string>& names);

}  // namespace frit::runtime
