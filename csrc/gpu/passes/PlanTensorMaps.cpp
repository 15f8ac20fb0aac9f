// PlanTensorMaps: choose the tile loads that a producer warp will issue through TMA.
//
// Legal when the load is of a box that a tensor map describes, its place and its loops depend only
// on scalars, and the kernel writes nothing that it reads. Chosen when the user asks for a
// producer, uses descriptors or runs `wgmma` in a loop, and every large operand can go this way.
//
// Requires: dots legalised; no layouts assigned.
// Ensures:  those loads are `gpu.tma_read`s, and their maps are in the recipe.
#include "gpu/layout/Swizzle.h"
#include "gpu/passes/Dots.h"
#include "gpu/passes/Passes.h"
#include "gpu/passes/Rewriting.h"
#include "gpu/passes/Slice.h"
#include "tile/analysis/Effects.h"
#include "tile/analysis/TensorMaps.h"
#include "tile/passes/Passes.h"

using namespace mlir;

namespace despina::gpu {
namespace {

/// A load this small may stay with the consumers without holding the tensor cores up.
constexpr int64_t SmallLoadElements = 512;

bool isInLoop(Operation *op) { return op->getParentOfType<scf::ForOp>() != nullptr; }

bool isDotOperand(Value value) {
  return llvm::all_of(value.getUses(), [](OpOperand &use) {
    Operation *user = use.getOwner();
    return isa<tile::PermuteOp>(user) ? isDotOperand(user->getResult(0))
                                      : isa<tile::DotOp>(user) && use.getOperandNumber() < 2;
  });
}

/// Outside loops, only a tile that is bound for shared memory anyway gains from TMA.
bool isWanted(Operation *op) {
  if (!isa<tile::LoadOp, tile::ReadOp>(op) || !isTile(op->getResult(0)))
    return false;
  Value tile = op->getResult(0);
  return isInLoop(op) ? isa<tile::ReadOp>(op) || feedsDot(tile) : isDotOperand(tile);
}

bool isEssential(Operation *op) {
  return isWanted(op) && isInLoop(op) &&
         tileTypeOf(op->getResult(0)).getNumElements() > SmallLoadElements;
}

/// The first loop that asks for a producer, reads through descriptors, or runs `wgmma`.
scf::ForOp findCandidate(func::FuncOp kernel, const Context &context) {
  scf::ForOp candidate;
  kernel.walk([&](Operation *op) {
    auto loop = op->getParentOfType<scf::ForOp>();
    auto dot = dyn_cast<tile::DotOp>(op);
    if (loop && !candidate &&
        (loop->hasAttr(tile::WarpSpecializeAttr) || isa<tile::ReadOp>(op) ||
         (dot && chooseInstruction(dot, context).instruction == DotInstruction::Wgmma)))
      candidate = loop;
  });
  return candidate;
}

const char *whyNotKernel(const tile::Effects &effects, const Context &context) {
  if (!context.guards.isEnabled())
    return "this is the general variant, which assumes nothing about its arguments";
  if (context.options.numWarps != WarpsPerGroup && context.options.numWarps != 2 * WarpsPerGroup)
    return "num_warps is not 4 or 8";
  if (context.options.maxRegisters)
    return "maxnreg fixes the registers of all warps alike";
  return effects.synchronizes ? "the kernel synchronises with other threads or programs" : nullptr;
}

class ReadPlanner {
public:
  ReadPlanner(func::FuncOp kernel, const tile::Targets &written, Context &context)
      : kernel(kernel), written(written), context(context) {}

