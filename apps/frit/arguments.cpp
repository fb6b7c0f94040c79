#include "arguments.hpp"

#include <CLI/CLI.hpp>
#include <frit/error.hpp>

namespace frit::program {
namespace {

/// Makes an option repeatable with one value each time, so that it swallows no operand.
CLI::Option* repeatable(CLI::Option* option) { return option->allow_extra_args(false); }

CLI::App* add_model_command(CLI::App& app, Arguments& to, const std::string& name,
                            const std::string& purpose, const std::string& operands) {
  CLI::App* command = app.add_subcommand(name, purpose);
  command->add_option("MODEL", to.operands, operands)->required()->type_name("");
  command->add_option("--device", to.device, "A name from `frit devices`; default: the best")
      ->type_name("NAME");
  command->add_option("--threads", to.threads, "CPU threads; default: every allowed core")
      ->type_name("N");
  repeatable(command->add_option("--dim", to.dims, "The size or sizes of a named dimension"))
      ->type_name("NAME=N|NAME=LO..HI");
  command->add_option("--precision", to.precision, "Float type inside; default: the model's own")
      ->type_name("f64|f32|f16|bf16");
  command->add_option("--weights", to.weights, "Quantise the large float weights of an ONNX model")
      ->type_name("int8|int4");
  command->add_flag("--fast-math", to.fast_math, "Disregard NaN, infinities and signed zeros");
  command->add_flag("--tune", to.tune,
                    "Time several tilings of each kernel; the outcome is cached");
  command->add_flag("--no-winograd", to.direct, "Compute every convolution as its plain sum");
  command->add_flag("--images", to.images, "On opencl, read the operands of products from images");
  command->add_flag("--mapped", to.mapped,
                    "Read weights in place from the files, which must not change");
  repeatable(command->add_option("-i,--input", to.inputs,
                                 "A .npy, .npz, .pb, PNG or JPEG file; default: random values"))
      ->type_name("[NAME=]FILE");
  repeatable(command->add_option("--mean", to.mean, "Subtracted from a picture's values in [0, 1]"))
      ->delimiter(',')
      ->type_name("R,G,B");
  repeatable(command->add_option("--std", to.deviation, "Then divides them"))
      ->delimiter(',')
      ->type_name("R,G,B");
  if (name != "compile") command->add_flag("--json", to.json, "Print the results as JSON");
  return command;
}

void add_tolerance(CLI::App& command, Arguments& to) {
  command
      .add_option_function<double>(
          "--tolerance", [&to](double value) { to.tolerance = value; },
          "The relative L2 error that passes; default: by the precision")
      ->type_name("ERROR");
}

void add_kernel_options(CLI::App& bench, Arguments& to) {
  const std::size_t first = bench.get_options().size();
  bench.add_option("--name", to.function, "The kernel, if the file has several")->type_name("NAME");
  bench.add_option("--options", to.build_options, "For the compiler, such as --options=-DN=4")
      ->type_name("TEXT");
  repeatable(
      bench.add_option("--arg", to.parameters,
                       "The next argument: short:3, float:0.5 or the like, null, local:BYTES, "
                       "buffer:DTYPE:ELEMENTS or image:DTYPE:WIDTHxHEIGHT[:PITCH]"))
      ->type_name("[NAME=]KIND");
  repeatable(bench.add_option("--global", to.global, "Work items"))
      ->delimiter(',')
      ->type_name("X,Y,Z");
  repeatable(
      bench.add_option("--local", to.local, "Those of a group; default: the driver's choice"))
      ->delimiter(',')
      ->type_name("X,Y,Z");
  bench.add_flag("--sweep", to.sweep, "Time many local sizes");
  bench.add_option("--flops", to.flops, "Operations of one launch")->type_name("N");
  bench.add_option("--bytes", to.bytes, "Bytes of one launch; default: those of the arguments")
      ->type_name("N");
  bench.add_option("--save", to.binary, "Save the driver's binary")->type_name("FILE");
  bench.add_option("-o,--output", to.output, "Save the arguments after one launch")
      ->type_name("FILE.npz");
  bench.add_option("--expect", to.expected, "Compare them with these")->type_name("FILE.npz");
  add_tolerance(bench, to);
  const std::vector<CLI::Option*> options = bench.get_options();
  for (std::size_t i = first; i < options.size(); ++i) {
    options[i]
        ->group("Options of `bench kernel`")
        ->each(
            [&to, name = options[i]->get_name()](const std::string&) { to.kernel_option = name; });
  }
}

void add_commands(CLI::App& app, Arguments& to) {
  const std::string model =
      "An ONNX file, a plan, `demo`, `gemm MxNxK` or `conv NxHxWxC FxKHxKW [stride=S] [groups=G]`";
  app.add_subcommand("devices", "List the devices")
      ->add_flag("--json", to.json, "Print the list as JSON");
  app.add_subcommand("sim", "Solve the shallow-water or Euler equations");
  app.add_subcommand("operators", "List the supported ONNX operators");

  CLI::App* run = add_model_command(app, to, "run", "Run a model once", model);
  run->add_option("-o,--output", to.output, "Save the outputs")->type_name("FILE.npz");
  run->add_option("--expect", to.expected, "Compare the outputs with these")->type_name("FILE.npz");
  add_tolerance(*run, to);

  CLI::App* compile =
      add_model_command(app, to, "compile", "Save a plan that runs with no compiler", model);
  compile->add_option("-o,--output", to.output, "The plan")->required()->type_name("PLAN.frit");
  compile->add_option("--target", to.target, "For an absent device, such as aarch64 or sm_87")
      ->type_name("TARGET");
  compile->add_flag("--self-test", to.self_test, "Store results that are checked at each load");

  add_tolerance(*add_model_command(app, to, "check",
                                   "Compare a model with the reference, or run ONNX test folders",
                                   model + "; or ONNX test folders"),
                to);

  CLI::App* inspect = add_model_command(app, to, "inspect", "Show a model's kernels", model);
  inspect->add_option("--target", to.target, "Compile for x86-64-v4, aarch64, sm_90 or the like")
      ->type_name("TARGET");
  CLI::Option* source = inspect->add_flag("--source", to.source, "Print the generated source");
  CLI::Option* assembly = inspect->add_flag("--asm", to.assembly, "Print the machine code");
  inspect->add_flag("--dot", to.dot, "Print the kernel graph for Graphviz")
      ->excludes(source, assembly);
  source->excludes(assembly);

  CLI::App* bench = add_model_command(app, to, "bench", "Time a model and its kernels",
                                      model + "; or `kernel FILE` in OpenCL C");
  bench->add_option("--seconds", to.seconds, "How long to measure; default: 1")->type_name("S");
  bench->add_option("--runs", to.runs, "Take this many samples instead")->type_name("N");
  bench->add_option("--trace", to.trace, "Save a trace for Perfetto")->type_name("FILE");
  add_kernel_options(*bench, to);
}

}  // namespace

std::optional<Arguments> parse_arguments(int count, const char* const* words) {
  Arguments arguments;
  CLI::App app("frit compiles ONNX models to fused kernels and runs them on a CPU or GPU.", "frit");
  app.set_version_flag("--version", "frit " FRIT_VERSION);
  app.require_subcommand(0, 1);
  add_commands(app, arguments);
  try {
    app.parse(count, words);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    throw InputError(std::string(error.what()) + "; see frit --help");
  }
  if (app.get_subcommands().empty()) throw InputError("name a command; see frit --help");
  arguments.command = app.get_subcommands().front()->get_name();
  return arguments;
}

}  // namespace frit::program
