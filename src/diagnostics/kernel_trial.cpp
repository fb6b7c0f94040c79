#include "diagnostics/kernel_trial.hpp"

#include <algorithm>
#include <chrono>
#include <frit/opencl.hpp>

#include "api/operands.hpp"
#include "backends/opencl/opencl_device.hpp"
#include "backends/opencl/opencl_format.hpp"
#include "backends/opencl/program.hpp"
#include "io/arrays.hpp"
#include "support/error.hpp"
#include "support/file.hpp"

namespace frit::diagnostics {

namespace cl = device::opencl;

/// A buffer or an image, and what it starts with.
struct Operand {
  std::string name;
  ir::Array contents;
  device::Memory memory;
  cl::Owned<cl_mem> image;
};

namespace {

using Kind = TrialArgument::Kind;

opencl_format::Kind parameter_kind(Kind kind) {
  switch (kind) {
    case Kind::number: return opencl_format::Kind::number;
    case Kind::image: return opencl_format::Kind::image;
    case Kind::local: return opencl_format::Kind::local;
    default: return opencl_format::Kind::buffer;
  }
}

ir::Array contents_for(const TrialArgument& argument, const NamedTensors& given, int seed) {
  const auto found = given.find(argument.name);
  if (found == given.end()) return ir::random_array(argument.dtype, argument.shape, 1, seed);
  ir::Array array = api::download(found->second);
  const ir::Array wanted{argument.dtype, argument.shape};
  if (array.size() != wanted.size() ||
      (array.dtype != wanted.dtype && !(is_float(array.dtype) && is_float(wanted.dtype)))) {
    refuse("the argument '{}' has {} elements of {}, but its input has {} of {}", argument.name,
           wanted.size(), name_of(wanted.dtype), array.size(), name_of(array.dtype));
  }
  array.shape = argument.shape;
  return io::convert(array, argument.dtype);
}

/// The driver compares only the sizes, and would take the bits of an int for a float.
void check_number(cl_kernel kernel, int position, DType given) {
  std::array<char, 64> name{};
  if (cl::driver().GetKernelArgInfo(kernel, position, CL_KERNEL_ARG_TYPE_NAME, name.size() - 1,
                                    name.data(), nullptr) != CL_SUCCESS) {
    return;
  }
  const std::string_view declared = name.data();
  const auto is = [&](std::string_view type) {
    return declared == type || declared == fmt::format("u{}", type);
  };
  if (is_float(given) ? is("int") || is("long") : is("float") || is("double"))
    refuse("argument {} of the kernel is {}, but got {}", position + 1, declared, name_of(given));
}

}  // namespace

struct KernelTrial::State {
  Device home;
  device::Device& backend = *api::Access::backend(home);
  cl::Context& context = cl::context_of(backend);
  std::shared_ptr<cl::Program> program;
  double compile_seconds = 0;
  opencl_format::Entry entry;
  std::vector<device::Word> words;
  std::vector<Operand> operands;
  std::unique_ptr<device::Recording> recording;

  void add(const TrialArgument& argument, const NamedTensors& given) {
    entry.parameters.push_back(
        {parameter_kind(argument.kind), static_cast<int64_t>(size_of(argument.dtype))});
    words.push_back({-1, argument.number});
    if (argument.shape.empty()) return;
    api::checked_shape(argument.name, argument.shape);
    Operand& operand = operands.emplace_back(Operand{argument.name});
    if (argument.kind == Kind::image) {
      cl::OwnedImage made = context.create_pitched_image(
          {argument.shape[1], argument.shape[0], argument.dtype}, argument.number);
      operand.image = std::move(made.image);
      operand.memory = context.wrap_image(operand.image.get()).memory;
    } else {
      operand.memory = backend.allocate(ir::Array{argument.dtype, argument.shape}.bytes());
    }
    operand.contents = contents_for(argument, given, count(words));
    words.back().offset = reinterpret_cast<std::intptr_t>(operand.memory.get());
  }

