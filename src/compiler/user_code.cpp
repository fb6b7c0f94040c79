#include "compiler/user_code.hpp"

#include <algorithm>
#include <array>
#include <cctype>

#include "backends/amd/code_object.hpp"
#include "backends/amd/hip_source.hpp"
#include "backends/cpu/cpu_source.hpp"
#include "backends/cuda/cuda.hpp"
#include "backends/opencl/opencl_format.hpp"
#include "support/cache.hpp"
#include "support/error.hpp"

namespace frit::foreign {
namespace {

constexpr std::string_view elf_magic =
    "\x7f"
    "ELF";
constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
constexpr const char* cpu_entry = "frit_entry";

/// CUDA's names, so that one source can serve both. The threads of a block run one after another.
constexpr std::string_view cpu_prelude = R"(#define __global__
#define __device__ static
typedef struct { int x, y, z; } frit_dim3;
static _Thread_local frit_dim3 gridDim, blockDim, blockIdx, threadIdx;
static _Thread_local void* frit_shared;
)";

constexpr std::string_view cpu_entry_source = R"(
#line 1 "launch"
#pragma GCC diagnostic error "-Wconversion"
#pragma GCC diagnostic error "-Wincompatible-pointer-types"
#pragma GCC diagnostic error "-Wint-conversion"
#pragma GCC diagnostic error "-Wimplicit-function-declaration"
void {0}(const long long* frit_arguments, long long frit_task, char* frit_scratch) {{
  const long long* frit_sizes = frit_arguments + {1};
  gridDim = (frit_dim3){{(int)frit_sizes[0], (int)frit_sizes[1], (int)frit_sizes[2]}};
  blockDim = (frit_dim3){{(int)frit_sizes[3], (int)frit_sizes[4], (int)frit_sizes[5]}};
  blockIdx = (frit_dim3){{(int)(frit_task % gridDim.x), (int)(frit_task / gridDim.x % gridDim.y),
                         (int)(frit_task / gridDim.x / gridDim.y)}};
  frit_shared = frit_scratch;
  for (threadIdx.z = 0; threadIdx.z < blockDim.z; ++threadIdx.z)
    for (threadIdx.y = 0; threadIdx.y < blockDim.y; ++threadIdx.y)
      for (threadIdx.x = 0; threadIdx.x < blockDim.x; ++threadIdx.x) {2}({3});
}}
)";

bool is_identifier(std::string_view name) {
  return !name.empty() && std::isdigit(static_cast<unsigned char>(name[0])) == 0 &&
         std::ranges::all_of(name,
                             [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; });
}

bool is_ptx(std::string_view code) {
  return code.find(".version ") != std::string_view::npos &&
         code.find(".entry ") != std::string_view::npos;
}

std::string entry_source(const std::string& name, const ArgumentTypes& types) {
  static constexpr std::array c_types{
      "_Bool",          "signed char",    "short",    "int",           "long",
      "unsigned char",  "unsigned short", "unsigned", "unsigned long", "unsigned short",
      "unsigned short", "float",          "double"};
  std::string arguments;
  for (std::size_t i = 0; i < types.size(); ++i) {
    const std::optional<DType>& dtype = types[i].dtype;
    const char* type = dtype ? c_types.at(static_cast<std::size_t>(*dtype)) : "void";
    arguments += fmt::format("{}*({}{} const*)(frit_arguments + {})", i == 0 ? "" : ", ", type,
                             types[i].pointer ? "*" : "", i);
  }
  return fmt::format(fmt::runtime(cpu_entry_source), cpu_entry, types.size(), name, arguments);
}

std::string opencl_entry(const std::string& name, const ArgumentTypes& types) {
  opencl_format::Entry entry{name};
  for (const auto& [pointer, dtype] : types) {
    entry.parameters.push_back({pointer ? opencl_format::Kind::tensor : opencl_format::Kind::number,
                                pointer ? 0 : static_cast<int64_t>(size_of(dtype.value_or(i64)))});
  }
  return to_string(entry);
}

Binary amd_binary(std::string bytes, const std::string& name, const Target& target) {
  const device::amd::CodeObject code(bytes, target.name);
  std::set<std::string_view> symbols;
  for (const device::amd::KernelInfo& kernel : code.kernels) symbols.insert(kernel.name);
  return {std::move(bytes), choose_entry(symbols, name)};
}

}  // namespace

Code::Code(std::string_view code, std::string name, const Defines& defines, Target target)
    : name_(std::move(name)), target_(std::move(target)) {
  if (target_.through_mesa) target_ = target_named(native_name(target_));
  if (!is_identifier(name_)) refuse("'{}' is not the name of a function", name_);
  if (target_.family == Family::reference)
    refuse("the reference interpreter cannot run the kernel '{}'", name_);
  if (target_.family == Family::vulkan || target_.family == Family::adreno) {
    refuse("{} runs only the kernels that frit writes, and not '{}'; use opencl",
           target_.family == Family::vulkan ? "vulkan" : "adreno", name_);
  }
  if (code.starts_with(byte_order_mark)) code.remove_prefix(byte_order_mark.size());
  is_source_ = target_.family == Family::opencl ? !opencl_format::is_binary(code)
                                                : !code.starts_with(elf_magic) && !is_ptx(code);
  if (!is_source_) {
    if (target_.family == Family::cpu)
      refuse("the kernel '{}' is a binary or PTX, and cpu takes C source", name_);
    if (!defines.empty())
      refuse("the kernel '{}' is already compiled, so it takes no defines", name_);
    text_ = code;
    if (!code.starts_with(elf_magic) && target_.family == Family::cuda)
      signature_ = ptx_signature(code, find_entry(code, name_));
    return;
  }
  for (const auto& [macro, meaning] : defines) {
    if (!is_identifier(macro) || meaning.find('\n') != std::string::npos)
      refuse("'{}' is not a name with a definition of one line", macro);
    text_ += fmt::format("#define {} {}\n", macro, meaning);
  }
  text_ += fmt::format("#line 1 \"{}\"\n{}\n", name_, code);
  signature_ = source_signature(text_, name_);
}

Binary Code::build(const std::optional<ArgumentTypes>& types) const {
  if (target_.family == Family::opencl)
    return {opencl_format::users_module(text_, ""), types ? opencl_entry(name_, *types) : name_};
  if (!is_source_ && is_amd(target_.family)) return amd_binary(text_, name_, target_);
  if (!is_source_) return {text_, find_entry(text_, name_)};
  try {
    if (target_.family == Family::cpu) {
      const std::string entry = types ? entry_source(name_, *types)
                                      : fmt::format("void* {} = (void*){};\n", cpu_entry, name_);
      return {codegen::build_cpu(std::string(cpu_prelude) + text_ + entry, target_, false),
              cpu_entry};
    }
    if (is_amd(target_.family))
      return amd_binary(codegen::hip::compile_users(text_, target_), name_, target_);
    const Digest key =
        Digest().add(codegen::cuda::compiler_identity(target_)).add("user").add(text_);
    const std::string cubin =
        cached(key, [&] { return codegen::cuda::compile(text_, target_, true); });
    return {cubin, find_entry(cubin, name_)};
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error& error) {
    refuse("cannot build the kernel '{}': {}", name_, error.what());
  }
}

}  // namespace frit::foreign
