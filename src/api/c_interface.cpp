#include <frit/frit.h>

#include <algorithm>
#include <array>
#include <frit/frit.hpp>
#include <new>

#include "api/model.hpp"
#include "support/error.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): the C interface names it
struct frit_model {
  struct Port {
    frit::Port port;
    frit::Shape shape;
  };

  struct Result {
    frit::api::Handle tensor;   ///< null unless the last run gave it
    mutable frit::Shape shape;  ///< filled when it is asked for
  };

  explicit frit_model(frit::Model loaded)
      : model(std::move(loaded)),
        input_ports(described(model.inputs())),
        default_ports(described(model.inputs_with_defaults())),
        output_ports(described(model.outputs())) {}

  static std::vector<Port> described(const std::vector<frit::Port>& ports) {
    std::vector<Port> result;
    for (const frit::Port& port : ports) {
      frit::Shape& shape = result.emplace_back(Port{port, {}}).shape;
      for (const frit::Dimension& dimension : port.shape.value_or(std::vector<frit::Dimension>()))
        shape.push_back(dimension.size);
    }
    return result;
  }

  frit::Model model;
  std::vector<Port> input_ports, default_ports, output_ports;
  frit::NamedTensors inputs, outputs;
  /// By name. An entry outlasts its tensor, so that the next run allocates nothing.
  std::map<std::string, Result, std::less<>> results;
  int (*should_stop)(void*) = nullptr;
  void* context = nullptr;
};

