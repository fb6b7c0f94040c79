#include "support/elf.hpp"

#include <cstring>

#include "support/error.hpp"
#include "support/integer.hpp"

namespace frit {
namespace {

/// A copy, since the bytes need not be aligned.
template <class Record>
std::vector<Record> records_in(std::string_view bytes) {
  std::vector<Record> records(bytes.size() / sizeof(Record));
  if (!records.empty()) std::memcpy(records.data(), bytes.data(), records.size() * sizeof(Record));
  return records;
}

}  // namespace

ElfFile::ElfFile(std::string_view bytes, std::string refusal)
    : bytes_(bytes), refusal_(std::move(refusal)) {
  require(is_one(bytes));
  header_ = records_in<Elf64_Ehdr>(part(bytes, 0, sizeof(Elf64_Ehdr)))[0];
}

void ElfFile::require(bool condition) const {
  if (!condition) refuse("{}", refusal_);
}

std::string_view ElfFile::part(std::string_view bytes, std::uint64_t offset,
                               std::uint64_t size) const {
  require(offset <= bytes.size() && size <= bytes.size() - offset);
  return bytes.substr(offset, size);
}

std::vector<Elf64_Phdr> ElfFile::segments() const {
  return records_in<Elf64_Phdr>(
      part(bytes_, header_.e_phoff, header_.e_phnum * sizeof(Elf64_Phdr)));
}

std::vector<Elf64_Shdr> ElfFile::sections() const {
  return records_in<Elf64_Shdr>(
      part(bytes_, header_.e_shoff, header_.e_shnum * sizeof(Elf64_Shdr)));
}

std::string_view ElfFile::contents(const Elf64_Phdr& segment) const {
  return part(bytes_, segment.p_offset, segment.p_filesz);
}

std::string_view ElfFile::contents(const Elf64_Shdr& section) const {
  return part(bytes_, section.sh_offset, section.sh_size);
}

std::string_view ElfFile::string_at(std::uint32_t table, std::uint64_t offset) const {
  require(table < header_.e_shnum);
  const std::string_view entry =
      part(bytes_, header_.e_shoff + table * sizeof(Elf64_Shdr), sizeof(Elf64_Shdr));
  const std::string_view strings = contents(records_in<Elf64_Shdr>(entry)[0]);
  require(offset <= strings.size());
  return strings.substr(offset, strings.find('\0', offset) - offset);
}

std::string_view ElfFile::name_of(const Elf64_Shdr& section) const {
  return string_at(header_.e_shstrndx, section.sh_name);
}

std::vector<ElfFile::Symbol> ElfFile::symbols(const Elf64_Shdr& section) const {
  std::vector<Symbol> result;
  for (const Elf64_Sym& entry : records_in<Elf64_Sym>(contents(section)))
    result.push_back({string_at(section.sh_link, entry.st_name), entry});
  return result;
}

std::vector<Elf64_Rela> ElfFile::relocations(const Elf64_Shdr& section) const {
  return records_in<Elf64_Rela>(contents(section));
}

std::string_view ElfFile::note(std::uint32_t type) const {
  constexpr int alignment = 4;
  for (const Elf64_Phdr& segment : segments()) {
    if (segment.p_type != PT_NOTE) continue;
    const std::string_view notes = contents(segment);
    for (std::uint64_t offset = 0; offset < notes.size();) {
      const Elf64_Nhdr head = records_in<Elf64_Nhdr>(part(notes, offset, sizeof(Elf64_Nhdr)))[0];
      offset += sizeof(head) + round_up(head.n_namesz, alignment);
      if (head.n_type == type) return part(notes, offset, head.n_descsz);
      offset += round_up(head.n_descsz, alignment);
    }
  }
  return {};
}

}  // namespace frit
