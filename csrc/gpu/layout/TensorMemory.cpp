#include "gpu/layout/TensorMemory.h"

#include <llvm/ADT/Sequence.h>
#include <llvm/ADT/SmallVectorExtras.h>

namespace despina::gpu {

static constexpr uint32_t HalfWarp = WarpSize / 2;

LinearMap matrixPlaces(const Axes &axes) {
  LinearMap places = LinearMap::identity(axes.bits(1));
  for (uint32_t row = 1; row < axes.extent(0); row *= 2) {
    uint32_t lane = axes.extent(0) < TensorLanes && row >= HalfWarp ? 2 * row : row;
    places.append(row < TensorLanes ? lane * NextLane : row / TensorLanes * axes.extent(1));
  }
  return places;
}

LinearMap scalePlaces(const Axes &axes) {
  LinearMap places;
  for (uint32_t group = 1; group < axes.extent(1); group *= 2)
    places.append(group < ColumnBytes ? group : group * axes.extent(0) / WarpSize);
  for (uint32_t row = 1; row < axes.extent(0); row *= 2)
    places.append(row < WarpSize ? row * NextLane : row / WarpSize * ColumnBytes);
  return places;
}

static bool isWholeColumns(uint32_t place, unsigned elementBytes) {
  return place < NextLane && place * elementBytes % ColumnBytes == 0;
}

/// The element in the first column of a lane whose number has one bit, or 0 if it holds none.
static uint32_t elementInLane(const LinearMap &places, uint32_t lane) {
  return places.contains(lane * NextLane) ? 1U << places.positionOf(lane * NextLane) : 0;
}

Layout tensorMemoryLayout(const LinearMap &places, unsigned elementBytes, unsigned numWarps) {
  auto columns = llvm::filter_to_vector(
      places.images(), [&](uint32_t place) { return isWholeColumns(place, elementBytes); });
  llvm::sort(columns);
  auto halve = [&] {
    return columns.empty() ? 0 : 1U << places.positionOf(columns.pop_back_val());
  };

  LinearMap lanes, warps{elementInLane(places, WarpSize), elementInLane(places, 2 * WarpSize)};
  while (warps.size() < numWarps)
    warps.append(halve());
  for (uint32_t lane = 1; lane < WarpSize; lane *= 2)
    lanes.append(places.contains(lane * NextLane) ? elementInLane(places, lane) : halve());
  return {places.bits(), lanes, warps};
}

bool reachesTensorMemory(const Layout &layout, const LinearMap &places, unsigned elementBytes) {
  LinearMap threads = layout.threads();
  auto suits = [&](unsigned bit) {
    uint32_t lane = 1U << bit;
    // With the shape 16x32bx2, the second half of a warp takes other columns of the same lanes.
    bool takesColumns = lane >= TensorLanes || (lane == HalfWarp && !elementInLane(places, lane));
    return takesColumns
               ? isWholeColumns(places(threads[bit]), elementBytes)
               : threads[bit] == elementInLane(places, lane) && (threads[bit] || lane >= WarpSize);
  };
  auto isInRegisters = [&](uint32_t place) {
    return places.contains(place) && layout.registers().contains(1U << places.positionOf(place));
  };
  for (uint32_t place = 1; place * elementBytes < ColumnBytes; place *= 2)
    if (!isInRegisters(place))
      return false;
  return threads.size() >= TensorLanes && llvm::all_of(llvm::seq(threads.bits()), suits);
}

} // namespace despina::gpu
