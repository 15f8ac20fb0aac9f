// Tensor maps as kernels read and build them (ISA 9.7.9.28, 9.7.13.16).
#pragma once

#include "sim/instructions/Decoder.h"
#include "sim/machine/TensorMap.h"
#include "sim/machine/Warp.h"

namespace despina::sim {

/// Reads a map for a copy, and checks it and the fences that must follow a change to it.
TensorMap readTensorMap(Warp &warp, Place place);

/// `fence.proxy.tensormap::generic`.
Action decodeTensorMapFence(Decoder &decoder);

} // namespace despina::sim
