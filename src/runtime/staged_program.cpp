#include "runtime/staged_program.hpp"

#include <algorithm>
#include <utility>

#include "ir/traverse.hpp"
#include "ops/shape.hpp"
#include "runtime/executor.hpp"
#include "support/error.hpp"

namespace frit::model {
namespace {

/// Every path keeps compiled code and packed weights, so the tree starts afresh beyond this many.
constexpr int most_paths = 16;

std::string key_of(const ir::Array& answer) {
  std::string key = ir::to_string(ir::to_shape(answer.shape));
  return key.append(reinterpret_cast<const char*>(answer.data.get()), answer.bytes());
}

/// A symbol for the sizes that round up to the same power of 4. Memory is planned for the largest.
ir::Expr bucket_of(const std::string& name, int64_t size) {
  constexpr int64_t first_bucket = 16;
  int64_t high = first_bucket;
  while (high < size) high *= 4;
  return ir::symbol(name, high == first_bucket ? 2 : high / 4 + 1, high);
}

}  // namespace

StagedProgram::StagedProgram(ir::Values inputs, Tracer tracer,
                             std::shared_ptr<device::Device> device, CompileOptions options)
    : inputs_(std::move(inputs)),
      tracer_(std::move(tracer)),
      device_(std::move(device)),
      options_(std::move(options)) {
  ir::Exprs sizes;
  for (const ir::Value& input : inputs_) sizes = ops::joined(sizes, input->shape);
  input_symbols_ = ir::collect(sizes, ir::Op::symbol);
}

NamedResidents StagedProgram::run(const Residents& inputs, const ir::SymbolValues& symbols,
                                  Log* log) {
  Call call{inputs, symbols, log, input_symbols_};
  if (auto outputs = replay(call)) return std::move(*outputs);
  call = {inputs, symbols, log, input_symbols_};
  if (log != nullptr) log->steps.clear();
  return trace(call);
}

std::optional<NamedResidents> StagedProgram::replay(Call& call) {
  for (int position = 0; position < count(stages_);) {
    Stage& stage = stages_[position];
    const auto holds = [&](const ir::Expr& condition) {
      return ir::evaluate_size(condition, call.symbols) != 0;
    };
    if (!std::ranges::all_of(stage.assumptions, holds)) break;
    if (stage.question < 0) return conclude(stage, call);
    const auto next = stage.next.find(ask(stage, call).key);
    if (next == stage.next.end()) break;
    position = next->second;
  }
  return std::nullopt;
}

NamedResidents StagedProgram::trace(Call& call) {
  std::vector<Stage> retired;  // Lives to the end of the trace, which may reuse its executables.
  if (++paths_ > most_paths) {
    retired.swap(stages_);
    paths_ = 1;
  }
  std::erase_if(executables_, [](const auto& entry) { return entry.second.expired(); });
  Cutter cutter(inputs_);
  ops::Assumptions assumptions(call.symbols);
  int previous = -1;
  std::string answer;
  // The trace passes through the known stages first, and then extends the tree.
  const auto advance = [&](Stage fresh) -> Stage& {
    fresh.assumptions = assumptions.take();
    int position = previous < 0 ? 0 : count(stages_);
    if (previous >= 0) position = stages_[previous].next.emplace(answer, position).first->second;
    if (position == count(stages_)) {
      stages_.push_back(std::move(fresh));
    } else if (stages_[position].assumptions != fresh.assumptions) {
      retired.push_back(std::exchange(stages_[position], std::move(fresh)));
    } else {
      FRIT_ASSERT(stages_[position].question == fresh.question);
    }
    return stages_[previous = position];
  };
  const auto question = [&](const ir::Value& value, bool asks_size) {
    Stage fresh{.asks_size = asks_size};
    if (cutter.register_of(value) < 0) fresh.piece = cutter.cut(value);
    fresh.question = cutter.register_of(value);
    Answer reply = ask(advance(std::move(fresh)), call);
    answer = reply.key;
    return reply;
  };
  const ops::Oracle oracle{[&](const ir::Value& value) { return question(value, false).contents; },
                           [&](const ir::Value& value) { return question(value, true).size; }};
  Stage last;
  ir::Values outputs;
  for (const auto& [name, value] : tracer_(inputs_, oracle)) {
    last.names.push_back(name);
    outputs.push_back(value);
  }
  if (!outputs.empty()) last.piece = cutter.finish(outputs);
  return conclude(advance(std::move(last)), call);
}

StagedProgram::Answer StagedProgram::ask(Stage& stage, Call& call) {
  execute(stage, call);
  const ir::Array contents = download(*device_, call.registers.at(stage.question));
  if (!stage.asks_size) return {key_of(contents), contents};
  const int64_t size = contents.integer(0);
  // Sizes of 0 and 1 change what operators mean, and one past the limit is about to be refused.
  if (size < 2 || size > ops::max_elements) return {std::to_string(size), contents, size};
  // A size that equals an earlier one is most likely the same count, and must match its shapes.
  for (const ir::Expr& known : call.sizes) {
    if (call.symbols.at(known->name) == size) return {"=" + known->name, contents, known};
  }
  std::string name = fmt::format("count#{}", call.sizes.size());
  while (!call.symbols.emplace(name, size).second) name += '#';
  const ir::Expr& symbol = call.sizes.emplace_back(bucket_of(name, size));
  return {fmt::format("<={}", symbol->high), contents, symbol};
}

void StagedProgram::execute(Stage& stage, Call& call) {
  if (!stage.piece) return;
  const ir::Graph& graph = stage.piece->graph;
  if (!stage.executable) stage.executable = prepare_shared(graph);
  Residents arguments;
  for (const int source : stage.piece->reads) arguments.push_back(call.registers.at(source));
  for (const ir::Value& output : graph.outputs) {
    arguments.push_back(
        allocate(*device_, output->dtype, ir::evaluate_shape(output->shape, call.symbols)));
    call.registers.push_back(arguments.back());
  }
  std::vector<std::byte*> addresses;
  for (const Resident& argument : arguments) addresses.push_back(argument.memory.get());
  stage.executable->run(addresses, call.symbols);
  if (call.log != nullptr) {
    call.log->steps.push_back({graph, stage.executable, std::move(arguments), call.symbols});
  }
}

NamedResidents StagedProgram::conclude(Stage& stage, Call& call) {
  NamedResidents outputs;
  if (call.log != nullptr && !call.log->run_last) {
    if (stage.piece) call.log->steps.push_back({stage.piece->graph});
    return outputs;
  }
  std::size_t next = call.registers.size();
  execute(stage, call);
  for (const std::string& name : stage.names) outputs[name] = call.registers.at(next++);
  return outputs;
}

std::shared_ptr<plan::Executable> StagedProgram::prepare_shared(const ir::Graph& graph) {
  // A digest reads every weight, which a program of one stage has no need for.
  if (stages_.front().question < 0) return runtime::build_executable(graph, device_, {options_});
  std::weak_ptr<plan::Executable>& entry = executables_[ir::digest_of(graph)];
  std::shared_ptr<plan::Executable> executable = entry.lock();
  if (!executable) entry = executable = runtime::build_executable(graph, device_, {options_});
  return executable;
}

}  // namespace frit::model
