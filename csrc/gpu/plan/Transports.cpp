#include "gpu/plan/Transports.h"

#include "gpu/analysis/DependenceSlice.h"
#include "gpu/analysis/Dots.h"
#include "gpu/analysis/LayoutChoice.h"
#include "gpu/analysis/Staging.h"
#include "gpu/layout/Swizzle.h"
#include "gpu/plan/Edges.h"
#include "gpu/rewrite/Lookahead.h"
#include "gpu/rewrite/Rewriting.h"
#include "tile/analysis/Divergence.h"
#include "tile/analysis/TensorMaps.h"
#include "tile/analysis/Values.h"

using namespace mlir;

namespace despina::gpu {

/// A load this small may stay with the consumers without holding the tensor cores up. It is an
/// estimate: four elements for each thread of a warpgroup.
static constexpr int64_t SmallLoadElements = 512;

static bool isInLoop(Operation *op) { return op->getParentOfType<scf::ForOp>() != nullptr; }

static bool isDotOperand(Value value) {
  return llvm::all_of(value.getUses(), [](OpOperand &use) {
    Operation *user = use.getOwner();
    return isa<tile::PermuteOp, PadOp>(user) ? isDotOperand(user->getResult(0))
                                             : isa<tile::DotOp>(user) && use.getOperandNumber() < 2;
  });
}

bool isEpilogueVector(Operation *op) {
  if (!isa<tile::LoadOp, tile::ReadOp>(op) || !isTile(op->getResult(0)) || isInLoop(op) ||
      !isSmallRead(op) || feedsLoad(op->getResult(0)))
    return false;
  const auto isLong = [](int64_t length) { return length > 1; };
  const auto multiplies = [](Operation &earlier) {
    return isa<scf::ForOp>(earlier) && holds<tile::DotOp>(earlier.getRegion(0));
  };
  return llvm::count_if(tileTypeOf(op->getResult(0)).getShape(), isLong) == 1 &&
         std::any_of(op->getBlock()->begin(), op->getIterator(), multiplies);
}

/// Outside loops, only a tile that is bound for shared memory anyway gains from TMA.
bool suitsSharedMemory(Operation *op) {
  if (!isa<tile::LoadOp, tile::ReadOp>(op) || !isTile(op->getResult(0)))
    return false;
  Value tile = op->getResult(0);
  if (feedsLoad(tile))
    return false;
  if (!isInLoop(op))
    return isDotOperand(tile);
  return isa<tile::ReadOp>(op) || feedsDot(tile) || (isWorthStaging(op) && isSmallRead(op));
}

bool isLargeLoopLoad(Operation *op) {
  return suitsSharedMemory(op) && isInLoop(op) &&
         tileTypeOf(op->getResult(0)).getNumElements() > SmallLoadElements;
}

/// Whether `dot` takes the chip's fastest instruction, on a block as large as `wgmma` would need.
static bool isFastest(tile::DotOp dot, const Context &context) {
  DotInstruction instruction = chooseInstruction(dot, context).instruction;
  if (context.target.hasWgmma() ||
      (context.target.hasTensorMemory() && context.allows(fastpath::Tcgen05)))
    return isAsynchronous(instruction);
  return instruction == DotInstruction::Mma && dot.getType().getRank() == 2 &&
         dot.getType().getDimSize(0) >= WarpgroupRows;
}

scf::ForOp findLoopForTma(func::FuncOp kernel, const Context &context) {
  scf::ForOp candidate;
  kernel.walk([&](Operation *op) {
    auto loop = op->getParentOfType<scf::ForOp>();
    auto dot = dyn_cast<tile::DotOp>(op);
    if (loop && !candidate &&
        (loop->hasAttr(tile::WarpSpecializeAttr) || isa<tile::ReadOp>(op) ||
         (dot && isFastest(dot, context))))
      candidate = loop;
  });
  return candidate;
}

const Reason *whyKeptInOrder(func::FuncOp kernel, const Context &context) {
  if (!context.guards.isEnabled())
    return &reason::GeneralVariant;
  if (tile::speaksOfThreads(kernel))
    return &reason::SeesBlock;
  if (holds<tile::AssertOp>(kernel.getBody()))
    return &reason::Asserts;
  return holdsLoadsBack(kernel) ? &reason::Synchronizes : nullptr;
}

/// The tile that `read` gives or, if TMA fills in the same zeros, the one that it is padded to.
static Value withZeroPadding(tile::ReadOp read) {
  auto pad = read->hasOneUse() ? dyn_cast<PadOp>(*read->user_begin()) : nullptr;
  if (!pad || !pad.getFill() || !tile::isAllZeroBits(pad.getFill()))
    return read;
  for (auto [axis, isChecked] : llvm::enumerate(read.getChecked()))
    if (isChecked && pad.getType().getDimSize(axis) != read.getType().getDimSize(axis))
      return read;
  return pad;
}

Transports::Transports(func::FuncOp kernel, Context &context) : kernel(kernel), context(context) {
  tile::TargetFinder finder;
  kernel.walk([&](Operation *op) {
    if (op->getNumRegions())
      return;
    if (tile::Targets targets = tile::effectsOf(op, finder).writes; !targets.empty())
      writes.emplace_back(op, std::move(targets));
  });
}

static Operation *dotInLoopFedBy(Operation *load) {
  SetVector<Operation *> users(load->user_begin(), load->user_end());
  for (size_t next = 0; next < users.size(); ++next) {
    Operation *user = users[next];
    if (isa<tile::DotOp>(user) && isInLoop(user))
      return user;
    if (!user->getNumRegions())
      users.insert_range(user->getUsers());
  }
  return nullptr;
}

/// Whether a program that runs both ops always runs `first` before `second`.
static bool alwaysPrecedes(Operation *first, Operation *second) {
  for (; first->getBlock(); first = first->getParentOp())
    if (Operation *beside = first->getBlock()->findAncestorOpInBlock(*second))
      return beside != first && first->isBeforeInBlock(beside) &&
             !first->getParentOfType<LoopLikeOpInterface>();
  return false;
}

const Reason *Transports::useTma(tile::ReadOp read, Issuer issuer) {
  if (read.getPadWithNaN())
    return &reason::PadsWithNan;
  tile::GuardBuilder guards = context.guards;
  tile::TensorMapPlan map = tile::planTensorMap(read, guards, context.allows(fastpath::Windows));
  if (map.refusal)
    return map.refusal;
  if (const Reason *why = whyNotApart(read, map.coordinates, false, guards))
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
  if (map.hasWindow)
    context.remark(read, fastpath::Windows, "window",
                   "its bounds vary, so TMA reads it through a window that slides to the tile");
  OpBuilder builder(read);
  auto mapped = MappedReadOp::create(builder, read.getLoc(), tile.getType(), map.coordinates,
                                     intern(map.recipe), map.axes);
  attribute::Channel.set(mapped, ChannelAttr::get(mapped.getContext(), Transport::Tma, issuer, 0));
  if (std::optional<Edge> edge = cutsEdges && context.allows(fastpath::MaskedEdges)
                                     ? findEdge(read, map.recipe, map.axes, context.guards)
                                     : std::nullopt)
    attribute::Edge.set(
        mapped, builder.getDenseI32ArrayAttr({int32_t(edge->axis), int32_t(intern(edge->pieces))}));
  tile.replaceAllUsesWith(mapped);
  if (tile != read)
    tile.getDefiningOp()->erase();
  read.erase();
  return nullptr;
}

const Reason *Transports::whyNotApart(Operation *load, ValueRange address, bool allowTiles,
                                      tile::GuardBuilder &guards) const {
  if (auto loop = load->getParentOfType<scf::ForOp>(); loop && context.stagesFor(loop) < 2)
    return &reason::OneStage;
  DependenceSlice slice(kernel->getRegion(0));
  slice.add(load->getParentOp());
  for (Value value : address)
    slice.add(value);
  tile::Targets indices;
  for (Operation *op : slice.operations()) {
    auto isNeededTile = [&](Value value) { return isTile(value) && slice.contains(value); };
    bool handlesTiles = llvm::any_of(op->getResults(), isNeededTile) ||
                        (!isa<scf::ForOp>(op) && llvm::any_of(op->getOperands(), isTile));
    bool isScalarWork = isa<scf::ForOp, scf::IfOp, tile::LoadOp>(op) ||
                        (!op->getNumRegions() && isMemoryEffectFree(op));
    if (handlesTiles ? !allowTiles || !isRepeatable(op) : !isScalarWork)
      return &reason::AddressNeedsTiles;
    if (auto earlier = dyn_cast<tile::LoadOp>(op))
      indices.merge(tile::targetsOf(earlier.getPointers()));
  }
  // The wait for a tile may sink as far as its use, but never out of a loop. So a write after that
  // loop cannot overtake it, and may be an update in place. Nothing waits for the producer's own
  // copy of an index.
  Operation *use = dotInLoopFedBy(load);
  tile::Targets written, writtenFirst;
  for (const auto &[write, targets] : writes) {
    written.merge(targets);
    if (!use || !alwaysPrecedes(use, write))
      writtenFirst.merge(targets);
  }
  return tile::mayOverlap(indices, written, guards) ||
                 tile::mayOverlap(tile::effectsOf(load).reads, writtenFirst, guards)
             ? &reason::WritesSource
             : nullptr;
}

unsigned Transports::intern(const TensorMapRecipe &recipe) {
  std::vector<TensorMapRecipe> maps = tensorMapsOf(kernel);
  if (!llvm::is_contained(maps, recipe)) {
    maps.push_back(recipe);
    setTensorMaps(kernel, maps);
  }
  return llvm::find(maps, recipe) - maps.begin();
}

} // namespace despina::gpu
