// Programs: what decides whether a grid's programs may run in another order, and in which.
#pragma once

#include "gpu/ir/Gpu.h"
#include "support/Remark.h"

namespace despina::gpu {

/// Whether `loop` reads memory in a way that sees what other programs write meanwhile. A plain load
/// may be served from the SM's own cache for ever.
bool watchesMemory(mlir::scf::WhileOp loop);

/// Why each program must be the block that the hardware gives its number to; null if it need not.
const Reason *whyProgramsStay(mlir::func::FuncOp kernel);

/// How many more iterations `loop` makes for each step along an axis of the grid. It is an
/// estimate, which takes loaded values to be constants. Nothing if the number does not change
/// steadily.
std::optional<double> tripsPerStep(mlir::scf::ForOp loop, unsigned axis);

} // namespace despina::gpu
