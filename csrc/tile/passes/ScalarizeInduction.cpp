// ScalarizeInduction: carry a scalar in place of a tile that only advances by scalars.
//
//   for iter_args(%p = %start) { load %p; yield offset(%p, splat(%step)) }
//     ==>  for iter_args(%n = 0) { load offset(%start, splat(%n)); yield %n + %step }
//
// A carried tile is pinned to one layout and costs a register for each element. An invariant one
// can be recomputed in whichever layout each use wants. The distance has 64 bits for pointers,
// and the tile's own width for integers, so it wraps exactly as the tile would have.
//
// Inner loops go first. Their results then have the form above, so the outer loop can follow.
//
// Requires: simplified IR, in which a uniform tile is a splat or a constant.
// Ensures:  the old tile is dead, and the next `simplify` removes it.
#include "tile/analysis/Values.h"
#include "tile/passes/Passes.h"
#include "tile/passes/Rewriting.h"

using namespace mlir;

namespace despina::tile {

/// Gives a loop or a conditional one more result, after its own.
static Operation *appendResults(Operation *op, ValueRange moreOperands, Type type) {
  SmallVector<Value> operands(op->getOperands());
  llvm::append_range(operands, moreOperands);
  SmallVector<Type> types(op->getResultTypes());
  types.push_back(type);
  Operation *larger = rebuild(op, operands, types);
  replace(op, larger->getResults().drop_back());
  return larger;
}

static void appendOperand(Operation *op, Value value) {
  op->insertOperands(op->getNumOperands(), value);
}

namespace {

/// A tile that is `from` plus or minus a uniform `amount`.
struct Advance {
  Value from;
  Value amount;
};

std::optional<Advance> advanceOf(Value tile) {
  Operation *op = tile.getDefiningOp();
  if (!isa_and_nonnull<OffsetOp, arith::AddIOp, arith::SubIOp>(op))
    return std::nullopt;
  if (isUniform(op->getOperand(1)))
    return Advance{op->getOperand(0), op->getOperand(1)};
  if (isa<arith::AddIOp>(op) && isUniform(op->getOperand(0)))
    return Advance{op->getOperand(1), op->getOperand(0)};
  return std::nullopt;
}

/// Finds how far the tiles derived from one carried tile lie from its initial value.
class Follower {
public:
  explicit Follower(Value carried) : carried(carried) {}

  /// Whether `tile` is the carried one plus a scalar.
  bool follows(Value tile) {
    if (tile == carried || followed.contains(tile))
      return true;
    bool result = false;
    if (std::optional<Advance> advance = advanceOf(tile)) {
      result = follows(advance->from);
    } else if (auto hint = tile.getDefiningOp<HintOp>()) {
      result = follows(hint.getSource());
    } else if (auto branch = tile.getDefiningOp<scf::IfOp>()) {
      unsigned number = cast<OpResult>(tile).getResultNumber();
      result = follows(branch.thenYield().getOperand(number)) &&
               follows(branch.elseYield().getOperand(number));
    }
    return result && followed.insert(tile).second;
  }

  /// Builds the distance of the tile that `use` holds, given that of the carried one. Conditionals
  /// are replaced on the way, so no result of one may be remembered.
  Value distanceOf(OpOperand &use, Value carriedDistance) {
    if (use.get() == carried)
      return carriedDistance;
    auto result = cast<OpResult>(use.get());
    if (auto hint = dyn_cast<HintOp>(result.getOwner()))
      return distanceOf(hint.getSourceMutable(), carriedDistance);
    return isa<scf::IfOp>(result.getOwner()) ? throughBranch(result, carriedDistance)
                                             : throughAdvance(result, carriedDistance);
  }

private:
  Value throughAdvance(OpResult tile, Value carriedDistance) {
    Operation *op = tile.getOwner();
    Advance advance = *advanceOf(tile);
    Value before =
        distanceOf(op->getOpOperand(op->getOperand(0) == advance.from ? 0 : 1), carriedDistance);
    ImplicitLocOpBuilder builder(op->getLoc(), op);
    Value amount =
        resize(builder, scalarOf(advance.amount, builder), elementBits(before.getType()));
    if (isa<arith::SubIOp>(op))
      return arith::SubIOp::create(builder, before, amount);
    return arith::AddIOp::create(builder, before, amount);
  }

  Value throughBranch(OpResult tile, Value carriedDistance) {
    // A conditional's blocks outlive it, so they identify it.
    auto branch = cast<scf::IfOp>(tile.getOwner());
    std::pair key(branch.thenBlock(), tile.getResultNumber());
    if (auto known = distanceResults.find(key); known != distanceResults.end())
      return branch.getResult(known->second);
    for (scf::YieldOp yield : {branch.thenYield(), branch.elseYield()})
      appendOperand(yield, distanceOf(yield->getOpOperand(key.second), carriedDistance));
    distanceResults[key] = branch.getNumResults();
    return appendResults(branch, {}, carriedDistance.getType())->getResults().back();
  }

  Value carried;
  DenseSet<Value> followed;
  /// For a result of a conditional, the number of the result that is its distance.
  DenseMap<std::pair<Block *, unsigned>, unsigned> distanceResults;
};

} // namespace

static Value moveBy(ImplicitLocOpBuilder &builder, Value tile, Value distance) {
  Value splat = SplatOp::create(builder, withElement(tile.getType(), distance.getType()), distance);
  if (holdsPointers(tile))
    return OffsetOp::create(builder, tile, splat);
  return arith::AddIOp::create(builder, tile, splat);
}

/// Returns the loop, which is a new op if it carries a new value.
static scf::ForOp scalarize(scf::ForOp loop, unsigned number) {
  BlockArgument carried = loop.getRegionIterArg(number);
  Operation *yield = loop.getBody()->getTerminator();
  Follower follower(carried);
  if (!isTile(carried) || isa<FloatType>(getElementTypeOrSelf(carried)) ||
      yield->getOperand(number) == carried || !follower.follows(yield->getOperand(number)))
    return loop;

  Value initial = loop.getInitArgs()[number];
  ImplicitLocOpBuilder builder(loop.getLoc(), loop);
  Value zero = integerConstant(builder, 0, elementBits(carried.getType()));
  Value distance = loop.getBody()->addArgument(zero.getType(), carried.getLoc());
  appendOperand(yield, follower.distanceOf(yield->getOpOperand(number), distance));
  loop = cast<scf::ForOp>(appendResults(loop, zero, zero.getType()));

  builder.setInsertionPointToStart(loop.getBody());
  carried.replaceAllUsesWith(moveBy(builder, initial, distance));
  builder.setInsertionPointAfter(loop);
  loop.getResult(number).replaceAllUsesWith(moveBy(builder, initial, loop.getResults().back()));
  return loop;
}

void scalarizeInduction(func::FuncOp kernel) {
  SmallVector<scf::ForOp> loops;
  kernel.walk([&](scf::ForOp loop) { loops.push_back(loop); });
  for (scf::ForOp loop : loops)
    for (unsigned number : llvm::seq(loop.getNumRegionIterArgs()))
      loop = scalarize(loop, number);
}

} // namespace despina::tile
