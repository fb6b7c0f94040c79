#include <frit/frit.h>

#include <algorithm>
#include <array>
#include <frit/frit.hpp>
#include <new>

#include "support/error.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): the C interface names it
struct frit_model {
  struct Port {
    frit::Port port;
    frit::Shape shape;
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
};

namespace {

using frit::refuse;
using Ports = std::vector<frit_model::Port>;

static_assert(static_cast<int>(frit::f64) == FRIT_F64 && static_cast<int>(frit::u8) == FRIT_U8);

thread_local std::array<char, 2048> last_error{};

frit_status report(frit_status status, std::string_view message) {
  last_error.at(message.copy(last_error.data(), last_error.size() - 1)) = '\0';
  return status;
}

template <class Action>
frit_status guarded(const Action& action) noexcept {
  try {
    action();
    return FRIT_OK;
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

frit::ModelOptions options_for(const char* device) {
  return {frit::Device(device == nullptr ? "" : device)};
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
  if (dtype < FRIT_BOOL || dtype > FRIT_F64) refuse("{} is not a dtype", static_cast<int>(dtype));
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

}  // namespace

extern "C" {

const char* frit_last_error(void) { return last_error.data(); }

frit_status frit_load(const char* path, const char* device, frit_model** model) {
  return guarded([&] {
    *given(model, "model") = nullptr;
    *model = new frit_model(frit::load(given(path, "path"), options_for(device)));
  });
}

frit_status frit_load_from_memory(const void* bytes, size_t size, const char* device,
                                  frit_model** model) {
  return guarded([&] {
    *given(model, "model") = nullptr;
    *model = new frit_model(frit::load_from_memory(
        {static_cast<const char*>(given(bytes, "bytes")), size}, options_for(device)));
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
  return guarded([&] { given(model, "model")->model.run(model->inputs, model->outputs); });
}

frit_status frit_wait(frit_model* model) {
  return guarded([&] { given(model, "model")->model.options().device.wait(); });
}

}  // extern "C"
