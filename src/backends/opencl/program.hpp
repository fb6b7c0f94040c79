#pragma once

#include "backends/opencl/context.hpp"

namespace frit::device::opencl {

/// A built module: generated source, whose binary is cached, or a user's source or binary.
class Program final : public Module {
 public:
  /// A user's code that does not build is an InputError with the whole log.
  Program(std::shared_ptr<const Context> context, std::string_view module);

  [[nodiscard]] bool is_generated() const { return !entries_.empty(); }
  /// How to call Launch::function, checked against the kernel if the driver describes that.
  [[nodiscard]] opencl_format::Entry entry_for(const std::string& function) const;
  [[nodiscard]] Owned<cl_kernel> kernel(const std::string& name) const;
  [[nodiscard]] std::vector<std::string> kernel_names() const;
  /// The driver's binary, as clCreateProgramWithBinary takes it.
  [[nodiscard]] std::string binary() const;

  /// OpenCL does not tell the sizes, but this refuses a function that is missing.
  [[nodiscard]] std::optional<std::vector<int>> parameter_sizes(
      const std::string& function) const override;

 private:
  /// Has the driver build the code, and returns the reason if that fails.
  std::optional<std::string> build(std::string_view code, bool is_binary,
                                   const std::string& options);
  void build_generated(std::string_view source);

  std::shared_ptr<const Context> context_;
  Owned<cl_program> handle_;
  std::map<std::string, opencl_format::Entry> entries_;
};

}  // namespace frit::device::opencl
