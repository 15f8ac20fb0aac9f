#include "gpu/analysis/LayoutChoice.h"

#include "gpu/analysis/CombinedAxes.h"
#include "gpu/analysis/Dots.h"
#include "gpu/analysis/Recurrences.h"
#include "gpu/ir/Partition.h"
#include "gpu/ir/Rearranging.h"
#include "gpu/ir/Slicing.h"
#include "gpu/ir/TensorBuffers.h"
#include "gpu/rewrite/Rewriting.h"
#include "tile/analysis/Divergence.h"

using namespace mlir;

namespace despina::gpu {

/// A load this small is repeated in each layout that wants it, rather than converted. The size is
/// an estimate, which takes in one row or column of the largest dot.
static constexpr int64_t SmallTileElements = 256;
/// An estimate of how many times a loop runs. It only has to outweigh the code around the loop.
static constexpr double LoopWeight = 16;

bool isTileAccess(Operation *op) {
  return isa<tile::LoadOp, tile::StoreOp, tile::AtomicOp, tile::CompareExchangeOp>(op) &&
         isTile(op->getOperand(0));
}

bool isPositionwise(Operation *op) {
  return op->hasTrait<OpTrait::Elementwise>() ||
         isa<tile::ScanOp, PadOp, SharedGatherOp, SharedScatterOp>(op);
}

Layout joinedLayout(const Layout &half) {
  LinearMap doubled;
  for (unsigned bit = 0; bit < half.bits(); ++bit)
    doubled.append(2U << bit);
  return {half.bits() + 1, half.lanes().then(doubled), half.warps().then(doubled)};
}

std::optional<Layout> splitLayout(const Layout &whole) {
  if (!whole.registers().contains(1))
    return std::nullopt;
  return whole.through(Axes({int64_t(1) << whole.bits()}).dropping(1));
}

Layout reducedLayout(tile::ReduceOp reduce, const Layout &source) {
  Axes axes = axesOf(reduce.getSources().front());
  return source.through(axes.dropping(axes.mask(reduce.getAxis())));
}

Value carrierOf(OpResult result) {
  if (auto loop = dyn_cast<scf::ForOp>(result.getOwner()))
    return loop.getRegionIterArg(result.getResultNumber());
  if (auto loop = dyn_cast<scf::WhileOp>(result.getOwner()))
    return loop.getAfterArguments()[result.getResultNumber()];
  return {};
}

void forEachPassedOperand(Operation *op, function_ref<void(OpOperand &, Value)> visit) {
  Operation *owner = isa<scf::YieldOp, scf::ConditionOp>(op) ? op->getParentOp() : op;
  ValueRange receivers;
  if (auto loop = dyn_cast<scf::ForOp>(owner))
    receivers = loop.getRegionIterArgs();
  else if (auto loop = dyn_cast<scf::WhileOp>(owner))
    receivers = isa<scf::ConditionOp>(op) ? loop.getAfterArguments() : loop.getBeforeArguments();
  else if (isa<scf::YieldOp>(op))
    receivers = owner->getResults();
  for (auto [operand, receiver] :
       llvm::zip(op->getOpOperands().take_back(receivers.size()), receivers))
    if (isTile(receiver))
      visit(operand, receiver);
}

static double importance(Operation *access) {
  MemoryPattern pattern = memoryPatternOf(access);
  double weight = double(pattern.order.size()) * pattern.elementBytes;
  for (Operation *parent = access->getParentOp(); parent; parent = parent->getParentOp())
    weight *= isa<LoopLikeOpInterface>(parent) ? LoopWeight : 1;
  return weight;
}

/// The bits of `tile` that must lie in registers for the slices that it reaches to be free.
static uint32_t bitsSlicedFrom(Value tile) {
  // A slice that lies further off is not worth searching the kernel from each of its loads. The
  // distance is not tuned.
  constexpr size_t FarthestSlice = 32;
  SetVector<Value> reached;
  reached.insert(tile);
  uint32_t bits = 0;
  for (size_t next = 0; next < std::min(reached.size(), FarthestSlice); ++next) {
    for (Operation *user : reached[next].getUsers()) {
      if (auto slice = dyn_cast<tile::SliceOp>(user))
        bits |= bitsPassedBy(slice).ignoredMask();
      else if (isPositionwise(user))
        reached.insert_range(user->getResults());
    }
  }
  return bits;
}

/// A layout for a load that still coalesces, and in which the slices of `tile` are free.
static std::optional<Layout> layoutForSlices(Value tile, const MemoryPattern &pattern,
                                             unsigned numWarps) {
  uint32_t sliced = bitsSlicedFrom(tile);
  if (!sliced)
    return std::nullopt;
  LinearMap first, last;
  for (uint32_t bit : pattern.order.images())
    (bit & sliced && first.size() >= pattern.vector ? last : first).append(bit);
  Layout layout = Layout::blocked(first.joined(last), pattern.vector, numWarps);
  if (layout.threads().outputMask() & sliced || !pattern.suits(layout))
    return std::nullopt;
  return layout;
}

/// Whether a sorting network swaps the neighbours of `tile`, by an XOR over an axis of two.
static bool swapsNeighbours(Value tile) {
  constexpr size_t FarthestSwap = 64;
  SetVector<Value> reached;
  reached.insert(tile);
  for (size_t next = 0; next < std::min(reached.size(), FarthestSwap); ++next) {
    for (Operation *user : reached[next].getUsers()) {
      if (auto reduce = dyn_cast<tile::ReduceOp>(user);
          reduce && axesOf(reached[next]).mask(reduce.getAxis()) == 1 &&
          isa<arith::XOrIOp>(reduce.getCombiner().front().front()))
        return true;
      if (isPositionwise(user) || isa<tile::ReshapeOp>(user))
        reached.insert_range(user->getResults());
    }
  }
  return false;
}

/// The layout that `tl.sort` counts on, even of an unaligned row: a thread holds a vector, lanes
/// fill a cache line, and further lanes and warps take other rows before more of the same one.
static Layout layoutForSorting(Value tile, const MemoryPattern &pattern, unsigned numWarps) {
  constexpr unsigned LineBytes = 128;
  Axes axes = axesOf(tile);
  LinearMap first, last;
  for (uint32_t bit : pattern.order.images()) {
    bool isFurther = bit & axes.mask(axes.rank() - 1) && bit * pattern.elementBytes >= LineBytes;
    (isFurther ? last : first).append(bit);
  }
  return Layout::blocked(first.joined(last), VectorBytes / pattern.elementBytes, numWarps);
}

LayoutChoice::LayoutChoice(func::FuncOp kernel, Context &context)
    : context(context), numWarps(context.options.numWarps),
      blocksPerProgram(attribute::ByHand.of(kernel) ? clusterBlocksOf(kernel) : 1),
      seesThreads(tile::speaksOfThreads(kernel)) {
  std::multimap<double, Operation *, std::greater<>> anchors;
  SmallVector<Value> tiles;
  auto tie = [&](Value first, Value second) {
    tied[first].push_back(second);
    tied[second].push_back(first);
  };
  kernel.walk<WalkOrder::PreOrder>([&](Operation *op) {
    findFlexible(op);
    forEachPassedOperand(op, [&](OpOperand &operand, Value to) { tie(operand.get(), to); });
    if (auto wait = dyn_cast<WgmmaWaitOp>(op))
      for (auto [value, result] : llvm::zip(wait.getValues(), wait.getResults()))
        tie(value, result);
    for (OpResult result : llvm::make_filter_range(op->getResults(), isTile)) {
      tiles.push_back(result);
      if (Value carrier = carrierOf(result))
        tie(result, carrier);
    }
    if (isa<AsyncCopyOp>(op) ||
        (isTileAccess(op) && !(isa<tile::LoadOp>(op) && isFlexible(op->getResult(0)))))
      anchors.emplace(importance(op), op);
  });

  if (attribute::ByHand.of(kernel))
    kernel.walk([&](Operation *op) { anchorPinned(op); });
  anchorTensorMemory(kernel);
  anchorDots(kernel);
  anchorStates(kernel);
  for (Operation *access : llvm::make_second_range(anchors))
    if (!accesses.contains(access))
      anchorAccess(access);
  for (Value tile : tiles) {
    if (!find(tile))
      offer(tile, plainLayout(tile));
    spread();
  }
}

bool isRepeatable(Operation *op) {
  if (op->getNumResults() != 1 || !isTile(op->getResult(0)))
    return false;
  if (isa<tile::LoadOp, SharedLoadOp>(op))
    return !hasEffect<MemoryEffects::Write>(op) && !attribute::ResultLayout.of(op) &&
           tileTypeOf(op->getResult(0)).getNumElements() <= SmallTileElements;
  return isa<arith::ConstantOp, tile::IotaOp, tile::SplatOp>(op) || isRearrangement(op) ||
         (op->hasTrait<OpTrait::Elementwise>() && !isa<tile::InlineAsmOp>(op));
}

void LayoutChoice::findFlexible(Operation *op) {
  auto isFixed = [&](Value operand) { return isTile(operand) && !isFlexible(operand); };
  if (isRepeatable(op) && llvm::none_of(op->getOperands(), isFixed))
    flexible.insert(op->getResult(0));
}

void LayoutChoice::anchorTensorMemory(func::FuncOp kernel) {
  kernel.walk([&](Operation *op) {
    std::optional<TensorTransfer> transfer = TensorTransfer::of(op);
    if (!transfer)
      return;
    LayoutAttr pinned =
        (isa<TensorLoadOp>(op) ? attribute::ResultLayout : attribute::OperandLayout).of(op);
    offer(transfer->tile,
          accesses[op] = pinned ? pinned.getValue() : transfer->usualLayout(numWarps));
  });
}

unsigned LayoutChoice::warpsIn(Region *region) const {
  Partition partition = partitionAt(region, numWarps);
  bool isWorker = partition.region && isa<ForkOp>(partition.region->getParentOp());
  return (isWorker ? partition.warps : numWarps) * blocksPerProgram;
}

void LayoutChoice::anchorPinned(Operation *op) {
  LayoutAttr operand = attribute::OperandLayout.of(op), result = attribute::ResultLayout.of(op);
  if (operand)
    offer(op->getOperand(0), operand.getValue());
  for (Value value : result ? op->getResults() : ValueRange())
    offer(value, result.getValue());
  if (LayoutAttr own = result ? result : operand; own && isTileAccess(op)) {
    accesses[op] = own.getValue();
    for (Value value : op->getOperands())
      offer(value, own.getValue());
  }
}

void LayoutChoice::anchorDots(func::FuncOp kernel) {
  SmallVector<Operation *> dots;
  kernel.walk([&](Operation *op) {
    if (isGpuDot(op))
      dots.push_back(op);
  });
  for (Operation *dot : dots)
    offer(dot->getResult(0), accumulatorLayout(dot, warpsIn(dot->getParentRegion())));
  for (Operation *dot : dots)
    offer(dot->getOperand(2), of(dot->getResult(0)));
  spread();
  for (Operation *dot : dots)
    for (Side side : {Side::Left, Side::Right})
      if (Value operand = dot->getOperand(unsigned(side)); isTile(operand))
        offer(operand, operandLayout(dot, side, of(dot->getResult(0))));
  spread();
}

void LayoutChoice::anchorStates(func::FuncOp kernel) {
  if (seesThreads || attribute::ByHand.of(kernel) || !context.allows(fastpath::CombinedAxes))
    return;
  kernel.walk([&](scf::ForOp loop) {
    Value state = stateOf(loop);
    if (!state || find(state) || axesOf(state).isPadded())
      return;
    if (std::optional<Layout> layout = layoutForState(cast<BlockArgument>(state), numWarps)) {
      context.remark(loop, fastpath::CombinedAxes, "state-in-blocks",
                     "each thread keeps a block of the matrix that this loop updates");
      offer(state, *layout);
      spread();
    }
  });
}

void LayoutChoice::anchorAccess(Operation *access) {
  MemoryPattern pattern = memoryPatternOf(access);
  Layout layout = pattern.bestLayout(warpsIn(access->getParentRegion()));
  if (isa<AsyncCopyOp>(access)) {
    layout = copyLayout(access, pattern);
  } else if (const Layout *pointers = find(access->getOperand(0))) {
    // Pointers are wider than what they point to, so it is the data that gets converted.
    layout = *pointers;
  } else if (const Layout *data =
                 find(isa<tile::LoadOp>(access) ? access->getResult(0) : access->getOperand(1))) {
    layout = layoutBeside(*data, access, pattern);
  } else if (isa<tile::LoadOp, tile::StoreOp>(access)) {
    layout = freeLayout(access, pattern).value_or(layout);
  }
  accesses[access] = layout;
  for (Value value : llvm::concat<Value>(SmallVector<Value>(access->getOperands()),
                                         SmallVector<Value>(access->getResults())))
    offer(value, layout);
  spread();
}

/// Threads that take one cache line of many rows, and then the next line, need fewer pointers,
/// masks and gather indices than threads that take whole rows. No layout of a copy is observable.
Layout LayoutChoice::copyLayout(Operation *copy, const MemoryPattern &pattern) {
  auto inOrder = [&](const LinearMap &order) {
    return Layout::blocked(order, pattern.vector, warpsAt(copy, numWarps), pattern.vector);
  };
  Layout byRows = inOrder(pattern.order), byLines = inOrder(pattern.orderByLines());
  if (byLines == byRows || !context.allows(fastpath::LineCopies))
    return byRows;
  if (isPipelined(copy->getParentOp()))
    context.remark(copy, fastpath::LineCopies, "copied-by-lines",
                   "each thread copies several vectors of a row");
  return byLines;
}

/// The layout of an access whose tile already has the layout `data`.
Layout LayoutChoice::layoutBeside(const Layout &data, Operation *access,
                                  const MemoryPattern &pattern) {
  if (!pattern.suits(data))
    return pattern.layoutNear(data);
  if (seesThreads || !context.allows(fastpath::WholeLines) ||
      pattern.suits(data, /*bySectors=*/false))
    return data;
  context.remark(access, fastpath::WholeLines, "converted-to-lines",
                 "its tile is converted to move whole cache lines");
  return pattern.layoutNear(data);
}

/// An access that nothing binds yet may suit what is done with its tile.
std::optional<Layout> LayoutChoice::freeLayout(Operation *access, const MemoryPattern &pattern) {
  bool loads = isa<tile::LoadOp>(access);
  Value tile = loads ? access->getResult(0) : access->getOperand(1);
  const unsigned warps = warpsIn(access->getParentRegion());
  if (std::optional<Layout> sliced = loads ? layoutForSlices(tile, pattern, warps) : std::nullopt)
    return sliced;
  if (seesThreads || !context.allows(fastpath::CombinedAxes))
    return std::nullopt;
  if (loads && pattern.run > 1 && pattern.order[0] == 1 && swapsNeighbours(tile))
    return layoutForSorting(tile, pattern, warps);
  std::optional<CombiningLayout> combining = layoutForCombining(tile, pattern, warps);
  if (!combining)
    return std::nullopt;
  context.remark(combining->served, fastpath::CombinedAxes, "axis-kept-together",
                 "its tile is laid out to keep the axis in few threads");
  return combining->layout;
}

Layout LayoutChoice::plainLayout(Value value) const {
  LinearMap order = LinearMap::identity(axesOf(value).bits());
  const unsigned warps = warpsIn(value.getParentRegion());
  if (auto staged = value.getDefiningOp<SharedLoadOp>();
      staged && staged.getSource().getType().getOffsets().outputMask() == order.outputMask()) {
    // Without its swizzle, the arrangement in shared memory gives a good order.
    LinearMap unswizzled;
    for (uint32_t offset : staged.getSource().getType().getOffsets().images())
      unswizzled.append(llvm::bit_floor(offset));
    order = unswizzled.inverse();
  } else if (auto load = value.getDefiningOp<tile::LoadOp>()) {
    return memoryPatternOf(load).bestLayout(warps);
  }
  return Layout::blocked(order, VectorBytes / tile::elementBytes(value.getType()), warps);
}

const Layout *LayoutChoice::find(Value value) const {
  auto found = chosen.find(value);
  return found == chosen.end() ? nullptr : &found->second;
}

Layout LayoutChoice::of(Value value) const {
  const Layout *layout = find(value);
  return layout ? *layout : plainLayout(value);
}

void LayoutChoice::offer(Value value, const Layout &layout) {
  if (isTile(value) && !isFlexible(value) && chosen.try_emplace(value, layout).second)
    frontier.push_back(value);
}

void LayoutChoice::spread() {
  for (; !frontier.empty(); frontier.pop_front()) {
    Value value = frontier.front();
    Layout layout = of(value);
    for (Value other : tied.lookup(value))
      offer(other, layout);
    if (Operation *definition = value.getDefiningOp())
      spreadThroughOp(definition, value, layout);
    for (Operation *user : value.getUsers())
      spreadThroughOp(user, value, layout);
  }
}

/// A gather or slice that keeps its shape, as a flip does, moves least if it keeps its layout too.
static bool permutesElements(Operation *op) {
  return isa<tile::GatherOp, tile::SliceOp>(op) &&
         tileTypeOf(op->getOperand(0)).getShape() == tileTypeOf(op->getResult(0)).getShape();
}

// Layouts spread from a tile to a smaller one, never to a larger: the smaller says too little.
void LayoutChoice::spreadThroughOp(Operation *op, Value from, const Layout &layout) {
  bool forward = from.getDefiningOp() != op;
  auto offerAll = [&](ValueRange values, const Layout &offered) {
    for (Value value : values)
      offer(value, offered);
  };
  if (isPositionwise(op) || permutesElements(op)) {
    offerAll(op->getOperands(), layout);
    offerAll(op->getResults(), layout);
  } else if (isRearrangement(op)) {
    if (!forward)
      offer(op->getOperand(0), layout.through(sourceMap(op)));
    else if (!isa<tile::BroadcastOp>(op))
      offer(op->getResult(0), layout.through(sourceMap(op).inverse()));
  } else if (auto reduce = dyn_cast<tile::ReduceOp>(op); reduce && forward) {
    offerAll(op->getOperands(), layout);
    offerAll(op->getResults(), reducedLayout(reduce, layout));
  } else if (isa<tile::JoinOp, tile::SplitOp>(op)) {
    bool joins = isa<tile::JoinOp>(op);
    std::optional<Layout> half = joins == forward ? layout : splitLayout(layout);
    if (!half)
      return;
    offerAll(op->getOperands(), joins ? *half : joinedLayout(*half));
    offerAll(op->getResults(), joins ? joinedLayout(*half) : *half);
  } else if (auto slice = dyn_cast<tile::SliceOp>(op)) {
    if (auto other = forward ? slicedLayout(slice, layout) : unslicedLayout(slice, layout))
      offer(forward ? slice.getResult() : slice.getSource(), *other);
  } else if (auto gather = dyn_cast<tile::GatherOp>(op); gather && from != gather.getSource()) {
    offerAll({gather.getIndices(), gather.getResult()}, layout);
  }
}

} // namespace despina::gpu
