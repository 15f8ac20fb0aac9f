#include "gpu/plan/Edges.h"

#include "tile/analysis/Declined.h"
#include "tile/analysis/Observers.h"

using namespace mlir;

namespace despina::gpu {

/// A swizzle repeats after 8 rows. Each piece is an instruction, so there are only a few.
static constexpr uint32_t LeastRows = 8, MostPieces = 8;

/// Only an edge that every iteration meets is worth a second tensor map.
static bool isUnobservedInEveryTrip(tile::ReadOp read, unsigned axis, scf::ForOp loop,
                                    tile::GuardBuilder &guards) try {
  tile::AffineForms forms(guards);
  const tile::AffineForm start = forms.exact(read.getOffsets()[axis]),
                         end = forms.exact(read.getExtents()[axis]);
  const tile::Limit limit{axis, start.value - end.value};
  auto isInvariant = [&](tile::Polynomial::Variable variable) {
    return loop.isDefinedOutsideOfLoop(forms.scalar(variable));
  };
  tile::Conditions conditions = start.conditions;
  conditions.insert_range(end.conditions);
  if (limit.excess.termsOf(isInvariant) != limit.excess ||
      !tile::isUnobservedPast(read, limit, forms, conditions))
    return false;
  for (uint32_t condition : conditions)
    guards.assumeNonNegative(condition);
  return true;
} catch (const tile::Declined &) {
  return false;
}

std::optional<Edge> findEdge(tile::ReadOp read, const TensorMapRecipe &map, ArrayRef<int32_t> axes,
                             tile::GuardBuilder &guards) {
  auto loop = read->getParentOfType<scf::ForOp>();
  if (!loop || axes.size() != 2 || axesOf(read).isPadded())
    return std::nullopt;
  for (unsigned axis : {0, 1}) {
    const uint32_t length = axesOf(read).length(axis);
    Edge edge{axis, map};
    uint32_t &side = edge.pieces.box[axes[axis]];
    if (axes[axis] != 0 && side == length)
      side = std::max(length / MostPieces, LeastRows);
    const LaunchStep extent = guards.program()[map.extents[axes[axis]]];
    const bool mayBeRagged = extent.op == LaunchStep::Op::Parameter ||
                             (extent.op == LaunchStep::Op::Constant && extent.immediate % length);
    if (read.getChecked()[axis] && mayBeRagged && side < length &&
        isUnobservedInEveryTrip(read, axis, loop, guards))
      return edge;
  }
  return std::nullopt;
}

} // namespace despina::gpu
