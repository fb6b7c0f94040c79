#include <optional>
#include <unordered_map>
#include <utility>

#include "backends/mesa/plugin/compilers.hpp"

namespace frit::mesa {
namespace {

/// LLVMOpcode.
enum Opcode : std::uint8_t {
  not_an_instruction = 0,
  branch = 2,
  add = 8,
  shift_left = 20,
  bit_and = 23,
  bit_xor = 25,
  store = 28,
  zero_extend = 31,
  sign_extend = 32,
  to_pointer = 40,
  bit_cast = 41,
  compare = 42,
  function_call = 45,
  shuffle = 52,
};

int opcode_of(void* value) { return call<int>("LLVMGetInstructionOpcode", value); }
void* operand(void* value, unsigned index) { return call("LLVMGetOperand", value, index); }
void* type_of(void* value) { return call("LLVMTypeOf", value); }
unsigned lanes_of(void* value) { return call<unsigned>("LLVMGetVectorSize", type_of(value)); }

std::string_view name_of(void* value) {
  std::size_t length = 0;
  const auto* letters = call<const char*>("LLVMGetValueName2", value, &length);
  return {letters, length};
}

std::optional<int64_t> constant_lane(void* vector, unsigned lane) {
  void* element = call<int>("LLVMIsConstant", vector) != 0
                      ? call("LLVMGetAggregateElement", vector, lane)
                      : nullptr;
  if (element == nullptr || call("LLVMIsAConstantInt", element) == nullptr) return std::nullopt;
  return call<int64_t>("LLVMConstIntGetSExtValue", element);
}

bool is_splat(void* value) {
  bool is_same = opcode_of(value) == shuffle;
  for (unsigned lane = 0; is_same && lane < lanes_of(value); ++lane)
    is_same = call<int>("LLVMGetMaskValue", value, lane) == 0;
  return is_same;
}

/// The difference between neighbouring lanes, if it is a constant.
std::optional<int64_t> step_of(void* value) {
  if (is_splat(value)) return 0;
  if (const std::optional<int64_t> first = constant_lane(value, 0)) {
    const int64_t step = constant_lane(value, 1).value_or(0) - *first;
    for (unsigned lane = 1; lane < lanes_of(value); ++lane) {
      if (constant_lane(value, lane) != *first + step * lane) return std::nullopt;
    }
    return step;
  }
  const int opcode = opcode_of(value);
  if (opcode != add && opcode != shift_left && opcode != to_pointer) return std::nullopt;
  const std::optional<int64_t> a = step_of(operand(value, 0));
  if (!a || opcode == to_pointer) return a;
  const std::optional<int64_t> b = step_of(operand(value, 1)),
                               amount = constant_lane(operand(value, 1), 0);
  if (opcode == add) return b ? std::optional(*a + *b) : std::nullopt;
  return b == 0 && amount ? std::optional(*a * (int64_t{1} << *amount)) : std::nullopt;
}

bool is_uniform(void* mask) {
  const int opcode = opcode_of(mask);
  if (opcode == bit_and || opcode == bit_xor)
    return is_uniform(operand(mask, 0)) && is_uniform(operand(mask, 1));
  return step_of(opcode == sign_extend ? operand(mask, 0) : mask) == 0;
}

class Unmasker {
 public:
  Unmasker(void* function, void* builder)
      : module_(call("LLVMGetGlobalParent", function)), builder_(builder) {
    for (void* block = call("LLVMGetFirstBasicBlock", function); block != nullptr;
         block = call("LLVMGetNextBasicBlock", block)) {
      positions_[block] = count(blocks_);
      blocks_.push_back(block);
    }
  }

  void run() {
    for (void* block : blocks_) {
      for (void* next = call("LLVMGetFirstInstruction", block); next != nullptr;) {
        void* instruction = std::exchange(next, call("LLVMGetNextInstruction", next));
        if (opcode_of(instruction) == function_call) make_contiguous(instruction);
        if (opcode_of(instruction) != branch || call<int>("LLVMIsConditional", instruction) == 0)
          continue;
        void* condition = call("LLVMGetCondition", instruction);
        if (name_of(condition).starts_with("i1cond")) keep_lanes_together(instruction);
        if (name_of(condition).starts_with("any_active")) enter_arm(instruction, condition);
      }
    }
  }

 private:
  /// The last store of a trip notes which lanes have left the loop. If it goes on, none has.
  static void keep_lanes_together(void* instruction) {
    while (opcode_of(instruction) != store)
      instruction = call("LLVMGetPreviousInstruction", instruction);
    call<void>("LLVMInstructionEraseFromParent", instruction);
  }

