#include "runtime/runner.hpp"

#include <algorithm>
#include <set>

#include "onnx/importer.hpp"
#include "ops/shape.hpp"
#include "support/error.hpp"

namespace frit::model {
namespace {

/// Each program has its own packed copy of the weights.
constexpr std::size_t most_programs = 8;
constexpr int64_t largest_range = int64_t{1} << 31;

std::string describe(const onnx::Port& port) {
  std::string text(name_of(onnx::storage_type(onnx::element_numbered(port.element))));
  if (!port.shape) return text;
  std::string sizes;
  for (const onnx::Dimension& dimension : *port.shape) {
    sizes += sizes.empty() ? "" : ", ";
    sizes += dimension.size >= 0      ? std::to_string(dimension.size)
             : dimension.name.empty() ? "?"
                                      : std::string(dimension.name);
  }
  return text + "[" + sizes + "]";
}

template <class Names>
std::string listed(const Names& names) {
  std::string list;
  for (const auto& name : names) list += fmt::format("{}'{}'", list.empty() ? "" : ", ", name);
  return list.empty() ? "none" : list;
}

void check_dims(const onnx::Graph& graph, const std::map<std::string, Range>& dims) {
  std::set<std::string_view> names;
  for (const onnx::Port& port : graph.inputs) {
    if (!port.shape) continue;
    for (const onnx::Dimension& dimension : *port.shape) {
      if (dimension.size < 0 && !dimension.name.empty()) names.insert(dimension.name);
    }
  }
  for (const auto& [name, range] : dims) {
    if (!names.contains(name)) {
      refuse("no input has a dimension named '{}'; the names are: {}", name, listed(names));
    }
    if (range.low < 0 || range.high < range.low || range.high > largest_range) {
      refuse("the range {}..{} of '{}' must rise, within 0..2^31", range.low, range.high, name);
    }
  }
}

void flatten(const std::string& name, const onnx::Item& item,
             std::map<std::string, ir::Value>& named) {
  if (item.value) named[name] = item.value;
  for (int position = 0; item.parts && position < count(*item.parts); ++position) {
    flatten(member_name(name, position), (*item.parts)[position], named);
  }
}

Tracer tracer_for(const onnx::Model& model, const std::vector<int>& counts) {
  return [&model, counts](const ir::Values& inputs, const ops::Oracle& oracle) {
    onnx::Items items;
    auto next = inputs.begin();
    for (int index = 0; index < count(counts); ++index) {
      const onnx::Port& port = model.graph.inputs[index];
      onnx::Items parts;
      while (count(parts) < counts[index]) {
        parts.emplace_back(*next++, onnx::element_numbered(port.element));
      }
      items.push_back(counts[index] < 0 ? onnx::Item()
                      : port.sequence   ? onnx::Item::sequence(parts)
                                        : parts[0]);
    }
    items = onnx::Importer(model, oracle, model.random ? *next : nullptr).run(std::move(items));
    std::map<std::string, ir::Value> named;
    for (int index = 0; index < count(items); ++index) {
      flatten(std::string(model.graph.outputs[index].name), items[index], named);
    }
    return named;
  };
}

}  // namespace

std::string member_name(std::string_view sequence, int position) {
  return fmt::format("{}[{}]", sequence, position);
}

Runner::Runner(std::shared_ptr<const onnx::Model> model, std::shared_ptr<device::Device> device,
               CompileOptions options, std::map<std::string, Range> dims)
    : model_(std::move(model)),
      device_(std::move(device)),
      options_(std::move(options)),
      dims_(std::move(dims)) {
  check_dims(model_->graph, dims_);
  if (options_.precision && !is_float(*options_.precision)) {
    refuse("the precision must be a float type, not {}", name_of(*options_.precision));
  }
}

std::vector<std::string> Runner::arrange(const NamedResidents& inputs, Signature& signature,
                                         ir::SymbolValues& symbols) const {
  std::vector<std::string> ordered;
  std::set<std::string> used;
  const onnx::Port* missing = nullptr;
  for (const onnx::Port& port : model_->graph.inputs) {
    int found = 0;
    for (; port.sequence || found == 0; ++found) {
      const auto given =
          inputs.find(port.sequence ? member_name(port.name, found) : std::string(port.name));
      if (given == inputs.end()) break;
      signature.shapes.push_back(match(port, given->first, given->second, symbols));
      ordered.push_back(given->first);
      used.insert(given->first);
    }
    if (found == 0 && !port.optional && !port.sequence && missing == nullptr) missing = &port;
    signature.counts.push_back(found == 0 && port.optional ? -1 : found);
  }
  for (const auto& [name, given] : inputs) {
    if (used.contains(name)) continue;
    onnx::Names names;
    for (const onnx::Port& port : model_->graph.inputs) names.push_back(port.name);
    refuse("the model has no input '{}'; its inputs are: {}", name, listed(names));
  }
  if (missing != nullptr)
    refuse("the input '{}' ({}) is missing", missing->name, describe(*missing));
  return ordered;
}

std::map<std::string, ir::Value> Runner::import(const std::map<std::string, ir::Value>& inputs,
                                                const ir::Value& serial) const {
  NamedResidents outlines;
  for (const auto& [name, value] : inputs) {
    Resident& outline = outlines[name] = {value->dtype};
    for (const ir::Expr& size : value->shape) outline.shape.push_back(size->high);
  }
  Signature signature;
  ir::SymbolValues symbols;
  ir::Values ordered;
  for (const std::string& name : arrange(outlines, signature, symbols))
    ordered.push_back(inputs.at(name));
  if (model_->random) ordered.push_back(serial);
  return tracer_for(*model_, signature.counts)(
      ordered,
      ops::Oracle::refusing(
          "a shape, branch or loop of the model depends on the values of its inputs or on a size "
          "that has a range, so it cannot be one plan or a part of a jit function"));
}

std::map<std::string, ir::Value> Runner::declared_inputs() const {
  std::map<std::string, ir::Value> inputs;
  for (const onnx::Port& port : model_->graph.inputs) {
    if (!port.shape || port.sequence)
      refuse("a plan needs the shape of the input '{}', which the model does not give", port.name);
    ir::Shape shape;
    for (const onnx::Dimension& dimension : *port.shape) {
      const auto range = dims_.find(std::string(dimension.name));
      if (dimension.size < 0 && range == dims_.end()) {
        refuse("a plan needs every size of the input '{}' ({}); give --dim NAME=N or NAME=LO..HI",
               port.name, describe(port));
      }
      shape.push_back(dimension.size >= 0
                          ? dimension.size
                          : ir::symbol(range->first, range->second.low, range->second.high));
    }
    ops::check_shape("an input", shape);
    inputs[std::string(port.name)] =
        ir::input(onnx::storage_type(onnx::element_numbered(port.element)), shape);
  }
  return inputs;
}

NamedResidents Runner::run(const NamedResidents& inputs, Log* log) {
  Signature signature;
  ir::SymbolValues symbols;
  Residents ordered;
  for (const std::string& name : arrange(inputs, signature, symbols))
    ordered.push_back(inputs.at(name));
  const std::scoped_lock lock(mutex_);
  if (model_->random) {
    signature.shapes.emplace_back();
    ordered.push_back(upload(*device_, ir::Array::copy_of(u64, {}, &calls_)));
    ++calls_;
  }
  return program_for(signature, ordered).run(ordered, symbols, log);
}

ir::Shape Runner::match(const onnx::Port& port, const std::string& name, const Resident& given,
                        ir::SymbolValues& symbols) const {
  ir::Shape shape = ir::to_shape(given.shape);
  const auto check = [&](bool fits) {
    if (fits) return;
    refuse("the input '{}' must be {}, but is {}{}", name, describe(port), name_of(given.dtype),
           ir::to_string(ir::to_shape(given.shape)));
  };
  check(given.dtype == onnx::storage_type(onnx::element_numbered(port.element)));
  // The tensors of a sequence may differ, whatever shape is declared for them.
  if (!port.shape || port.sequence) return shape;
  check(port.shape->size() == shape.size());
  for (int axis = 0; axis < count(shape); ++axis) {
    const onnx::Dimension& dimension = (*port.shape)[axis];
    const int64_t size = given.shape[axis];
    check(dimension.size < 0 || dimension.size == size);
    const auto ranged = dims_.find(std::string(dimension.name));
    if (dimension.size >= 0 || ranged == dims_.end()) continue;
    const auto [low, high] = ranged->second;
    if (size < low || size > high) {
      refuse("'{}' is {} in the input '{}', outside its range {}..{}", ranged->first, size, name,
             low, high);
    }
    if (low == high) continue;
    const int64_t earlier = symbols.emplace(ranged->first, size).first->second;
    if (earlier != size) {
      refuse("'{}' is {} in the input '{}', but {} elsewhere", ranged->first, size, name, earlier);
    }
    shape[axis] = ir::symbol(ranged->first, low, high);
  }
  return shape;
}

StagedProgram& Runner::program_for(const Signature& signature, const Residents& inputs) {
  const auto found =
      std::ranges::find(programs_, signature, &decltype(programs_)::value_type::first);
  if (found != programs_.end()) {
    programs_.splice(programs_.begin(), programs_, found);
    return found->second;
  }
  ir::Values values;
  for (int index = 0; index < count(inputs); ++index) {
    ops::check_shape("an input", signature.shapes[index]);
    values.push_back(ir::input(inputs[index].dtype, signature.shapes[index]));
  }
  if (programs_.size() == most_programs) programs_.pop_back();
  programs_.emplace_front(
      signature, StagedProgram(values, tracer_for(*model_, signature.counts), device_, options_));
  return programs_.front().second;
}

}  // namespace frit::model
