#include "backends/opencl/program.hpp"

#include <algorithm>
#include <sstream>

#include "support/cache.hpp"
#include "support/error.hpp"

namespace frit::device::opencl {
namespace {

using opencl_format::Kind;

/// What a kernel declares, if the driver says.
std::optional<Kind> declared_kind(cl_kernel kernel, cl_uint index) {
  cl_kernel_arg_address_qualifier space = 0;
  if (driver().GetKernelArgInfo(kernel, index, CL_KERNEL_ARG_ADDRESS_QUALIFIER, sizeof(space),
                                &space, nullptr) != CL_SUCCESS) {
    return std::nullopt;
  }
  const auto type =
      query<std::string>(driver().GetKernelArgInfo, kernel, index, CL_KERNEL_ARG_TYPE_NAME);
  if (type.empty()) return std::nullopt;
  if (type == "sampler_t")
    refuse("argument {} is a sampler, which frit cannot pass; declare it as a constant", index + 1);
  if (query<cl_kernel_arg_access_qualifier>(driver().GetKernelArgInfo, kernel, index,
                                            CL_KERNEL_ARG_ACCESS_QUALIFIER) !=
          CL_KERNEL_ARG_ACCESS_NONE &&
      type.find('*') == std::string::npos && type.find("image") != std::string::npos) {
    return Kind::image;
  }
  return space == CL_KERNEL_ARG_ADDRESS_PRIVATE ? Kind::number
         : space == CL_KERNEL_ARG_ADDRESS_LOCAL ? Kind::local
                                                : Kind::buffer;
}

const char* in_words(Kind kind) {
  return kind == Kind::number  ? "a number"
         : kind == Kind::image ? "an image"
         : kind == Kind::local ? "local memory"
                               : "a buffer";
}

bool optimizes_wrongly(const Processor& processor, std::string_view source) {
  const auto has = [&](std::string_view text) {
    return source.find(text) != std::string_view::npos;
  };
  // Oclgrind cannot run the rotations that its optimiser makes of shifts. Intel's runtime takes a
  // negated float for the same in every thread, and keeps only one across a barrier. Its optimiser
  // also makes negations of other operations, so the source cannot avoid them.
  return (processor.is_oclgrind && has(" << ")) || (processor.is_intel_runtime && has("barrier("));
}

}  // namespace

Program::Program(std::shared_ptr<const Context> context, std::string_view module)
    : context_(std::move(context)) {
  const auto users = opencl_format::split_users_module(module);
  if (!users) {
    build_generated(module);
    return;
  }
  // Not through the cache, since it may include files, and a binary may not describe its arguments.
  const auto [code, options] = *users;
  if (code.empty()) refuse("the OpenCL program is empty");
  if (const auto reason = build(code, opencl_format::is_binary(code),
                                std::string(options) + " -cl-kernel-arg-info")) {
    refuse("cannot build the OpenCL program: {}", *reason);
  }
}

std::optional<std::string> Program::build(std::string_view code, bool is_binary,
                                          const std::string& options) {
  const Driver& api = driver();
  // Oclgrind crashes if two threads build at once, and PoCL lets only one.
  static std::mutex mutex;
  std::unique_lock lock(mutex, std::defer_lock);
  if (!context_->processor().is_gpu) lock.lock();
  cl_device_id device = context_->processor().id;
  const char* text = code.data();
  const auto* bytes = reinterpret_cast<const unsigned char*>(text);
  const std::size_t size = code.size();
  cl_int status = CL_SUCCESS;
  handle_.reset(is_binary
                    ? api.CreateProgramWithBinary(context_->handle(), 1, &device, &size, &bytes,
                                                  nullptr, &status)
                    : api.CreateProgramWithSource(context_->handle(), 1, &text, &size, &status));
  if (status != CL_SUCCESS) return name_of_error(status);
  status = api.BuildProgram(handle_.get(), 1, &device, options.c_str(), nullptr, nullptr);
  if (status == CL_SUCCESS) return std::nullopt;
  return name_of_error(status) + '\n' +
         query<std::string>(api.GetProgramBuildInfo, handle_.get(), device, CL_PROGRAM_BUILD_LOG);
}

void Program::build_generated(std::string_view source) {
  const Processor& processor = context_->processor();
  if (!processor.target.has_f64 && source.find(opencl_format::f64_mark) != std::string_view::npos)
    refuse("the program needs f64, which {} lacks; use f32", processor.description);
  constexpr std::string_view mark = opencl_format::entry_mark;
  for (std::size_t place = source.find(mark); place != std::string_view::npos;
       place = source.find(mark, place + 1)) {
    const std::string_view rest = source.substr(place + mark.size());
    opencl_format::Entry entry = opencl_format::parse_entry(rest.substr(0, rest.find('\n')));
    const auto words =
        1 + count(entry.parameters) +
        std::ranges::count(entry.parameters, Kind::span, &opencl_format::Parameter::kind);
    if (words * int64_t{sizeof(cl_ulong)} > processor.parameter_bytes) {
      refuse("the kernel {} has {} tensors and sizes, which is more than {} can pass", entry.name,
             entry.parameters.size(), context_->name());
    }
    entries_[entry.name] = entry;
  }
  const std::string options =
      processor.options + (optimizes_wrongly(processor, source) ? " -cl-opt-disable" : "");
  const auto compile = [&] {
    if (const auto reason = build(source, false, options))
      fail("{} could not compile the kernels: {}", processor.description, *reason);
  };
  const std::string stored = cached(Digest().add(processor.identity).add(options).add(source), [&] {
    compile();
    return binary();
  });
  if (!handle_ && build(stored, true, options)) compile();
}

std::string Program::binary() const {
  // The program has a place for each device of the context, and a binary only for this one.
  const Driver& api = driver();
  const auto devices = query<cl_uint>(api.GetProgramInfo, handle_.get(), CL_PROGRAM_NUM_DEVICES);
  std::vector<std::size_t> sizes(devices);
  check(api.GetProgramInfo(handle_.get(), CL_PROGRAM_BINARY_SIZES, devices * sizeof(std::size_t),
                           sizes.data(), nullptr),
        "give a program's binary");
  std::vector<std::string> binaries(devices);
  std::vector<char*> pointers;
  for (cl_uint d = 0; d < devices; ++d) {
    binaries[d].resize(sizes[d]);
    pointers.push_back(binaries[d].data());
  }
  check(api.GetProgramInfo(handle_.get(), CL_PROGRAM_BINARIES, devices * sizeof(char*),
                           pointers.data(), nullptr),
        "give a program's binary");
  return std::ranges::max(binaries, {}, &std::string::size);
}

std::vector<std::string> Program::kernel_names() const {
  std::istringstream list(
      query<std::string>(driver().GetProgramInfo, handle_.get(), CL_PROGRAM_KERNEL_NAMES));
  std::vector<std::string> names;
  for (std::string name; std::getline(list, name, ';');) names.push_back(name);
  return names;
}

Owned<cl_kernel> Program::kernel(const std::string& name) const {
  cl_int status = CL_SUCCESS;
  Owned<cl_kernel> kernel(driver().CreateKernel(handle_.get(), name.c_str(), &status));
  if (status == CL_INVALID_KERNEL_NAME) refuse("the code has no kernel named '{}'", name);
  check(status, "make a kernel");
  return kernel;
}

opencl_format::Entry Program::entry_for(const std::string& function) const {
  if (const auto found = entries_.find(function); found != entries_.end()) return found->second;
  opencl_format::Entry entry = opencl_format::parse_entry(function);
  const Owned<cl_kernel> handle = kernel(entry.name);
  const auto wanted = query<cl_uint>(driver().GetKernelInfo, handle.get(), CL_KERNEL_NUM_ARGS);
  if (wanted != entry.parameters.size()) {
    refuse("the kernel '{}' takes {} arguments, but got {}", entry.name, wanted,
           entry.parameters.size());
  }
  for (cl_uint i = 0; i < wanted; ++i) {
    Kind& given = entry.parameters[i].kind;
    const Kind declared = declared_kind(handle.get(), i).value_or(given);
    if (given == Kind::tensor && declared != Kind::number) given = declared;
    if (given != declared) {
      refuse("argument {} of the kernel '{}' is {}, but got {}", i + 1, entry.name,
             in_words(declared), in_words(given));
    }
  }
  return entry;
}

std::optional<std::vector<int>> Program::parameter_sizes(const std::string& function) const {
  FRIT_ASSERT(kernel(function) != nullptr);
  return std::nullopt;
}

}  // namespace frit::device::opencl
