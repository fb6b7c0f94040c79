#pragma once

#include <cstdint>
#include <frit/llm.hpp>
#include <optional>
#include <string>
#include <vector>

namespace frit::program {

/// Exit statuses.
constexpr int success = 0;
constexpr int failure = 1;
constexpr int bad_input = 2;

/// The command line as it was typed.
struct Arguments {
  std::string command;
  std::vector<std::string> operands;  ///< the model, or what stands for one

  std::string device;
  int threads = 0;
  std::vector<std::string> dims;
  std::string precision;
  std::string weights;
  bool fast_math = false;
  bool tune = false;
  bool direct = false;
  bool images = false;
  bool mapped = false;
  bool json = false;

  std::vector<std::string> inputs;
  std::vector<double> mean, deviation;
  std::string output;
  std::string expected;
  std::optional<double> tolerance;

  std::string target;
  bool self_test = false;
  bool source = false, assembly = false, dot = false;
  std::string html;

  int runs = 0;
  double seconds = 1;
  std::string trace;

  // Of language models.
  std::string prompt;
  std::optional<std::int64_t> tokens;
  llm::Sampling sampling;
  std::int64_t context = 0, depth = 0;
  int batch = 1;
  std::string against = "reference";
  std::string language_option;  ///< the name of one of these options that was given, or empty
  std::string network_option;   ///< likewise for those that only other models take

  // Of `bench kernel`.
  std::string function, build_options, binary;
  std::vector<std::string> parameters;
  std::vector<std::int64_t> global, local;
  bool sweep = false;
  double flops = 0, bytes = 0;
  std::string kernel_option;  ///< the name of one of these options that was given, or empty
};

/// Gives nothing once it has printed the help or the version. Bad usage is an InputError.
std::optional<Arguments> parse_arguments(int count, const char* const* words);

}  // namespace frit::program
