// The shared memory that an op needs only while it runs.
//
// Such an op begins by writing its scratch and ends by reading it, and makes all threads wait in
// between. Barriers before and after are placed by InsertBarriers. What would take too much room
// goes through the scratch in pieces, with barriers between them.
#pragma once

#include "gpu/ir/Gpu.h"

namespace despina::gpu {

/// For a reduction, scan, slice, gather, histogram, atomic or volatile load; 0 for other ops.
uint32_t scratchBytes(mlir::Operation *op, unsigned numWarps);

/// The scratch holds one array of this many elements for each of the op's results.
uint32_t scratchSlots(mlir::Operation *op, unsigned numWarps);
uint32_t scratchArrayBytes(uint32_t slots, mlir::Type element);

/// How many pieces a reduction's partial results go in. Each takes some of the result's registers.
unsigned reductionPieces(tile::ReduceOp reduce);

/// The given layout, unless the scan's scratch would be too large in it.
Layout layoutForScan(tile::ScanOp scan, const Layout &wish);

/// The low bits of a scan's axis, up to the first that selects a warp. One warp scans such a chunk.
uint32_t scanChunkMask(tile::ScanOp scan);

} // namespace despina::gpu
