#pragma once

#include "backends/mesa/client.hpp"
#include "backends/mesa/protocol.hpp"

namespace frit::mesa {

/// The stages that the back ends lvp, nak and adreno share: the plugin turns functions on scalars
/// into NIR, and one of Mesa's compilers makes the machine code.
class MesaBackend : public Backend {
 public:
  [[nodiscard]] std::string print(const Unit& unit, const Target& target) const override;
  [[nodiscard]] bool compiles_source() const override { return false; }
  [[nodiscard]] MachineCode compile(const Unit& unit, const Target& target) const override;

 protected:
  /// protocol.hpp names the compilers.
  explicit MesaBackend(std::string_view compiler) : compiler_(compiler) {}
  /// Refuses if the plugin or Mesa is not installed.
  void require_plugin() const { find_plugin(compiler_); }

 private:
  std::string_view compiler_;
};

}  // namespace frit::mesa
