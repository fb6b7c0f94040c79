#include "backends/amd/code_object.hpp"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "backends/amd/message_pack.hpp"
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

[[noreturn]] void refuse_damage() { refuse("the code object is damaged"); }

std::string_view part(std::string_view bytes, std::uint64_t offset, std::uint64_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset) refuse_damage();
  return bytes.substr(offset, size);
}

template <class Record>
Record read(std::string_view bytes, std::uint64_t offset, std::uint64_t index = 0) {
  Record record;
  std::memcpy(&record, part(bytes, offset + index * sizeof(Record), sizeof(Record)).data(),
              sizeof(Record));
  return record;
}

std::string_view find_metadata(std::string_view notes) {
  for (std::uint64_t offset = 0; offset < notes.size();) {
    const auto note = read<Elf64_Nhdr>(notes, offset);
    offset += sizeof(note) + round_up(note.n_namesz, 4);
    if (note.n_type == metadata_note) return part(notes, offset, note.n_descsz);
    offset += round_up(note.n_descsz, 4);
  }
  return {};
}

KernelInfo::Argument read_argument(MessagePack& reader) {
  KernelInfo::Argument argument;
  for (int64_t fields = reader.map(); fields > 0; --fields) {
    const std::string_view key = reader.text();
    if (key == ".value_kind") {
      argument.kind = reader.text();
    } else if (key == ".offset" || key == ".size") {
      (key == ".size" ? argument.bytes : argument.offset) = reader.integer();
    } else {
      reader.skip();
    }
  }
  return argument;
}

KernelInfo read_kernel(MessagePack& reader) {
  KernelInfo kernel;
  for (int64_t fields = reader.map(); fields > 0; --fields) {
    const std::string_view key = reader.text();
    if (key == ".name") {
      kernel.name = reader.text();
    } else if (key == ".max_flat_workgroup_size") {
      kernel.most_threads = reader.integer();
    } else if (key == ".args") {
      for (int64_t left = reader.array(); left > 0; --left)
        kernel.arguments.push_back(read_argument(reader));
    } else {
      reader.skip();
    }
  }
  return kernel;
}

/// Returns the processor's name.
std::string read_metadata(std::string_view metadata, std::vector<KernelInfo>& kernels) {
  MessagePack reader(metadata);
  std::string_view triple;  // such as amdgcn-amd-amdhsa--gfx90a:xnack-
  for (int64_t fields = reader.map(); fields > 0; --fields) {
    const std::string_view key = reader.text();
    if (key == "amdhsa.kernels") {
      for (int64_t left = reader.array(); left > 0; --left) kernels.push_back(read_kernel(reader));
    } else if (key == "amdhsa.target") {
      triple = reader.text();
    } else {
      reader.skip();
    }
  }
  triple.remove_prefix(std::min(triple.find("gfx"), triple.size()));
  return std::string(triple.substr(0, triple.find(':')));
}

void attach_descriptor(KernelInfo& kernel, std::string_view image, std::uint64_t offset) {
  kernel.descriptor = read<Descriptor>(image, offset);
  kernel.descriptor_offset = static_cast<int64_t>(offset);
  const std::uint64_t entry = offset + kernel.descriptor.entry_offset;
  const int64_t room = kernel.descriptor.argument_bytes;
  const auto fits = [&](const KernelInfo::Argument& argument) {
    return argument.offset <= room && argument.bytes <= room - argument.offset;
  };
  if (entry >= image.size() || entry % entry_alignment != 0 || room > most_argument_bytes ||
      !std::ranges::all_of(kernel.arguments, fits)) {
    refuse_damage();
  }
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
  const auto header = binary.starts_with(ELFMAG) ? read<Elf64_Ehdr>(binary, 0) : Elf64_Ehdr{};
  if (header.e_machine != amd_gpu_machine || header.e_type != ET_DYN) {
    refuse(
        "the binary is not a linked code object for an AMD GPU; compile it with "
        "--offload-device-only --no-gpu-bundle-output");
  }
  if (const int abi = header.e_ident[EI_ABIVERSION]; abi < oldest_abi || abi > newest_abi)
    refuse("the code object has version {}, and frit reads 4 to 6", abi + 2);

  std::string_view metadata;
  for (int i = 0; i < header.e_phnum; ++i) {
    const auto segment = read<Elf64_Phdr>(binary, header.e_phoff, i);
    const std::string_view bytes = part(binary, segment.p_offset, segment.p_filesz);
    if (segment.p_type == PT_NOTE && metadata.empty()) metadata = find_metadata(bytes);
    if (segment.p_type != PT_LOAD) continue;
    if (std::max(segment.p_vaddr, segment.p_memsz) > largest_image) refuse_damage();
    memory_bytes = std::max(memory_bytes, static_cast<int64_t>(segment.p_vaddr + segment.p_memsz));
    if (bytes.empty()) continue;
    if (bytes.size() > segment.p_memsz || segment.p_vaddr > binary.size() + most_padding)
      refuse_damage();
    image.resize(std::max<std::size_t>(image.size(), segment.p_vaddr + bytes.size()));
    image.replace(segment.p_vaddr, bytes.size(), bytes);
  }
  if (const std::string processor = read_metadata(metadata, kernels); processor != target)
    refuse("the code object was compiled for '{}', and the GPU is {}", processor, target);

  std::map<std::string_view, std::uint64_t> symbols;
  for (int i = 0; i < header.e_shnum; ++i) {
    const auto section = read<Elf64_Shdr>(binary, header.e_shoff, i);
    has_relocations |= section.sh_type == SHT_RELA && (section.sh_flags & SHF_ALLOC) != 0;
    if (section.sh_type != SHT_DYNSYM) continue;
    const auto strings = read<Elf64_Shdr>(binary, header.e_shoff, section.sh_link);
    const std::string_view names = part(binary, strings.sh_offset, strings.sh_size);
    for (std::uint64_t s = 0; s < section.sh_size / sizeof(Elf64_Sym); ++s) {
      const auto symbol = read<Elf64_Sym>(binary, section.sh_offset, s);
      const std::string_view rest = part(names, symbol.st_name, names.size() - symbol.st_name);
      symbols[rest.substr(0, rest.find('\0'))] = symbol.st_value;
    }
  }
  for (KernelInfo& kernel : kernels) {
    const auto found = symbols.find(kernel.name + ".kd");
    if (found == symbols.end()) refuse_damage();
    attach_descriptor(kernel, image, found->second);
  }
}

const KernelInfo& CodeObject::kernel(const std::string& name) const {
  const auto found = std::ranges::find(kernels, name, &KernelInfo::name);
  if (found == kernels.end()) refuse("the code has no kernel named '{}'", name);
  return *found;
}

}  // namespace frit::device::amd
