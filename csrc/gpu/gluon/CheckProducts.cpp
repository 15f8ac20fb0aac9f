// CheckProducts: refuse a kernel that uses the result of a product that may still be running.
//
// The registers would hold any mixture of old and new values, and ptxas would hide that by
// serialising every product of the kernel.
//
// Requires: dead code removed, since the frontend carries values that nothing reads.
#include "gpu/Passes.h"
#include "gpu/ir/InFlight.h"

using namespace mlir;

namespace despina::gpu {

void checkProducts(func::FuncOp kernel, Context &) {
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
