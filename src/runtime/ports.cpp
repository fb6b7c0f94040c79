#include "runtime/ports.hpp"

#include <algorithm>

#include "ops/shape.hpp"
#include "runtime/evaluate.hpp"
#include "runtime/stream.hpp"
#include "support/error.hpp"

namespace frit::runtime {
namespace {

constexpr int64_t unset_symbol = -1;

std::string type_text(DType dtype, const Shape& shape) {
  return fmt::format("{}{}", name_of(dtype), ir::to_string(ir::to_shape(shape)));
}

std::string type_text(const Port& port) {
  std::string text(port.dtype ? name_of(*port.dtype) : "of no type");
  if (!port.shape) return text;
  std::string sizes;
  for (const PortSize& dimension : *port.shape) {
    sizes += sizes.empty() ? "" : ", ";
    sizes += dimension.size >= 0      ? std::to_string(dimension.size)
             : dimension.name.empty() ? "?"
                                      : dimension.name;
  }
  return text + "[" + sizes + "]";
}

/// The tensors of a sequence may differ, whatever shape is declared for them.
bool declares_shape(const Port& port) { return port.shape && !port.sequence; }

const Handle* find_named(const NamedHandles& given, std::string_view name) {
  const auto found = std::ranges::lower_bound(given, name, {}, &NamedHandles::value_type::first);
  return found != given.end() && found->first == name ? &found->second : nullptr;
}

/// The symbols that frit makes for itself begin with '#'.
bool can_name_symbol(const std::string& name) { return !name.empty() && name[0] != '#'; }

void write_own_name(std::string& name, std::string_view port, int axis) {
  name.assign(port.starts_with('#') ? "'" : "").append(port).append(".");
  name += std::to_string(axis);
}

class Binder {
 public:
  Binder(const Stream& stream, Binding& binding, ir::SymbolValues& symbols)
      : stream_(stream), binding_(binding), symbols_(symbols) {}

  void add(const Port& port, std::string_view name, const Handle& tensor) {
    tensor->describe([&](DType dtype, const Shape& shape, const Shape& /*strides*/) {
      if (dtype != port.dtype || !fits(port, shape))
        refuse("the input '{}' must be {}, but is {}", name, type_text(port),
               type_text(dtype, shape));
      note_sizes(port, name, shape);
    });
    if (port.scalars) return read_scalars(*port.scalars, tensor);
    if (tensor->stream.get() != &stream_)
      require_on(stream_, *tensor->stream, fmt::format("the input '{}'", name), "the model");
    if (!stream_.device->is_host() && tensor->wraps() && tensor->share()->image)
      binding_.has_images = true;
    binding_.inputs.push_back(tensor);
  }

  void sign(int64_t number) {
    binding_.signature.append(reinterpret_cast<const char*>(&number), sizeof(number));
  }

 private:
  static bool fits(const Port& port, const Shape& shape) {
    return !declares_shape(port) ||
           std::ranges::equal(*port.shape, shape, [](const PortSize& declared, int64_t size) {
             return declared.size < 0 || declared.size == size;
           });
  }

  /// Sets a symbol, unless it has another value already.
  bool try_symbol(const std::string& name, int64_t size) {
    auto& [key, value] = *symbols_.try_emplace(name, unset_symbol).first;
    if (value != unset_symbol && value != size) return false;
    value = size;
    binding_.symbols.push_back(&key);
    return true;
  }

  void note_open_size(const PortSize* declared, std::string_view port, int axis, int64_t size) {
    const bool is_shared =
        declared != nullptr && can_name_symbol(declared->name) && try_symbol(declared->name, size);
    sign(is_shared ? 1 : 0);
    if (is_shared) return;
    thread_local std::string name;  // keeps its memory
    for (write_own_name(name, port, axis); !try_symbol(name, size); name += '\'') sign(0);
  }

