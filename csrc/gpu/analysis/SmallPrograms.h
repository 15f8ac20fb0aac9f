// Programs so short that starting a block takes longer than their work.
#pragma once

#include "gpu/ir/Gpu.h"

namespace despina::gpu {

bool isSmallProgram(mlir::func::FuncOp kernel);

} // namespace despina::gpu
