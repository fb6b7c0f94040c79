#include "schedule/cpu/byte_planes.hpp"

namespace frit::schedule::cpu {

using ir::Expr;

namespace {

Expr integer(int64_t number) { return ir::constant(i32, {number}); }

}  // namespace

BytePlanes::BytePlanes(Context& context, const Panel& block, int64_t words, const TileShape& tile,
                       int64_t tiles, bool may_split)
    : context_(context),
      builder_(context.builder),
      block_(block),
      words_(words),
      tile_(tile),
      may_split_(may_split) {
  if (!may_split) return;
  const auto allocate = [&](int64_t size) {
    return builder_.allocate(ir::Space::shared, i32, size);
  };
  marks_ = allocate(round_up(words, context.lanes));
  lists_ = {allocate(tiles * (words + 1)), words + 1};
  row_terms_ = allocate(tiles * tile.rows);
  column_terms_ = allocate(int64_t{tile.vectors} * context.lanes);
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

Expr BytePlanes::add_bytes(const Expr& sum, const Expr& words, DType dtype) {
  const Expr ones = builder_.let(ir::splat(integer(0x01010101), context_.lanes));
  return builder_.intrinsic(
      ir::Intrinsic::dot, {sum, ones, words}, {},
      {static_cast<int64_t>(dtype == u8 ? i8 : u8), static_cast<int64_t>(dtype), 1},
      builder_.fresh(i32, context_.lanes));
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

Expr BytePlanes::split(const Expr& row, const Expr& form, bool moves) {
  const auto number = [](int64_t bits) { return ir::constant(u32, {bits}); };
  const auto next_byte = [&](const Expr& word) {
    return ir::apply(ir::Op::shift_right, {word, number(8)});
  };
  const auto by_form = [&](int64_t high, int64_t middle) {
    const Expr other =
        select(equal(form, static_cast<int>(Form::high)), number(high), number(middle));
    return builder_.let(ir::splat(select(equal(form, 0), number(0), other), context_.lanes));
  };
  // With the bias, the sum of a pair that the form cannot take has its ninth bit set.
  const Expr bias = by_form(0x01010101, 0x01800180), flip = by_form(0xffffffff, 0x80808080);
  const auto mark_words = [&](const Expr& word) {
    Expr any = number(0);
    for (int r = 0; r < tile_.rows; ++r) {
      const Expr bytes = cast(read(row + r, word), u32), even = bytes & number(0x00ff00ff);
      const Expr carries =
          (even + (next_byte(bytes) & number(0x00ff00ff)) + bias) & number(0x01000100);
      any = builder_.let(any | carries);
      if (!moves) continue;
      const Expr formed = builder_.let(ir::apply(ir::Op::bit_xor, {bytes, flip}));
      const Expr moved = builder_.let(formed & (carries - next_byte(carries)));
      write(row + r, word, 1, cast(moved, i32));
      write(row + r, word, 0, cast(formed - moved, i32));
    }
    builder_.store(marks_, word, cast(minimum(any, number(1)), i32));
  };
  builder_.loop(0, words_, mark_words, context_.lanes, 1);
  const Panel list = lists_.from(row / tile_.rows, 0);
  const Expr listed = builder_.variable(0);
  const auto list_word = [&](const Expr& word) {
    if (moves) builder_.store(list.memory, list.start + listed + 1, cast(word, i32));
    builder_.assign(listed, listed + cast(builder_.load(marks_, word), i64));
  };
  builder_.loop(0, words_, list_word, 1, 4);
  if (moves) builder_.store(list.memory, list.start, cast(listed, i32));
  return builder_.let(listed);
}

/// A tile from the middle stands for the block. With a quarter of the words listed, splitting gains
/// nothing, and all forms but the first cost as much as another row.
Expr BytePlanes::choose_form(const Expr& rows) {
  constexpr int fewest_rows = 8, rare = 16;
  const Expr chosen = builder_.variable(form_), fewest = builder_.variable(words_ / 4);
  const Expr sample = builder_.let(rows / (2 * tile_.rows) * tile_.rows);
  const auto try_form = [&](const Expr& form) {
    builder_.branch(less(words_ / rare, fewest), [&] {
      const Expr listed = split(sample, form, false);
      builder_.assign(chosen, select(less(listed, fewest), form, chosen));
      builder_.assign(fewest, minimum(listed, fewest));
    });
  };
  builder_.loop(0, select(less(rows, fewest_rows), 1, static_cast<int>(Form::widened)), try_form, 1,
                1);
  return builder_.let(chosen);
}

void BytePlanes::sum_row(const Expr& row) {
  const int lanes = context_.lanes;
  const Expr sum = builder_.variable(ir::splat(integer(0), lanes));
  const int64_t whole = words_ / lanes * lanes;
  const auto add_words = [&](const Expr& word) {
    builder_.assign(sum, add_bytes(sum, read(row, word), u8));
  };
  builder_.loop(0, whole, add_words, lanes, 1);
  if (whole < words_) {
    const Expr inside = context_.access.vectorize(less(context_.lane(), words_ - whole), lanes);
    builder_.assign(sum,
                    add_bytes(sum, builder_.let(select(inside, read(row, whole), integer(0))), u8));
  }
  const Expr centred = context_.across_lanes(ir::Op::add, sum) - integer(4 * words_ * 128);
  builder_.store(row_terms_, row, centred * integer(-128));
}

void BytePlanes::prepare(const Expr& rows) {
  if (!may_split_) return widen(rows);
  form_ = choose_form(rows);
  const auto split_rows = [&] {
    builder_.branch(is(Form::middle), [&] {
      builder_.loop(
          0, rows, [&](const Expr& row) { sum_row(row); }, 1, 1);
    });
    builder_.loop(
        0, rows, [&](const Expr& row) { split(row, form_, true); }, tile_.rows, 1);
  };
  builder_.branch(
      is(Form::widened), [&] { widen(rows); }, split_rows);
}

void BytePlanes::start_panel(const std::function<Expr(const Expr&, int)>& weights) {
  builder_.branch(is(Form::high) | is(Form::middle), [&] {
    ir::Exprs sums;
    while (count(sums) < tile_.vectors)
      sums.push_back(builder_.variable(ir::splat(integer(0), context_.lanes)));
    const auto add_word = [&](const Expr& word) {
      for (int v = 0; v < tile_.vectors; ++v)
        builder_.assign(sums[v], add_bytes(sums[v], weights(word, v), i8));
    };
    builder_.loop(0, words_, add_word, 1, 1);
    for (int v = 0; v < tile_.vectors; ++v) {
      builder_.store(column_terms_, v * context_.lanes,
                     sums[v] * select(is(Form::high), integer(255), integer(128)));
    }
  });
}

void BytePlanes::restore(const Panel& sums, const Expr& row) {
  const int lanes = context_.lanes;
  for (const Form form : {Form::high, Form::middle}) {
    const auto restore_row = [&](const Expr& r) {
      for (int first = 0; first < tile_.vectors * lanes; first += lanes) {
        const Expr sum = builder_.load(sums.memory, sums.at(r, first), lanes);
        const Expr columns = builder_.load(column_terms_, first, lanes);
        builder_.store(sums.memory, sums.at(r, first),
                       form == Form::high ? columns - sum
                                          : columns + sum + builder_.load(row_terms_, row + r));
      }
    };
    builder_.branch(is(form), [&] { builder_.loop(0, tile_.rows, restore_row, 1, 1); });
  }
}

void BytePlanes::for_listed(const Expr& row, const Builder::Body& body) {
  const Panel list = lists_.from(row / tile_.rows, 0);
  const auto entry = [&](const Expr& position) {
    return builder_.let(cast(builder_.load(list.memory, list.start + position), i64));
  };
  builder_.loop(
      0, entry(0), [&](const Expr& position) { body(entry(position + 1)); }, 1, 1);
}

}  // namespace frit::schedule::cpu
