// What the passes that bound a `gpu.wgmma` at run time have in common.
#pragma once

#include "gpu/Context.h"
#include "gpu/ir/Gpu.h"

#include <mlir/IR/ImplicitLocOpBuilder.h>

namespace despina::gpu {

/// Whether `product` is the only one of its loop, and adds to that loop's sum. Anywhere else, a
/// branch would keep ptxas from overlapping it with the arithmetic around it.
bool mayBranch(WgmmaOp product);

/// The extent of one axis of a tensor map, if that is a parameter or a constant; otherwise null.
const LaunchStep *plainExtent(mlir::Operation *user, unsigned map, unsigned axis,
                              const Context &context);
/// Such an extent, in the kernel.
mlir::Value valueOf(mlir::ImplicitLocOpBuilder &builder, const LaunchStep &extent);

/// Computes `value` again, from block arguments and from what `copies` already has.
mlir::Value repeatArithmetic(mlir::OpBuilder &builder, mlir::Value value, mlir::IRMapping &copies);

} // namespace despina::gpu
