// PlanTmaStores: choose the stores of a matmul's result that TMA will make.
//
// A warp that stores its accumulator itself waits for L2 to take it, at a time when every other SM
// is storing too. TMA takes it from shared memory, while the warp starts on the next tile.
//
// TMA's writes land at any time, and in any order. That is legal if the kernel tells no other
// program that they are done, writes nothing else that may overlap them, and reads nothing after
// them. A store may be in a loop of the user's, whose next iteration StageWrites makes wait.
//
// Requires: the producer planned.
// Ensures:  those stores are `gpu.mapped_write`s.
#include "gpu/Passes.h"
#include "gpu/analysis/Dots.h"

#include "gpu/rewrite/Rewriting.h"
#include "tile/analysis/Effects.h"
#include "tile/analysis/Incoming.h"
#include "tile/analysis/TensorMaps.h"
#include "tile/analysis/Values.h"
#include "tile/passes/Passes.h"

using namespace mlir;

namespace despina::gpu {
namespace {

/// A box is one fragment high, and as wide as the widest swizzle.
constexpr unsigned BoxRowBytes = 128;

Value storedBy(Operation *op) {
  return TypeSwitch<Operation *, Value>(op)
      .Case<tile::StoreOp, tile::WriteOp>([](auto store) { return store.getValue(); })
      .Default(Value());
}

/// Whether `value` is an accumulator of `wgmma`, after arithmetic that leaves its layout as it is.
bool isAccumulator(Value value, const Context &context) {
  SetVector<Value> sources;
  sources.insert(value);
  for (size_t next = 0; next < sources.size(); ++next) {
    Operation *op = sources[next].getDefiningOp();
    if (auto dot = dyn_cast_if_present<tile::DotOp>(op))
      return chooseInstruction(dot, context).instruction == DotInstruction::Wgmma;
    if (!op || op->getNumRegions())
      sources.insert_range(tile::incomingValues(sources[next]));
    else if (op->hasTrait<OpTrait::Elementwise>())
      sources.insert_range(op->getOperands());
  }
  return false;
}

bool isCandidate(Operation *op, const Context &context) {
  Value value = storedBy(op);
  if (!value || !isTile(value))
    return false;
  Axes axes = axesOf(value);
  auto loop = op->getParentOfType<scf::ForOp>();
  return axes.rank() == 2 && !axes.isPadded() && tile::elementBits(value.getType()) >= 16 &&
         axes.length(0) >= FragmentRows * context.options.numWarps &&
         axes.length(1) * tile::elementBytes(value.getType()) >= BoxRowBytes &&
         (!loop || (hasInnerLoop(loop) && !loop->getParentOfType<scf::ForOp>())) &&
         isAccumulator(value, context);
}

/// Why the kernel's other accesses could tell that `store` lands late; null if they cannot.
const Reason *whyNotLate(Operation *store, func::FuncOp kernel, tile::GuardBuilder &guards) {
  if (holds<scf::WhileOp>(kernel.getBody()) || tile::effectsOf(kernel).synchronizes)
    return &reason::Synchronizes;
  const tile::Targets written = tile::effectsOf(store).writes;
  bool isLater = false, overlaps = false;
  kernel.walk([&](Operation *op) {
    isLater |= op == store;
    if (op == store || op->getNumRegions())
      return;
    // A guard against reads would fail for every update in place, and cost it the producer.
    const tile::Effects other = tile::effectsOf(op);
    overlaps |=
        tile::mayOverlap(written, other.writes, guards) || (isLater && !other.reads.empty());
  });
  return overlaps ? &reason::AccessedLater : nullptr;
}

const Reason *useTma(tile::WriteOp write, func::FuncOp kernel, tile::GuardBuilder &guards) {
  tile::TensorMapPlan map = tile::planTensorMap(write, guards);
  if (map.refusal)
    return map.refusal;
  if (map.axes.back() != 0)
    return &reason::StoredByColumns;
  map.recipe.swizzleBytes = BoxRowBytes;
  map.recipe.box[0] = BoxRowBytes / map.recipe.elementBytes;
  map.recipe.box[1] = FragmentRows;
  std::vector<TensorMapRecipe> maps = tensorMapsOf(kernel);
  maps.push_back(map.recipe);
  setTensorMaps(kernel, maps);
  OpBuilder builder(write);
  MappedWriteOp::create(builder, write.getLoc(), write.getValue(), write.getBase(), map.coordinates,
                        maps.size() - 1);
  write.erase();
  return nullptr;
}

/// Works on a copy of `store`, so that it stays as it was if the answer is no.
const Reason *plan(Operation *store, func::FuncOp kernel, tile::GuardBuilder &guards) {
  const Reason *why = whyNotLate(store, kernel, guards);
  if (why)
    return why;
  Operation *copy = OpBuilder(store).clone(*store);
  if (isa<tile::StoreOp>(copy))
    tile::raiseAccesses(
        kernel, guards, [&](Operation *op) { return op == copy; },
        [&](Operation *, const Reason &reason) { why = &reason; });
  if (!why)
    why = useTma(cast<tile::WriteOp>(store->getPrevNode()), kernel, guards);
  (why ? store->getPrevNode() : store)->erase();
  return why;
}

} // namespace

void planTmaStores(func::FuncOp kernel, Context &context) {
  if (!context.allows(fastpath::TmaStores) || !hasProducedLoad(kernel))
    return;
  SmallVector<Operation *> stores;
  kernel.walk([&](Operation *op) {
    if (isCandidate(op, context) && (isa<tile::WriteOp>(op) || context.allows(fastpath::Raise)))
      stores.push_back(op);
  });
  for (Operation *store : stores) {
    tile::GuardBuilder guards = context.guards;
    if (const Reason *why = plan(store, kernel, guards))
      context.decline(store, fastpath::TmaStores, "not stored by TMA", *why);
    else
      context.guards = std::move(guards);
  }
}

} // namespace despina::gpu
