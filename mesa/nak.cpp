#include <cstring>

#include "compilers.hpp"
#include "cubin.hpp"

namespace frit::mesa {
namespace {

using Instruction = unsigned __int128;

constexpr Instruction ones(int count) { return (Instruction{1} << count) - 1; }
constexpr Instruction opcode_bits = ones(12);
constexpr Instruction opcode_branch = 0x947, opcode_exit = 0x94d;
constexpr Instruction no_operation = Instruction{0x000fc00000000000} << 64 | 0x7918;

/// NAK encodes three instructions for Hopper as it does for Ampere.
Instruction for_hopper(Instruction word) {
  constexpr Instruction old_to_uniform = 0x3c2, to_uniform = 0x2ca, float_extremum = 0x009;
  if ((word & opcode_bits) == opcode_branch) {
    // The lowest byte of the distance has moved to a field of its own.
    constexpr int first = 34, width = 48, low_byte = 16;
    const int64_t distance =
        static_cast<int64_t>(static_cast<std::uint64_t>(word >> first) << (64 - width)) >>
        (64 - width);
    word &= ~(ones(width) << first | ones(8) << low_byte);
    return word | (distance & ones(8)) << low_byte |
           (static_cast<std::uint64_t>(distance >> 8) & ones(width)) << first;
  }
  if ((word & opcode_bits) == old_to_uniform) return (word & ~opcode_bits) | to_uniform;
  return (word & ones(9)) == float_extremum ? word & ~(ones(8) << 64) : word;
}

class Nak final : public Compiler {
 public:
  explicit Nak(Target target)
      : target_(std::move(target)), model_(std::stoi(native_name(target_).substr(3))) {
    Record<nak_device_size> device;
    field<std::uint8_t>(&device, nak_device_model) = model_;
    field<std::uint8_t>(&device, nak_device_warps) = model_ == 75                       ? 32
                                                     : model_ % 10 == 0 && model_ < 120 ? 64
                                                                                        : 48;
    compiler_ = call("nak_compiler_create", &device);
  }

  std::unique_ptr<Shader> translate(const ir::Function& function, bool fast_math) override {
    auto result = std::make_unique<Shader>(function.name, call("nak_nir_options", compiler_));
    Shader& shader = *result;
    field<std::uint32_t>(shader.get(), shader_float_controls) |= keep_subnormals;
    const auto argument = [&](int position) {
      return shader.intrinsic(
          "ldc_nv", {shader.integer(0), shader.integer(first_argument_byte(model_) + 8 * position)},
          {1, 64}, {{index_alignment, 8}});
    };
    emit(shader, function, target_, fast_math, {argument, nullptr, reserved_shared_bytes(model_)});
    return result;
  }

  void add(const ir::Function& function, Shader& shader) override {
    call<bool>("nir_lower_reg_intrinsics_to_ssa", shader.get());
    call<void>("nak_preprocess_nir", shader.get(), compiler_);
    void* binary = call("nak_compile_shader", shader.get(), false, compiler_, 0, nullptr);
    if (binary == nullptr) fail("NAK cannot compile the kernel {}", function.name);
    // NAK would spill without regard to the stack that CUDA keeps in the same memory.
    if (field<std::uint32_t>(binary, nak_local_bytes) != 0)
      refuse("the kernel {} needs more registers than NAK has; use the device cuda", function.name);
    CubinKernel& kernel =
        kernels_.emplace_back(CubinKernel{.name = function.name,
                                          .arguments = count(function.symbols),
                                          .registers = field<std::uint8_t>(binary, nak_registers),
                                          .barriers = field<std::uint8_t>(binary, nak_barriers),
                                          .uses_shared = function.shared_bytes > 0});
    for (const ir::Memory& memory : function.memories)
      kernel.arguments += memory.space == ir::Space::global ? 1 : 0;
    // The processor fetches a line beyond the last instruction.
    constexpr int64_t line = 128;
    const std::uint32_t bytes = field<std::uint32_t>(binary, nak_code_bytes);
    for (std::uint32_t offset = 0; offset < round_up(bytes, line) + line;
         offset += sizeof(Instruction)) {
      Instruction word = no_operation;
      if (offset < bytes)
        std::memcpy(&word, field<const char*>(binary, nak_code) + offset, sizeof(word));
      if (model_ == 90) word = for_hopper(word);
      if ((word & opcode_bits) == opcode_exit) kernel.exits.push_back(offset);
      kernel.code.append(reinterpret_cast<const char*>(&word), sizeof(word));
    }
    call<void>("nak_shader_bin_destroy", binary);
  }

  std::string finish() override { return write_cubin(model_, kernels_); }

 private:
  Target target_;
  int model_;
  void* compiler_ = nullptr;
  std::vector<CubinKernel> kernels_;
};

}  // namespace

std::unique_ptr<Compiler> open_nak(const Target& target) { return std::make_unique<Nak>(target); }

}  // namespace frit::mesa
