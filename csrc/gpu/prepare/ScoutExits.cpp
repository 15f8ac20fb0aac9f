// ScoutExits: first find where a loop will leave, so that the iterations before can be pipelined.
//
//                             end = the first i at which done(i), or n        the scout
//   for i in 0..n:            for i in 0..end:
//     if done(i): break  ==>    acc += dot(load(i))
//     acc += dot(load(i))     if end < n: the iteration that leaves
//
// The scout runs only what the exit depends on, and reads only what the loop would have. The
// counted loop ends before the exit, so however far ahead it loads, it never passes it.
//
// Requires: the frontend's IR, in which a `for` that may leave early is an `scf.while`.
// Ensures:  what the exits guarded is left for `simplify` to inline or drop.
#include "gpu/Passes.h"
#include "gpu/analysis/DependenceSlice.h"
#include "gpu/rewrite/Rewriting.h"
#include "tile/analysis/Effects.h"
#include "tile/analysis/Values.h"
#include "tile/ir/LoopAttributes.h"
#include "tile/passes/Rewriting.h"

using namespace mlir;

namespace despina::gpu {
namespace {

/// `while counter < upper and not stops`, where the counter rises by `step` but not past `upper`.
struct CountedLoop {
  static constexpr unsigned Counter = 0;

  scf::WhileOp loop;
  Value upper, step;
  /// The position of the flag among the carried values.
  unsigned stops;

