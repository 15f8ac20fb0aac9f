// The shared memory that an op needs only while it runs.
//
// Such an op begins by writing its scratch and ends by reading it, and makes all threads wait in
// between. Barriers before and after are placed by InsertBarriers.
#pragma once

#include "gpu/ir/Gpu.h"

namespace despina::gpu {

/// For a reduction, scan, gather, histogram or atomic whose tiles have layouts; 0 for other ops.
uint32_t scratchBytes(mlir::Operation *op, unsigned numWarps);

} // namespace despina::gpu
