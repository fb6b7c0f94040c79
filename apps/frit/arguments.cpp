#include "arguments.hpp"

#include <CLI/CLI.hpp>
#include <frit/error.hpp>

namespace frit::program {
namespace {

/// Makes an option repeatable with one value each time, so that it swallows no operand.
CLI::Option* repeatable(CLI::Option* option) { return option->allow_extra_args(false); }

/// Calls `add`, and has each option that it adds note its name in `given`.
template <class Add>
void add_group(CLI::App& command, const std::string& title, std::string& given, const Add& add) {
  const std::size_t first = command.get_options().size();
  add();
  const std::vector<CLI::Option*> options = command.get_options();
  for (std::size_t i = first; i < options.size(); ++i) {
    options[i]->group(title)->each(
        [&given, name = options[i]->get_name()](const std::string&) { given = name; });
  }
}

CLI::App* add_command(CLI::App& app, Arguments& to, const std::string& name,
                      const std::string& purpose, const std::string& operands) {
  CLI::App* command = app.add_subcommand(name, purpose);
  command->add_option("MODEL", to.operands, operands)->required()->type_name("");
  command->add_option("--device", to.device, "A name from `frit devices`; default: the best")
      ->type_name("NAME");
  command->add_option("--threads", to.threads, "CPU threads; default: every allowed core")
      ->type_name("N");
  command->add_option("--precision", to.precision, "Float type inside; default: the model's own")
      ->type_name("f64|f32|tf32|f16|bf16");
  command->add_flag("--mapped", to.mapped,
                    "Read weights in place from the files, which must not change");
  if (name != "compile") command->add_flag("--json", to.json, "Print the results as JSON");
  return command;
}

void add_network_options(CLI::App& command, Arguments& to) {
  repeatable(command.add_option("--dim", to.dims, "The size or sizes of a named dimension"))
      ->type_name("NAME=N|NAME=LO..HI");
  command.add_option("--weights", to.weights, "Quantise the large float weights of an ONNX model")
      ->type_name("int8|int4");
  command.add_flag("--fast-math", to.fast_math, "Disregard NaN, infinities and signed zeros");
  command.add_flag("--tune", to.tune, "Time several tilings of each kernel; the outcome is cached");
  command.add_flag("--no-winograd", to.direct, "Compute every convolution as its plain sum");
  command.add_flag("--images", to.images, "On opencl, read the operands of products from images");
  repeatable(command.add_option("-i,--input", to.inputs,
                                "A .npy, .npz, .pb, PNG or JPEG file; default: random values"))
      ->type_name("[NAME=]FILE");
  repeatable(command.add_option("--mean", to.mean, "Subtracted from a picture's values in [0, 1]"))
      ->delimiter(',')
      ->type_name("R,G,B");
  repeatable(command.add_option("--std", to.deviation, "Then divides them"))
      ->delimiter(',')
      ->type_name("R,G,B");
}

CLI::App* add_model_command(CLI::App& app, Arguments& to, const std::string& name,
                            const std::string& purpose, const std::string& operands) {
  CLI::App* command = add_command(app, to, name, purpose, operands);
  add_group(*command, "Options", to.network_option, [&] { add_network_options(*command, to); });
  return command;
}

/// Adds the options that all commands have for language models, and then those of `add`.
template <class Add>
void add_language_options(CLI::App& command, Arguments& to, const std::string& tokens,
                          const Add& add) {
  add_group(command, "Options of language models", to.language_option, [&] {
    command.add_option("--tokens", to.tokens, tokens)->type_name("N");
    command.add_option("--context", to.context, "The most tokens of a text; default: the model's")
        ->type_name("N");
    add();
  });
}

void add_sampling_options(CLI::App& command, llm::Sampling& to) {
  command.add_option("--temperature", to.temperature, "0 takes the likeliest token; default: 1")
      ->type_name("T");
  command.add_option("--top-k", to.top_k, "Keep the K likeliest tokens")->type_name("K");
  command.add_option("--top-p", to.top_p, "Keep the likeliest that add up to P")->type_name("P");
  command.add_option("--min-p", to.min_p, "Keep those with P of the likeliest one's probability")
      ->type_name("P");
  command
      .add_option("--repetition-penalty", to.repetition_penalty, "Above 1, avoid earlier tokens")
      ->type_name("R");
  command
      .add_option("--presence-penalty", to.presence_penalty, "Taken from generated tokens' logits")
      ->type_name("X");
  command.add_option("--frequency-penalty", to.frequency_penalty, "The same, for each time")
      ->type_name("X");
  command.add_option("--seed", to.seed, "Default: a random one")->type_name("S");
  repeatable(command.add_option("--stop", to.stop, "End before this text"))->type_name("TEXT");
  command.add_flag("--ignore-end", to.ignore_end, "Go on after the model's own stop tokens");
}

void add_tolerance(CLI::App& command, Arguments& to) {
  command
      .add_option_function<double>(
          "--tolerance", [&to](double value) { to.tolerance = value; },
          "The relative L2 error that passes; default: by the precision")
      ->type_name("ERROR");
}

void add_html(CLI::App& command, Arguments& to) {
  command
      .add_option("--html", to.html, "Save a page with the kernels, their memory and their code")
      ->type_name("FILE");
}

void add_kernel_options(CLI::App& bench, Arguments& to) {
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

  CLI::App* check = add_model_command(
      app, to, "check", "Compare a model with the reference, or run ONNX test folders",
      model + "; a language model; or ONNX test folders");
  add_tolerance(*check, to);
  add_language_options(*check, to, "How many to compare the logits of; default: 8", [&] {
    check->add_option("--against", to.against, "The device that runs it in f32; default: reference")
        ->type_name("NAME");
  });

  CLI::App* generate = add_command(app, to, "generate", "Continue a text with a language model",
                                   "A GGUF file or a Hugging Face folder");
  add_language_options(*generate, to, "The most to generate; default: 256", [&] {
    generate->add_option("--prompt", to.prompt, "The text, or - to read standard input")
        ->required()
        ->type_name("TEXT");
    add_sampling_options(*generate, to.sampling);
  });
  app.add_subcommand("chat", "Chat with a language model; needs the Python package frit[serve]");
  app.add_subcommand("serve", "Serve a language model over OpenAI's API; needs the same");

  CLI::App* inspect = add_model_command(app, to, "inspect", "Show a model's kernels", model);
  inspect->add_option("--target", to.target, "Compile for x86-64-v4, aarch64, sm_90 or the like")
      ->type_name("TARGET");
  CLI::Option* source = inspect->add_flag("--source", to.source, "Print the generated source");
  CLI::Option* assembly = inspect->add_flag("--asm", to.assembly, "Print the machine code");
  inspect->add_flag("--dot", to.dot, "Print the kernel graph for Graphviz")
      ->excludes(source, assembly);
  source->excludes(assembly);
  add_html(*inspect, to);

  CLI::App* bench = add_model_command(app, to, "bench", "Time a model and its kernels",
                                      model + "; a language model; or `kernel FILE` in OpenCL C");
  add_group(*bench, "Options", to.network_option, [&] {
    bench->add_option("--trace", to.trace, "Save a trace for Perfetto")->type_name("FILE");
    add_html(*bench, to);
    bench->add_option("--seconds", to.seconds, "How long to measure; default: 1")->type_name("S");
  });
  bench->add_option("--runs", to.runs, "Take this many samples instead")->type_name("N");
  add_language_options(*bench, to, "How many to generate; default: 64", [&] {
    bench->add_option("--prompt", to.prompt, "The tokens of the prompt; default: 512")
        ->type_name("N");
    bench->add_option("--depth", to.depth, "The tokens in the cache before either")->type_name("N");
    bench->add_option("--batch", to.batch, "The sequences that generate together")->type_name("B");
  });
  add_group(*bench, "Options of `bench kernel`", to.kernel_option,
            [&] { add_kernel_options(*bench, to); });
}

}  // namespace

std::optional<Arguments> parse_arguments(int count, const char* const* words) {
  Arguments arguments;
  CLI::App app(
      "frit compiles ONNX and language models to fused kernels and runs them on a CPU or GPU.",
      "frit");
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
