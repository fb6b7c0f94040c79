#include "backends/cpu/object_file.hpp"

#include <sys/mman.h>

#include <cerrno>
#include <cstring>

#include "backends/cpu/memory_file.hpp"
#include "support/elf.hpp"
#include "support/error.hpp"
#include "support/integer.hpp"

namespace frit::device::cpu {
namespace {

constexpr const char* damaged_kernels = "the compiled kernels are damaged";

}  // namespace

bool ObjectFile::is_one(std::string_view binary) {
  return ElfFile(binary, damaged_kernels).header().e_type == ET_REL;
}

ObjectFile::ObjectFile(std::string_view binary) {
  const ElfFile file(binary, damaged_kernels);
  std::vector<Elf64_Shdr> sections = file.sections();
  // Code and constants share one image, in which each section is aligned for any vector.
  constexpr std::int64_t alignment = 64;
  std::vector<char> image;
  for (Elf64_Shdr& section : sections) {
    if ((section.sh_flags & SHF_ALLOC) == 0) continue;
    section.sh_addr = round_up(std::ssize(image), alignment);
    image.resize(section.sh_addr);
    for (const char byte : file.contents(section)) image.push_back(byte);
  }

  const auto section_at = [&](std::size_t index) {
    file.require(index < sections.size());
    return sections[index];
  };
  std::vector<std::uint64_t> addresses;
  for (const Elf64_Shdr& section : sections) {
    if (section.sh_type != SHT_SYMTAB) continue;
    for (const auto& [name, symbol] : file.symbols(section)) {
      if (symbol.st_shndx == SHN_UNDEF && !name.empty()) fail("a compiled kernel calls {}", name);
      addresses.push_back(
          symbol.st_shndx == SHN_ABS ? 0 : section_at(symbol.st_shndx).sh_addr + symbol.st_value);
      if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC) symbols_[std::string(name)] = addresses.back();
    }
  }
  for (const Elf64_Shdr& section : sections) {
    if (section.sh_type != SHT_RELA) continue;
    for (const Elf64_Rela& fix : file.relocations(section)) {
      const std::uint64_t place = section_at(section.sh_info).sh_addr + fix.r_offset;
      const auto kind = ELF64_R_TYPE(fix.r_info);
      file.require((kind == R_X86_64_PC32 || kind == R_X86_64_PLT32) &&
                   ELF64_R_SYM(fix.r_info) < addresses.size() && place < image.size() &&
                   image.size() - place >= sizeof(std::uint32_t));
      const auto distance =
          static_cast<std::uint32_t>(addresses[ELF64_R_SYM(fix.r_info)] + fix.r_addend - place);
      std::memcpy(&image[place], &distance, sizeof(distance));
    }
  }
  const MemoryFile code({image.data(), image.size()});
  void* pages =
      mmap(nullptr, image.size(), PROT_READ | PROT_EXEC, MAP_PRIVATE, code.descriptor(), 0);
  if (pages == MAP_FAILED && errno == ENOMEM)
    throw OutOfMemory("out of memory for compiled kernels");
  if (pages == MAP_FAILED) fail("cannot load compiled kernels: {}", std::strerror(errno));
  image_ = {static_cast<std::byte*>(pages),
            [size = image.size()](std::byte* start) { munmap(start, size); }};
}

Entry* ObjectFile::entry(const std::string& name) const {
  if (!symbols_.contains(name)) refuse("{}", damaged_kernels);
  return reinterpret_cast<Entry*>(image_.get() + symbols_.at(name));
}

}  // namespace frit::device::cpu
