#pragma once

#include "gpu/emit/EmitPtx.h"
#include "gpu/ir/SharedUse.h"

namespace despina::gpu {

/// Emits a kernel that has its layouts, and at most one op that needs shared memory.
inline Kernel emitWithScratch(mlir::func::FuncOp kernel, unsigned warps) {
  const Target target;
  attribute::Kernel.set(kernel,
                        KernelAttr::get(kernel.getContext(), target.arch, warps, 0, true, true));
  for (mlir::Operation &op : kernel.front())
    attribute::Area.set(&op,
                        AreaAttr::get(op.getContext(), 0, sharedUseOf(&op, target, warps).bytes));
  Context context({});
  return emitKernel(kernel, context);
}

} // namespace despina::gpu
