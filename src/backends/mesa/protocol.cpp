#include "backends/mesa/protocol.hpp"

#include "ir/construct.hpp"
#include "plan/archive.hpp"
#include "support/error.hpp"

namespace frit::mesa {
namespace {

using plan::Archive;

template <class... Enums>
void numbered(Archive& archive, Enums&... values) {
  (archive(reinterpret_cast<std::uint8_t&>(values)), ...);
}

template <class Item>
void walk(Archive& archive, std::vector<Item>& items);

/// Exactly as it is: the simplifier must not undo what the Loop builder chose.
void walk(Archive& archive, ir::Expr& expr) {
  bool is_present = static_cast<bool>(expr);
  archive(is_present);
  if (!is_present) return;
  ir::ExprNode node = expr ? *expr : ir::ExprNode();
  numbered(archive, node.op, node.dtype);
  archive(node.lanes, node.id, node.scalar.integer, node.name, node.low, node.high, node.divisor);
  walk(archive, node.args);
  if (archive.reading()) expr = ir::make_node(std::move(node));
}

void walk(Archive& archive, ir::Statement& statement) {
  numbered(archive, statement.action, statement.intrinsic);
  archive(statement.memories, statement.attributes);
  walk(archive, statement.result);
  walk(archive, statement.args);
  walk(archive, statement.body);
  walk(archive, statement.otherwise);
}

void walk(Archive& archive, ir::Memory& memory) {
  auto& [space, dtype, writable, alignment, size, offset, width, height, constant] = memory;
  numbered(archive, space, dtype);
  archive(writable, alignment, size, offset, width, height, constant);
}

void walk(Archive& archive, ir::Function& function) {
  archive(function.name, function.block, function.shared_bytes, function.narrow_results);
  for (ir::Expr& size : function.grid) walk(archive, size);
  walk(archive, function.memories);
  walk(archive, function.symbols);
  walk(archive, function.body);
}

template <class Item>
void walk(Archive& archive, std::vector<Item>& items) {
  items.resize(archive.length(items.size()));
  for (Item& item : items) walk(archive, item);
}

void walk(Archive& archive, Request& request) {
  archive(request.target.name, request.target.capability, request.target.has_f64,
          request.fast_math);
  walk(archive, request.functions);
}

}  // namespace

std::string encode_request(Request request) {
  Archive archive;
  walk(archive, request);
  return archive.take_bytes();
}

Request decode_request(std::string_view bytes) {
  Archive archive(ir::Array::copy_of(u8, {std::ssize(bytes)}, bytes.data()));
  Request request;
  walk(archive, request);
  return request;
}

// An answer is a line for each function that spilled, an empty line, and the bytes.

std::string encode_answer(const MachineCode& code) {
  std::string text;
  for (const std::string& name : code.spilled) text += name + '\n';
  return text + '\n' + code.bytes;
}

MachineCode decode_answer(std::string_view bytes) {
  MachineCode code;
  for (std::size_t end = 0; (end = bytes.find('\n')) != 0; bytes.remove_prefix(end + 1)) {
    FRIT_ASSERT(end != std::string_view::npos);
    code.spilled.emplace_back(bytes.substr(0, end));
  }
  code.bytes = bytes.substr(1);
  return code;
}

}  // namespace frit::mesa
