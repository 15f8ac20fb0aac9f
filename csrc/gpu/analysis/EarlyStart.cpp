#include "gpu/analysis/EarlyStart.h"

#include "gpu/ir/SharedUse.h"
#include "tile/instrument/LineTable.h"

using namespace mlir;

namespace despina::gpu {

static bool anyPtx(func::FuncOp kernel, function_ref<bool(tile::InlineAsmOp)> test) {
  return kernel.walk([&](tile::InlineAsmOp ptx) { return WalkResult(failure(test(ptx))); })
      .wasInterrupted();
}

// LLVM may move pure PTX above a wait, and ptxas a load that is not coherent.
bool canAwaitFirst(func::FuncOp kernel, const Context &context) {
  return context.target.hasSm90Instructions() && context.allows(fastpath::EarlyStart) &&
         !anyPtx(kernel, [](tile::InlineAsmOp ptx) {
           return ptx.getText().contains(ptx.getPure() ? "[" : ".nc");
         });
}

bool mentionsWait(tile::InlineAsmOp ptx) { return ptx.getText().contains("griddepcontrol.wait"); }

bool hasOwnWait(func::FuncOp kernel) { return anyPtx(kernel, mentionsWait); }

EarlyStart earlyStartOf(func::FuncOp kernel) {
  // A kernel that is being profiled writes its clock from the very start.
  if (tile::LineTable::of(kernel))
    return EarlyStart::Never;
  if (!kernel.getOps<GridWaitOp>().empty())
    return EarlyStart::Always;
  return hasOwnWait(kernel) ? EarlyStart::OnRequest : EarlyStart::Never;
}

// Blocks that start beside a running kernel crowd onto the SMs that it leaves free. These limits
// are estimates: four SMs move that much in about a microsecond, and hold that many blocks.
uint32_t briefProgramsOf(func::FuncOp kernel) {
  constexpr int64_t MostBytes = 384 << 10, MostPrograms = 128, MostSharedBytes = 4 << 10;
  bool isBounded = true;
  int64_t bytes = 1;
  kernel.walk([&](Operation *op) {
    isBounded &= (!isa<LoopLikeOpInterface>(op) || attribute::Programs.of(op)) &&
                 !isa<tile::InlineAsmOp, MmaOp, FmaDotOp>(op);
    if (isa<tile::LoadOp, tile::StoreOp, tile::AtomicOp>(op)) {
      Value moved = op->getNumResults() ? op->getResult(0) : op->getOperand(1);
      bytes += tile::elementBytes(moved.getType()) *
               (isTile(moved) ? tileTypeOf(moved).getNumElements() : 1);
    }
  });
  if (!isBounded || sharedBytesOf(kernel) > MostSharedBytes ||
      earlyStartOf(kernel) != EarlyStart::Always)
    return 0;
  return std::min(MostBytes / bytes, MostPrograms);
}

} // namespace despina::gpu
