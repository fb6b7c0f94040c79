#include "compiler/trial.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "interpret/strided.hpp"

namespace frit::trial {

Trial::Trial(const ir::Graph& graph, ir::Layouts layouts, std::shared_ptr<device::Device> device,
             ir::SymbolValues symbols, const std::vector<ir::Array>& inputs)
    : device_(std::move(device)),
      layouts_(std::move(layouts)),
      symbols_(std::move(symbols)),
      inputs_(inputs.size()) {
  layouts_.resize(graph.inputs.size() + graph.outputs.size());
  const std::vector<bool> late = ir::late_outputs(graph);
  for (std::size_t i = 0; i < layouts_.size(); ++i) {
    const ir::Value& node = i < inputs_ ? graph.inputs.at(i) : graph.outputs.at(i - inputs_);
    const ir::Layout& layout = layouts_[i];
    if (i >= inputs_ && late[i - inputs_]) {
      late_.emplace_back(i, node->shape);
      arguments_.push_back({node->dtype});
      addresses_.emplace_back();
      continue;
    }
    const ir::Array& argument =
        arguments_.emplace_back(ir::Array{node->dtype, ir::evaluate_shape(node->shape, symbols_)});
    if (layout.replaces >= 0) {
      addresses_.push_back(addresses_.at(layout.replaces));
      continue;
    }
    ir::Extent extent = ir::extent_of(argument.dtype, argument.shape, layout.strides);
    // An output that replaces this input may be longer.
    for (std::size_t o = 0; o < late.size(); ++o) {
      const ir::Layout& other = layouts_[inputs_ + o];
      if (late[o] || std::cmp_not_equal(other.replaces, i)) continue;
      const ir::Extent grown = ir::extent_of(
          argument.dtype, ir::evaluate_shape(graph.outputs[o]->shape, symbols_), other.strides);
      extent = {std::min(extent.begin, grown.begin), std::max(extent.end, grown.end)};
    }
    const int64_t lead = round_up(-extent.begin, ir::full_alignment);
    addresses_.push_back(memory_.emplace_back(device_->allocate(lead + extent.end)).get() + lead);
    if (i >= inputs_) continue;
    const ir::Array staged = ir::Array::allocate(u8, {lead + extent.end});
    interpret::write_strided(staged.writable() + lead, layout.strides, inputs[i]);
    device_->upload(memory_.back().get(), staged.data.get(), staged.bytes());
  }
}

void Trial::run(plan::Executable& executable) {
  executable.run_and_bind(addresses_, symbols_, [&] {
    for (const auto& [i, shape] : late_) {
      arguments_[i].shape = ir::evaluate_shape(shape, symbols_);
      addresses_[i] = memory_.emplace_back(device_->allocate(arguments_[i].bytes())).get();
    }
  });
}

std::vector<ir::Array> Trial::outputs() const {
  std::vector<ir::Array> arrays;
  for (std::size_t i = inputs_; i < arguments_.size(); ++i) {
    arrays.push_back(download_strided(*device_, addresses_[i], arguments_[i].dtype,
                                      arguments_[i].shape, layouts_[i].strides));
  }
  return arrays;
}

ir::Array download_strided(device::Device& device, const std::byte* first, DType dtype,
                           const std::vector<int64_t>& shape, const std::vector<int64_t>& strides) {
  const ir::Extent extent = ir::extent_of(dtype, shape, strides);
  const ir::Array bytes = ir::Array::allocate(u8, {extent.end - extent.begin});
  device.download(bytes.writable(), first + extent.begin, bytes.bytes());
  if (strides.empty()) return {dtype, shape, bytes.data};
  return interpret::read_strided(bytes.data.get() - extent.begin, dtype, shape, strides);
}

ir::SymbolValues typical_symbols(const ir::Graph& graph, bool largest) {
  ir::SymbolValues values;
  for (const ir::Expr& symbol : ir::symbols_of(graph)) {
    values[symbol->name] = symbol->low < 0 || symbol->name.starts_with("#trip") ? 0
                           : largest                                            ? symbol->typical
                                     : std::max(symbol->low, symbol->divisor);
  }
  return values;
}

bool serves_typical_sizes(const ir::Graph& part, const ir::Graph& whole, ir::Exprs assumptions) {
  ir::visit_nodes(whole, [&](const ir::Node& node) {
    if (node.primitive == ir::Primitive::require) assumptions.push_back(node.control->test);
    if (node.primitive == ir::Primitive::measure &&
        node.inputs[0]->primitive == ir::Primitive::formula)
      assumptions.push_back(ir::equal(node.control->symbols.at(0), node.inputs[0]->formula));
  });
  const ir::SymbolValues own = typical_symbols(part, true);
  return std::ranges::all_of(assumptions, [&](const ir::Expr& test) {
    ir::SymbolValues values = own;
    bool matters = false;
    for (const ir::Expr& symbol : ir::collect({test}, ir::Op::symbol))
      matters = !values.try_emplace(symbol->name, symbol->typical).second || matters;
    return !matters || ir::evaluate_size(test, values) != 0;
  });
}

std::vector<ir::Array> typical_inputs(const ir::Graph& graph, const ir::SymbolValues& symbols) {
  std::vector<ir::Array> arrays;
  for (const ir::Value& input : graph.inputs) {
    arrays.push_back(ir::random_array(input->dtype, ir::evaluate_shape(input->shape, symbols), 1,
                                      arrays.size()));
  }
  return arrays;
}

double relative_error(const ir::Array& actual, const ir::Array& expected) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  if (actual.shape != expected.shape) return infinity;
  long double error = 0;  // wide enough for the squares of f64 values
  long double norm = 0;
  for (int64_t position = 0, size = actual.size(); position < size; ++position) {
    const long double got = actual.real(position);
    const long double wanted = expected.real(position);
    if (std::isfinite(wanted)) norm += wanted * wanted;
    if (got == wanted || (std::isnan(got) && std::isnan(wanted))) continue;
    if (!std::isfinite(got) || !std::isfinite(wanted)) return infinity;
    error += (got - wanted) * (got - wanted);
  }
  return error == 0 ? 0 : static_cast<double>(std::sqrt(error / norm));
}

double tolerance_for(const ir::Graph& graph, const CompileOptions& options) {
  std::vector<DType> types{options.precision.value_or(f32), options.tf32 ? f16 : f32};
  ir::visit_nodes(graph, [&](const ir::Node& node) { types.push_back(node.dtype); });
  if (std::count(types.begin(), types.end(), bf16) > 0) return 1e-1;
  return std::count(types.begin(), types.end(), f16) > 0 ? 2e-2 : 5e-4;
}

}  // namespace frit::trial
