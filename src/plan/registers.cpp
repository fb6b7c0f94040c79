#include "plan/registers.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "support/integer.hpp"

namespace frit::plan {
namespace {

/// In the order in which the steps are written, with both ends included.
struct Lifetime {
  int begin = -1, end = -1;
  ir::Expr bytes;
};

class Lifetimes {
 public:
  explicit Lifetimes(int first) : first_(first) {}

  void add(const Steps& steps) {
    for (const Step& step : steps) {
      const int begin = now_++;
      for (const int place : step.places) {
        if (place < first_) continue;
        Lifetime& lifetime = registers[place];
        if (lifetime.begin < 0) lifetime.begin = begin;
        lifetime.end = begin;
      }
      note_sizes(step);
      add(step.body);
      add(step.otherwise);
      if (step.kind == Step::Kind::loop) cross_back_edge(step, begin, now_++);
    }
  }

  std::map<int, Lifetime> registers;

 private:
  void note_sizes(const Step& step) {
    const auto note = [&](int place, const ir::Expr& bytes) {
      if (place >= first_ && !registers[place].bytes) registers[place].bytes = bytes;
    };
    if (step.kind == Step::Kind::stack) {
      const ir::Expr& rows = step.sizes[2];
      note(step.places[1], step.sizes[0] * (rows.known() == 0 ? step.sizes[1] : rows));
    }
    const int inputs = count(step.places) - count(step.sizes);
    for (int o = 0; step.kind == Step::Kind::run && o < count(step.sizes); ++o)
      note(step.places[inputs + o], step.sizes[o]);
  }

  /// What a loop reads from before it, and what it stacks, must last through all its trips. Any
  /// other register of the body is written in each trip before it is read.
  void cross_back_edge(const Step& loop, int begin, int end) {
    for (const Step& step : loop.body) {
      if (step.kind != Step::Kind::stack) continue;
      int& first = registers[step.places[1]].begin;
      first = std::min(first, begin);
    }
    for (auto& [place, lifetime] : registers) {
      if (lifetime.begin <= begin && lifetime.end >= begin) lifetime.end = end;
    }
  }

  int first_;
  int now_ = 0;
};

/// A register that held both small and large values would keep giving back its memory.
bool is_like_size(const ir::Expr& a, const ir::Expr& b) {
  if (!a || !b) return false;
  const auto [low, high] = std::minmax(a->divisor, b->divisor);
  return a == b || (low > 0 && high / 2 <= low && a / a->divisor == b / b->divisor);
}

void renumber(Steps& steps, const std::map<int, int>& numbers) {
  for (Step& step : steps) {
    for (int& place : step.places) {
      if (numbers.contains(place)) place = numbers.at(place);
    }
    renumber(step.body, numbers);
    renumber(step.otherwise, numbers);
  }
}

}  // namespace

int share_registers(Steps& steps, int first) {
  Lifetimes lifetimes(first);
  lifetimes.add(steps);
  std::set<std::pair<int, int>> by_begin;
  for (const auto& [place, lifetime] : lifetimes.registers) by_begin.emplace(lifetime.begin, place);
  std::vector<Lifetime> shared;
  std::map<int, int> numbers;
  for (const auto& entry : by_begin) {
    const Lifetime& own = lifetimes.registers.at(entry.second);
    auto free = std::ranges::find_if(shared, [&](const Lifetime& other) {
      return other.end < own.begin && is_like_size(other.bytes, own.bytes);
    });
    if (free == shared.end()) free = shared.insert(free, own);
    free->end = own.end;
    numbers[entry.second] = first + static_cast<int>(free - shared.begin());
  }
  renumber(steps, numbers);
  return count(shared);
}

}  // namespace frit::plan
