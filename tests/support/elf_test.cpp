#include <algorithm>

#include "support/elf.hpp"
#include "support/file.hpp"
#include "tests/harness/harness.hpp"

namespace frit::test {
namespace {

TEST(ElfFile, ReadsTheRunningProgram) {
  const MappedFile program("/proc/self/exe");
  const ElfFile file(program.bytes(), "damaged");
  std::vector<std::string_view> sections, symbols;
  for (const Elf64_Shdr& section : file.sections()) {
    sections.push_back(file.name_of(section));
    if (section.sh_type != SHT_DYNSYM) continue;
    for (const ElfFile::Symbol& symbol : file.symbols(section)) symbols.push_back(symbol.name);
  }
  EXPECT_EQ(std::ranges::count(sections, ".text"), 1);
  EXPECT_EQ(std::ranges::count(symbols, "__libc_start_main"), 1);
  EXPECT_EQ(file.note(NT_GNU_ABI_TAG).size(), 16);
  EXPECT_TRUE(file.note(0xabcdef).empty());
}

TEST(ElfFile, RefusesWhatPointsOutsideIt) {
  const MappedFile program("/proc/self/exe");
  const std::string_view bytes = program.bytes();
  for (const std::string_view part : {bytes.substr(1), bytes.substr(0, 20), bytes.substr(0, 4096)})
    EXPECT_EQ(refusal_of([&] { (void)ElfFile(part, "damaged").sections(); }), "damaged");
  const ElfFile file(bytes, "damaged");
  EXPECT_EQ(refusal_of([&] { (void)file.contents(Elf64_Shdr{.sh_offset = 8, .sh_size = ~0UL}); }),
            "damaged");
  EXPECT_EQ(refusal_of([&] { (void)file.name_of({.sh_name = ~0U}); }), "damaged");
  EXPECT_EQ(refusal_of([&] { (void)file.symbols({.sh_size = sizeof(Elf64_Sym), .sh_link = ~0U}); }),
            "damaged");
}

}  // namespace

}  // namespace frit::test
