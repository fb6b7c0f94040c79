#include "backends/cpu/x86/emitter.hpp"

#include <elf.h>

#include <cstring>

#include "backends/cpu/x86/operations.hpp"
#include "backends/cpu/x86/stages.hpp"

namespace frit::x86 {
namespace {

constexpr int code_alignment = 64;

template <class Record>
std::string_view bytes_of(const std::vector<Record>& records) {
  return {reinterpret_cast<const char*>(records.data()), records.size() * sizeof(Record)};
}

/// An object with one section of code.
class ObjectWriter {
 public:
  void add(const std::string& name, const Encoded& encoded) {
    code_.resize(round_up(std::ssize(code_), code_alignment));
    if (encoded.entry > 0) add_symbol(name + "_constants", STT_OBJECT, 0, encoded.entry);
    add_symbol(name, STT_FUNC, encoded.entry, encoded.bytes.size());
    code_ += encoded.bytes;
  }

  std::string finish() {
    const std::uint32_t code_name = add_name(".text"), symbols_name = add_name(".symtab");
    const std::uint32_t names_name = add_name(".strtab");
    std::string file(sizeof(Elf64_Ehdr), 0);
    std::vector<Elf64_Shdr> sections(1);
    const auto add_section = [&](Elf64_Shdr section, std::string_view contents) {
      file.resize(round_up(std::ssize(file), code_alignment));
      section.sh_offset = file.size();
      section.sh_size = contents.size();
      sections.push_back(section);
      file += contents;
    };
    add_section({.sh_name = code_name,
                 .sh_type = SHT_PROGBITS,
                 .sh_flags = SHF_ALLOC | SHF_EXECINSTR,
                 .sh_addralign = code_alignment},
                code_);
    add_section({.sh_name = symbols_name,
                 .sh_type = SHT_SYMTAB,
                 .sh_link = names_section,
                 .sh_info = 1,
                 .sh_addralign = alignof(Elf64_Sym),
                 .sh_entsize = sizeof(Elf64_Sym)},
                bytes_of(symbols_));
    add_section({.sh_name = names_name, .sh_type = SHT_STRTAB, .sh_addralign = 1}, names_);
    file.resize(round_up(std::ssize(file), alignof(Elf64_Shdr)));
    const Elf64_Ehdr header{
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_REL,
        .e_machine = EM_X86_64,
        .e_version = EV_CURRENT,
        .e_shoff = file.size(),
        .e_ehsize = sizeof(Elf64_Ehdr),
        .e_shentsize = sizeof(Elf64_Shdr),
        .e_shnum = static_cast<Elf64_Half>(sections.size()),
        .e_shstrndx = names_section};
    std::memcpy(file.data(), &header, sizeof(header));
    return file.append(bytes_of(sections));
  }

 private:
  static constexpr int code_section = 1, names_section = 3;

  std::uint32_t add_name(const std::string& name) {
    const auto offset = static_cast<std::uint32_t>(names_.size());
    names_.append(name).push_back('\0');
    return offset;
  }

  void add_symbol(const std::string& name, int type, std::size_t begin, std::size_t end) {
    symbols_.push_back({.st_name = add_name(name),
                        .st_info = static_cast<unsigned char>(ELF64_ST_INFO(STB_GLOBAL, type)),
                        .st_shndx = code_section,
                        .st_value = code_.size() + begin,
                        .st_size = end - begin});
  }

  std::string code_;
  std::string names_ = std::string(1, '\0');
  std::vector<Elf64_Sym> symbols_ = std::vector<Elf64_Sym>(1);
};

}  // namespace

passes::LoopPasses legalization(const Target& target) {
  const bool masks_any_type = target.vector_bytes == 64;
  const auto has_mask = [=](DType dtype, int lanes) {
    return size_of(dtype) >= 4 ? size_of(dtype) * lanes >= 16 : masks_any_type && lanes >= 4;
  };
  const auto has_gather = [](DType dtype, int lanes) { return size_of(dtype) >= 4 && lanes >= 4; };
  return {passes::expand_functions_with_fma(), passes::expand_bf16_casts(passes::NanBits::kept),
          passes::saturate_casts(saturates), passes::loop_over_masked_lanes(has_mask, has_gather)};
}

std::string emit(const std::vector<const ir::Function*>& functions, const Target& target,
                 bool fast_math) {
  ObjectWriter object;
  for (const ir::Function* function : functions) {
    MachineFunction machine = select_instructions(*function, target.vector_bytes, fast_math);
    combine_instructions(machine);
    allocate_registers(machine);
    object.add(function->name, encode(machine));
  }
  return object.finish();
}

}  // namespace frit::x86
