// PersistPrograms: launch only as many programs as fit, and let each do the work of many.
//
//   body(program_id)   ==>   for p in range(program_id, grid size, num_programs): body(p)
//
// The producer then fills the next program's first stages while the consumers store this one's
// result, and nothing is paid for starting a block. The grid arrives as three more parameters.
//
// Legal unless a program may wait for another, or asks the hardware which one it is. Chosen when
// every program makes the same number of trips; otherwise the hardware balances the load better.
//
// Requires: every guard that bounds a program id has been made.
#include "gpu/passes/DependenceSlice.h"
#include "gpu/passes/Passes.h"
#include "gpu/passes/Rewriting.h"

using namespace mlir;

namespace despina::gpu {

static bool hasEqualTrips(func::FuncOp kernel, ArrayRef<Operation *> reads) {
  DependenceSlice control(kernel.getBody());
  for (Operation *read : reads)
    control.add(read->getParentOp());
  return llvm::none_of(control.operations(), llvm::IsaPred<tile::ProgramIdOp, tile::LoadOp>);
}

static const char *whyNot(func::FuncOp kernel, ArrayRef<Operation *> reads,
                          const Context &context) {
  const char *reason = nullptr;
  kernel.walk([&](Operation *op) {
    if (isa<tile::PrintOp, tile::AssertOp, tile::InlineAsmOp>(op))
      reason = "printing, assertions and inline PTX can see the hardware's own program number";
    if (isa<scf::WhileOp>(op))
      reason = "a while loop may wait for another program";
  });
  if (reason)
    return reason;
  if (!context.frugality.mayPersist)
    return "shared memory is too small";
  return hasEqualTrips(kernel, reads) ? nullptr : "programs differ in their loops' lengths";
}

static void loopOverPrograms(func::FuncOp kernel) {
  Location loc = kernel.getLoc();
  Block &entry = kernel.front();
  OpBuilder builder(entry.getTerminator());
  SmallVector<Operation *> body(llvm::make_pointer_range(entry.without_terminator()));
  SmallVector<Value> grid;
  for (unsigned axis = 0; axis < 3; ++axis) {
    require(
        succeeded(kernel.insertArgument(kernel.getNumArguments(), builder.getI32Type(), {}, loc)),
        "a kernel can take another parameter");
    grid.push_back(entry.getArguments().back());
  }
  Value plane = arith::MulIOp::create(builder, loc, grid[0], grid[1]);
  Value first = tile::ProgramIdOp::create(builder, loc, 0);
  Value total = arith::MulIOp::create(builder, loc, plane, grid[2]);
  auto loop =
      scf::ForOp::create(builder, loc, first, total, tile::NumProgramsOp::create(builder, loc, 0));
  loop->setAttr(ProgramsAttr, builder.getUnitAttr());

  builder.setInsertionPointToStart(loop.getBody());
  Value program = loop.getInductionVar();
  Value row = arith::DivUIOp::create(builder, loc, program, grid[0]);
  SmallVector<Value> ids{arith::RemUIOp::create(builder, loc, program, grid[0]),
                         arith::RemUIOp::create(builder, loc, row, grid[1]),
                         arith::DivUIOp::create(builder, loc, program, plane)};
  for (Operation *op : body)
    op->moveBefore(loop.getBody()->getTerminator());
  loop.getBody()->walk([&](tile::ProgramIdOp id) { id.replaceAllUsesWith(ids[id.getAxis()]); });
  loop.getBody()->walk(
      [&](tile::NumProgramsOp count) { count.replaceAllUsesWith(grid[count.getAxis()]); });
}

void persistPrograms(func::FuncOp kernel, Context &context) {
  SmallVector<Operation *> reads;
  kernel.walk([&](Operation *op) {
    if (isProduced(op))
      reads.push_back(op);
  });
  if (reads.empty() || !context.allows(fastpath::Persist))
    return;
  const char *reason = whyNot(kernel, reads, context);
  context.remark(reads.front(), fastpath::Persist,
                 reason ? Twine("not made persistent: ") + reason : Twine("made persistent"));
  if (reason)
    return;
  loopOverPrograms(kernel);
  context.recipe.residentPrograms = 1;
}

} // namespace despina::gpu
