// Loads and stores, as wide as their alignment is known to allow.
#include <algorithm>
#include <numeric>

#include "backends/cuda/writer.hpp"
#include "support/error.hpp"

namespace frit::codegen::cuda {
namespace {

using ir::Expr;

constexpr int64_t widest_bytes = 16;
constexpr int64_t word_bytes = 4;

/// One access: its place, and how it divides into registers.
struct Span {
  int memory = 0;
  Expr offset, valid;
  int64_t element_bytes = 0;
  int lanes = 1;  ///< per instruction

  Span(const Writer& writer, int memory_id, Expr place, Expr condition, int total_lanes)
      : memory(memory_id), offset(std::move(place)), valid(std::move(condition)) {
    const ir::Memory& info = writer.function().memories.at(memory);
    element_bytes = static_cast<int64_t>(size_of(info.dtype));
    if (offset->lanes > 1 || valid->lanes > 1) return;
    const int64_t elements = std::gcd(offset.known().value_or(offset->divisor), total_lanes);
    const int64_t bytes =
        std::gcd(std::gcd(elements * element_bytes, info.alignment), widest_bytes);
    if (bytes >= word_bytes) lanes = static_cast<int>(std::max<int64_t>(bytes / element_bytes, 1));
  }

  [[nodiscard]] int64_t register_bytes() const {
    return lanes == 1 ? element_bytes : std::max(element_bytes, word_bytes);
  }
  [[nodiscard]] int registers() const {
    return static_cast<int>(lanes * element_bytes / register_bytes());
  }
  [[nodiscard]] std::string type() const {
    if (registers() == 1) return fmt::format("u{}", 8 * register_bytes());
    return fmt::format("{}{}", element_bytes > word_bytes ? "ulonglong" : "uint", registers());
  }
  [[nodiscard]] std::string address(const Writer& writer, int lane) const {
    const std::string start = Writer::pointer(memory, writer.lane(offset, lane));
    return offset->lanes > 1 || lane == 0 ? start : fmt::format("{} + {}", start, lane);
  }
};

/// A guard written in C becomes a branch, and the compiler then waits for the load inside it.
Texts write_predicated_load(Writer& writer, const Span& span, int lane) {
  const int64_t bits = 8 * span.register_bytes();
  Texts names, zeros;
  for (int i = 0; i < span.registers(); ++i) {
    names.push_back(writer.temporary());
    zeros.push_back(names.back() + " = 0");
  }
  writer.line(fmt::format("u{} {};", std::max<int64_t>(bits, 16), join(zeros)));
  Assembly assembly;
  const std::string results = assembly.outputs(bits == 64 ? "+l" : bits == 32 ? "+r" : "+h", names);
  const std::string code = fmt::format(
      "@p ld.global{}.u{} {}, [{}];", names.size() == 1 ? "" : fmt::format(".v{}", names.size()),
      bits, results, assembly.input("l", span.address(writer, lane)));
  assembly.write(writer, assembly.with_predicate(writer.lane(span.valid, lane), code), false);
  return names;
}

Texts write_plain_load(Writer& writer, const Span& span, int lane) {
  const std::string name = writer.temporary();
  const std::string read = fmt::format("*(const {}*)({})", span.type(), span.address(writer, lane));
  if (span.valid.is_true()) {
    writer.line(fmt::format("{} {} = {};", span.type(), name, read));
  } else {
    writer.line(fmt::format("{0} {1} = {{}}; if ({2}) {1} = {3};", span.type(), name,
                            writer.lane(span.valid, lane), read));
  }
  if (span.registers() == 1) return {name};
  Texts fields;
  for (const char field : std::string_view("xyzw").substr(0, span.registers())) {
    fields.push_back(fmt::format("{}.{}", name, field));
  }
  return fields;
}

}  // namespace

void write_load(Writer& writer, const Expr& result, const Expr& load) {
  const Span span(writer, load->id, load->args.at(1), load->args[0], load->lanes);
  const ir::Memory& memory = writer.function().memories[load->id];
  const bool predicated = writer.dialect().has_ptx && !span.valid.is_true() &&
                          memory.space == ir::Space::global && !memory.writable;
  Texts parts;
  for (int lane = 0; lane < load->lanes; lane += span.lanes) {
    for (std::string& part : predicated ? write_predicated_load(writer, span, lane)
                                        : write_plain_load(writer, span, lane)) {
      parts.push_back(span.lanes == 1 ? from_bits(part, load->dtype) : std::move(part));
    }
  }
  if (span.lanes == 1) return writer.alias(result, std::move(parts));
  writer.alias_words(result, std::move(parts));
}

void write_store(Writer& writer, const ir::Statement& store) {
  const Expr& value = store.args.at(1);
  const Span span(writer, store.memories.at(0), store.args[0], store.args.at(2), value->lanes);
  const Texts words = span.lanes > 1 ? writer.words(value) : Texts();
  for (int lane = 0; lane < value->lanes; lane += span.lanes) {
    std::string stored = to_bits(writer.lane(value, lane), value->dtype);
    if (span.lanes > 1) {
      const auto first = words.begin() + int64_t{lane} / span.lanes * span.registers();
      stored = join({first, first + span.registers()});
      if (span.registers() > 1) stored = fmt::format("{}{{{}}}", span.type(), stored);
    }
    const std::string guard =
        span.valid.is_true() ? "" : fmt::format("if ({}) ", writer.lane(span.valid, lane));
    writer.line(
        fmt::format("{}*({}*)({}) = {};", guard, span.type(), span.address(writer, lane), stored));
  }
}

}  // namespace frit::codegen::cuda
