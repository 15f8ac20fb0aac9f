#include "gpu/analysis/CombinedAxes.h"

#include "gpu/analysis/LayoutChoice.h"
#include "gpu/layout/Exchange.h"
#include "gpu/layout/Shuffle.h"
#include "gpu/layout/Transfer.h"
#include "gpu/rewrite/Rewriting.h"
#include "tile/passes/IndexTiles.h"

#include <bit>

using namespace mlir;

namespace despina::gpu {
namespace {

/// Not tuned: it only bounds the search from each of a kernel's accesses.
constexpr size_t MostTilesSearched = 96;
/// A vector that is broadcast across the rows takes a register for each of a thread's columns.
/// It is an estimate that 16 of those can be spared.
constexpr unsigned MostBitsOfBroadcast = 4;
/// In the units of `Transfer::cost`: an access with its address and mask, and what is later done to
/// each register of a reduction's result. Both are estimates of instruction counts.
constexpr unsigned AccessCost = 5;
constexpr unsigned ResultCost = 2;
/// An estimate of the work on each register of a vector before it is broadcast.
constexpr unsigned VectorCost = 3;

/// What happens to the tiles that will share one layout.
struct Uses {
  SmallVector<Operation *> combining;
  SmallVector<Operation *> accesses;
  /// For each broadcast of data, the bits along which it varies.
  SmallVector<uint32_t> broadcasts;
};

Uses usesAround(Value tile) {
  Uses uses;
  SetVector<Value> reached;
  SmallPtrSet<Operation *, 32> seen;
  auto visit = [&](Operation *op) {
    if (!op || !seen.insert(op).second)
      return;
    if (isa<tile::ReduceOp, tile::ScanOp>(op))
      uses.combining.push_back(op);
    if (isTileAccess(op))
      uses.accesses.push_back(op);
    if (isPositionwise(op))
      for (ValueRange values : {ValueRange(op->getOperands()), ValueRange(op->getResults())})
        for (Value value : values)
          if (isTile(value) && !tile::isIndexTile(value))
            reached.insert(value);
  };
  reached.insert(tile);
  for (size_t next = 0; next < std::min(reached.size(), MostTilesSearched); ++next) {
    Value value = reached[next];
    if (auto broadcast = value.getDefiningOp<tile::BroadcastOp>())
      uses.broadcasts.push_back(~sourceMap(broadcast).ignoredMask());
    else if (!value.getDefiningOp<tile::ReduceOp>())
      visit(value.getDefiningOp());
    llvm::for_each(value.getUsers(), visit);
  }
  return uses;
}

uint32_t axisOf(Operation *op) {
  auto scan = dyn_cast<tile::ScanOp>(op);
  return axesOf(op->getOperand(0)).mask(scan ? scan.getAxis() : cast<tile::ReduceOp>(op).getAxis());
}

/// What one warp spends on a reduction or scan, beyond combining its own registers.
unsigned costOf(Operation *op, const Layout &layout) {
  uint32_t axis = axisOf(op), threads = layout.threads().outputMask() & axis;
  bool scans = isa<tile::ScanOp>(op);
  // A scan has a total for each run of consecutive elements, and a reduction one for each row.
  uint32_t joined = scans ? axis & ((threads & -threads) - 1) : axis;
  unsigned totals =
      layout.numRegisters() >> std::popcount(layout.registers().outputMask() & joined);
  unsigned steps = std::popcount(layout.lanes().outputMask() & axis);
  unsigned perTotal = steps * (ShuffleCost + (scans ? 3 : 1)) + ResultCost, waits = 0;
  if (unsigned warpBits = std::popcount(layout.warps().outputMask() & axis)) {
    perTotal += 2 * (1 + warpBits);
    waits = scans ? 2 : 1;
  }
  return totals * perTotal * op->getNumOperands() + waits * BarrierCost;
}

/// Along each axis of a matrix the registers take the lowest bits, then the lanes, then the warps.
/// Those that the columns do not take go to the rows.
std::optional<Layout> layoutInBlocks(const Axes &axes, unsigned numWarps, unsigned columnLanes,
                                     unsigned columnWarps) {
  const std::array laneBits{LaneBits - columnLanes, columnLanes};
  const std::array warpBits{llvm::Log2_32(numWarps) - columnWarps, columnWarps};
  LinearMap lanes, warps;
  for (unsigned axis : {1, 0}) {
    if (laneBits[axis] + warpBits[axis] > axes.bits(axis))
      return std::nullopt;
    const unsigned firstWarp = axes.bits(axis) - warpBits[axis];
    for (unsigned bit = firstWarp - laneBits[axis]; bit < axes.bits(axis); ++bit)
      (bit < firstWarp ? lanes : warps).append(axes.at(axis, 1U << bit));
  }
  return Layout(axes.bits(), lanes, warps);
}

} // namespace

std::optional<CombiningLayout> layoutForCombining(Value tile, const MemoryPattern &pattern,
                                                  unsigned numWarps) {
  Uses uses = usesAround(tile);
  Layout usual = pattern.bestLayout(numWarps);
  if (uses.combining.empty() || usual.hasCopies())
    return std::nullopt;
  auto totalCost = [&](const Layout &layout, uint32_t vector) {
    unsigned cost = uses.accesses.size() * AccessCost * layout.numRegisters() / vector;
    for (Operation *op : uses.combining)
      cost += costOf(op, layout);
    return cost;
  };
  Operation *first = uses.combining.front();
  uint32_t axis = axisOf(first), longest = 1U << pattern.order.positionOf(usual.lanes()[0]);
  const uint32_t varying = llvm::accumulate(uses.broadcasts, 0U, std::bit_or());
  auto broadcastBits = [&](const Layout &layout) -> unsigned {
    return std::popcount(layout.registers().outputMask() & axis & varying);
  };

  // The estimate is rough, so a small gain is no reason to leave the order of memory.
  unsigned least = totalCost(usual, longest) * 7 / 8;
  std::optional<CombiningLayout> best;
  for (uint32_t vector = longest; vector == longest || vector * pattern.elementBytes >= BankBytes;
       vector /= 2) {
    Layout layout = pattern.layoutAlong(axis, numWarps, vector, isa<tile::ScanOp>(first));
    if (unsigned cost = totalCost(layout, vector);
        cost < least &&
        broadcastBits(layout) <= std::max(broadcastBits(usual), MostBitsOfBroadcast)) {
      least = cost;
      best = {layout, first};
    }
  }
  return best;
}

std::optional<Layout> layoutForState(BlockArgument state, unsigned numWarps) {
  auto loop = cast<scf::ForOp>(state.getOwner()->getParentOp());
  const Uses uses = usesAround(state);
  SmallVector<Operation *> accesses = usesAround(loop.getTiedLoopInit(state)->get()).accesses;
  accesses.append(usesAround(loop.getTiedLoopResult(state)).accesses);
  std::optional<Layout> best;
  unsigned least = ~0U;
  for (unsigned lanes = 0; lanes <= LaneBits; ++lanes) {
    for (unsigned warps = 0; 1U << warps <= numWarps; ++warps) {
      std::optional<Layout> layout = layoutInBlocks(axesOf(state), numWarps, lanes, warps);
      auto suits = [&](Operation *access) { return memoryPatternOf(access).suits(*layout, false); };
      if (!layout || !llvm::all_of(accesses, suits))
        continue;
      unsigned cost = 0;
      for (uint32_t varying : uses.broadcasts)
        cost += VectorCost << std::popcount(layout->registers().outputMask() & varying);
      for (Operation *op : uses.combining)
        cost += costOf(op, *layout);
      if (cost < least) {
        least = cost;
        best = layout;
      }
    }
  }
  return uses.broadcasts.empty() ? std::nullopt : best;
}

} // namespace despina::gpu
