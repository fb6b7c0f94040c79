#pragma once

#include <elf.h>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace frit {

/// A view of a 64-bit ELF file in memory. Whatever points outside the file is refused.
class ElfFile {
 public:
  struct Symbol {
    std::string_view name;
    Elf64_Sym entry;
  };

  /// Whether the bytes start as an ELF file does.
  static bool is_one(std::string_view bytes) { return bytes.starts_with(ELFMAG); }

  /// `refusal` is the message for a damaged file. The bytes must outlive the view.
  ElfFile(std::string_view bytes, std::string refusal);

  [[nodiscard]] const Elf64_Ehdr& header() const { return header_; }
  [[nodiscard]] std::vector<Elf64_Phdr> segments() const;
  [[nodiscard]] std::vector<Elf64_Shdr> sections() const;
  [[nodiscard]] std::string_view contents(const Elf64_Phdr& segment) const;
  [[nodiscard]] std::string_view contents(const Elf64_Shdr& section) const;
  [[nodiscard]] std::string_view name_of(const Elf64_Shdr& section) const;
  /// The entries of a section of type SHT_SYMTAB or SHT_DYNSYM.
  [[nodiscard]] std::vector<Symbol> symbols(const Elf64_Shdr& section) const;
  /// The entries of a section of type SHT_RELA.
  [[nodiscard]] std::vector<Elf64_Rela> relocations(const Elf64_Shdr& section) const;
  /// The contents of the first note of that type in any segment. Empty if there is none.
  [[nodiscard]] std::string_view note(std::uint32_t type) const;

  /// Refuses the file as damaged unless `condition` holds.
  void require(bool condition) const;

 private:
  [[nodiscard]] std::string_view part(std::string_view bytes, std::uint64_t offset,
                                      std::uint64_t size) const;
  /// The text at `offset` in the string table that is section number `table`.
  [[nodiscard]] std::string_view string_at(std::uint32_t table, std::uint64_t offset) const;

  std::string_view bytes_;
  std::string refusal_;
  Elf64_Ehdr header_{};
};

}  // namespace frit
