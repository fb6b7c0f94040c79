#include "passes/loop/passes.hpp"

namespace frit::passes {

LoopPass limit_images(int most) {
  const auto run = [most](ir::Function& function) {
    int images = 0;
    for (ir::Memory& memory : function.memories) {
      if (memory.image_width > 0 && ++images > most) memory.image_width = 0;
    }
    return images > most;
  };
  return {"limit_images", run};
}

}  // namespace frit::passes
