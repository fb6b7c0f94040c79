// Functions, control flow and the operations on whole vectors.
#include "backends/cuda/cuda.hpp"
#include "backends/cuda/writer.hpp"
#include "ir/traverse.hpp"
#include "support/error.hpp"

namespace frit::codegen::cuda {
namespace {

using ir::Action;
using ir::Expr;
using ir::Op;
using ir::Statement;

/// The lanes of an operation that only picks among those of its operands.
Texts rearranged(const Writer& writer, const Expr& operation) {
  const ir::Exprs& args = operation->args;
  Texts lanes;
  for (int i = 0; i < operation->lanes; ++i) {
    switch (operation->op) {
      case Op::splat: lanes.push_back(writer.lane(args[0])); break;
      case Op::ramp: lanes.push_back(literal(operation->dtype, {i})); break;
      case Op::extract: lanes.push_back(writer.lane(args[0], operation->id)); break;
      case Op::vector: lanes.push_back(writer.lane(args[i])); break;
      default: {
        const int from = static_cast<int>(args[2 + i]->low);
        const int width = args[0]->lanes;
        lanes.push_back(writer.lane(args[from / width], from % width));
      }
    }
  }
  return lanes;
}

void write_copy(Writer& writer, const Expr& result, const Expr& source) {
  if (Writer::is_packed(result)) return writer.define_words(result, writer.words(source));
  writer.define(result, writer.lanes(source));
}

void write_let(Writer& writer, const Expr& result, const Expr& operation) {
  if (is_leaf(operation->op)) return write_copy(writer, result, operation);
  if (operation->op == Op::load) return write_load(writer, result, operation);
  const ir::Exprs& args = operation->args;
  if (operation->op > Op::load) {
    const bool may_change =
        (operation->uses & ir::uses_value) != 0 && !ir::collect(args, Op::variable).empty();
    if (may_change) return writer.define(result, rearranged(writer, operation));
    return writer.alias(result, rearranged(writer, operation));
  }
  Texts parts;
  if (operation->op == Op::cast && Writer::is_packed(result) && args[0]->dtype == f32) {
    for (int i = 0; i < result->lanes; i += 2) {
      parts.push_back(fmt::format("pack_{}({}, {})", name_of(result->dtype),
                                  writer.lane(args[0], i), writer.lane(args[0], i + 1)));
    }
    return writer.define_words(result, parts);
  }
  for (int i = 0; i < result->lanes; ++i) {
    Texts operands;
    for (const Expr& arg : args) operands.push_back(writer.lane(arg, i));
    parts.push_back(compute(operation, result, operands, writer.approximates()));
  }
  writer.define(result, parts);
}

void write_assign(Writer& writer, const Expr& variable, const Expr& value) {
  const Texts targets = writer.registers(variable);
  const Texts sources = writer.registers(value);
  Texts parts;
  for (int i = 0; i < count(targets); ++i) parts.push_back(targets[i] + " = " + sources.at(i));
  writer.line(join(parts) + ";");
}

void write_block(Writer& writer, std::string_view heading, const std::vector<Statement>& body);

void write_loop(Writer& writer, const Statement& loop) {
  const std::string counter = fmt::format("v{}", loop.result->id);
  writer.alias(loop.result, {counter});
  if (loop.attributes.at(0) > 0) writer.line(fmt::format("#pragma unroll {}", loop.attributes[0]));
  write_block(writer,
              fmt::format("for ({0} {1} = {2}; {1} < {3}; {1} += {4})",
                          type_name(loop.result->dtype), counter, writer.lane(loop.args.at(0)),
                          writer.lane(loop.args.at(1)), writer.lane(loop.args.at(2))),
              loop.body);
}

void write_statement(Writer& writer, const Statement& statement) {
  switch (statement.action) {
    case Action::let: return write_let(writer, statement.result, statement.args.at(0));
    case Action::declare: return write_copy(writer, statement.result, statement.args.at(0));
    case Action::assign: return write_assign(writer, statement.result, statement.args.at(0));
    case Action::store: return write_store(writer, statement);
    case Action::loop: return write_loop(writer, statement);
    case Action::intrinsic: return writer.dialect().write_intrinsic(writer, statement);
    case Action::branch:
      write_block(writer, fmt::format("if ({})", writer.lane(statement.args.at(0))),
                  statement.body);
      if (!statement.otherwise.empty()) write_block(writer, "else", statement.otherwise);
  }
}

void write_block(Writer& writer, std::string_view heading, const std::vector<Statement>& body) {
  writer.open(heading);
  for (const Statement& statement : body) write_statement(writer, statement);
  writer.close();
}

std::string heading_of(const ir::Function& function) {
  // No pointer is `restrict`: the compiler would then move its loads above `await_launches`.
  Texts parameters;
  for (int id = 0; id < count(function.memories); ++id) {
    const ir::Memory& memory = function.memories[id];
    if (memory.space != ir::Space::global) continue;
    parameters.push_back(fmt::format("{}{}* b{}", memory.writable ? "" : "const ",
                                     stored_type_name(memory.dtype), id));
  }
  for (int i = 0; i < count(function.symbols); ++i) parameters.push_back(fmt::format("i64 s{}", i));
  for (int i = 0; i < count(function.tensor_maps); ++i) {
    parameters.push_back(fmt::format("const __grid_constant__ TensorMap m{}", i));
  }
  return fmt::format(
      "extern \"C\" __global__ void __launch_bounds__({}{}){}\n{}({})",
      function.block[0] * function.block[1] * function.block[2],
      function.resident_blocks > 0 ? fmt::format(", {}", function.resident_blocks) : "",
      function.cluster > 1 ? fmt::format(" __cluster_dims__({}, 1, 1)", function.cluster) : "",
      function.name, join(parameters));
}

void declare_base(Writer& writer) {
  if (writer.function().shared_bytes > 0)
    writer.line("const u32 base = __cvta_generic_to_shared(shared);");
}

}  // namespace

std::string print(const ir::Function& function, const Target& target, bool fast_math) {
  FRIT_ASSERT(function.shared_bytes <= target.shared_bytes);
  return print(function, {write_intrinsic, declare_base, true},
               fast_math || function.narrow_results);
}

std::string print(const ir::Function& function, const Dialect& dialect, bool approximates) {
  Writer writer(function, dialect, approximates);
  writer.open(heading_of(function));
  dialect.begin_function(writer);
  for (int id = 0; id < count(function.memories); ++id) {
    const ir::Memory& memory = function.memories[id];
    const std::string_view type = stored_type_name(memory.dtype);
    if (memory.space == ir::Space::shared) {
      writer.line(fmt::format("{0}* b{1} = ({0}*)(shared + {2});", type, id, memory.offset));
    } else if (memory.space == ir::Space::local) {
      writer.line(
          fmt::format("__align__({}) {} b{}[{}];", memory.alignment, type, id, memory.size));
    }
  }
  for (const Statement& statement : function.body) write_statement(writer, statement);
  writer.close();
  return writer.take_text();
}

}  // namespace frit::codegen::cuda