  /// Returns why not, or null once the read has been replaced.
  const char *plan(tile::ReadOp read) {
    if (read.getPadWithNaN())
      return "it pads with NaN";
    if (auto loop = read->getParentOfType<scf::ForOp>(); loop && context.stagesFor(loop) < 2)
      return "num_stages is 1";
    tile::GuardBuilder guards = context.guards;
    tile::TensorMapPlan map = tile::planTensorMap(read, guards);
    if (map.refusal)
      return map.refusal;
    if (const char *reason = whyNotProducer(read, map.coordinates, guards))
      return reason;

    Axes axes = axesOf(read);
    unsigned elementBytes = tile::elementBytes(read.getType());
    SmallVector<int32_t, 4> order = TmaReadOp::orderOf(map.axes);
    std::optional<SmallVector<uint32_t, 4>> box = copyBox(axes, order, elementBytes);
    if (!box)
      return "its rows are shorter than 16 bytes";
    map.recipe.swizzleBytes = swizzleBytes(axes, order.front(), elementBytes);
    map.recipe.box.assign(map.recipe.extents.size(), 1);
    for (auto [mapAxis, side] : llvm::zip(map.axes, *box))
      map.recipe.box[mapAxis] = side;

    context.guards = std::move(guards);
    OpBuilder builder(read);
    read.replaceAllUsesWith(TmaReadOp::create(builder, read.getLoc(), read.getType(),
                                              map.coordinates, intern(map.recipe), map.axes)
                                .getResult());
    read.erase();
    return nullptr;
  }

private:
  const char *whyNotProducer(tile::ReadOp read, ValueRange coordinates,
                             tile::GuardBuilder &guards) {
    Slice slice(kernel.getBody());
    slice.add(read->getParentOp());
    for (Value coordinate : coordinates)
      slice.add(coordinate);
    tile::Targets sources = tile::targetsOf(read.getBase());
    for (Operation *op : slice.operations()) {
      if (isa<scf::ForOp, scf::IfOp>(op))
        continue;
      auto load = dyn_cast<tile::LoadOp>(op);
      if (op->getNumRegions() || llvm::any_of(op->getResults(), isTile) ||
          !(load || isMemoryEffectFree(op)))
        return "its place or its loop depends on more than scalar arithmetic";
      if (load)
        sources.merge(tile::targetsOf(load.getPointers()));
    }
    return tile::mayOverlap(sources, written, guards) ? "the kernel may write what it reads"
                                                      : nullptr;
  }

  unsigned intern(const TensorMapRecipe &recipe) {
    std::vector<TensorMapRecipe> &maps = context.recipe.tensorMaps;
    if (!llvm::is_contained(maps, recipe))
      maps.push_back(recipe);
    return llvm::find(maps, recipe) - maps.begin();
  }

  func::FuncOp kernel;
  const tile::Targets &written;
  Context &context;
};

} // namespace

bool planTensorMaps(func::FuncOp kernel, Context &context) {
  scf::ForOp candidate = findCandidate(kernel, context);
  if (!candidate || !context.target.isHopper() || !context.allows(fastpath::Tma))
    return false;
  auto decline = [&](Operation *op, const char *reason) {
    context.remark(op, fastpath::Tma, Twine("no TMA or producer warp: ") + reason);
    return false;
  };
  tile::Effects effects = tile::effectsOf(kernel);
  if (const char *reason = whyNotKernel(effects, context))
    return decline(candidate, reason);
  if (context.allows(fastpath::Raise))
    tile::raiseAccesses(kernel, context.guards, isWanted);

  SmallVector<Operation *> wanted;
  kernel.walk([&](Operation *op) {
    if (isWanted(op))
      wanted.push_back(op);
  });
  ReadPlanner planner(kernel, effects.writes, context);
  bool feedsLoop = false;
  for (Operation *op : wanted) {
    bool inLoop = isInLoop(op);
    auto read = dyn_cast<tile::ReadOp>(op);
    const char *reason = read ? planner.plan(read) : "this load is not known to read a box";
    if (reason && isEssential(op))
      return decline(op, reason);
    feedsLoop |= inLoop && !reason;
  }
  return feedsLoop || decline(candidate, "no load in the loop reads a box");
}

} // namespace despina::gpu
