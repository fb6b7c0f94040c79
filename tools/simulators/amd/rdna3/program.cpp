#include "amd/rdna3/program.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <set>

namespace simulator::amd {
namespace {

/// With FRIT_SIMULATOR_LISTING, appends each distinct instruction to that file, for comparison with
/// another disassembler.
void list(const Instruction& instruction, bool wave32) {
  static const std::string path = setting("FRIT_SIMULATOR_LISTING");
  if (path.empty()) return;
  static const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
  static std::mutex mutex;
  static auto& seen = *new std::set<std::pair<bool, std::array<u32, 3>>>();
  const std::lock_guard lock(mutex);
  if (!seen.emplace(wave32, instruction.words).second) return;
  std::string line = wave32 ? "32\t" : "64\t";
  for (int i = 0; i < instruction.length; ++i)
    line += fmt::format("{}{:08X}", i == 0 ? "" : " ", instruction.words[i]);
  line += fmt::format("\t{}\n", to_string(instruction));
  if (write(file, line.data(), line.size()) < 0) reject("cannot write to {}", path);
}

}  // namespace

Program::Program(Port& port, u64 entry, bool wave32)
    : port_(port), wave32_(wave32), begin_(entry), end_(entry) {}

bool Program::is_current() {
  const auto region = gpu().memory.find(begin_);
  if (bytes_.empty() || !region || !region->holds(begin_, bytes_.size())) return false;
  if (std::memcmp(port_.direct(begin_, bytes_.size()), bytes_.data(), bytes_.size()) != 0)
    return false;
  port_.access(begin_, bytes_.size(), Path::instruction, false);
  return true;
}

void Program::limit_vectors(int count) {
  vector_limit_ = count;
  if (vectors_ > count)
    reject("the code uses {} vector registers, and RSRC1 gives it {}", vectors_, count);
}

void Program::note_vectors(const Instruction& instruction) {
  const auto note = [&](const Operand& operand) {
    if (operand.kind == Operand::vector)
      vectors_ = std::max(vectors_, operand.index + operand.words);
  };
  note(instruction.result);
  std::ranges::for_each(instruction.sources, note);
  if (!instruction.pair) return;
  for (const Instruction& part : *instruction.pair) note_vectors(part);
}

Instruction* Program::decode_at(u64 address) {
  std::array<u32, 3> words{};
  std::memcpy(words.data(), port_.access(address, sizeof(words), Path::instruction, false),
              sizeof(words));
  Instruction& instruction = instructions_[address] = decode(words, address, wave32_);
  begin_ = std::min(begin_, address);
  end_ = std::max(end_, address + instruction.length * sizeof(u32));
  note_vectors(instruction);
  list(instruction, wave32_);
  return &instruction;
}

const Instruction* Program::at(u64 start) {
  if (const auto found = instructions_.find(start); found != instructions_.end())
    return &found->second;
  Instruction* first = nullptr;
  for (std::vector<std::pair<u64, Instruction**>> links{{start, &first}}; !links.empty();) {
    const auto [address, link] = links.back();
    links.pop_back();
    if (const auto found = instructions_.find(address); found != instructions_.end()) {
      *link = &found->second;
      continue;
    }
    Instruction& instruction = *(*link = decode_at(address));
    const Opcode* opcode = instruction.opcode;
    const u64 after = address + instruction.length * sizeof(u32);
    if (opcode != nullptr && opcode->is(Opcode::branches))
      links.emplace_back(after + i64{instruction.offset} * sizeof(u32), &instruction.target);
    if (instruction.pair || (opcode != nullptr && !opcode->is(Opcode::ends_flow)))
      links.emplace_back(after, &instruction.next);
  }
  const std::byte* code = port_.direct(begin_, end_ - begin_);
  bytes_.assign(code, code + (end_ - begin_));
  limit_vectors(vector_limit_);
  return first;
}

}  // namespace simulator::amd
