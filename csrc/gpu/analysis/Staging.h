// Which of a loop's loads are worth a ring of stages in shared memory.
#pragma once

#include "gpu/ir/Gpu.h"

namespace despina::gpu {

/// Whether `op` reads a tile that is small enough to cost a ring next to nothing.
bool isSmallRead(mlir::Operation *op);

/// Whether `op` is a `tile.load` or `tile.read`, in a loop, that should be copied ahead. That is so
/// of what a dot's operands are made from, of the small tiles beside a dot, such as scales, and of
/// all tiles if the loop has a `num_stages` of its own. Indices belong in registers.
bool isWorthStaging(mlir::Operation *op);

/// The shared memory of one stage of all such loads in `loop`.
uint64_t stageBytes(mlir::scf::ForOp loop);
/// About how much more a program needs while in `loop`, for other operands and for scratch.
uint64_t bytesBesideStages(mlir::scf::ForOp loop, unsigned numWarps);

/// What `read` gives, from the stage into which it was copied with zeros where it is masked.
mlir::Value readStaged(mlir::OpBuilder &builder, mlir::Operation *read, mlir::Value stage);

} // namespace despina::gpu
