#include "backends/mesa/plugin/cubin.hpp"

#include <elf.h>

#include <array>
#include <cstring>

#include "support/integer.hpp"

namespace frit::mesa {
namespace {

constexpr int cuda_abi = 0x41, cuda_abi_version = 8, toolkit_version = 130;
constexpr Elf64_Word info_section = SHT_LOPROC, compatibility_section = SHT_LOPROC + 0x86;
constexpr unsigned char entry_point = 0x10;
constexpr Elf64_Xword tool_note_flag = 0x2000000, target_note_flag = 0x1000000;
constexpr std::uint32_t tool_note = 2000, target_note = 1000, note_version = 2;

enum class Attribute : std::uint8_t {
  parameter_bank = 0x0a,
  frame_size = 0x11,
  least_stack = 0x12,
  parameter = 0x17,
  parameter_bytes = 0x19,
  most_registers = 0x1b,
  exits = 0x1c,
  registers = 0x2f,
  api_version = 0x37,
  barriers = 0x4c,
};

template <class Value>
std::string bytes_of(const Value& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

std::string words(const std::vector<std::uint32_t>& values) {
  std::string bytes;
  for (const std::uint32_t value : values) bytes += bytes_of(value);
  return bytes;
}

/// An attribute holds a byte, a half word, or a length and that many bytes.
enum Format : std::uint8_t { one_byte = 2, two_bytes = 3, sized = 4 };
std::string attribute(Format format, Attribute which, std::size_t value) {
  return bytes_of(format) + bytes_of(which) + bytes_of(static_cast<std::uint16_t>(value));
}
std::string attribute(Attribute which, const std::vector<std::uint32_t>& values) {
  return attribute(sized, which, 4 * values.size()) + words(values);
}

std::string note(std::uint32_t type, const std::string& contents) {
  const std::string owner("NVIDIA Corp\0", 12);
  return words({12, static_cast<std::uint32_t>(contents.size()), type}) + owner + contents;
}

/// What ptxas states for a kernel that uses no feature of one chip alone. The driver reads it.
std::string compatibility(int model) {
  return words(
      {0x0902, 0x10202, 0x50502, 0x1010703, 0x0302, 0x10602, 0x80b04, model >= 120 ? 0x50U : 0, 0});
}

std::string describe(const CubinKernel& kernel, int model, std::uint32_t bank_symbol) {
  constexpr std::uint32_t in_constant_bank = 0x1f000, size_shift = 18;
  const auto bytes = static_cast<std::uint32_t>(8 * kernel.arguments);
  std::string info = attribute(Attribute::api_version, {toolkit_version});
  for (std::uint32_t number = kernel.arguments; number-- > 0;)
    info += attribute(Attribute::parameter,
                      {0, number | 8 * number << 16, in_constant_bank | 8U << size_shift});
  info += attribute(two_bytes, Attribute::most_registers, 255);
  if (kernel.barriers > 0) info += attribute(one_byte, Attribute::barriers, kernel.barriers);
  return info + attribute(Attribute::exits, kernel.sass.exits) +
         attribute(two_bytes, Attribute::parameter_bytes, bytes) +
         attribute(Attribute::parameter_bank,
                   {bank_symbol, first_argument_byte(model) | bytes << 16});
}

class Writer {
 public:
  enum Fixed : std::uint8_t {
    null,
    section_names,
    symbol_names,
    symbols,
    tool,
    target,
    module_info,
    fixed_sections
  };

  Writer() : sections_(1), contents_(1) {}

  Elf64_Word name(int table, const std::string& text) {
    if (names_.at(table).empty()) names_.at(table) += '\0';
    const auto offset = static_cast<Elf64_Word>(names_.at(table).size());
    names_.at(table) += text + '\0';
    return offset;
  }

  void section(const std::string& title, Elf64_Shdr header, std::string contents = {}) {
    header.sh_name = name(section_names, title);
    sections_.push_back(header);
    contents_.push_back(std::move(contents));
  }

  std::string finish(int model, const std::string& symbol_table) {
    contents_[section_names] = names_[section_names];
    contents_[symbol_names] = names_[symbol_names];
    contents_[symbols] = symbol_table;
    std::string file(sizeof(Elf64_Ehdr), '\0');
    const auto align = [&](std::size_t multiple) {
      file.resize(round_up(static_cast<int64_t>(file.size()), static_cast<int64_t>(multiple)));
      return file.size();
    };
    std::vector<Elf64_Phdr> segments(2);
    for (std::size_t s = 1; s < sections_.size(); ++s) {
      Elf64_Shdr& header = sections_[s];
      header.sh_offset = align(header.sh_addralign);
      if (header.sh_type != SHT_NOBITS) header.sh_size = contents_[s].size();
      file += contents_[s];
      if ((header.sh_flags & SHF_ALLOC) == 0) continue;
      const Elf64_Word flags = PF_R | ((header.sh_flags & SHF_EXECINSTR) != 0 ? PF_X : 0) |
                               ((header.sh_flags & SHF_WRITE) != 0 ? PF_W : 0);
      if (segments.back().p_flags != flags)
        segments.push_back({PT_LOAD, flags, header.sh_offset, 0, 0, 0, 0, 8});
      Elf64_Phdr& segment = segments.back();
      segment.p_filesz = file.size() - segment.p_offset;
      segment.p_memsz =
          header.sh_type == SHT_NOBITS ? segment.p_memsz + header.sh_size : segment.p_filesz;
    }
    constexpr Elf64_Word usual_flags = 0x6000000;
    Elf64_Ehdr header{.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
                                  EV_CURRENT, cuda_abi, cuda_abi_version},
                      .e_type = ET_EXEC,
                      .e_machine = EM_CUDA,
                      .e_version = EV_CURRENT,
                      .e_shoff = align(8),
                      .e_flags = usual_flags | model << 8 | (model >= 100 ? 2 : 4),
                      .e_ehsize = sizeof(Elf64_Ehdr),
                      .e_phentsize = sizeof(Elf64_Phdr),
                      .e_phnum = static_cast<Elf64_Half>(segments.size()),
                      .e_shentsize = sizeof(Elf64_Shdr),
                      .e_shnum = static_cast<Elf64_Half>(sections_.size()),
                      .e_shstrndx = section_names};
    for (const Elf64_Shdr& section : sections_) file += bytes_of(section);
    header.e_phoff = file.size();
    const std::size_t table = segments.size() * sizeof(Elf64_Phdr);
    segments[0] = {PT_PHDR, PF_R, header.e_phoff, 0, 0, table, table, 8};
    segments[1] = {PT_LOAD, PF_R, header.e_phoff, 0, 0, table, table, 8};
    for (const Elf64_Phdr& segment : segments) file += bytes_of(segment);
    std::memcpy(file.data(), &header, sizeof(header));
    return file;
  }

 private:
  std::vector<Elf64_Shdr> sections_;
  std::vector<std::string> contents_;
  std::array<std::string, symbols> names_;
};

}  // namespace

std::string write_cubin(int model, const std::vector<CubinKernel>& kernels) {
  // The sections come in runs of one kind, and so do the symbols: code, banks, and then functions.
  const auto size = static_cast<std::uint32_t>(kernels.size());
  const auto text_of = [&](std::uint32_t k) { return Writer::fixed_sections + size + k; };
  const auto function_of = [&](std::uint32_t k) { return 1 + 2 * size + k; };
  const auto each = [&](const auto& action) {
    for (std::uint32_t k = 0; k < size; ++k) action(k, kernels[k]);
  };
  const bool states_compatibility = model >= 90;
  std::uint32_t last_section = text_of(2 * size);
  std::string resources;
  each([&](std::uint32_t k, const CubinKernel& kernel) {
    last_section += kernel.uses_shared ? 1 : 0;
    resources += attribute(Attribute::registers,
                           {function_of(k), static_cast<std::uint32_t>(kernel.registers)}) +
                 attribute(Attribute::frame_size, {function_of(k), 0}) +
                 attribute(Attribute::least_stack, {function_of(k), 0});
  });
  Writer writer;
  writer.section(".shstrtab", {.sh_type = SHT_STRTAB, .sh_addralign = 1});
  writer.section(".strtab", {.sh_type = SHT_STRTAB, .sh_addralign = 1});
  writer.section(".symtab", {.sh_type = SHT_SYMTAB,
                             .sh_link = Writer::symbol_names,
                             .sh_info = function_of(0),
                             .sh_addralign = 8,
                             .sh_entsize = sizeof(Elf64_Sym)});
  // The offsets of five strings: a file, the tool, its version, its branch and its options.
  writer.section(
      ".note.nv.tkinfo", {.sh_type = SHT_NOTE, .sh_flags = tool_note_flag, .sh_addralign = 4},
      note(tool_note, words({note_version, 0, 1, 0, 0, 0}) + std::string("\0frit\0\0\0", 8)));
  writer.section(".note.nv.cuinfo",
                 {.sh_type = SHT_NOTE,
                  .sh_flags = target_note_flag | (states_compatibility ? SHF_INFO_LINK : 0),
                  .sh_link = Writer::tool,
                  .sh_info = states_compatibility ? last_section : 0,
                  .sh_addralign = 4},
                 note(target_note, words({note_version | model << 16, toolkit_version})));
  writer.section(".nv.info",
                 {.sh_type = info_section, .sh_link = Writer::symbols, .sh_addralign = 4},
                 resources);
  each([&](std::uint32_t k, const CubinKernel& kernel) {
    writer.section(".nv.info." + kernel.name,
                   {.sh_type = info_section,
                    .sh_flags = SHF_INFO_LINK,
                    .sh_link = Writer::symbols,
                    .sh_info = text_of(k),
                    .sh_addralign = 4},
                   describe(kernel, model, 1 + size + k));
  });
  each([&](std::uint32_t k, const CubinKernel& kernel) {
    const std::uint32_t registers = model < 90 ? kernel.registers << 24 : 0;
    writer.section(".text." + kernel.name,
                   {.sh_type = SHT_PROGBITS,
                    .sh_flags = SHF_ALLOC | SHF_EXECINSTR,
                    .sh_link = Writer::symbols,
                    .sh_info = registers | function_of(k),
                    .sh_addralign = 128},
                   kernel.sass.code);
  });
  each([&](std::uint32_t k, const CubinKernel& kernel) {
    writer.section(".nv.constant0." + kernel.name,
                   {.sh_type = SHT_PROGBITS,
                    .sh_flags = SHF_ALLOC | SHF_INFO_LINK,
                    .sh_info = text_of(k),
                    .sh_addralign = 4},
                   std::string(first_argument_byte(model) + 8 * kernel.arguments, '\0'));
  });
  each([&](std::uint32_t k, const CubinKernel& kernel) {
    if (!kernel.uses_shared) return;
    writer.section(".nv.shared." + kernel.name,
                   {.sh_type = SHT_NOBITS,
                    .sh_flags = SHF_WRITE | SHF_ALLOC | SHF_INFO_LINK,
                    .sh_size = static_cast<Elf64_Xword>(reserved_shared_bytes(model)),
                    .sh_info = text_of(k),
                    .sh_addralign = 16});
  });
  if (states_compatibility)
    writer.section(".nv.compat", {.sh_type = compatibility_section, .sh_addralign = 4},
                   compatibility(model));

  std::string table = bytes_of(Elf64_Sym{});
  for (const std::uint32_t run : {0, 1, 2}) {
    each([&](std::uint32_t k, const CubinKernel& kernel) {
      const std::string prefix = std::array{".text.", ".nv.constant0.", ""}.at(run);
      Elf64_Sym symbol{writer.name(Writer::symbol_names, prefix + kernel.name),
                       ELF64_ST_INFO(STB_LOCAL, STT_SECTION), 0,
                       static_cast<Elf64_Section>(text_of(k) + run % 2 * size)};
      if (prefix.empty()) {
        symbol.st_info = ELF64_ST_INFO(STB_GLOBAL, STT_FUNC);
        symbol.st_other = entry_point;
        symbol.st_size = kernel.sass.code.size();
      }
      table += bytes_of(symbol);
    });
  }
  return writer.finish(model, table);
}

}  // namespace frit::mesa