  Block *body() { return loop.getAfterBody(); }
  Value next(unsigned position) { return loop.getYieldOp().getOperand(position); }
};

/// `x`, if `value` is `not x`.
Value negated(Value value) {
  auto flip = value.getDefiningOp<arith::XOrIOp>();
  return flip && tile::constantInteger(flip.getRhs()) == -1 ? flip.getLhs() : Value();
}

std::optional<CountedLoop> asCounted(scf::WhileOp loop) {
  using matchers::m_Any;
  using matchers::m_Val;
  auto tested = loop.getBeforeArguments();
  auto both = loop.getConditionOp().getCondition().getDefiningOp<arith::AndIOp>();
  if (!both || !loop->hasAttr(tile::CountedAttr) ||
      !llvm::equal(tested, loop.getConditionOp().getArgs()))
    return std::nullopt;
  auto below = both.getLhs().getDefiningOp<arith::CmpIOp>();
  auto stops = llvm::find(tested, negated(both.getRhs()));
  if (!below || below.getPredicate() != arith::CmpIPredicate::slt ||
      below.getLhs() != tested[CountedLoop::Counter] || stops == tested.end() ||
      tile::constantInteger(loop.getInits()[stops - tested.begin()]) != 0)
    return std::nullopt;

  CountedLoop counted{loop, below.getRhs(), {}, unsigned(stops - tested.begin())};
  auto counter = m_Val(counted.body()->getArgument(CountedLoop::Counter));
  auto stride = m_Op<arith::MinUIOp>(m_Op<arith::SubIOp>(m_Val(counted.upper), counter),
                                     m_Any(&counted.step));
  if (!matchPattern(counted.next(CountedLoop::Counter), m_Op<arith::AddIOp>(counter, stride)) ||
      !loop.isDefinedOutsideOfLoop(counted.upper) || !loop.isDefinedOutsideOfLoop(counted.step))
    return std::nullopt;
  return counted;
}

/// Adds what decides the exit, in this iteration or through the carried values in a later one.
void addExit(DependenceSlice &slice, CountedLoop counted) {
  slice.add(counted.next(CountedLoop::Counter));
  slice.add(counted.next(counted.stops));
  for (bool grew = true; std::exchange(grew, false);) {
    for (BlockArgument carried : counted.body()->getArguments()) {
      Value next = counted.next(carried.getArgNumber());
      if (slice.contains(carried) && !slice.contains(next) &&
          !counted.loop.isDefinedOutsideOfLoop(next)) {
        slice.add(next);
        grew = true;
      }
    }
  }
}

const Reason *whyNotScouted(const DependenceSlice &exit, scf::WhileOp loop) {
  bool reads = false;
  for (Operation *op : exit.operations()) {
    if (isa<tile::LoadOp, tile::ReadOp>(op))
      reads = true;
    else if (isa<tile::DotOp, tile::InlineAsmOp>(op) ||
             (!isa<scf::IfOp>(op) && !isMemoryEffectFree(op)))
      return &reason::ExitNeedsResults;
  }
  tile::Effects effects = tile::effectsOf(loop);
  if (reads && (effects.synchronizes || !effects.writes.empty()))
    return &reason::ExitNeedsMemory;
  if (reads && holds<tile::AssertOp>(loop.getAfter()))
    return &reason::ExitNeedsGuardedLoads;
  return nullptr;
}

/// Gives the counter of the iteration that leaves, or `upper` if none does.
Value scout(OpBuilder &builder, CountedLoop counted, const DependenceSlice &exit) {
  scf::WhileOp loop = counted.loop;
  auto copy = cast<scf::WhileOp>(builder.cloneWithoutRegions(*loop));
  IRMapping values;
  loop.getBefore().cloneInto(&copy.getBefore(), values);
  Block &body = copy.getAfter().emplaceBlock();
  for (BlockArgument carried : counted.body()->getArguments())
    values.map(carried, body.addArgument(carried.getType(), carried.getLoc()));
  OpBuilder inside = OpBuilder::atBlockEnd(&body);
  exit.clone(inside, values);

  SmallVector<Value> next(body.getArguments());
  for (BlockArgument carried : counted.body()->getArguments())
    if (unsigned position = carried.getArgNumber();
        exit.contains(carried) || position == counted.stops)
      next[position] = values.lookupOrDefault(counted.next(position));
  Value &counter = next[CountedLoop::Counter];
  counter = arith::SelectOp::create(inside, loop.getLoc(), next[counted.stops],
                                    body.getArgument(CountedLoop::Counter), counter);
  scf::YieldOp::create(inside, loop.getLoc(), next);
  return copy.getResult(CountedLoop::Counter);
}

/// Rewrites `block` for the knowledge that, whenever it runs, `flag` comes out as `truth`.
void assume(Value flag, bool truth, Block *block) {
  if (tile::constantInteger(flag))
    return;
  if (Value opposite = negated(flag)) {
    assume(opposite, !truth, block);
  } else if (auto branch = flag.getDefiningOp<scf::IfOp>(); branch && branch->getBlock() == block) {
    unsigned number = cast<OpResult>(flag).getResultNumber();
    for (scf::YieldOp yield : {branch.thenYield(), branch.elseYield()}) {
      std::optional<int64_t> constant = tile::constantInteger(yield.getOperand(number));
      if (constant && (*constant != 0) != truth)
        assume(branch.getCondition(), yield != branch.thenYield(), block);
      assume(yield.getOperand(number), truth, yield->getBlock());
    }
  }
  OpBuilder builder = OpBuilder::atBlockBegin(block);
  flag.replaceUsesWithIf(constantFlag(builder, flag.getLoc(), truth), [&](OpOperand &use) {
    return block->findAncestorOpInBlock(*use.getOwner()) != nullptr;
  });
}

/// Fills `block` with one iteration, which is known to leave or not to.
void fillWithTrip(Block *block, CountedLoop counted, ValueRange carried, Value index, bool leaves) {
  IRMapping values;
  values.map(counted.body()->getArguments(), carried);
  values.map(counted.body()->getArgument(CountedLoop::Counter), index);
  OpBuilder builder = OpBuilder::atBlockEnd(block);
  for (Operation &op : *counted.body())
    builder.clone(op, values);
  assume(block->getTerminator()->getOperand(counted.stops), leaves, block);
}

void split(CountedLoop counted, const DependenceSlice &exit) {
  scf::WhileOp loop = counted.loop;
  ImplicitLocOpBuilder builder(loop.getLoc(), loop);
  Value end = scout(builder, counted, exit);
  auto trips = scf::ForOp::create(builder, loop.getInits()[CountedLoop::Counter], end, counted.step,
                                  loop.getInits());
  trips->setDiscardableAttrs(loop->getDiscardableAttrDictionary());
  trips->removeAttr(tile::CountedAttr);
  fillWithTrip(trips.getBody(), counted, trips.getRegionIterArgs(), trips.getInductionVar(), false);

  Value leaves = arith::CmpIOp::create(builder, arith::CmpIPredicate::slt, end, counted.upper);
  auto last = scf::IfOp::create(builder, loop.getResultTypes(), leaves, /*withElseRegion=*/true);
  fillWithTrip(last.thenBlock(), counted, trips.getResults(), end, true);
  builder.setInsertionPointToEnd(last.elseBlock());
  scf::YieldOp::create(builder, trips.getResults());
  tile::replace(loop, last.getResults());
}

} // namespace

void scoutExits(func::FuncOp kernel, Context &context) {
  if (!context.allows(fastpath::Scout) || !context.allows(fastpath::Pipeline))
    return;
  // A slice copies a combiner whole, but knows only what its live ops use.
  if (holds<scf::WhileOp>(kernel.getBody()))
    eraseDeadCode(kernel);
  SmallVector<scf::WhileOp> loops;
  kernel.walk([&](scf::WhileOp loop) {
    Region &body = loop.getAfter();
    if (context.stagesFor(loop) > 1 && !holds<scf::ForOp, scf::WhileOp>(body) &&
        (loop->hasAttr(tile::NumStagesAttr) || holds<tile::DotOp>(body)))
      loops.push_back(loop);
  });
  for (scf::WhileOp loop : loops) {
    std::optional<CountedLoop> counted = asCounted(loop);
    DependenceSlice exit(loop.getAfter());
    if (counted)
      addExit(exit, *counted);
    if (const Reason *why = counted ? whyNotScouted(exit, loop) : &reason::NotCounted) {
      context.decline(loop, fastpath::Scout, "this loop is not pipelined", *why);
      continue;
    }
    context.remark(loop, fastpath::Scout, "exit-found-first",
                   "the exit is found first, so that the iterations before it can be pipelined");
    split(*counted, exit);
  }
}

} // namespace despina::gpu
