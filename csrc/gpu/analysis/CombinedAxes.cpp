#include "gpu/analysis/CombinedAxes.h"

#include "gpu/analysis/LayoutChoice.h"
#include "gpu/layout/Exchange.h"
#include "gpu/layout/Shuffle.h"
#include "gpu/layout/Transfer.h"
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

/// What happens to the tiles that will share one layout.
struct Uses {
  SmallVector<Operation *> combining;
  unsigned accesses = 0;
  /// The bits along which some data that is broadcast varies.
  uint32_t broadcast = 0;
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
    uses.accesses += isTileAccess(op);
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
      uses.broadcast |= ~sourceMap(broadcast).ignoredMask();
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

} // namespace

std::optional<CombiningLayout> layoutForCombining(Value tile, const MemoryPattern &pattern,
                                                  unsigned numWarps) {
  Uses uses = usesAround(tile);
  Layout usual = pattern.bestLayout(numWarps);
  if (uses.combining.empty() || usual.hasCopies())
    return std::nullopt;
  auto totalCost = [&](const Layout &layout, uint32_t vector) {
    unsigned cost = uses.accesses * AccessCost * layout.numRegisters() / vector;
    for (Operation *op : uses.combining)
      cost += costOf(op, layout);
    return cost;
  };
  Operation *first = uses.combining.front();
  uint32_t axis = axisOf(first), longest = 1U << pattern.order.positionOf(usual.lanes()[0]);
  auto broadcastBits = [&](const Layout &layout) -> unsigned {
    return std::popcount(layout.registers().outputMask() & axis & uses.broadcast);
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

} // namespace despina::gpu
