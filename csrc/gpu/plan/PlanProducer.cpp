// PlanProducer: choose the tile loads that a producer warpgroup will issue.
//
// A box that a tensor map describes goes through TMA. Any other tile, such as gathered rows, is
// copied by the producer's threads. Legal when the load's place and its loops need no exchange
// between threads, and the kernel writes nothing that they read. Chosen when the user asks for a
// producer, uses descriptors or runs `wgmma` in a loop, and every large operand can go this way.
//
// Requires: dots legalised; no layouts assigned.
// Ensures:  those loads have a `gpu.channel`; those for TMA are `gpu.mapped_read`s.
#include "gpu/Passes.h"
#include "gpu/analysis/DependenceSlice.h"
#include "gpu/analysis/Dots.h"
#include "gpu/analysis/LayoutChoice.h"
#include "gpu/analysis/Registers.h"
#include "gpu/analysis/Staging.h"
#include "gpu/layout/Swizzle.h"
#include "gpu/rewrite/Lookahead.h"
#include "gpu/rewrite/Rewriting.h"
#include "tile/analysis/Accesses.h"
#include "tile/analysis/Divergence.h"
#include "tile/analysis/Effects.h"
#include "tile/analysis/TensorMaps.h"
#include "tile/analysis/Values.h"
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
    return isa<tile::PermuteOp, PadOp>(user) ? isDotOperand(user->getResult(0))
                                             : isa<tile::DotOp>(user) && use.getOperandNumber() < 2;
  });
}

