#pragma once

#include <frit/blob.hpp>
#include <frit/control.hpp>
#include <frit/device.hpp>
#include <frit/dtype.hpp>
#include <frit/error.hpp>
#include <frit/grad.hpp>
#include <frit/interrupt.hpp>
#include <frit/jit.hpp>
#include <frit/kernel.hpp>
#include <frit/model.hpp>
#include <frit/nn.hpp>
#include <frit/nn_ops.hpp>
#include <frit/ops.hpp>
#include <frit/progress.hpp>
#include <frit/size.hpp>
#include <frit/tensor.hpp>