  void note_sizes(const Port& port, std::string_view name, const Shape& shape) {
    sign(count(shape));
    for (int axis = 0; axis < count(shape); ++axis) {
      const PortSize* declared = declares_shape(port) ? &(*port.shape)[axis] : nullptr;
      const int64_t size = shape[axis];
      if (declared != nullptr && declared->size >= 0) continue;
      if (declared == nullptr || !declared->range) {
        note_open_size(declared, name, axis, size);
        continue;
      }
      const auto [low, high] = *declared->range;
      if (size < low || size > high)
        refuse("'{}' is {} in the input '{}', outside its range {}..{}", declared->name, size, name,
               low, high);
      if (!try_symbol(declared->name, size))
        refuse("'{}' is {} in the input '{}', but {} elsewhere", declared->name, size, name,
               symbols_.at(declared->name));
    }
  }

  void read_scalars(const plan::Scalars& scalars, const Handle& tensor) {
    const Share elements = operand(tensor)->share();
    device::Device& device = *tensor->stream->device;
    const bool at_hand = device.is_host() && elements->strides.empty();
    scalars.bind(at_hand ? elements->memory.get() : download(device, *elements).data.get(),
                 symbols_);
  }

  const Stream& stream_;
  Binding& binding_;
  ir::SymbolValues& symbols_;
};

[[noreturn]] void refuse_input_names(const Ports& ports, const NamedHandles& given,
                                     const Port* missing) {
  std::vector<std::string> names, accepted;
  for (const Port& port : ports) {
    if (port.state) continue;
    if (!port.has_default) names.push_back(port.name);
    if (!port.sequence) accepted.push_back(port.name);
    for (int i = 0; port.sequence && find_named(given, member_name(port.name, i)) != nullptr; ++i)
      accepted.push_back(member_name(port.name, i));
  }
  for (const auto& [name, tensor] : given) {
    if (std::ranges::count(accepted, name) == 0)
      refuse("the model has no input '{}'; its inputs are: {}", name, quoted_list(names));
  }
  FRIT_ASSERT(missing != nullptr);
  refuse("the input '{}' ({}) is missing", missing->name, type_text(*missing));
}

/// Makes the symbols of a model's inputs, each once.
class SymbolMaker {
 public:
  /// `shape` is the port's, which is empty if it declares none.
  ir::Expr symbol(const std::string& name, const std::vector<PortSize>& shape, int axis, int rank) {
    ir::Expr& made = symbols_[name];
    if (made) return made;
    if (const auto range = shape.empty() ? std::nullopt : shape[axis].range)
      return made = ir::symbol(name, range->first, range->second);
    return made = ir::open_symbol(
               name, 0, is_batch(shape, axis, rank) ? ops::typical_batch : ops::typical_length);
  }

 private:
  /// A guess, which only the speed depends on.
  static bool is_batch(const std::vector<PortSize>& shape, int axis, int rank) {
    const auto is_named_so = [](const PortSize& size) { return size.name.find("atch") == 1; };
    const auto is_open = [](const PortSize& size) { return size.size < 0; };
    if (rank < 3 && std::ranges::count_if(shape, is_open) < 2) return false;
    return std::ranges::any_of(shape, is_named_so) ? is_named_so(shape[axis]) : axis == 0;
  }