namespace {

using frit::refuse;
using Ports = std::vector<frit_model::Port>;

static_assert(static_cast<int>(frit::f8_e5m2) == FRIT_F8_E5M2 &&
              static_cast<int>(frit::u8) == FRIT_U8);

thread_local std::array<char, 2048> last_error{};

struct Interrupted : frit::Error {
  Interrupted() : Error("the run was interrupted") {}
};

frit_status report(frit_status status, std::string_view message) {
  last_error.at(message.copy(last_error.data(), last_error.size() - 1)) = '\0';
  return status;
}

template <class Action>
frit_status guarded(const Action& action) noexcept {
  try {
    action();
    return FRIT_OK;
  } catch (const Interrupted& error) {
    return report(FRIT_INTERRUPTED, error.what());
  } catch (const frit::InputError& error) {
    return report(FRIT_BAD_INPUT, error.what());
  } catch (const frit::OutOfMemory& error) {
    return report(FRIT_OUT_OF_MEMORY, error.what());
  } catch (const std::bad_alloc&) {
    return report(FRIT_OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception& error) {
    return report(FRIT_FAILED, error.what());
  } catch (...) {
    return report(FRIT_FAILED, "an unknown exception");
  }
}

template <class Thing>
Thing* given(Thing* pointer, std::string_view name) {
  if (pointer == nullptr) refuse("`{}` is a null pointer", name);
  return pointer;
}

frit::Device device_for(const frit_options& options) {
  const frit::Device device(options.device == nullptr ? "" : options.device, options.threads);
  if (options.queue == FRIT_GIVEN_STREAM) return device.on_stream(options.stream);
  if (options.stream != nullptr) refuse("a `stream` needs the `queue` FRIT_GIVEN_STREAM");
  if (options.queue == FRIT_NEW_STREAM) return device.new_stream();
  if (options.queue != FRIT_SHARED_STREAM)
    refuse("{} is not a queue", static_cast<int>(options.queue));
  return device;
}

frit::DType precision_named(std::string_view name) {
  for (const frit::DType dtype : {frit::f16, frit::bf16, frit::f32, frit::f64}) {
    if (name == name_of(dtype)) return dtype;
  }
  refuse("the precision '{}' is not f16, bf16, f32 or f64", name);
}

frit::ModelOptions options_from(const frit_options* pointer) {
  // A later release tells by the size which fields the caller knows of.
  if (given(pointer, "options")->size != sizeof(frit_options))
    refuse("the `size` of the options is {}, and must be {}", pointer->size, sizeof(frit_options));
  const frit_options& chosen = *pointer;
  frit::ModelOptions options{.device = device_for(chosen)};
  if (chosen.precision != nullptr) options.precision = precision_named(chosen.precision);
  if (chosen.weights != nullptr) options.weights = chosen.weights;
  for (std::size_t number = 0; number < chosen.dim_count; ++number) {
    const frit_dim& dim = given(chosen.dims, "dims")[number];
    if (!options.dims.emplace(given(dim.name, "name"), frit::Range{dim.low, dim.high}).second)
      refuse("the dimension '{}' is given twice", dim.name);
  }
  options.fast_math = chosen.fast_math != 0;
  options.tune = chosen.tune != 0;
  options.winograd = chosen.no_winograd == 0;
  options.images = chosen.images != 0;
  options.mapped = chosen.mapped != 0;
  return options;
}

void describe(const Ports& ports, std::size_t index, frit_port* out) {
  if (index >= ports.size()) refuse("the index {} is not below {}", index, ports.size());
  const auto& [port, shape] = ports[index];
  *given(out, "port") = {
      port.name.c_str(), port.dtype ? static_cast<frit_dtype>(*port.dtype) : FRIT_UNKNOWN,
      port.shape ? static_cast<int>(shape.size()) : -1, shape.data(), port.on_host ? 1 : 0};
}

const frit::Port* find_port(const Ports& ports, const std::string& name) {
  const auto found = std::ranges::find_if(ports, [&](const frit_model::Port& entry) {
    return entry.port.sequence ? name.starts_with(entry.port.name + "[") : name == entry.port.name;
  });
  return found == ports.end() ? nullptr : &found->port;
}

void bind(frit_model& model, bool is_input, const std::string& name, void* data, frit_dtype dtype,
          int rank, const int64_t* shape, const int64_t* strides) {
  const frit::Port* found = find_port(is_input ? model.input_ports : model.output_ports, name);
  if (found == nullptr && is_input) found = find_port(model.default_ports, name);
  if (found == nullptr) refuse("the model has no {} '{}'", is_input ? "input" : "output", name);
  if (dtype < FRIT_BOOL || dtype > FRIT_F8_E5M2)
    refuse("{} is not a dtype", static_cast<int>(dtype));
  if (rank < 0) refuse("the rank {} is negative", rank);
  const frit::Shape sizes =
      rank == 0 ? frit::Shape() : frit::Shape(given(shape, "shape"), shape + rank);
  frit::BlobOptions options;
  if (strides != nullptr) options.strides.assign(strides, strides + rank);
  const frit::Device device = found->on_host ? frit::Device("cpu") : model.model.options().device;
  (is_input ? model.inputs : model.outputs)
      .insert_or_assign(
          name, frit::from_blob(data, sizes, static_cast<frit::DType>(dtype), device, options));
}

void run_bound(frit_model& model) {
  for (auto& entry : model.results) entry.second.tensor = nullptr;
  std::optional<frit::InterruptCheck> check;
  if (model.should_stop != nullptr) {
    check.emplace([&model] {
      if (model.should_stop(model.context) != 0) throw Interrupted();
    });
  }
  frit::api::run(model.model, model.inputs, model.outputs,
                 [&model](const std::string& name, frit::api::Handle result) {
                   model.results[name].tensor = std::move(result);
                 });
  for (const auto& [name, tensor] : model.outputs)
    model.results[name].tensor = frit::api::Access::handle(tensor);
}

const auto& result_named(const frit_model* model, const char* name) {
  const auto found = given(model, "model")->results.find(given(name, "name"));
  if (found == model->results.end() || !found->second.tensor)
    refuse("there is no result '{}': the last run failed or has no such output, or none was made",
           name);
  return *found;
}

}  // namespace

extern "C" {

const char* frit_last_error(void) { return last_error.data(); }

frit_status frit_load(const char* path, const char* device, frit_model** model) {
  const frit_options options{.size = sizeof(frit_options), .device = device};
  return frit_load_with(path, &options, model);
}

frit_status frit_load_from_memory(const void* bytes, size_t size, const char* device,
                                  frit_model** model) {
  const frit_options options{.size = sizeof(frit_options), .device = device};
  return frit_load_from_memory_with(bytes, size, &options, model);
}

frit_status frit_load_with(const char* path, const frit_options* options, frit_model** model) {
  return guarded([&] {
    *given(model, "model") = nullptr;
    *model = new frit_model(frit::load(given(path, "path"), options_from(options)));
  });
}

frit_status frit_load_from_memory_with(const void* bytes, size_t size, const frit_options* options,
                                       frit_model** model) {
  return guarded([&] {
    *given(model, "model") = nullptr;
    *model = new frit_model(frit::load_from_memory(
        {static_cast<const char*>(given(bytes, "bytes")), size}, options_from(options)));
  });
}

void frit_free(frit_model* model) {
  if (model != nullptr) frit_wait(model);
  delete model;
}

size_t frit_input_count(const frit_model* model) {
  return model == nullptr ? 0 : model->input_ports.size();
}
size_t frit_output_count(const frit_model* model) {
  return model == nullptr ? 0 : model->output_ports.size();
}

frit_status frit_input(const frit_model* model, size_t index, frit_port* port) {
  return guarded([&] { describe(given(model, "model")->input_ports, index, port); });
}

frit_status frit_output(const frit_model* model, size_t index, frit_port* port) {
  return guarded([&] { describe(given(model, "model")->output_ports, index, port); });
}

frit_status frit_bind_input(frit_model* model, const char* name, void* data, frit_dtype dtype,
                            int rank, const int64_t* shape, const int64_t* strides) {
  return guarded([&] {
    bind(*given(model, "model"), true, given(name, "name"), data, dtype, rank, shape, strides);
  });
}

frit_status frit_bind_output(frit_model* model, const char* name, void* data, frit_dtype dtype,
                             int rank, const int64_t* shape, const int64_t* strides) {
  return guarded([&] {
    bind(*given(model, "model"), false, given(name, "name"), data, dtype, rank, shape, strides);
  });
}

frit_status frit_run(frit_model* model) {
  return guarded([&] { run_bound(*given(model, "model")); });
}

frit_status frit_wait(frit_model* model) {
  return guarded([&] { given(model, "model")->model.options().device.wait(); });
}

frit_status frit_stream(const frit_model* model, void** stream) {
  return guarded([&] {
    *given(stream, "stream") = given(model, "model")->model.options().device.native_stream();
  });
}

frit_status frit_result(const frit_model* model, const char* name, frit_port* port) {
  return guarded([&] {
    const auto& entry = result_named(model, name);
    frit::Shape& shape = entry.second.shape;
    const frit::DType dtype = entry.second.tensor->describe(
        [&](frit::DType own, const frit::Shape& sizes, const frit::Shape& /*strides*/) {
          shape = sizes;
          return own;
        });
    *given(port, "port") = {entry.first.c_str(), static_cast<frit_dtype>(dtype),
                            static_cast<int>(shape.size()), shape.data(), 0};
  });
}

frit_status frit_read_result(const frit_model* model, const char* name, void* data, size_t size) {
  return guarded([&] {
    const frit::Tensor result = frit::api::Access::wrap(result_named(model, name).second.tensor);
    const std::size_t bytes = result.size() * size_of(result.dtype());
    if (bytes > size)
      refuse("the result '{}' has {} bytes, and there is room for {}", name, bytes, size);
    result.read(bytes == 0 ? data : given(data, "data"), result.dtype());
  });
}

frit_status frit_set_interrupt(frit_model* model, int (*should_stop)(void* context),
                               void* context) {
  return guarded([&] {
    given(model, "model")->should_stop = should_stop;
    model->context = context;
  });
}

}  // extern "C"
