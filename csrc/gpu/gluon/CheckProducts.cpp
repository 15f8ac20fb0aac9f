// CheckProducts: refuse a kernel that uses the result of a product that may still be running.
//
// The registers would hold any mixture of old and new values, and ptxas would hide that by
// serialising every product of the kernel. An operand that `tcgen05.mma` cannot read is refused
// too.
//
// Requires: dead code removed, since the frontend carries values that nothing reads.
#include "gpu/Passes.h"
#include "gpu/ir/InFlight.h"
#include "gpu/ir/TensorBuffers.h"

using namespace mlir;

namespace despina::gpu {

/// One instruction takes all of a block's rows, and all its columns.
static void checkOperands(TensorMmaOp product) {
  for (unsigned side : {0, 1}) {
    Value operand = product->getOperand(side);
    auto type = dyn_cast<BufferType>(operand.getType());
    if (!type)
      continue;
    auto matrix = describeTensorOperand(type, 1 - side, isPacked(operand, product.getScales()));
    if (!matrix || !type.getPlacement().padding.empty() ||
        matrix->widest <
            std::min(axesOf(operand).extent(side), side ? WidestTensorProduct : TensorLanes))
      throw KernelError(std::string("tcgen05.mma cannot read its ") + (side ? "right" : "left") +
                            " operand in that shared layout\nhelp: give it "
                            "NVMMASharedLayout.get_default_for(shape, dtype)\nnote: 32-bit and "
                            "4-bit operands must be contiguous along K",
                        tile::sourceStack(product.getLoc()));
  }
}

void checkProducts(func::FuncOp kernel, Context &) {
  kernel.walk(checkOperands);
  kernel.walk([](WgmmaOp product) {
    Operation *user = earlyUserOf(product);
    if (!user)
      return;
    SourcePosition start = tile::sourceStack(product.getLoc()).front();
    throw KernelError("this uses the result of an asynchronous warpgroup_mma that may still be "
                      "running\nnote: it started at " +
                          start.file + ":" + std::to_string(start.line) +
                          "\nhelp: use the value that warpgroup_mma_wait returns for it",
                      tile::sourceStack(user->getLoc()));
  });
}

} // namespace despina::gpu
