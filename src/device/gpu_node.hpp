#pragma once

namespace frit::device {

/// Whether /dev has the node of any GPU. If not, a search for the default device need not load the
/// drivers that emulate one, which is slow.
bool has_gpu_node();

}  // namespace frit::device