/// Outside loops, only a tile that is bound for shared memory anyway gains from TMA.
bool isWanted(Operation *op) {
  if (!isa<tile::LoadOp, tile::ReadOp>(op) || !isTile(op->getResult(0)))
    return false;
  Value tile = op->getResult(0);
  if (feedsLoad(tile))
    return false;
  if (!isInLoop(op))
    return isDotOperand(tile);
  return isa<tile::ReadOp>(op) || feedsDot(tile) || (isWorthStaging(op) && isSmallRead(op));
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

const Reason *whyNotKernel(func::FuncOp kernel, const Context &context) {
  if (!context.guards.isEnabled())
    return &reason::GeneralVariant;
  if (context.options.numWarps != WarpsPerGroup && context.options.numWarps != 2 * WarpsPerGroup)
    return &reason::UnevenWarps;
  if (context.options.maxRegisters)
    return &reason::FixedRegisters;
  if (tile::speaksOfThreads(kernel))
    return &reason::SeesBlock;
  if (holds<tile::AssertOp>(kernel.getBody()))
    return &reason::Asserts;
  return holdsLoadsBack(kernel) ? &reason::Synchronizes : nullptr;
}

/// The tile that `read` gives or, if TMA fills in the same zeros, the one that it is padded to.
Value withZeroPadding(tile::ReadOp read) {
  auto pad = read->hasOneUse() ? dyn_cast<PadOp>(*read->user_begin()) : nullptr;
  if (!pad || !pad.getFill() || !tile::isAllZeroBits(pad.getFill()))
    return read;
  for (auto [axis, isChecked] : llvm::enumerate(read.getChecked()))
    if (isChecked && pad.getType().getDimSize(axis) != read.getType().getDimSize(axis))
      return read;
  return pad;
}

class ReadPlanner {
public:
  ReadPlanner(func::FuncOp kernel, const tile::Targets &written, Context &context)
      : kernel(kernel), written(written), context(context) {}

  /// Returns why not, or null once the read has been replaced.
  const Reason *plan(tile::ReadOp read) {
    if (read.getPadWithNaN())
      return &reason::PadsWithNan;
    tile::GuardBuilder guards = context.guards;
    tile::TensorMapPlan map = tile::planTensorMap(read, guards);
    if (map.refusal)
      return map.refusal;
    if (const Reason *why = whyNotProducer(read, map.coordinates, false, guards))
      return why;

    Value tile = withZeroPadding(read);
    Axes axes = axesOf(tile);
    unsigned elementBytes = tile::elementBytes(read.getType());
    SmallVector<int32_t, 4> order = MappedReadOp::orderOf(map.axes);
    std::optional<SmallVector<uint32_t, 4>> box = copyBox(axes, order, elementBytes);
    if (!box)
      return &reason::ShortRows;
    // Along an unchecked axis the map ends with the tile, so nothing past it is read.
    for (auto [axis, side] : llvm::enumerate(*box))
      if (read.getChecked()[axis] && axes.length(axis) % side != 0)
        return &reason::RaggedBoxes;
    map.recipe.swizzleBytes = swizzleBytes(axes, order.front(), elementBytes);
    map.recipe.box.assign(map.recipe.extents.size(), 1);
    for (auto [mapAxis, side] : llvm::zip(map.axes, *box))
      map.recipe.box[mapAxis] = side;

    context.guards = std::move(guards);
    OpBuilder builder(read);
    auto mapped = MappedReadOp::create(builder, read.getLoc(), tile.getType(), map.coordinates,
                                       intern(map.recipe), map.axes);
    produce(mapped, Transport::Tma);
    tile.replaceAllUsesWith(mapped);
    if (tile != read)
      tile.getDefiningOp()->erase();
    read.erase();
    return nullptr;
  }

  /// The same for a load that is no box. Requires accesses annotated.
  const Reason *plan(tile::LoadOp load) {
    if (!context.allows(fastpath::ProducerCopies) || !isInLoop(load))
      return &reason::NotStrided;
    if (!isCopyable(load))
      return &reason::NarrowCopy;
    if (isa<scf::IfOp>(load->getParentOp()))
      return &reason::Conditional;
    unsigned vectors = copiedVectors + vectorsPerThread(load, WarpsPerGroup);
    unsigned programs = programsBeside(registersForCopies(vectors));
    if (!programs)
      return &reason::NoProducerRegisters;
    if (!isSmallRead(load) &&
        programs < programsWithoutProducer(load->getParentOfType<scf::ForOp>()))
      return &reason::CostsOccupancy;
    if (const Reason *why = whyNotProducer(load, load->getOperands(), true, context.guards))
      return why;
    copiedVectors = vectors;
    produce(load, Transport::Copy);
    return nullptr;
  }

private:
  static void produce(Operation *load, Transport transport) {
    attribute::Channel.set(load,
                           ChannelAttr::get(load->getContext(), transport, Issuer::Producer, 0));
  }

  /// How many programs fit an SM's registers, if each thread of their producers has that many.
  unsigned programsBeside(unsigned producerRegisters) const {
    return RegistersPerProcessor / WarpSize /
           (WarpsPerGroup * producerRegisters + context.options.numWarps * consumerRegisters);
  }

  unsigned programsWithoutProducer(scf::ForOp loop) const {
    uint64_t bytes = context.stagesFor(loop) * stageBytes(loop) +
                     bytesBesideStages(loop, context.options.numWarps);
    return std::min<uint64_t>(programsByRegisters(kernel, context),
                              context.target.sharedBytes() / bytes);
  }

  const Reason *whyNotProducer(Operation *read, ValueRange place, bool allowTiles,
                               tile::GuardBuilder &guards) {
    if (auto loop = read->getParentOfType<scf::ForOp>(); loop && context.stagesFor(loop) < 2)
      return &reason::OneStage;
    DependenceSlice slice(kernel.getBody());
    slice.add(read->getParentOp());
    for (Value value : place)
      slice.add(value);
    tile::Targets sources = tile::effectsOf(read).reads;
    for (Operation *op : slice.operations()) {
      auto isNeededTile = [&](Value value) { return isTile(value) && slice.contains(value); };
      bool handlesTiles = llvm::any_of(op->getResults(), isNeededTile) ||
                          (!isa<scf::ForOp>(op) && llvm::any_of(op->getOperands(), isTile));
      bool isScalarWork = isa<scf::ForOp, scf::IfOp, tile::LoadOp>(op) ||
                          (!op->getNumRegions() && isMemoryEffectFree(op));
      if (handlesTiles ? !allowTiles || !isRepeatable(op) : !isScalarWork)
        return &reason::AddressNeedsTiles;
      if (auto load = dyn_cast<tile::LoadOp>(op))
        sources.merge(tile::targetsOf(load.getPointers()));
    }
    return tile::mayOverlap(sources, written, guards) ? &reason::WritesSource : nullptr;
  }

  unsigned intern(const TensorMapRecipe &recipe) {
    std::vector<TensorMapRecipe> maps = tensorMapsOf(kernel);
    if (!llvm::is_contained(maps, recipe)) {
      maps.push_back(recipe);
      setTensorMaps(kernel, maps);
    }
    return llvm::find(maps, recipe) - maps.begin();
  }

  func::FuncOp kernel;
  const tile::Targets &written;
  Context &context;
  unsigned consumerRegisters = estimateRegisters(kernel, context);
  /// By each thread of the producer, for the loads planned so far.
  unsigned copiedVectors = 0;
};

void decline(Operation *op, const Reason &why, Context &context) {
  context.decline(op, fastpath::Tma, "no TMA or producer warp", why);
}

/// Returns whether the producer has work enough. If not, the kernel is left half rewritten.
bool planReads(func::FuncOp kernel, scf::ForOp candidate, Context &context) {
  tile::Effects effects = tile::effectsOf(kernel);
  if (context.allows(fastpath::Raise))
    tile::raiseAccesses(kernel, context.guards, isWanted, [&](Operation *op, const Reason &why) {
      context.decline(op, fastpath::Raise, "this load is not known to read a strided block", why);
    });

  // This only asks what the later annotation will find, so its guards are not kept.
  tile::GuardBuilder trial = context.guards;
  tile::annotateAccesses(kernel, trial);

  SmallVector<Operation *> wanted;
  kernel.walk([&](Operation *op) {
    if (isWanted(op))
      wanted.push_back(op);
  });
  ReadPlanner planner(kernel, effects.writes, context);
  bool feedsLoop = false;
  for (Operation *op : wanted) {
    bool inLoop = isInLoop(op), isLarge = isEssential(op);
    auto read = dyn_cast<tile::ReadOp>(op);
    const Reason *why = read ? planner.plan(read) : planner.plan(cast<tile::LoadOp>(op));
    if (why && isLarge) {
      decline(op, *why, context);
      return false;
    }
    feedsLoop |= inLoop && !why && (read || isLarge);
  }
  if (!feedsLoop)
    decline(candidate, reason::NothingToProduce, context);
  return feedsLoop;
}

} // namespace

void planProducer(func::FuncOp kernel, Context &context) {
  if (!context.target.isHopper() || !context.allows(fastpath::Tma))
    return;
  scf::ForOp candidate = findCandidate(kernel, context);
  if (!candidate)
    return;
  if (const Reason *why = whyNotKernel(kernel, context))
    return decline(candidate, *why, context);

  // A load that has been raised in vain would come back with other addresses than the user's.
  OwningOpRef<func::FuncOp> original = kernel.clone();
  tile::GuardBuilder guards = context.guards;
  if (planReads(kernel, candidate, context))
    return;
  kernel.getBody().takeBody(original->getBody());
  attribute::TensorMaps.remove(kernel);
  context.guards = std::move(guards);
}

} // namespace despina::gpu
