#include "gpu/rewrite/Lookahead.h"

#include "gpu/rewrite/Rewriting.h"
#include "tile/analysis/Effects.h"

using namespace mlir;

namespace despina::gpu {

// A program learns what it has acquired only by reading an atomic or volatile value. In a kernel
// that reads none, such as a split-K matmul, atomics therefore order nothing that follows them.
bool holdsLoadsBack(Operation *scope) {
  auto synchronizes = [](Operation *op) {
    return !op->getNumRegions() && tile::effectsOf(op).synchronizes;
  };
  auto any = [](Operation *root, function_ref<bool(Operation *)> test) {
    return root->walk([&](Operation *op) { return WalkResult(failure(test(op))); })
        .wasInterrupted();
  };
  if (!any(scope, synchronizes))
    return false;
  Operation *kernel = isa<func::FuncOp>(scope) ? scope : scope->getParentOfType<func::FuncOp>();
  return any(kernel, [&](Operation *op) {
    return isa<tile::AtomicOp>(op) ? !op->use_empty()
                                   : synchronizes(op) || isa<tile::CompareExchangeOp>(op);
  });
}

/// The other ops of the gpu dialect write only shared memory.
static tile::Targets globalWrites(scf::ForOp loop) {
  tile::Targets writes;
  tile::TargetFinder finder;
  for (Operation &op : loop.getOps())
    if (!isa<GpuDialect>(op.getDialect()) || isa<MappedWriteOp>(op))
      writes.merge(tile::effectsOf(&op, finder).writes);
  return writes;
}

const Reason *whyNotAhead(tile::LoadOp load, scf::ForOp loop, tile::GuardBuilder &guards) {
  if (!isPipelined(loop) && holdsLoadsBack(loop))
    return &reason::Synchronizes;
  if (holds<tile::AssertOp>(loop.getRegion()))
    return &reason::Asserts;
  DependenceSlice slice(loop.getRegion());
  slice.add(load.getOperation());
  tile::Targets read;
  for (Operation *op : slice.operations()) {
    if (auto earlier = dyn_cast<tile::LoadOp>(op))
      read.merge(tile::targetsOf(earlier.getPointers()));
    else if (!isMemoryEffectFree(op) || isa<tile::DotOp, MmaOp, tile::ReduceOp, tile::ScanOp>(op))
      return &reason::AddressNeedsResults;
  }
  return tile::mayOverlap(read, globalWrites(loop), guards) ? &reason::WritesSource : nullptr;
}

Lookahead::Lookahead(scf::ForOp loop, ArrayRef<Value> wanted) : loop(loop), wanted(wanted) {
  computeSlice();
  OpBuilder builder(loop);
  state = {arith::CmpIOp::create(builder, loop.getLoc(), arith::CmpIPredicate::slt,
                                 loop.getLowerBound(), loop.getUpperBound()),
           loop.getLowerBound()};
  for (auto [index, argument] : llvm::enumerate(loop.getRegionIterArgs())) {
    if (slice->contains(argument)) {
      carried.push_back(index);
      state.push_back(loop.getInitArgs()[index]);
    }
  }
}

void Lookahead::computeSlice() {
  slice.emplace(loop.getRegion());
  for (Value value : wanted)
    slice->add(value);
}

static void restrictLoad(tile::LoadOp load, Value exists) {
  OpBuilder builder(load);
  Value mask = exists;
  if (isTile(load))
    mask = tile::SplatOp::create(builder, load.getLoc(), tile::maskFor(load.getType()), exists);
  if (load.getMask())
    mask = arith::AndIOp::create(builder, load.getLoc(), load.getMask(), mask);
  load.getMaskMutable().assign(mask);
}

Lookahead::Iteration Lookahead::step(OpBuilder &builder) {
  Iteration iteration{{}, state[0]};
  Value index = state[1];
  iteration.values.map(loop.getInductionVar(), index);
  for (auto [position, value] : llvm::zip(carried, llvm::drop_begin(state, 2)))
    iteration.values.map(loop.getRegionIterArg(position), value);

  // The copy may go into the body that it is copied from, so it is built aside.
  Block copy;
  OpBuilder aside(builder.getContext());
  aside.setInsertionPointToEnd(&copy);
  slice->clone(aside, iteration.values);
  copy.walk([&](tile::LoadOp load) { restrictLoad(load, iteration.exists); });
  builder.getBlock()->getOperations().splice(builder.getInsertionPoint(), copy.getOperations());

  // Comparing the distance to the end, unsigned, cannot overflow as comparing the next index can.
  Location loc = loop.getLoc();
  Value distance = arith::SubIOp::create(builder, loc, loop.getUpperBound(), index);
  Value another =
      arith::CmpIOp::create(builder, loc, arith::CmpIPredicate::ugt, distance, loop.getStep());
  state = {arith::AndIOp::create(builder, loc, iteration.exists, another),
           arith::AddIOp::create(builder, loc, index, loop.getStep())};
  for (unsigned position : carried)
    state.push_back(iteration.values.lookupOrDefault(loop.getYieldedValues()[position]));
  return iteration;
}

SmallVector<Value> Lookahead::enterLoop(ValueRange extra) {
  SmallVector<Value> initial(state);
  llvm::append_range(initial, extra);
  // Carrying more replaces the body's arguments, some of which may be wanted.
  auto positions = llvm::map_to_vector(wanted, [&](Value value) {
    auto argument = dyn_cast<BlockArgument>(value);
    return argument && argument.getOwner() == loop.getBody() ? int(argument.getArgNumber()) : -1;
  });
  loop = carryAlso(loop, initial);
  for (auto [value, position] : llvm::zip(wanted, positions))
    if (position >= 0)
      value = loop.getBody()->getArgument(position);
  computeSlice();

  SmallVector<Value> added(loop.getRegionIterArgs().take_back(initial.size()));
  stateArguments = state = SmallVector<Value>(ArrayRef(added).drop_back(extra.size()));
  return SmallVector<Value>(ArrayRef(added).take_back(extra.size()));
}

void Lookahead::leaveLoop() {
  for (auto [argument, next] : llvm::zip(stateArguments, state))
    yieldFor(argument, next);
}

} // namespace despina::gpu
