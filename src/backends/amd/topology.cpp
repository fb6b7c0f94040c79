#include "backends/amd/topology.hpp"

#include <map>
#include <sstream>

#include "backends/amd/kfd_abi.hpp"
#include "backends/amd/targets.hpp"
#include "support/error.hpp"
#include "support/file.hpp"
#include "support/integer.hpp"

namespace frit::device::amd {
namespace {

constexpr int most_nodes = 256;

using Properties = std::map<std::string, std::uint64_t>;

Properties parse(const std::string& text) {
  Properties properties;
  std::istringstream lines(text);
  std::string name;
  for (std::uint64_t value = 0; lines >> name >> value;) properties[name] = value;
  return properties;
}

/// What kfd_queue_ctx_save_restore_size computes for RDNA3, for kernels that do not publish it.
void size_context_save(Node& node, Properties& properties) {
  constexpr int64_t waves_per_unit = 32;
  constexpr int64_t stack_header_bytes = 48;
  constexpr int64_t stack_bytes_per_wave = 12;
  constexpr int64_t debugger_bytes_per_wave = 32;
  constexpr int64_t other_bytes_per_unit = 0x4000 + 0x10000 + 0x1000;  // SGPRs, LDS, registers
  const bool has_large_file = node.version == 110000 || node.version == 110001;
  const int64_t unit_bytes = (has_large_file ? 0x60000 : 0x40000) + other_bytes_per_unit;
  const int64_t waves = node.compute_units * waves_per_unit;
  node.debugger_bytes = waves * debugger_bytes_per_wave;
  node.control_stack_bytes = static_cast<int64_t>(properties["ctl_stack_size"]);
  node.context_save_bytes = static_cast<int64_t>(properties["cwsr_size"]);
  if (node.control_stack_bytes > 0 && node.context_save_bytes > 0) return;
  // The gfx1151 has the large file too, which Linux learnt when it began to publish the sizes.
  node.loses_registers = node.version == 110501;
  node.control_stack_bytes =
      round_up(stack_header_bytes + waves * stack_bytes_per_wave, abi::page_bytes);
  node.context_save_bytes =
      node.control_stack_bytes + round_up(node.compute_units * unit_bytes, abi::page_bytes);
}

Node describe(std::uint32_t gpu, Properties properties) {
  const auto positive = [&](const char* name) {
    const auto value = static_cast<int>(properties[name]);
    if (value <= 0)
      refuse("the kernel does not tell the {} of an AMD GPU; it may be too old", name);
    return value;
  };
  const int arrays_per_engine = positive("simd_arrays_per_engine");
  Node node{.gpu = gpu,
            .version = positive("gfx_target_version"),
            .render_minor = positive("drm_render_minor"),
            .compute_units = positive("simd_count") / positive("simd_per_cu"),
            .engines = std::max(positive("array_count") / arrays_per_engine, 1),
            .scratch_waves_per_engine = positive("cu_per_simd_array") * arrays_per_engine *
                                        positive("max_slots_scratch_cu")};
  // Linux turns traps off on graphics cores 11.0.0 to 11.0.3. The gfx1103 with one array is 11.0.4.
  node.needs_privileged_waves =
      node.version / 100 == 1100 && (node.version != 110003 || arrays_per_engine > 1);
  size_context_save(node, properties);
  return node;
}

}  // namespace

Target Node::target() const {
  return amd_target(fmt::format("gfx{}{}{:x}", version / 10000, version / 100 % 100, version % 100),
                    compute_units);
}

std::string Node::description() const {
  return fmt::format("AMD {} with {} compute units", target().name, compute_units);
}

std::string Node::render_node() const { return fmt::format("/dev/dri/renderD{}", render_minor); }

std::vector<Node> read_topology() {
  std::vector<Node> nodes;
  // The files of a GPU that a container hides cannot be read, and later ones still can.
  for (int index = 0; index < most_nodes; ++index) {
    const std::string folder = fmt::format("/sys/devices/virtual/kfd/kfd/topology/nodes/{}", index);
    const auto gpu = try_read_file(folder + "/gpu_id");
    if (!gpu && index == 0) refuse("the kernel's amdgpu driver is not loaded");
    const auto id = static_cast<std::uint32_t>(std::strtoul(gpu.value_or("").c_str(), nullptr, 10));
    if (id == 0) continue;
    if (const auto text = try_read_file(folder + "/properties"))
      nodes.push_back(describe(id, parse(*text)));
  }
  if (nodes.empty()) refuse("the kernel's amdgpu driver offers no GPU for compute");
  return nodes;
}

void require_sound_kernel(const Node& node) {
  if (!node.loses_registers) return;
  refuse(
      "this Linux kernel saves too few registers when it preempts a wave on the {}; update to one "
      "that publishes cwsr_size in its KFD topology, or use vulkan",
      node.target().name);
}

}  // namespace frit::device::amd
