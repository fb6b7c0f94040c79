// A 16x16x16 product is two of the instruction for 16x8x16. In every operand of that, thread t of a
// warp holds pairs of neighbours: the pair t % 4 of line t / 4, and again 8 further on either way.
// The lines are the rows of the left operand and of the sum, and the columns of the right operand.
#include "backends/mesa/plugin/emitter.hpp"

namespace frit::mesa {

/// `strides` are those between lines and along one; `group` and `pair` move on by 8.
Value Matrices::place(Value offset, const std::array<int64_t, 2>& strides, int group, int pair) {
  Value thread = shader_.intrinsic("load_subgroup_invocation", {}, {0, 32});
  Value line = shader_.alu("ushr", {thread, shader_.integer(2)});
  Value within = shader_.alu("iand", {thread, shader_.integer(3)});
  Value own = shader_.alu("iadd", {shader_.alu("imul", {line, shader_.integer(strides[0])}),
                                   shader_.alu("imul", {within, shader_.integer(2 * strides[1])})});
  Value start = shader_.alu("iadd", {shader_.resized(offset, 32), own});
  return shader_.alu("iadd",
                     {start, shader_.integer(8 * (group * strides[0] + pair * strides[1]))});
}

void Matrices::emit(const ir::Statement& statement, Value offset) {
  const std::vector<int64_t>& attributes = statement.attributes;
  Values& own = matrices_[attributes.at(0)];
  if (statement.intrinsic == ir::Intrinsic::matrix_clear) {
    own = {shader_.declare(4, 32, true), shader_.declare(4, 32, true)};
    for (Value half : own) shader_.write(half, shader_.vector(Values(4, shader_.integer(0))));
  } else if (statement.intrinsic == ir::Intrinsic::matrix_multiply) {
    constexpr int kind = nak_matrix_16x8x16 | glsl_f16 << 3 | glsl_f16 << 8;
    for (int half = 0; half < 2; ++half) {
      const Values operands{matrices_.at(attributes[1])[0], matrices_.at(attributes[2])[half],
                            shader_.read(own[half])};
      shader_.write(own[half],
                    shader_.intrinsic("cmat_muladd_nv", operands, {4, 32}, {{index_flags, kind}}));
    }
  } else if (statement.intrinsic == ir::Intrinsic::matrix_store) {
    for (int part = 0; part < 4; ++part) {
      Value sum = shader_.read(own[part / 2]);
      const int group = part % 2;
      memories_.store(statement.memories.at(0), place(offset, {attributes[1], 1}, group, part / 2),
                      shader_.vector({shader_.component(sum, 2 * group),
                                      shader_.component(sum, 2 * group + 1)}));
    }
  } else {
    FRIT_ASSERT(statement.intrinsic == ir::Intrinsic::matrix_load);
    const bool is_right = attributes[2] != 0, is_along_lines = attributes[2] == attributes[3];
    const std::array strides{is_along_lines ? attributes[1] : 1,
                             is_along_lines ? 1 : attributes[1]};
    Values elements;
    for (int part = 0; part < 4; ++part) {
      Value first = is_right ? place(offset, strides, part / 2, part % 2)
                             : place(offset, strides, part % 2, part / 2);
      Value both = is_along_lines ? memories_.load(statement.memories.at(0), first, 2) : nullptr;
      for (int i = 0; i < 2; ++i) {
        elements.push_back(
            both != nullptr
                ? shader_.component(both, i)
                : memories_.load(statement.memories.at(0),
                                 shader_.alu("iadd", {first, shader_.integer(i * strides[1])}), 1));
      }
    }
    const auto middle = elements.begin() + 4;
    own = is_right ? Values{shader_.vector({elements.begin(), middle}),
                            shader_.vector({middle, elements.end()})}
                   : Values{shader_.vector(elements)};
  }
}

}  // namespace frit::mesa