  /// Within an arm that was taken, the uniform factors of its mask are all ones.
  void enter_arm(void* jump, void* condition) {
    void* mask = operand(condition, 0);
    while (opcode_of(mask) == zero_extend || opcode_of(mask) == bit_cast) mask = operand(mask, 0);
    if (opcode_of(mask) != compare) return;
    void* arm = call("LLVMGetSuccessor", jump, 0U);
    call<void>("LLVMPositionBuilderBefore", builder_, call("LLVMGetFirstInstruction", arm));
    narrow(operand(mask, 0), positions_.at(arm), positions_.at(call("LLVMGetSuccessor", jump, 1U)));
  }

  /// Replaces a mask and its factors in the blocks from `first` up to `end`.
  void* narrow(void* mask, int first, int end) {
    if (opcode_of(mask) == not_an_instruction) return mask;
    void* narrowed = nullptr;
    if (is_uniform(mask)) {
      narrowed = call("LLVMConstAllOnes", type_of(mask));
    } else if (opcode_of(mask) == bit_and) {
      narrowed = call("LLVMBuildAnd", builder_, narrow(operand(mask, 0), first, end),
                      narrow(operand(mask, 1), first, end), "");
    } else {
      return mask;
    }
    std::vector<void*> users;
    for (void* use = call("LLVMGetFirstUse", mask); use != nullptr;
         use = call("LLVMGetNextUse", use))
      users.push_back(call("LLVMGetUser", use));
    for (void* user : users) {
      const int position = positions_.at(call("LLVMGetInstructionParent", user));
      for (int i = 0;
           position >= first && position < end && i < call<int>("LLVMGetNumOperands", user); ++i) {
        if (operand(user, i) == mask) call<void>("LLVMSetOperand", user, i, narrowed);
      }
    }
    return narrowed;
  }

  /// A gather or scatter of adjacent elements takes the same operands as a masked load or store.
  void make_contiguous(void* instruction) {
    const std::string_view name = name_of(call("LLVMGetCalledValue", instruction));
    const bool loads = name.starts_with("llvm.masked.gather");
    if (!loads && !name.starts_with("llvm.masked.scatter")) return;
    std::array<void*, 4> operands{};
    for (unsigned i = 0; i < operands.size(); ++i) operands.at(i) = operand(instruction, i);
    void*& pointer = operands[loads ? 0 : 1];
    void*& alignment = operands[loads ? 1 : 2];
    if (step_of(pointer) != call<int64_t>("LLVMConstIntGetSExtValue", alignment)) return;
    call<void>("LLVMPositionBuilderBefore", builder_, instruction);
    pointer = first_lane(pointer);
    std::array types{type_of(loads ? instruction : operands[0]), type_of(pointer)};
    const std::string_view wanted = loads ? "llvm.masked.load" : "llvm.masked.store";
    void* callee = call("LLVMGetIntrinsicDeclaration", module_,
                        call<unsigned>("LLVMLookupIntrinsicID", wanted.data(), wanted.size()),
                        types.data(), types.size());
    void* access = call("LLVMBuildCall2", builder_, call("LLVMGlobalGetValueType", callee), callee,
                        operands.data(), 4U, "");
    if (loads) call<void>("LLVMReplaceAllUsesWith", instruction, access);
    call<void>("LLVMInstructionEraseFromParent", instruction);
  }

  /// Of a value that has a step, as arithmetic on scalars.
  void* first_lane(void* value) {
    const int opcode = opcode_of(value);
    if (opcode == to_pointer)
      return call("LLVMBuildIntToPtr", builder_, first_lane(operand(value, 0)),
                  call("LLVMGetElementType", type_of(value)), "");
    if (opcode == add || opcode == shift_left)
      return call("LLVMBuildBinOp", builder_, opcode, first_lane(operand(value, 0)),
                  first_lane(operand(value, 1)), "");
    void* zero = call("LLVMConstNull",
                      call("LLVMInt32TypeInContext", call("LLVMGetModuleContext", module_)));
    return call("LLVMBuildExtractElement", builder_, value, zero, "");
  }

  void *module_, *builder_;
  std::vector<void*> blocks_;
  std::unordered_map<void*, int> positions_;
};

}  // namespace

void unmask(void* function, void* builder) { Unmasker(function, builder).run(); }

}  // namespace frit::mesa
