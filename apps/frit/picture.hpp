#pragma once

#include <frit/model.hpp>

namespace frit::program {

/// A picture in the layout, channel count and type of `port`. Where that fixes the height and
/// width, the picture is scaled to cover them and cropped at the centre. A float port gets (value /
/// full scale - mean) / deviation, where each list has no number, one, or one per channel.
Tensor load_picture(const std::string& path, const Port& port, const std::vector<double>& mean,
                    const std::vector<double>& deviation, const Device& device);

}  // namespace frit::program
