// PlanTmaStores: choose the stores of a matmul's result that TMA will make.
//
// A warp that stores its accumulator itself waits for L2 to take it, at a time when every other SM
// is storing too. TMA takes it from shared memory, while the warp starts on the next tile.
//
// TMA's writes land at any time, and in any order. That is legal if the kernel tells no other
// program that they are done, writes nothing else that may overlap them, and reads nothing after
// them. A store may be in a loop of the user's, whose next iteration StageWrites makes wait.
//
// An atomic addition whose result is unused becomes a bulk reduction. Those commute, so there may
// be several, in any loop, as long as nothing else touches their tensor.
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

bool isPlainAddition(Operation *op) {
  auto atomic = dyn_cast<tile::AtomicOp>(op);
  return atomic && atomic.getKind() == tile::AtomicKind::Add && atomic->use_empty() &&
         atomic.getScope() != tile::Scope::System;
}

TensorMapFormat::Element addedAs(Type type) {
  using enum TensorMapFormat::Element;
  type = getElementTypeOrSelf(type);
  return type.isF32() ? Float32 : type.isF16() ? Float16 : type.isBF16() ? BFloat16 : Bits;
}

Value storedBy(Operation *op) {
  if (isPlainAddition(op) && addedAs(op->getResult(0).getType()) != TensorMapFormat::Element::Bits)
    return cast<tile::AtomicOp>(op).getValue();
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

/// On an H200, threads store a 128 by 256 tile that only needs rounding to 16 bits as fast as TMA
/// or 1% faster. With any other epilogue, or a smaller tile, TMA is from 1% to 5% faster.
bool isLargeAndOnlyRounded(Value value) {
  auto convert = value.getDefiningOp<tile::ConvertOp>();
  return convert && convert->getOperand(0).getDefiningOp<scf::ForOp>() &&
         tile::elementBits(value.getType()) == 16 &&
         tileTypeOf(value).getNumElements() >= 128 * 256;
}

bool isCandidate(Operation *op, const Context &context) {
  Value value = storedBy(op);
  if (!value || !isTile(value) || (!isPlainAddition(op) && isLargeAndOnlyRounded(value)))
    return false;
  Axes axes = axesOf(value);
  auto loop = isPlainAddition(op) ? nullptr : op->getParentOfType<scf::ForOp>();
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

/// An addition that is the kernel's one write has nothing to release, whatever its ordering.
const Reason *whyNotAddedLate(Operation *atomic, func::FuncOp kernel, tile::GuardBuilder &guards) {
  const tile::Effects own = tile::effectsOf(atomic);
  bool synchronizes = holds<scf::WhileOp>(kernel.getBody()) ||
                      (own.synchronizes && atomic->getParentOfType<scf::ForOp>());
  bool overlaps = false;
  kernel.walk([&](Operation *op) {
    if (op == atomic || op->getNumRegions())
      return;
    tile::Effects other = tile::effectsOf(op);
    synchronizes |= other.synchronizes || (own.synchronizes && !other.writes.empty());
    other.reads.merge(other.writes);
    auto mapped = dyn_cast<MappedWriteOp>(op);
    if (mapped ? !mapped.getAdds() : !isPlainAddition(op))
      overlaps |= tile::mayOverlap(own.writes, other.reads, guards);
  });
  return synchronizes ? &reason::Synchronizes : overlaps ? &reason::AccessedLater : nullptr;
}

const Reason *useTma(tile::WriteOp write, bool adds, func::FuncOp kernel,
                     tile::GuardBuilder &guards) {
  tile::TensorMapPlan map = tile::planTensorMap(write, guards, /*allowsWindows=*/false);
  if (map.refusal)
    return map.refusal;
  if (map.axes.back() != 0)
    return &reason::StoredByColumns;
  if (adds)
    map.recipe.format.element = addedAs(write.getValue().getType());
  map.recipe.swizzleBytes = BoxRowBytes;
  map.recipe.box[0] = BoxRowBytes / map.recipe.elementBytes;
  map.recipe.box[1] = FragmentRows;
  std::vector<TensorMapRecipe> maps = tensorMapsOf(kernel);
  maps.push_back(map.recipe);
  setTensorMaps(kernel, maps);
  OpBuilder builder(write);
  MappedWriteOp::create(builder, write.getLoc(), write.getValue(), write.getBase(), map.coordinates,
                        maps.size() - 1, adds);
  write.erase();
  return nullptr;
}

/// Works on a copy of `store`, so that it stays as it was if the answer is no.
const Reason *plan(Operation *store, func::FuncOp kernel, tile::GuardBuilder &guards) {
  auto atomic = dyn_cast<tile::AtomicOp>(store);
  const Reason *why = (atomic ? whyNotAddedLate : whyNotLate)(store, kernel, guards);
  if (why)
    return why;
  OpBuilder builder(store);
  Operation *copy = atomic ? tile::StoreOp::create(builder, store->getLoc(), atomic.getPointers(),
                                                   atomic.getValue(), atomic.getMask())
                           : builder.clone(*store);
  if (isa<tile::StoreOp>(copy))
    tile::raiseAccesses(
        kernel, guards, /*allowsWindows=*/false, [&](Operation *op) { return op == copy; },
        [&](Operation *, const Reason &reason) { why = &reason; });
  if (!why)
    why = useTma(cast<tile::WriteOp>(store->getPrevNode()), atomic != nullptr, kernel, guards);
  (why ? store->getPrevNode() : store)->erase();
  return why;
}

} // namespace

void planTmaStores(func::FuncOp kernel, Context &context) {
  if (!hasProducedLoad(kernel))
    return;
  auto pathOf = [](Operation *op) {
    return isa<tile::AtomicOp>(op) ? fastpath::BulkReductions : fastpath::TmaStores;
  };
  SmallVector<Operation *> stores;
  kernel.walk([&](Operation *op) {
    if (context.allows(pathOf(op)) && isCandidate(op, context) &&
        (isa<tile::WriteOp>(op) || context.allows(fastpath::Raise)))
      stores.push_back(op);
  });
  for (Operation *store : stores) {
    tile::GuardBuilder guards = context.guards;
    if (const Reason *why = plan(store, kernel, guards))
      context.decline(store, pathOf(store), "not written by TMA", *why);
    else
      context.guards = std::move(guards);
  }
}

} // namespace despina::gpu
