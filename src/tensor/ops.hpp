#pragma once

#include "tensor/contractions.hpp"
#include "tensor/indexing.hpp"
#include "tensor/math.hpp"
#include "tensor/random.hpp"
#include "tensor/reductions.hpp"
#include "tensor/sorting.hpp"
#include "tensor/views.hpp"
#include "tensor/windows.hpp"
