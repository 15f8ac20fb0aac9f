// TransposeDots: make a computed right operand the left one, which `wgmma` takes from registers.
//
//   dot(x, unpack(w), acc)   ==>   trans(dot(trans(unpack(w)), trans(x), trans(acc)))
//
// The weights of a quantised matmul then go from their packed stage to the tensor cores without
// being written to shared memory again, and each is unpacked by one thread. A short M becomes N,
// which `wgmma` takes in steps of 8. The transposes only rename registers.
//
// Always legal: each sum has the same terms. Chosen when the result has rows for all the warps.
//
// Requires: simplified IR; `simplify` afterwards.
#include "gpu/Passes.h"
#include "gpu/analysis/Dots.h"
#include "tile/passes/Rewriting.h"

using namespace mlir;

namespace despina::gpu {

static Value transposed(ImplicitLocOpBuilder &builder, Value tile) {
  RankedTensorType type = tileTypeOf(tile);
  return tile::PermuteOp::create(builder, type.clone({type.getDimSize(1), type.getDimSize(0)}),
                                 tile, ArrayRef<int32_t>{1, 0});
}

static bool gainsFromTransposing(tile::DotOp dot, const Context &context) {
  auto loop = dot->getParentOfType<scf::ForOp>();
  ArrayRef<int64_t> shape = dot.getType().getShape();
  if (!loop || !dot.getScales().empty() || shape.size() != 2 || shape[0] > WarpgroupColumns ||
      shape[1] < context.options.numWarps * FragmentRows)
    return false;
  // A result that another dot reads, or that is computed from one, is in that dot's layout.
  return isComputed(dot.getB()) && !isComputed(dot.getA()) &&
         !loop.isDefinedOutsideOfLoop(dot.getB()) && !feedsDot(dot) &&
         llvm::none_of(loop.getOps<tile::DotOp>(), [](Value other) { return feedsDot(other); });
}

void transposeDots(func::FuncOp kernel, Context &context) {
  if (!context.allows(fastpath::TransposeDots))
    return;
  kernel.walk([&](tile::DotOp dot) {
    if (!gainsFromTransposing(dot, context))
      return;
    ImplicitLocOpBuilder builder(dot.getLoc(), dot);
    Value acc = transposed(builder, dot.getAcc());
    SmallVector<Value> operands{transposed(builder, dot.getB()), transposed(builder, dot.getA()),
                                acc};
    auto swapped = cast<tile::DotOp>(tile::rebuild(dot, operands, acc.getType()));
    if (!isAsynchronous(chooseInstruction(swapped, context).instruction))
      return;
    context.remark(dot, fastpath::TransposeDots, "transposed",
                   "transposed, so that its computed operand stays in registers");
    tile::replace(dot, transposed(builder, swapped));
  });
}

} // namespace despina::gpu
