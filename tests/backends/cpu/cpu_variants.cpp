#include "tests/backends/cpu/cpu_variants.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <utility>

#include "api/access.hpp"
#include "backends/cpu/compiler.hpp"
#include "backends/cpu/cpu_device.hpp"
#include "backends/cpu/targets.hpp"
#include "compiler/registry.hpp"
#include "support/error.hpp"
#include "support/file.hpp"
#include "support/process.hpp"

namespace frit::test {
namespace {

constexpr int64_t heap_bytes = int64_t{1} << 32;

/// Maps the heap, then reads launches: library, function, scratch, tasks, and the arguments, each
/// with a flag that says whether it is an offset in the heap.
constexpr std::string_view runner_source = R"(
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
int main(int count, char** words) {
  char* heap = mmap(0, 1ll << 32, PROT_READ | PROT_WRITE, MAP_SHARED, open(words[1], O_RDWR), 0);
  FILE* list = fopen(words[2], "r");
  char library[4096], function[256];
  long long scratch, tasks, size, arguments[4096], in_heap;
  while (fscanf(list, " %4095[^\n] %255s %lld %lld %lld", library, function, &scratch, &tasks, &size) == 5) {
    for (int i = 0; i < size && fscanf(list, "%lld %lld", &in_heap, arguments + i) == 2; ++i)
      arguments[i] += in_heap * (long long)heap;
    void (*entry)(long long*, long long, char*) = dlsym(dlopen(library, RTLD_NOW), function);
    for (long long task = 0; task < tasks; ++task) entry(arguments, task, heap + scratch);
  }
  return 0;
})";

/// An AArch64 processor under qemu-user. Its memory is a sparse file that both processes map.
class Emulated final : public device::Device {
 public:
  explicit Emulated(const std::string& target) : target_(target_named(target)) {
    const auto emulator = find_program("qemu-aarch64");
    if (!emulator) refuse("qemu-aarch64 is not installed");
    emulator_ = *emulator;
    write_file(path("runner.c"), runner_source);
    std::vector<std::string> command = codegen::cpu_compiler_command(target_, false);
    command.insert(command.end(), {path("runner.c"), "-o", path("runner"), "-ldl"});
    run(command);
    const int file = open(path("heap").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, S_IRWXU);
    FRIT_ASSERT(ftruncate(file, heap_bytes) == 0);
    heap_ = static_cast<std::byte*>(
        mmap(nullptr, heap_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
    close(file);
  }
  ~Emulated() override { munmap(heap_, heap_bytes); }

  [[nodiscard]] std::string name() const override { return "cpu_neon"; }
  [[nodiscard]] std::string description() const override { return "AArch64 under qemu-user"; }
  [[nodiscard]] const Target& target() const override { return target_; }
  [[nodiscard]] bool is_host() const override { return false; }

  device::Memory allocate(int64_t bytes) override {
    if (bytes > heap_bytes - used_) throw OutOfMemory("the emulated heap is full");
    return {heap_ + std::exchange(used_, used_ + round_up(bytes + 1, 64)), [](std::byte*) {}};
  }
  device::Memory import(void*, int64_t, int64_t, std::function<void()>) override {
    refuse("the emulator maps no memory");
  }
  void upload(std::byte* to, const void* from, int64_t bytes) override {
    host_->upload(to, from, bytes);
  }
  void download(void* to, const std::byte* from, int64_t bytes) override {
    host_->download(to, from, bytes);
  }
  void copy(std::byte* to, const std::byte* from, int64_t bytes) override {
    host_->copy(to, from, bytes);
  }
  void wait() override {}
  std::shared_ptr<device::Event> event(void* native) override { return host_->event(native); }
  void wait_for(device::Event& event) override { event.wait(); }
  std::shared_ptr<Device> on_stream(std::optional<void*>) override {
    refuse("the emulator has one queue");
  }
  [[nodiscard]] void* stream() const override { return nullptr; }

  std::shared_ptr<device::Module> load(std::string_view binary) override {
    auto module = std::make_shared<Library>();
    module->path = path(digest_of(binary.data(), binary.size()).hex());
    write_file(module->path, binary);
    return module;
  }

  std::unique_ptr<device::Recording> record(std::vector<std::shared_ptr<device::Module>> modules,
                                            std::vector<device::Launch> launches) override {
    return std::make_unique<List>(*this, std::move(modules), std::move(launches));
  }

 private:
  struct Library : device::Module {
    std::string path;
  };

  struct List final : device::Recording {
    List(Emulated& owner, std::vector<std::shared_ptr<device::Module>> loaded,
         std::vector<device::Launch> all)
        : device(owner), modules(std::move(loaded)), launches(std::move(all)) {}

    void submit(std::span<const int64_t> slots) override {
      std::string text;
      for (const device::Launch& launch : launches) {
        text +=
            fmt::format("{}\n{} {} {} {}", dynamic_cast<Library&>(*modules[launch.module]).path,
                        launch.function, device.allocate(launch.shared_bytes).get() - device.heap_,
                        launch.grid[0].resolve(slots), launch.arguments.size());
        for (const device::Word& word : launch.arguments) {
          const int64_t offset =
              word.resolve(slots) - reinterpret_cast<std::intptr_t>(device.heap_);
          text += offset >= 0 && offset < heap_bytes ? fmt::format(" 1 {}", offset)
                                                     : fmt::format(" 0 {}", word.resolve(slots));
        }
        text += '\n';
      }
      write_file(device.path("list"), text);
      device.run({device.emulator_, "-L", "/usr/aarch64-linux-gnu", device.path("runner"),
                  device.path("heap"), device.path("list")});
    }
    std::vector<double> profile(std::span<const int64_t>) override {
      refuse("the emulator has no clock");
    }

    Emulated& device;
    std::vector<std::shared_ptr<device::Module>> modules;
    std::vector<device::Launch> launches;
  };

  [[nodiscard]] std::string path(const std::string& name) const {
    return folder_.path() + "/" + name;
  }

  void run(const std::vector<std::string>& command) const {
    if (run_program(command, path("log")) != true)
      fail("{} failed: {}", command[0], try_read_file(path("log")).value_or(""));
  }

  Target target_;
  std::shared_ptr<Device> host_ = device::cpu::open_host({});
  TemporaryFolder folder_;
  std::string emulator_;
  std::byte* heap_ = nullptr;
  int64_t used_ = 0;
};

}  // namespace

std::vector<std::string> cpu_variant_names() {
  const std::string own = device::cpu::host_target(1).name;
  std::vector<std::string> names{"cpu_portable"};
  if (own.starts_with("x86-64-v4")) names.emplace_back("cpu_avx2");
  if (!own.starts_with("aarch64")) names.emplace_back("cpu_neon");
  return names;
}

std::vector<std::string> dot_variant_names() {
  const Target own = device::cpu::host_target(1);
  std::vector<std::string> names = cpu_variant_names();
  names.emplace_back("cpu_amx_in_c");
  if (own.instruction_set != InstructionSet::aarch64) names.emplace_back("cpu_neon_dotprod");
  for (const Target& target : device::cpu::cpu_targets()) {
    if (target.name != own.name && target.name != "portable" && target.name != "x86-64-v3" &&
        device::cpu::has_all_of(own, target.name))
      names.push_back("cpu_" + target.name);
  }
  return names;
}

Device open_cpu_variant(const std::string& name) {
  if (name.starts_with("cpu_neon"))
    return api::Access::wrap(
        std::make_shared<Emulated>(name == "cpu_neon" ? "aarch64" : "aarch64-dotprod"));
  const bool is_in_c = name == "cpu_amx_in_c";
  Target target = target_named(is_in_c              ? "portable"
                               : name == "cpu_avx2" ? "x86-64-v3"
                                                    : name.substr(name.find('_') + 1));
  if (is_in_c) {
    target.byte_dots = ByteDots::mixed;
    target.has_bf16_dots = target.has_bf16_matrices = target.has_byte_matrices = true;
  }
  return api::Access::wrap(device::cpu::open_host(target));
}

}  // namespace frit::test
