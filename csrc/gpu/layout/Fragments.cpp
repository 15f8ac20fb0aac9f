#include "gpu/layout/Fragments.h"

#include <llvm/Support/MathExtras.h>

namespace despina::gpu {

static unsigned rowAxis(const Axes &axes) { return axes.rank() - 2; }
static unsigned columnAxis(const Axes &axes) { return axes.rank() - 1; }

/// `splitsRows` chooses an axis, given what is left of each, while both can be split.
static Layout accumulator(const Axes &result, unsigned numWarps,
                          llvm::function_ref<bool(uint32_t rows, uint32_t columns)> splitsRows) {
  unsigned m = rowAxis(result), n = columnAxis(result);
  LinearMap lanes{result.at(n, 2), result.at(n, 4), result.at(m, 1), result.at(m, 2),
                  result.at(m, 4)};
  // What is left to each warp. Columns are split from the top, so that a warp's are adjacent.
  uint32_t batch = result.rank() == 3 ? result.extent(0) : 1;
  uint32_t rows = result.extent(m), columns = result.extent(n);
  LinearMap warps;
  while (warps.size() < numWarps) {
    bool canSplitColumns = columns > FragmentColumns;
    if (batch > 1) {
      warps.append(result.at(0, batch /= 2));
    } else if (rows > FragmentRows && (!canSplitColumns || splitsRows(rows, columns))) {
      warps.append(result.at(m, result.extent(m) / rows * FragmentRows));
      rows /= 2;
    } else {
      warps.append(canSplitColumns ? result.at(n, columns /= 2) : 0);
    }
  }
  return {result.bits(), lanes, warps};
}

Layout accumulatorByRows(const Axes &result, unsigned numWarps) {
  return accumulator(result, numWarps, [](uint32_t, uint32_t) { return true; });
}

Layout accumulatorByColumns(const Axes &result, unsigned numWarps) {
  return accumulator(result, numWarps, [](uint32_t, uint32_t) { return false; });
}

Layout accumulatorByBlocks(const Axes &result, unsigned numWarps) {
  return accumulator(result, numWarps, std::greater_equal<>());
}

// A warp covers 32 columns in vectors of 4, and then rows: it reads each operand without conflicts.
Layout fmaAccumulator(const Axes &result, unsigned numWarps) {
  LinearMap::Basis order(LinearMap::identity(result.bits()).images());
  unsigned columnBits = result.bits(columnAxis(result));
  std::rotate(order.begin() + std::min(columnBits, LaneBits), order.begin() + columnBits,
              order.end());
  return Layout::blocked(LinearMap(order), 4, numWarps);
}

LinearMap operandStart(Side side, const Axes &result, const Axes &operand) {
  unsigned k = side == Side::Left ? columnAxis(operand) : rowAxis(operand);
  LinearMap map;
  for (unsigned axis = result.rank(); axis-- > 0;)
    for (unsigned bit = 0; bit < result.bits(axis); ++bit)
      map.append(axis == k ? 0 : operand.at(axis, 1U << bit));
  return map;
}

Layout operandFragments(Side side, const Layout &accumulator, const Axes &result,
                        const Axes &operand, unsigned elementBytes) {
  unsigned k = columnAxis(operand), outer = rowAxis(operand);
  if (side == Side::Right)
    std::swap(k, outer);
  unsigned word = 4 / elementBytes;
  LinearMap lanes{operand.at(k, word), operand.at(k, 2 * word), operand.at(outer, 1),
                  operand.at(outer, 2), operand.at(outer, 4)};
  return {operand.bits(), lanes, accumulator.warps().then(operandStart(side, result, operand))};
}

} // namespace despina::gpu