  std::map<std::string, ir::Expr> symbols_;
};

ir::Value checked_input(DType dtype, const ir::Shape& shape) {
  ops::check_shape("an input", shape);
  return ir::input(dtype, shape);
}

}  // namespace

void bind_ports(const Ports& ports, const Stream& stream, const NamedHandles& given,
                Binding& binding, ir::SymbolValues& symbols) {
  binding.inputs.clear();
  binding.counts.clear();
  binding.signature.clear();
  binding.symbols.clear();
  binding.has_images = false;
  for (auto& symbol : symbols) symbol.second = unset_symbol;
  Binder binder(stream, binding, symbols);
  int used = 0;
  const Port* missing = nullptr;
  for (const Port& port : ports) {
    const int before = count(binding.inputs);
    const auto take = [&](std::string_view name) {
      const Handle* tensor = find_named(given, name);
      if (tensor == nullptr) return false;
      binder.add(port, name, *tensor);
      ++used;
      return true;
    };
    if (port.state) {
      binding.inputs.push_back(port.state);
    } else if (port.sequence) {
      for (int i = 0; take(member_name(port.name, i));) ++i;
    } else if (!take(port.name) && !port.optional && missing == nullptr) {
      missing = &port;
    }
    const int found = count(binding.inputs) - before;
    binder.sign(binding.counts.emplace_back(found == 0 && port.optional ? -1 : found));
  }
  binder.sign(binding.has_images ? 1 : 0);
  if (used < count(given) || missing != nullptr) refuse_input_names(ports, given, missing);
}

ir::Values input_nodes(const Ports& ports, const Binding& binding) {
  ir::Values nodes;
  SymbolMaker maker;
  auto name = binding.symbols.begin();
  for (int p = 0; p < count(ports); ++p) {
    const std::vector<PortSize> declared =
        declares_shape(ports[p]) ? *ports[p].shape : std::vector<PortSize>();
    const auto node_for = [&](DType dtype, const Shape& sizes, const Shape& /*strides*/) {
      ir::Shape shape = ir::to_shape(sizes);
      for (int axis = 0; axis < count(shape); ++axis) {
        if (declared.empty() || declared[axis].size < 0)
          shape[axis] = maker.symbol(**name++, declared, axis, count(shape));
      }
      return checked_input(dtype, shape);
    };
    for (int i = 0; i < binding.counts[p]; ++i)
      nodes.push_back(binding.inputs[nodes.size()]->describe(node_for));
  }
  return nodes;
}

ir::Values declared_nodes(const Ports& ports) {
  ir::Values nodes;
  SymbolMaker maker;
  for (const Port& port : ports) {
    if (!declares_shape(port) || !port.dtype)
      refuse("a plan needs the shape of the input '{}', which the model does not give", port.name);
    ir::Shape shape;
    for (const PortSize& declared : *port.shape) {
      std::string name = declared.name;
      if (!declared.range && !can_name_symbol(name)) write_own_name(name, port.name, count(shape));
      shape.push_back(declared.size >= 0
                          ? declared.size
                          : maker.symbol(name, *port.shape, count(shape), count(*port.shape)));
    }
    nodes.push_back(checked_input(*port.dtype, shape));
  }
  return nodes;
}

void check_output(std::string_view name, const Stream& stream, const Handle& tensor,
                  const ir::Value& node, const ir::SymbolValues& symbols) {
  if (tensor->stream.get() != &stream)
    require_on(stream, *tensor->stream, fmt::format("the output '{}'", name), "the model");
  tensor->describe([&](DType dtype, const Shape& shape, const Shape& /*strides*/) {
    const auto agrees = [&](const ir::Expr& wanted, int64_t size) {
      return ir::evaluate_size(wanted, symbols) == size;
    };
    if (dtype == node->dtype && std::ranges::equal(node->shape, shape, agrees)) return;
    refuse("the output '{}' must be {}, but is {}", name,
           type_text(node->dtype, ir::evaluate_shape(node->shape, symbols)),
           type_text(dtype, shape));
  });
}

bool has_open_size(const Port& port) {
  return !declares_shape(port) || std::ranges::any_of(*port.shape, [](const PortSize& declared) {
    return declared.size < 0 && (!declared.range || declared.range->first < declared.range->second);
  });
}

std::string member_name(std::string_view sequence, int position) {
  return fmt::format("{}[{}]", sequence, position);
}

std::string quoted_list(const std::vector<std::string>& names) {
  std::string list;
  for (const std::string& name : names)
    list += fmt::format("{}'{}'", list.empty() ? "" : ", ", name);
  return list.empty() ? "none" : list;
}

}  // namespace frit::runtime