  /// `function` reads or writes an image.
  template <class Function>
  void transfer(Function function, const Operand& operand, std::byte* pixels) const {
    const Shape& shape = operand.contents.shape;
    const std::array<std::size_t, 3> origin{};
    const std::array<std::size_t, 3> region{std::size_t(shape[1]), std::size_t(shape[0]), 1};
    cl::check(function(opencl::queue_of(home), operand.image.get(), CL_TRUE, origin.data(),
                       region.data(), 0, 0, pixels, 0, nullptr, nullptr),
              "copy an image");
  }
};

KernelTrial::KernelTrial(const Device& device, const std::string& path, const std::string& name,
                         const std::string& options, const std::vector<TrialArgument>& arguments,
                         const NamedTensors& contents)
    : state_(new State{device}) {
  const auto started = std::chrono::steady_clock::now();
  state_->program = std::dynamic_pointer_cast<cl::Program>(
      state_->backend.load(opencl_format::users_module(MappedFile(path).bytes(), options)));
  state_->compile_seconds =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - started).count();
  const std::vector<std::string> names = state_->program->kernel_names();
  if (name.empty() ? names.size() != 1 : std::ranges::count(names, name) == 0) {
    std::string list;
    for (const std::string& known : names) list += (list.empty() ? "" : ", ") + known;
    refuse("--name must be one of the kernels of '{}': {}", path,
           names.empty() ? "it has none" : list);
  }
  state_->entry.name = name.empty() ? names[0] : name;
  const cl::Owned<cl_kernel> kernel = state_->program->kernel(state_->entry.name);
  for (const TrialArgument& argument : arguments) {
    if (argument.kind == Kind::number)
      check_number(kernel.get(), count(state_->words), argument.dtype);
    state_->add(argument, contents);
  }
  for (const auto& [key, tensor] : contents) {
    if (std::ranges::count(state_->operands, key, &Operand::name) == 0)
      refuse("the input '{}' names no buffer or image among the arguments", key);
  }
}

KernelTrial::~KernelTrial() = default;

const std::string& KernelTrial::name() const { return state_->entry.name; }
double KernelTrial::compile_seconds() const { return state_->compile_seconds; }
std::string KernelTrial::binary() const { return state_->program->binary(); }

std::vector<std::pair<std::string, int64_t>> KernelTrial::pitches() const {
  std::vector<std::pair<std::string, int64_t>> result;
  for (const Operand& operand : state_->operands) {
    if (!operand.image) continue;
    result.emplace_back(
        operand.name,
        cl::query<std::size_t>(cl::driver().GetImageInfo, operand.image.get(), CL_IMAGE_ROW_PITCH));
  }
  return result;
}

NamedTensors KernelTrial::run(const Shape& global, const Shape& local) {
  State& state = *state_;
  device::Launch launch{.function = to_string(state.entry), .arguments = state.words};
  if (local.empty()) launch.block = {0, 0, 0};
  for (int d = 0; d < count(launch.grid); ++d) {
    if (d < count(local)) launch.block[d] = static_cast<int>(local[d]);
    launch.grid[d].offset = d < count(global) ? global[d] / std::max(launch.block[d], 1) : 1;
  }
  state.recording = state.backend.record({state.program}, {launch});
  for (const Operand& operand : state.operands) {
    const ir::Array& contents = operand.contents;
    if (operand.image) state.transfer(cl::driver().EnqueueWriteImage, operand, contents.writable());
    if (!operand.image)
      state.backend.upload(operand.memory.get(), contents.data.get(), contents.bytes());
  }
  state.recording->submit({});
  state.backend.wait();
  NamedTensors results;
  for (const Operand& operand : state.operands) {
    const ir::Array result = ir::Array::allocate(operand.contents.dtype, operand.contents.shape);
    if (operand.image) state.transfer(cl::driver().EnqueueReadImage, operand, result.writable());
    if (!operand.image)
      state.backend.download(result.writable(), operand.memory.get(), result.bytes());
    results[operand.name] = api::upload(result, Device("reference"));
  }
  return results;
}

double KernelTrial::time() { return state_->recording->profile({}).at(0); }

}  // namespace frit::diagnostics
