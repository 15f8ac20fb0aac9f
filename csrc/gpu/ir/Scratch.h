// The shared memory that an op needs only while it runs.
//
// Such an op begins by writing its scratch and ends by reading it, and makes all threads wait in
// between. Barriers before and after are placed by InsertBarriers.
#pragma once

#include "gpu/ir/Gpu.h"

namespace despina::gpu {

/// For a reduction, scan, slice, gather, histogram, atomic or volatile load; 0 for other ops.
uint32_t scratchBytes(mlir::Operation *op, unsigned numWarps);

/// The scratch holds one array of this many elements for each of the op's results.
uint32_t scratchSlots(mlir::Operation *op, unsigned numWarps);
uint32_t scratchArrayBytes(uint32_t slots, mlir::Type element);

/// The low bits of a scan's axis, up to the first that selects a warp. One warp scans such a chunk.
uint32_t scanChunkMask(tile::ScanOp scan);

} // namespace despina::gpu
