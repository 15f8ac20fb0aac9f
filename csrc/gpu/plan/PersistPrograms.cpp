// PersistPrograms: launch only as many programs as fit, and let each do the work of many.
//
//   body(program_id)   ==>   for p in range(program_id, grid size, num_programs): body(p)
//
// The producer then fills the next program's first stages while the consumers store this one's
// result, and nothing is paid for starting a block. The grid arrives as three more parameters.
//
// Legal unless a program may wait for another, or asks the hardware which one it is. Chosen when
// every program makes the same number of iterations, or OrderPrograms has evened them out;
// otherwise the hardware balances the load better.
//
// Requires: every guard that bounds a program id has been made.
#include "gpu/Passes.h"
#include "gpu/analysis/Programs.h"
#include "gpu/analysis/Registers.h"
#include "gpu/analysis/SmallPrograms.h"
#include "gpu/layout/Fragments.h"
#include "gpu/rewrite/Rewriting.h"
#include "tile/analysis/GridControl.h"

using namespace mlir;

namespace despina::gpu {

/// Blocks for each SM, for small programs. This is several times as many as are resident, so that
/// the hardware still balances the load, and starting them all takes an H100 10 microseconds.
static constexpr unsigned SmallProgramBlocks = 128;

static bool differsBetweenPrograms(ValueRange values, bool isBalanced) {
  SetVector<Value> sources;
  sources.insert_range(values);
  for (size_t next = 0; next < sources.size(); ++next) {
    Operation *op = sources[next].getDefiningOp();
    if (!op)
      op = cast<BlockArgument>(sources[next]).getOwner()->getParentOp();
    if (isa<tile::LoadOp, scf::IfOp>(op) || (!isBalanced && isa<tile::ProgramIdOp>(op)))
      return true;
    sources.insert_range(op->getOperands());
  }
  return false;
}

/// A program that skips its loops, as one past the end of its data does, takes no time.
static bool hasEqualTrips(ArrayRef<Operation *> reads, bool isBalanced) {
  return llvm::all_of(reads, [&](Operation *read) {
    for (Operation *outer = read->getParentOp(); outer; outer = outer->getParentOp()) {
      if (isa<scf::ForOp>(outer) &&
          differsBetweenPrograms(outer->getOperands().take_front(3), isBalanced))
        return false;
    }
    return true;
  });
}

static const Reason *whyNot(func::FuncOp kernel, ArrayRef<Operation *> reads,
                            const Context &context) {
  if (const Reason *why = whyProgramsStay(kernel))
    return why;
  // With one consumer, the next program's operands cost the SM a block. On an H200 that made causal
  // attention up to 40% slower, where with two consumers it is 2 to 5% faster.
  const bool isBalanced = attribute::Balanced.of(kernel) && context.target.hasWgmma() &&
                          context.options.numWarps > WarpsPerGroup;
  return hasEqualTrips(reads, isBalanced) ? nullptr : &reason::UnevenPrograms;
}

/// A block lets the next kernel start when its last program does.
static void releaseOnlyLast(scf::ForOp programs) {
  programs.walk([&](tile::InlineAsmOp ptx) {
    if (!tile::releasesSuccessor(ptx))
      return;
    ImplicitLocOpBuilder builder(ptx.getLoc(), ptx);
    Value left =
        arith::SubIOp::create(builder, programs.getUpperBound(), programs.getInductionVar());
    Value isLast =
        arith::CmpIOp::create(builder, arith::CmpIPredicate::ule, left, programs.getStep());
    ptx->moveBefore(scf::IfOp::create(builder, isLast).thenYield());
  });
}

/// Most grids have one axis, and are spared the divisions.
static ValueRange coordinatesOf(OpBuilder &builder, Value program, ArrayRef<Value> grid) {
  auto inFirstRow = [&](OpBuilder &arm, Location loc) {
    Value zero = constantIndex(arm, loc, 0);
    scf::YieldOp::create(arm, loc, ValueRange{program, zero, zero});
  };
  auto elsewhere = [&](OpBuilder &arm, Location loc) {
    Value row = arith::DivUIOp::create(arm, loc, program, grid[0]);
    scf::YieldOp::create(arm, loc,
                         ValueRange{arith::RemUIOp::create(arm, loc, program, grid[0]),
                                    arith::RemUIOp::create(arm, loc, row, grid[1]),
                                    arith::DivUIOp::create(arm, loc, row, grid[1])});
  };
  Location loc = program.getLoc();
  Value isFirst = arith::CmpIOp::create(builder, loc, arith::CmpIPredicate::ult, program, grid[0]);
  return scf::IfOp::create(builder, loc, isFirst, inFirstRow, elsewhere).getResults();
}

/// 512 programs take four rounds on 132 blocks, and also on 128. With 128 the rounds are alike, and
/// on an H200 matmuls of that size are from 0.4 to 1.3% faster. Only a few blocks may be left idle,
/// so that a kernel which memory limits loses nothing.
static void evenOutRounds(scf::ForOp programs) {
  using namespace arith;
  constexpr unsigned IdleShift = 5;
  ImplicitLocOpBuilder builder(programs.getLoc(), programs);
  Value first = programs.getLowerBound(), total = programs.getUpperBound();
  Value blocks = programs.getStep(), one = constantIndex(builder, programs.getLoc(), 1);
  auto totalOver = [&](Value count) -> Value {
    Value last = SubIOp::create(builder, total, one);
    return AddIOp::create(builder, DivUIOp::create(builder, last, count), one);
  };
  Value needed = totalOver(totalOver(blocks)), idle = SubIOp::create(builder, blocks, needed);
  Value few = ShRUIOp::create(builder, blocks, constantIndex(builder, first.getLoc(), IdleShift));
  Value busy = SelectOp::create(builder, CmpIOp::create(builder, CmpIPredicate::ule, idle, few),
                                needed, blocks);
  programs.setLowerBound(SelectOp::create(
      builder, CmpIOp::create(builder, CmpIPredicate::ult, first, busy), first, total));
  programs.setStep(busy);
}

/// With two blocks on an SM, fewer blocks were up to 7% slower.
static bool suitsEvenRounds(func::FuncOp kernel, ArrayRef<Operation *> reads,
                            const Context &context) {
  auto maySkip = [](Operation *read) { return read->getParentOfType<scf::IfOp>() != nullptr; };
  return context.allows(fastpath::EvenRounds) && context.target.hasWgmma() &&
         programsByRegisters(kernel, context) == 1 && context.options.numWarps > WarpsPerGroup &&
         !attribute::Balanced.of(kernel) && llvm::none_of(reads, maySkip);
}

static scf::ForOp loopOverPrograms(func::FuncOp kernel) {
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
  attribute::Programs.set(loop);

  builder.setInsertionPointToStart(loop.getBody());
  Value program = loop.getInductionVar();
  ValueRange ids = coordinatesOf(builder, program, grid);
  for (Operation *op : body)
    op->moveBefore(loop.getBody()->getTerminator());
  loop.getBody()->walk([&](tile::ProgramIdOp id) { id.replaceAllUsesWith(ids[id.getAxis()]); });
  loop.getBody()->walk(
      [&](tile::NumProgramsOp count) { count.replaceAllUsesWith(grid[count.getAxis()]); });
  return loop;
}

void persistPrograms(func::FuncOp kernel, Context &context) {
  SmallVector<Operation *> reads;
  kernel.walk([&](Operation *op) {
    if (isProduced(op))
      reads.push_back(op);
  });
  if (!context.allows(fastpath::Persist))
    return;
  if (reads.empty()) {
    if (context.guards.isEnabled() && isSmallProgram(kernel) &&
        holds<tile::ProgramIdOp>(kernel.getBody()) && !whyNot(kernel, reads, context)) {
      context.remark(kernel, fastpath::Persist, "small-programs",
                     "on a large grid, each block runs several programs");
      releaseOnlyLast(loopOverPrograms(kernel));
      attribute::ResidentPrograms.set(kernel, SmallProgramBlocks);
    }
    return;
  }
  if (const Reason *why = whyNot(kernel, reads, context))
    return context.decline(reads.front(), fastpath::Persist, "not made persistent", *why);
  context.remark(reads.front(), fastpath::Persist, "persistent", "made persistent");
  const bool isEvened = suitsEvenRounds(kernel, reads, context);
  scf::ForOp programs = loopOverPrograms(kernel);
  if (isEvened) {
    context.remark(reads.front(), fastpath::EvenRounds, "even-rounds",
                   "a few blocks stay idle, if the programs then take no more rounds");
    evenOutRounds(programs);
  }
  releaseOnlyLast(programs);
  // `budgetRegisters` raises this to as many as fit.
  attribute::ResidentPrograms.set(kernel, 1);
}

} // namespace despina::gpu
