// Makes a Model of an ONNX file or a plan.
#include <cstring>
#include <set>

#include "api/model.hpp"
#include "api/options.hpp"
#include "compiler/registry.hpp"
#include "onnx/importer.hpp"
#include "onnx/support.hpp"
#include "runtime/trace.hpp"
#include "support/error.hpp"
#include "support/file.hpp"
#include "support/memory.hpp"
#include "support/progress.hpp"

namespace frit {
namespace {

using Ranges = std::map<std::string, Range>;

void check_ranges(const onnx::Graph& graph, const Ranges& ranges) {
  constexpr int64_t largest_range = int64_t{1} << 31;
  std::set<std::string> names;
  for (const onnx::Port& port : graph.inputs) {
    if (!port.shape) continue;
    for (const onnx::Dimension& dimension : *port.shape) {
      if (dimension.size < 0 && !dimension.name.empty()) names.emplace(dimension.name);
    }
  }
  for (const auto& [name, range] : ranges) {
    if (!names.contains(name)) {
      refuse("no input has a dimension named '{}'; the names are: {}", name,
             runtime::quoted_list({names.begin(), names.end()}));
    }
    if (range.low < 0 || range.high < range.low || range.high > largest_range)
      refuse("the range {}..{} of '{}' must rise, within 0..2^31", range.low, range.high, name);
  }
}

runtime::Ports ports_of(const std::vector<onnx::Port>& declared, const Ranges& ranges) {
  runtime::Ports ports;
  for (const onnx::Port& from : declared) {
    runtime::Port& port = ports.emplace_back(runtime::Port{
        .name = std::string(from.name), .sequence = from.sequence, .optional = from.optional});
    if (from.element != 0) port.dtype = onnx::storage_type(onnx::element_numbered(from.element));
    if (!from.shape) continue;
    port.shape.emplace();
    for (const onnx::Dimension& dimension : *from.shape) {
      runtime::PortSize& size =
          port.shape->emplace_back(runtime::PortSize{dimension.size, std::string(dimension.name)});
      if (const auto range = ranges.find(size.name); size.size < 0 && range != ranges.end())
        size.range.emplace(range->second.low, range->second.high);
    }
  }
  return ports;
}

/// Those that a call must give, and then those with a default.
runtime::Ports input_ports(const onnx::Graph& graph, const Ranges& ranges) {
  runtime::Ports ports = ports_of(graph.inputs, ranges);
  for (runtime::Port& port : ports_of(graph.defaulted, ranges)) {
    port.optional = port.has_default = true;
    ports.push_back(std::move(port));
  }
  return ports;
}

void name_values(const std::string& name, const onnx::Item& item,
                 std::map<std::string, ir::Value>& named) {
  if (item.value) named[name] = item.value;
  for (int position = 0; item.parts && position < count(*item.parts); ++position)
    name_values(runtime::member_name(name, position), (*item.parts)[position], named);
}

/// A converter may leave an output declared as another float than its node gives.
onnx::Item as_declared(onnx::Item item, const onnx::Port& port) {
  if (!item.value || port.element == 0 || !is_float(item.value->dtype)) return item;
  const DType declared = onnx::storage_type(onnx::element_numbered(port.element));
  if (is_float(declared)) item.value = ir::cast(item.value, declared);
  return item;
}

/// Runs the importer for the calls that give each port as many tensors as `counts` says.
runtime::Tracer importing(const std::shared_ptr<const onnx::Model>& model,
                          const std::vector<int>& counts) {
  return [model, counts](const ir::Values& inputs) {
    onnx::Items items;
    auto next = inputs.begin();
    for (int index = 0; index < count(counts); ++index) {
      const onnx::Graph& graph = model->graph;
      const onnx::Port& port = index < count(graph.inputs)
                                   ? graph.inputs[index]
                                   : graph.defaulted[index - graph.inputs.size()];
      onnx::Items parts;
      while (count(parts) < counts[index])
        parts.emplace_back(*next++, onnx::element_numbered(port.element));
      items.push_back(counts[index] < 0 ? onnx::Item()
                      : port.sequence   ? onnx::Item::sequence(parts)
                                        : parts[0]);
    }
    items = onnx::Importer(*model, model->random ? *next : nullptr).run(std::move(items));
    std::map<std::string, ir::Value> named;
    for (int index = 0; index < count(items); ++index) {
      const onnx::Port& port = model->graph.outputs[index];
      name_values(std::string(port.name), as_declared(items[index], port), named);
    }
    return named;
  };
}

/// The options with those filled in that a plan fixes. Refuses any that contradict it.
ModelOptions options_of_plan(const plan::Contents& plan, const std::string& what,
                             ModelOptions options) {
  // A plan needs no compiler, so it may run on a GPU that is not the default for the lack of one.
  if (!api::Access::is_named(options.device)) {
    if (const std::string name = device::passed_over_for(plan.target); !name.empty())
      options.device = Device(name);
  }
  const CompileOptions& fixed = plan.options;
  if ((options.precision && options.precision != fixed.precision) ||
      (options.fast_math && !fixed.fast_math) || (options.tf32 && !fixed.tf32) || options.tune ||
      options.images || !options.weights.empty() || (!options.winograd && fixed.winograd)) {
    refuse(
        "the plan {} is already compiled: its precision and the other options of compiling cannot "
        "change",
        what);
  }
  options.precision = fixed.precision;
  options.fast_math = fixed.fast_math;
  options.tf32 = fixed.tf32;
  Ranges ranges;
  for (const ir::Expr& symbol : ir::symbols_of({plan.graph.inputs, {}}))
    ranges[symbol->name] = {symbol->low, symbol->high};
  for (const auto& [name, range] : options.dims) {
    if (!ranges.contains(name) || range.low < ranges[name].low || range.high > ranges[name].high)
      refuse("the plan {} was not compiled for '{}' in {}..{}", what, name, range.low, range.high);
  }
  std::erase_if(ranges, [](const auto& entry) { return entry.second.high == ir::wide_ceiling; });
  options.dims.merge(ranges);
  return options;
}

}  // namespace

Model api::open_onnx(std::shared_ptr<const onnx::Model> source, const ModelOptions& options) {
  runtime::Trace::forbid("load a model");
  check_ranges(source->graph, options.dims);
  const auto state = std::make_shared<ModelState>(ModelState{options, source->metadata});
  if (!options.weights.empty())
    source = with_rounded_weights(*source, options.weights, state->rounded);
  const auto tracer = [source](const std::vector<int>& counts) {
    return importing(source, counts);
  };
  state->function = std::make_unique<runtime::Model>(
      Access::stream(options.device), compile_options(options),
      input_ports(source->graph, options.dims), ports_of(source->graph.outputs, {}),
      runtime::Model::Source{tracer, source->random});
  state->onnx = std::move(source);
  return Access::wrap(state);
}

Model api::open_plan(plan::Contents contents, const std::string& what,
                     const ModelOptions& options) {
  runtime::Trace::forbid("load a model");
  const auto state = std::make_shared<ModelState>(
      ModelState{options_of_plan(contents, what, options), contents.metadata});
  state->function =
      std::make_unique<runtime::Model>(Access::stream(state->options.device), contents, what);
  state->plan = std::move(contents);
  return Access::wrap(state);
}

Model load(const std::string& path, const ModelOptions& options) {
  const Activity reading("reading");
  if (!plan::is_plan(MappedFile(path).bytes()))
    return api::open_onnx(onnx::read_model(path, options.mapped), options);
  const FileBytes file(path, options.mapped);
  const std::string what = fmt::format("'{}'", path);
  return api::open_plan(plan::decode(file.data, file.size, what), what, options);
}

Model load_from_memory(std::string_view bytes, const ModelOptions& options,
                       const DataFiles& files) {
  const Activity reading("reading");
  if (!plan::is_plan(bytes))
    return api::open_onnx(onnx::parse_model(std::string(bytes), files), options);
  const std::shared_ptr<std::byte> copy = allocate_host(static_cast<int64_t>(bytes.size()));
  std::memcpy(copy.get(), bytes.data(), bytes.size());
  return api::open_plan(plan::decode(copy, bytes.size(), "in memory"), "in memory", options);
}

std::map<int, std::string> unsupported_nodes(std::string_view bytes, const DataFiles& files) {
  runtime::Trace::forbid("examine a model");
  return onnx::unsupported_nodes(*onnx::parse_leniently(bytes, files));
}

}  // namespace frit
