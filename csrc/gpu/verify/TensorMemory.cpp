#include "gpu/verify/TensorMemory.h"

#include "gpu/ir/TensorBuffers.h"

using namespace mlir;

namespace despina::gpu {

const char *tensorMemoryFault(Operation *op, const Target &target) {
  if (auto mma = dyn_cast<MmaOp>(op); mma && !mma.getScales().empty())
    return target.has(ScaledWarpProducts) ? nullptr : "needs a chip whose mma.sync takes scales";
  if (isa<TensorReserveOp, TensorCommitOp>(op) && !target.hasTensorMemory())
    return "needs a chip with tensor memory";
  if (isa<TensorMmaOp, TensorCommitOp>(op) && !op->getParentOfType<OneThreadOp>())
    return "is not in a gpu.one_thread";
  if (auto product = dyn_cast<TensorMmaOp>(op);
      product && tileTypeOf(product.getAcc()).getElementType().isInteger() &&
      !target.has(TensorMemoryIntegers))
    return "needs a chip whose tcgen05.mma takes integers";
  if (auto alloc = dyn_cast<TensorAllocOp>(op); alloc && !alloc.getReservation())
    return "has no reservation";
  if (auto reserve = dyn_cast<TensorReserveOp>(op)) {
    // The permit to allocate is given up at once.
    if (!llvm::hasSingleElement(op->getBlock()->getOps<TensorReserveOp>()))
      return "is not the kernel's only one";
    if (llvm::count_if(reserve->getUsers(), llvm::IsaPred<TensorReleaseOp>) != 1)
      return "needs one gpu.tensor_release";
  }
  return nullptr;
}

} // namespace despina::gpu
