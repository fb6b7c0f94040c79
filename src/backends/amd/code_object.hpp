#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace frit::device::amd {

/// What the compiler leaves for each kernel, as the hardware's AQL processor would read it.
struct Descriptor {
  // Bits of `properties`. Those up to `wants_private_size` ask for user SGPRs, in this order.
  static constexpr std::uint16_t wants_private_buffer = 1U << 0;
  static constexpr std::uint16_t wants_dispatch_packet = 1U << 1;
  static constexpr std::uint16_t wants_queue = 1U << 2;
  static constexpr std::uint16_t wants_arguments = 1U << 3;
  static constexpr std::uint16_t wants_dispatch_id = 1U << 4;
  static constexpr std::uint16_t wants_flat_scratch = 1U << 5;
  static constexpr std::uint16_t wants_private_size = 1U << 6;
  static constexpr std::uint16_t wave32 = 1U << 10;
  static constexpr std::uint16_t dynamic_stack = 1U << 11;

  std::uint32_t shared_bytes, private_bytes, argument_bytes, reserved;
  std::int64_t entry_offset;  ///< of the first instruction, from the descriptor
  std::uint32_t more_reserved[5];
  std::uint32_t rsrc3, rsrc1, rsrc2;
  std::uint16_t properties, preloaded_arguments;
  std::uint32_t last_reserved;
};
static_assert(sizeof(Descriptor) == 64);

struct KernelInfo {
  struct Argument {
    std::string kind;  ///< "global_buffer", "by_value", "hidden_block_count_x" and the like
    std::int64_t offset = 0, bytes = 0;
    [[nodiscard]] bool is_hidden() const { return kind.starts_with("hidden_"); }
  };

  std::string name;
  Descriptor descriptor{};
  std::int64_t descriptor_offset = 0;  ///< in CodeObject::image
  std::vector<Argument> arguments;
  std::int64_t most_threads = 0;

  /// The bytes of each parameter that the source declares.
  [[nodiscard]] std::vector<int> parameter_sizes() const;
};

/// An AMD GPU's ELF file, of code object version 4 to 6.
struct CodeObject {
  /// Reads the file. Refuses a damaged one, or one for another processor than `target`.
  CodeObject(std::string_view binary, const std::string& target);
  /// The kernel of that name. Refuses if there is none.
  [[nodiscard]] const KernelInfo& kernel(const std::string& name) const;

  std::string image;              ///< the loaded segments, as they lie in memory
  std::int64_t memory_bytes = 0;  ///< the size of `image` and the zeros that follow it
  bool has_relocations = false;
  std::vector<KernelInfo> kernels;
};

}  // namespace frit::device::amd
