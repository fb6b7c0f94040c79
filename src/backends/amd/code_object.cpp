#include "backends/amd/code_object.hpp"

#include <algorithm>
#include <cstring>
#include <map>

#include "backends/amd/metadata.hpp"
#include "support/elf.hpp"
#include "support/error.hpp"
#include "support/integer.hpp"

namespace frit::device::amd {
namespace {

constexpr int amd_gpu_machine = 224;
constexpr int oldest_abi = 2;  // code object version 4
constexpr int newest_abi = 4;
constexpr std::uint32_t metadata_note = 32;
constexpr std::uint64_t largest_image = std::uint64_t{1} << 34;
constexpr std::uint64_t most_padding = 1 << 18;  // between the segments in memory
constexpr std::uint32_t most_argument_bytes = 1U << 16;
constexpr int entry_alignment = 256;

[[noreturn]] void refuse_other_binary() {
  refuse(
      "the binary is not a linked code object for an AMD GPU; compile it with "
      "--offload-device-only --no-gpu-bundle-output");
}

void attach_descriptor(KernelInfo& kernel, const ElfFile& file, std::string_view image,
                       std::uint64_t offset) {
  file.require(offset <= image.size() && sizeof(Descriptor) <= image.size() - offset);
  std::memcpy(&kernel.descriptor, image.data() + offset, sizeof(Descriptor));
  kernel.descriptor_offset = static_cast<int64_t>(offset);
  const std::uint64_t entry = offset + kernel.descriptor.entry_offset;
  const int64_t room = kernel.descriptor.argument_bytes;
  const auto fits = [&](const KernelInfo::Argument& argument) {
    return argument.offset <= room && argument.bytes <= room - argument.offset;
  };
  file.require(entry < image.size() && entry % entry_alignment == 0 &&
               room <= most_argument_bytes && std::ranges::all_of(kernel.arguments, fits));
}

}  // namespace

std::vector<int> KernelInfo::parameter_sizes() const {
  std::vector<int> sizes;
  for (const Argument& argument : arguments) {
    if (!argument.is_hidden()) sizes.push_back(static_cast<int>(argument.bytes));
  }
  return sizes;
}

CodeObject::CodeObject(std::string_view binary, const std::string& target) {
  if (!ElfFile::is_one(binary)) refuse_other_binary();
  const ElfFile file(binary, "the code object is damaged");
  const Elf64_Ehdr& header = file.header();
  if (header.e_machine != amd_gpu_machine || header.e_type != ET_DYN) refuse_other_binary();
  if (const int abi = header.e_ident[EI_ABIVERSION]; abi < oldest_abi || abi > newest_abi)
    refuse("the code object has version {}, and frit reads 4 to 6", abi + 2);

  for (const Elf64_Phdr& segment : file.segments()) {
    if (segment.p_type != PT_LOAD) continue;
    const std::string_view bytes = file.contents(segment);
    file.require(std::max(segment.p_vaddr, segment.p_memsz) <= largest_image);
    memory_bytes = std::max(memory_bytes, static_cast<int64_t>(segment.p_vaddr + segment.p_memsz));
    if (bytes.empty()) continue;
    file.require(bytes.size() <= segment.p_memsz &&
                 segment.p_vaddr <= binary.size() + most_padding);
    image.resize(std::max<std::size_t>(image.size(), segment.p_vaddr + bytes.size()));
    image.replace(segment.p_vaddr, bytes.size(), bytes);
  }
  Metadata metadata = read_metadata(file.note(metadata_note));
  if (metadata.processor != target)
    refuse("the code object was compiled for '{}', and the GPU is {}", metadata.processor, target);
  kernels = std::move(metadata.kernels);

  std::map<std::string_view, std::uint64_t> symbols;
  for (const Elf64_Shdr& section : file.sections()) {
    has_relocations |= section.sh_type == SHT_RELA && (section.sh_flags & SHF_ALLOC) != 0;
    if (section.sh_type != SHT_DYNSYM) continue;
    for (const auto& [name, entry] : file.symbols(section)) symbols[name] = entry.st_value;
  }
  for (KernelInfo& kernel : kernels) {
    const auto found = symbols.find(kernel.name + ".kd");
    file.require(found != symbols.end());
    attach_descriptor(kernel, file, image, found->second);
  }
}

const KernelInfo& CodeObject::kernel(const std::string& name) const {
  const auto found = std::ranges::find(kernels, name, &KernelInfo::name);
  if (found == kernels.end()) refuse("the code has no kernel named '{}'", name);
  return *found;
}

}  // namespace frit::device::amd
