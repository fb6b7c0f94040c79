#include "schedule/cpu/byte_planes.hpp"

namespace frit::schedule::cpu {

using ir::Expr;

BytePlanes::BytePlanes(Context& context, const Panel& block, int64_t words, int height,
                       int64_t tiles, bool may_split)
    : context_(context),
      builder_(context.builder),
      block_(block),
      words_(words),
      height_(height),
      may_split_(may_split) {
  if (!may_split) return;
  marks_ = builder_.allocate(ir::Space::shared, i32, round_up(words, context.lanes));
  lists_ = {builder_.allocate(ir::Space::shared, i32, tiles * (words + 1)), words + 1};
}

Expr BytePlanes::place(const Expr& row, const Expr& word, int plane) const {
  return block_.at(row, word * 4 + plane * block_.pitch / 2);
}

Expr BytePlanes::read(const Expr& row, const Expr& word, std::vector<int64_t> widening) {
  return builder_.intrinsic(ir::Intrinsic::load_words, {place(row, word, 0)}, {block_.memory},
                            std::move(widening), builder_.fresh(i32, context_.lanes));
}

void BytePlanes::write(const Expr& row, const Expr& word, int plane, const Expr& words) {
  builder_.intrinsic(ir::Intrinsic::store_words, {place(row, word, plane), words}, {block_.memory});
}

void BytePlanes::widen(const Expr& rows) {
  const auto dtype = static_cast<int64_t>(builder_.function().memories[block_.memory].dtype);
  const auto widen_row = [&](const Expr& row) {
    const auto widen_words = [&](const Expr& word) {
      for (const int plane : {1, 0}) write(row, word, plane, read(row, word, {dtype, plane}));
    };
    builder_.loop(0, words_, widen_words, context_.lanes, 1);
  };
  builder_.loop(0, rows, widen_row, 1, 1);
}

Expr BytePlanes::split(const Expr& row, bool moves) {
  const auto number = [](int64_t bits) { return ir::constant(u32, {bits}); };
  const auto next_byte = [&](const Expr& word) {
    return ir::apply(ir::Op::shift_right, {word, number(8)});
  };
  const auto mark_words = [&](const Expr& word) {
    Expr any = number(0);
    for (int r = 0; r < height_; ++r) {
      const Expr bytes = cast(read(row + r, word), u32), even = bytes & number(0x00ff00ff);
      const Expr carries = (even + (next_byte(bytes) & number(0x00ff00ff))) & number(0x01000100);
      any = builder_.let(any | carries);
      if (!moves) continue;
      const Expr moved = builder_.let(bytes & (carries - next_byte(carries)));
      write(row + r, word, 1, cast(moved, i32));
      write(row + r, word, 0, cast(bytes - moved, i32));
    }
    builder_.store(marks_, word, cast(minimum(any, number(1)), i32));
  };
  builder_.loop(0, words_, mark_words, context_.lanes, 1);
  const Panel list = lists_.from(row / height_, 0);
  const Expr listed = builder_.variable(0);
  const auto list_word = [&](const Expr& word) {
    if (moves) builder_.store(list.memory, list.start + listed + 1, cast(word, i32));
    builder_.assign(listed, listed + cast(builder_.load(marks_, word), i64));
  };
  builder_.loop(0, words_, list_word, 1, 4);
  if (moves) builder_.store(list.memory, list.start, cast(listed, i32));
  return builder_.let(listed);
}

Expr BytePlanes::prepare(const Expr& rows) {
  // A tile from the middle stands for the block. With a quarter of the words listed, splitting
  // gains nothing.
  Expr is_split = may_split_
                      ? builder_.let(less(split(rows / (2 * height_) * height_, false), words_ / 4))
                      : ir::truth(false);
  builder_.branch(
      is_split,
      [&] {
        builder_.loop(
            0, rows, [&](const Expr& row) { split(row, true); }, height_, 1);
      },
      [&] { widen(rows); });
  return is_split;
}

void BytePlanes::for_listed(const Expr& row, const Builder::Body& body) {
  const Panel list = lists_.from(row / height_, 0);
  const auto entry = [&](const Expr& position) {
    return builder_.let(cast(builder_.load(list.memory, list.start + position), i64));
  };
  builder_.loop(
      0, entry(0), [&](const Expr& position) { body(entry(position + 1)); }, 1, 1);
}

}  // namespace frit::schedule::cpu
