// Models and users' kernels.
#include <unistd.h>

#include <cstdio>
#include <frit/kernel.hpp>
#include <frit/model.hpp>
#include <frit/progress.hpp>

#include "bindings.hpp"

namespace frit::python {
namespace {

using Ranges = std::map<std::string, std::pair<std::int64_t, std::int64_t>>;

/// For a call that may load or compile a model. That of the main thread shows on a terminal.
class Watched {
  static void show(const std::string& line) {
    if (gettid() != getpid() || isatty(STDERR_FILENO) == 0) return;
    std::fprintf(stderr, "\r\x1b[K%s%s", line.empty() ? "" : "frit: ", line.c_str());
  }

  WithoutGil unlocked_;
  ProgressWatcher watcher_{show};
};

Model open_model(nb::handle source, const Device& device, std::optional<DType> precision, bool tf32,
                 const Ranges& dims, bool fast_math, bool tune, bool winograd, bool images,
                 bool mapped, const std::string& weights) {
  ModelOptions options{.device = device,
                       .precision = precision,
                       .fast_math = fast_math,
                       .tune = tune,
                       .winograd = winograd,
                       .images = images,
                       .mapped = mapped,
                       .weights = weights,
                       .tf32 = tf32};
  for (const auto& [name, range] : dims) options.dims[name] = {range.first, range.second};
  if (nb::bytes bytes; nb::try_cast(source, bytes)) {
    const std::string_view contents(bytes.c_str(), bytes.size());
    return Watched(), load_from_memory(contents, options);
  }
  const auto path = nb::cast<std::string>(source);
  return Watched(), load(path, options);
}

nb::list describe(const std::vector<Port>& ports) {
  nb::list rows;
  for (const Port& port : ports) {
    nb::list shape;
    for (const Dimension& dimension : port.shape.value_or(std::vector<Dimension>()))
      shape.append(nb::make_tuple(dimension.size, dimension.name));
    rows.append(nb::make_tuple(port.name, port.dtype, port.shape ? nb::object(shape) : nb::none(),
                               port.sequence, port.optional, port.on_host));
  }
  return rows;
}

template <class... Numbers>
KernelArgument number_as(DType dtype, nb::handle number) {
  std::optional<KernelArgument> argument;
  ((dtype == dtype_of<Numbers>() ? void(argument.emplace(nb::cast<Numbers>(number))) : void()),
   ...);
  if (!argument) throw nb::type_error("a kernel takes no 16-bit float as a number");
  return *argument;
}

/// Each is a tensor, None, a pair of a dtype and a number, or a slice with no name in a list.
std::vector<KernelArgument> kernel_arguments(const nb::list& given) {
  std::vector<KernelArgument> arguments;
  for (const nb::handle argument : given) {
    if (const Tensor* tensor = tensor_in(argument)) {
      arguments.emplace_back(*tensor, false);
    } else if (nb::isinstance<nb::list>(argument)) {
      arguments.emplace_back(nb::cast<Tensor>(argument[0]), true);
    } else if (argument.is_none()) {
      arguments.emplace_back(nullptr);
    } else {
      arguments.push_back(
          number_as<bool, std::int8_t, std::int16_t, std::int32_t, std::int64_t, std::uint8_t,
                    std::uint16_t, std::uint32_t, std::uint64_t, float, double>(
              nb::cast<DType>(argument[0]), nb::object(argument[1])));
    }
  }
  return arguments;
}

/// Writes the outputs that `bound` has, and returns the others. `check` ends a loop by raising.
NamedTensors run_bound(const Model& model, const NamedTensors& inputs, const NamedTensors& bound,
                       const nb::callable& check) {
  const Watched watched;
  const InterruptCheck interrupt([&] {
    check_signals();
    const nb::gil_scoped_acquire locked;
    check();
  });
  return model.run_into(inputs, [&](const std::string& name, const Shape&, DType) {
    const auto found = bound.find(name);
    return found == bound.end() ? std::nullopt : std::optional(found->second);
  });
}

void bind_models(nb::module_& module) {
  using Names = std::vector<std::string>;
  nb::class_<PlanOptions>(module, "PlanOptions")
      .def(nb::init<std::string, int, bool, Names, Names>());
  module.def("load", open_model);
  nb::class_<Model>(module, "Model")
      .def("call", &Model::operator(), nb::call_guard<Watched>())
      .def("device", [](const Model& self) { return self.options().device; })
      .def(
          "run",
          [](const Model& self, const NamedTensors& inputs, const NamedTensors& outputs) {
            self.run(inputs, outputs);
          },
          nb::call_guard<Watched>())
      .def("run_bound", run_bound)
      .def("save", &Model::save, nb::call_guard<Watched>())
      .def("to_bytes",
           [](const Model& self, const PlanOptions& options) {
             const std::string plan = (Watched(), self.to_bytes(options));
             return nb::bytes(plan.data(), plan.size());
           })
      .def("inputs", [](const Model& self) { return describe(self.inputs()); })
      .def("inputs_with_defaults",
           [](const Model& self) { return describe(self.inputs_with_defaults()); })
      .def("outputs", [](const Model& self) { return describe(self.outputs()); })
      .def("header", &Model::header)
      .def("metadata", &Model::metadata);
}

void bind_kernels(nb::module_& module) {
  nb::class_<Kernel>(module, "Kernel")
      .def("__init__",
           [](Kernel* self, const nb::bytes& code, const std::string& name, const Device& device,
              const Defines& defines) {
             const std::string_view contents(code.c_str(), code.size());
             const WithoutGil unlocked;
             new (self) Kernel(contents, name, device, defines);
           })
      .def("launch",
           [](const Kernel& self, const nb::list& given, const Shape& grid, const Shape& block,
              std::int64_t shared_bytes, const std::optional<Device>& stream) {
             const std::vector<KernelArgument> arguments = kernel_arguments(given);
             const WithoutGil unlocked;
             self({grid, block, shared_bytes, stream}, arguments);
           })
      .def("tune", [](const Kernel& self, const nb::list& given, const Shape& threads,
                      const nb::callable& shared_bytes) {
        const std::vector<KernelArgument> arguments = kernel_arguments(given);
        const auto ask = [&](const Shape& block) {
          const nb::gil_scoped_acquire locked;
          return nb::cast<std::int64_t>(shared_bytes(block));
        };
        const Launch best = (WithoutGil(), self.tune(threads, arguments, ask));
        return nb::make_tuple(best.grid, best.block, best.shared_bytes);
      });
}

}  // namespace

void bind_programs(nb::module_& module) {
  bind_models(module);
  bind_kernels(module);
}

}  // namespace frit::python
