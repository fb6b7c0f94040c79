#include <cstring>
#include <frit/sim.hpp>
#include <mutex>

#include "bindings.hpp"

namespace frit::python {
namespace {

void raise_as(const char* name, const Error& error) {
  // Ctrl-C at a terminal also ends a compiler that frit started, which is then not the news.
  if (PyErr_CheckSignals() != 0) return;
  std::string text = error.what();
  for (std::size_t at = 0; (at = text.find("Tensor::", at)) != std::string::npos;)
    text.replace(at, std::strlen("Tensor::"), "Tensor.");
  // A message may quote a damaged file.
  const nb::object message =
      nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace"));
  PyErr_SetObject(nb::module_::import_("frit._errors").attr(name).ptr(), message.ptr());
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const IndexError& error) {
    raise_as("IndexError", error);
  } catch (const InputError& error) {
    raise_as("InputError", error);
  } catch (const OutOfMemory& error) {
    raise_as("OutOfMemory", error);
  } catch (const sim::BlowUp& error) {
    raise_as("BlowUp", error);
  } catch (const Error& error) {
    raise_as("Error", error);
  }
}

/// One device per stream, for good. Ending one makes the host wait for its stream, which by then
/// its owner may have destroyed.
Device on_stream(const Device& device, std::uintptr_t stream) {
  static auto& known = *new std::map<std::pair<std::string, std::uintptr_t>, Device>();
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  const std::pair key{device.name(), stream};
  if (!known.contains(key)) known.emplace(key, device.on_stream(reinterpret_cast<void*>(stream)));
  return known.at(key);
}

void bind_devices(nb::module_& module) {
  nb::class_<Device>(module, "Device")
      .def(nb::init<std::string, int>(), Unlocked())
      .def("name", &Device::name)
      .def("description", &Device::description)
      .def("wait", &Device::wait, Unlocked())
      .def("new_stream", &Device::new_stream, Unlocked())
      .def("on_stream", on_stream, Unlocked())
      .def(
          "native_stream",
          [](const Device& self) { return reinterpret_cast<std::uintptr_t>(self.native_stream()); })
      .def("wait_for", &Device::wait_for, Unlocked())
      .def("equals", [](const Device& self, const Device& other) { return self == other; });
  nb::class_<Event>(module, "Event")
      .def(nb::init<const Device&>(), Unlocked())
      .def("__init__",
           [](Event* self, const Device& device, std::uintptr_t native) {
             new (self) Event(device, reinterpret_cast<void*>(native));
           })
      .def("wait", &Event::wait, Unlocked())
      .def("seconds_since", &Event::seconds_since, Unlocked())
      .def("native",
           [](const Event& self) { return reinterpret_cast<std::uintptr_t>(self.native()); });
  module.def("devices", [] {
    const std::vector<DeviceStatus> all = (WithoutGil(), devices());
    nb::list rows;
    for (const DeviceStatus& status : all)
      rows.append(nb::make_tuple(status.name, status.available, status.reason));
    return rows;
  });
}

}  // namespace
}  // namespace frit::python

NB_MODULE(_core, module) {
  using namespace frit::python;
  // The module keeps classes for good, and daemon threads keep what they were using.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(stop_releases));
  module.attr("version") = FRIT_VERSION;
  bind_devices(module);
  bind_tensors(module);
  bind_sizes(module);
  bind_operations(module);
  bind_indexing(module);
  bind_linalg(module);
  bind_interchange(module);
  bind_programs(module);
  bind_jit(module);
  bind_control(module);
  bind_training(module);
  bind_distributed(module);
  bind_solver(module);
  bind_language_models(module);
}
