#include "backends/cuda/intrinsics.hpp"

#include "backends/cuda/inline_ptx.hpp"
#include "support/error.hpp"

namespace frit::codegen::cuda {
namespace {

using ir::Expr;
using ir::Intrinsic;
using ir::Statement;

/// The 32-bit address that PTX takes for shared memory.
std::string shared_address(SimtDialect& printer, int memory, const Expr& offset) {
  const ir::Memory& place = printer.function().memories.at(memory);
  return fmt::format("base + {} + (u32){} * {}", place.offset, printer.lane(offset),
                     size_of(place.dtype));
}

void write_plain(SimtDialect& printer, std::string_view code) { InlinePtx().write(printer, code); }

/// Keeps the compiler from moving uses of registers across the wait for an asynchronous product.
void pin(SimtDialect& printer, const ir::Exprs& variables) {
  for (const Expr& variable : variables) {
    InlinePtx ptx;
    ptx.outputs(variable->dtype == f32 ? "+f" : "+r", printer.registers(variable));
    ptx.write(printer, "");
  }
}

void write_shuffle(SimtDialect& printer, const Statement& statement) {
  const Expr& value = statement.args.at(0);
  const char* widen = size_of(value->dtype) < size_of(i32) ? "(i32)" : "";
  Texts lanes;
  for (const std::string& lane : printer.lanes(value)) {
    lanes.push_back(
        fmt::format("__shfl_xor_sync(~0u, {}{}, {})", widen, lane, statement.attributes.at(0)));
  }
  printer.define(statement.result, lanes);
}

void write_elect(SimtDialect& printer, const Statement& statement) {
  const std::string name = printer.temporary();
  printer.line(fmt::format("u32 {};", name));
  InlinePtx ptx;
  ptx.output("=r", name);
  ptx.write(printer, "{.reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p;}");
  printer.define(statement.result, {name + " != 0"});
}

void write_signal(SimtDialect& printer, const Statement& statement) {
  InlinePtx ptx;
  ptx.input("r", shared_address(printer, statement.memories.at(0), statement.args.at(0)));
  if (statement.args.size() > 1) ptx.input("r", printer.lane(statement.args[1]));
  const int64_t number = statement.attributes.empty() ? 0 : statement.attributes[0];
  std::string code = "mbarrier.arrive.shared::cta.b64 _, [%0];";
  if (statement.intrinsic == Intrinsic::signal_init) {
    code = fmt::format("mbarrier.init.shared::cta.b64 [%0], {};", number);
  } else if (statement.intrinsic == Intrinsic::signal_expect) {
    code = fmt::format("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], {};", number);
  } else if (statement.intrinsic == Intrinsic::signal_wait) {
    code = "{.reg .pred p; W: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @!p bra W;}";
  } else if (statement.args.size() > 1) {
    code =
        "{.reg .u32 a; mapa.shared::cluster.u32 a, %0, %1; "
        "mbarrier.arrive.shared::cluster.b64 _, [a];}";
  }
  ptx.write(printer, code);
}

void write_tensor_copy(SimtDialect& printer, const Statement& statement) {
  const int64_t map = statement.attributes.at(0);
  const int64_t receivers = statement.attributes.at(1);
  const int rank = count(printer.function().tensor_maps.at(map).sizes);
  Texts coordinates, taps;
  for (int i = 2; i < count(statement.args); ++i) {
    (i < 2 + rank ? coordinates : taps).push_back(printer.lane(statement.args[i]));
  }
  InlinePtx ptx;
  ptx.input("r", shared_address(printer, statement.memories.at(0), statement.args[0]));
  ptx.input("l", fmt::format("&m{}", map));
  ptx.input("r", shared_address(printer, statement.memories.at(1), statement.args[1]));
  std::string code = fmt::format(
      "cp.async.bulk.tensor.{}d.shared::cluster.global{}.mbarrier::complete_tx::bytes{} "
      "[%0], [%1, {}], [%2]",
      rank, taps.empty() ? "" : ".im2col", receivers == 0 ? "" : ".multicast::cluster",
      ptx.inputs("r", coordinates));
  if (!taps.empty()) code += ", " + ptx.inputs("h", taps);
  if (receivers != 0) code += ", " + ptx.input("h", std::to_string(receivers));
  ptx.write(printer, code + ";");
}

/// The descriptor by which wgmma finds a tile with swizzled rows of 128 or 64 bytes. Its fields
/// count 16 bytes.
std::string descriptor(SimtDialect& printer, int memory, const Expr& offset, int64_t panel_bytes,
                       int64_t row_bytes) {
  constexpr int unit_bytes = 16;
  constexpr int unit_elements = 8;
  constexpr std::uint64_t address_mask = 0x3fff;
  constexpr int panel_stride_shift = 16;
  const auto eight_rows_stride = static_cast<std::uint64_t>(8 * row_bytes / unit_bytes) << 32;
  const std::uint64_t swizzle = std::uint64_t{row_bytes == 128 ? 1U : 2U} << 62;
  const int64_t fixed = printer.function().memories.at(memory).offset / unit_bytes +
                        (panel_bytes / unit_bytes << panel_stride_shift);
  return fmt::format("{:#x}ull | ((base / {} & {:#x}) + {}u + (u32){} / {})",
                     swizzle | eight_rows_stride, unit_bytes, address_mask, fixed,
                     printer.lane(offset), unit_elements);
}

/// The depth and the types of a matrix instruction, with `layout` between, as in "k32.s32.u8.s8".
std::string matrix_form(DType left, DType right, std::string_view layout) {
  const auto name = [](DType dtype) {
    if (dtype == f32) return std::string_view("tf32");
    return dtype == i8 ? "s8" : is_fp8(dtype) ? name_of(dtype).substr(3) : name_of(dtype);
  };
  if (left == f64) return fmt::format("k8{}.f64.f64.f64", layout);
  return fmt::format("k{}{}.{}.{}.{}", 32 / size_of(left), layout, is_float(left) ? "f32" : "s32",
                     name(left), name(right));
}

void write_warpgroup_multiply(SimtDialect& printer, const Statement& statement) {
  const Expr& sums = statement.args.at(0);
  const Expr& adds = statement.args.at(1);
  const Expr& left = statement.args.at(2);
  const int memory = statement.memories.at(0);
  const std::vector<int64_t>& attributes = statement.attributes;
  const auto type = [&](int i) {
    return count(attributes) > i ? static_cast<DType>(attributes[i])
                                 : printer.function().memories[memory].dtype;
  };
  const auto tile = [&](const Expr& offset) {
    return descriptor(printer, memory, offset, attributes.at(2),
                      count(attributes) > 5 ? attributes[5] : 128);
  };
  const bool from_registers = left->lanes > 1;
  InlinePtx ptx;
  const std::string constraint{adds.is_false() ? '=' : '+', sums->dtype == f32 ? 'f' : 'r'};
  const std::string d = ptx.outputs(constraint, printer.registers(sums));
  const std::string a =
      from_registers ? ptx.inputs("r", printer.registers(left)) : ptx.input("l", tile(left));
  const std::string b = ptx.input("l", tile(statement.args.at(3)));
  Texts operands{d, a, b, adds.known() ? std::to_string(adds->low) : "p"};
  // Floats have a sign for each operand, and those of 16 bits can be transposed.
  if (is_float(type(3))) operands.emplace_back("1, 1");
  for (int i = from_registers ? 1 : 0; i < 2 && is_half(type(3)); ++i)
    operands.push_back(std::to_string(attributes[i]));
  const std::string code = fmt::format("wgmma.mma_async.sync.aligned.m64n{}{} {};", 2 * sums->lanes,
                                       matrix_form(type(3), type(4), ""), join(operands));
  ptx.write(printer, adds.known() ? code : ptx.with_predicate(printer.lane(adds), code));
}

void write_warp_multiply(SimtDialect& printer, const Statement& statement) {
  const Texts sums = printer.registers(statement.args.at(0));
  const Texts right = printer.registers(statement.args.at(2));
  const DType dtype = statement.args[0]->dtype;
  const char* operand = dtype == f64 ? "d" : "r";
  const std::string form = matrix_form(static_cast<DType>(statement.attributes.at(1)),
                                       static_cast<DType>(statement.attributes.at(2)), ".row.col");
  for (const int64_t half : {0, 1}) {
    const auto first = sums.begin() + statement.attributes.at(0) + 4 * half;
    InlinePtx ptx;
    const std::string d =
        ptx.outputs(dtype == f32 ? "+f" : std::string("+") + operand, {first, first + 4});
    const std::string a = ptx.inputs(operand, printer.registers(statement.args[1]));
    const std::string b = ptx.inputs(operand, {right.at(2 * half), right.at(2 * half + 1)});
    ptx.write(printer,
              fmt::format("mma.sync.aligned.m16n8{0}.{1} {2}, {3}, {4}, {2};", form,
                          dtype == i32 ? "s32" : name_of(dtype), d, a, b),
              false);
  }
}

void write_load_fragments(SimtDialect& printer, const Statement& statement) {
  printer.define_words(statement.result, Texts(4, "0"));
  InlinePtx ptx;
  const std::string results = ptx.outputs("=r", printer.registers(statement.result));
  const std::string address =
      ptx.input("r", shared_address(printer, statement.memories.at(0), statement.args.at(0)));
  ptx.write(printer,
            fmt::format("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {}, [{}];", results, address));
}

void write_async_copy(SimtDialect& printer, const Statement& statement) {
  InlinePtx ptx;
  ptx.input("r", shared_address(printer, statement.memories.at(0), statement.args.at(0)));
  ptx.input("l",
            SimtDialect::pointer(statement.memories.at(1), printer.lane(statement.args.at(1))));
  // Only the widest copies can pass by L1.
  const int64_t bytes = statement.attributes.empty() ? 16 : statement.attributes[0];
  ptx.input("r", fmt::format("{} ? {} : 0", printer.lane(statement.args.at(2)), bytes));
  ptx.write(printer, fmt::format("cp.async.{}.shared.global [%0], [%1], {}, %2;",
                                 bytes == 16 ? "cg" : "ca", bytes));
}

void write_cluster_store(SimtDialect& printer, const Statement& statement) {
  InlinePtx ptx;
  ptx.input("r", shared_address(printer, statement.memories.at(0), statement.args.at(0)));
  ptx.input("r", printer.lane(statement.args.at(2)));
  ptx.inputs("f", printer.lanes(statement.args[1]));
  const char* rest = statement.args[1]->lanes == 1 ? "f32 [a], %2" : "v2.f32 [a], {%2, %3}";
  ptx.write(printer, fmt::format("{{.reg .u32 a; mapa.shared::cluster.u32 a, %0, %1; "
                                 "st.shared::cluster.{};}}",
                                 rest));
}

void write_map_prefetch(SimtDialect& printer, const Statement& statement) {
  InlinePtx ptx;
  ptx.input("l", fmt::format("&m{}", statement.attributes.at(0)));
  ptx.write(printer, "prefetch.tensormap [%0];");
}

void write_prefetch(SimtDialect& printer, const Statement& statement) {
  InlinePtx ptx;
  ptx.input("l",
            SimtDialect::pointer(statement.memories.at(0), printer.lane(statement.args.at(0))));
  ptx.write(printer, "prefetch.global.L2 [%0];", false);
}

void write_atomic_update(SimtDialect& printer, const Statement& statement) {
  const auto op = static_cast<ir::Op>(statement.attributes.at(0));
  const DType dtype = printer.function().memories.at(statement.memories.at(0)).dtype;
  InlinePtx ptx;
  ptx.input("l", SimtDialect::pointer(statement.memories.at(0), printer.lane(statement.args[0])));
  ptx.input(size_of(dtype) == size_of(i64) ? "l" : "r",
            fmt::format("({})({})", name_of(dtype), printer.lane(statement.args[1])));
  ptx.write(printer, fmt::format("red.{}.{}{} [%0], %1;",
                                 op == ir::Op::add       ? "add"
                                 : op == ir::Op::maximum ? "max"
                                                         : "min",
                                 op != ir::Op::add && (dtype == i32 || dtype == i64) ? 's' : 'u',
                                 8 * size_of(dtype)));
}

/// Written in C, this becomes two instructions, since each can hold only one constant.
void write_mask_and_set(SimtDialect& printer, const Statement& statement) {
  printer.define(
      statement.result,
      {fmt::format("mask_and_set({}, {:#x}u, {:#x}u)", printer.lane(statement.args.at(0)),
                   statement.attributes.at(0), statement.attributes.at(1))});
}

void write_dot(SimtDialect& printer, const Statement& statement) {
  const auto type = [&](int i) { return name_of(static_cast<DType>(statement.attributes.at(i))); };
  Texts lanes;
  for (int lane = 0; lane < statement.result->lanes; ++lane) {
    Texts operands;
    for (const Expr& arg : statement.args) operands.push_back(printer.lane(arg, lane));
    lanes.push_back(fmt::format("dot_{}_{}({})", type(0), type(1), join(operands)));
  }
  printer.define(statement.result, lanes);
}

void write_exp2(SimtDialect& printer, const Statement& statement) {
  Texts lanes = printer.lanes(statement.args.at(0));
  for (std::string& lane : lanes) lane = fmt::format("fast_exp2({})", lane);
  printer.define(statement.result, lanes);
}

}  // namespace

void write_intrinsic(SimtDialect& printer, const Statement& statement) {
  const int64_t first = statement.attributes.empty() ? 0 : statement.attributes[0];
  switch (statement.intrinsic) {
    case Intrinsic::block_index:
      return printer.define(statement.result, {fmt::format("blockIdx.{}", "xyz"[first])});
    case Intrinsic::thread_index: return printer.define(statement.result, {"threadIdx.x"});
    case Intrinsic::warp_index:
      return printer.define(statement.result, {"__shfl_sync(~0u, threadIdx.x / 32, 0)"});
    case Intrinsic::prefetch: return write_prefetch(printer, statement);
    case Intrinsic::atomic_update: return write_atomic_update(printer, statement);
    case Intrinsic::dot: return write_dot(printer, statement);
    case Intrinsic::mask_and_set: return write_mask_and_set(printer, statement);
    case Intrinsic::warp_barrier: return printer.line("__syncwarp();");
    case Intrinsic::barrier: return printer.line("__syncthreads();");
    case Intrinsic::shuffle_xor: return write_shuffle(printer, statement);
    case Intrinsic::fast_exp2: return write_exp2(printer, statement);
    case Intrinsic::async_copy: return write_async_copy(printer, statement);
    case Intrinsic::async_commit: return write_plain(printer, "cp.async.commit_group;");
    case Intrinsic::async_wait:
      return write_plain(printer, fmt::format("cp.async.wait_group {};", first));
    case Intrinsic::load_fragments: return write_load_fragments(printer, statement);
    case Intrinsic::warp_multiply: return write_warp_multiply(printer, statement);
    case Intrinsic::await_launches: return write_plain(printer, "griddepcontrol.wait;");
    case Intrinsic::allow_launches:
      return write_plain(printer, "griddepcontrol.launch_dependents;");
    case Intrinsic::elect: return write_elect(printer, statement);
    case Intrinsic::set_registers:
      return write_plain(printer,
                         fmt::format("setmaxnreg.{}.sync.aligned.u32 {};",
                                     statement.attributes.at(1) != 0 ? "inc" : "dec", first));
    case Intrinsic::signal_publish:
      return write_plain(printer, "fence.mbarrier_init.release.cluster;");
    case Intrinsic::signal_init:
    case Intrinsic::signal_arrive:
    case Intrinsic::signal_expect:
    case Intrinsic::signal_wait: return write_signal(printer, statement);
    case Intrinsic::tensor_map_prefetch: return write_map_prefetch(printer, statement);
    case Intrinsic::tensor_copy: return write_tensor_copy(printer, statement);
    case Intrinsic::warpgroup_multiply: return write_warpgroup_multiply(printer, statement);
    case Intrinsic::warpgroup_fence:
      pin(printer, statement.args);
      return write_plain(printer, "wgmma.fence.sync.aligned;");
    case Intrinsic::warpgroup_commit:
      return write_plain(printer, "wgmma.commit_group.sync.aligned;");
    case Intrinsic::warpgroup_wait:
      write_plain(printer, fmt::format("wgmma.wait_group.sync.aligned {};", first));
      return pin(printer, statement.args);
    case Intrinsic::cluster_arrive:
      return write_plain(
          printer, first != 0 ? "barrier.cluster.arrive;" : "barrier.cluster.arrive.relaxed;");
    case Intrinsic::cluster_wait: return write_plain(printer, "barrier.cluster.wait;");
    case Intrinsic::cluster_store: return write_cluster_store(printer, statement);
    default:
      fail("internal error: CUDA has no intrinsic {}", static_cast<int>(statement.intrinsic));
  }
}

}  // namespace frit::codegen::cuda
