#include "runtime/launch/Guards.h"

#include <algorithm>

namespace despina::runtime {

namespace {

/// Nothing if the values break the limits of cuTensorMapEncodeTiled.
std::optional<TensorMapArguments> resolve(const TensorMapRecipe &recipe,
                                          std::span<const Interval> steps) {
  const size_t rank = recipe.extents.size();
  require(rank >= 1 && rank <= TensorMapArguments::maxRank && recipe.box.size() == rank &&
              recipe.byteStrides.size() == rank - 1,
          "a tensor map's axes must agree");
  TensorMapArguments map{uint32_t(rank), recipe.elementBytes, recipe.swizzleBytes,
                         uint64_t(steps[recipe.base].high)};
  bool legal = map.base != 0 && map.base % 16 == 0;
  for (size_t axis = 0; axis < rank; ++axis) {
    map.box[axis] = recipe.box[axis];
    const uint64_t extent = map.extents[axis] = steps[recipe.extents[axis]].high;
    legal &= extent >= 1 && extent <= uint64_t{1} << 32;
  }
  for (size_t axis = 0; axis < rank - 1; ++axis) {
    const uint64_t stride = map.byteStrides[axis] = steps[recipe.byteStrides[axis]].high;
    legal &= stride % 16 == 0 && stride < uint64_t{1} << 40;
  }
  return legal ? std::optional(map) : std::nullopt;
}

} // namespace

bool admits(const LaunchRecipe &recipe, const Launch &launch, TensorMapList &tensorMaps) {
  const LaunchGuards &guards = recipe.guards;
  if (recipe.residentPrograms && launch.programs() > INT32_MAX)
    return false;
  if (guards.program.empty())
    return true;

  InlineVector<Interval, 256> steps;
  steps.resize(guards.program.size());
  const auto *parameters = reinterpret_cast<const int64_t *>(launch.parameters.data());
  evaluate(guards.program, {parameters, launch.parameters.size()}, launch.grid, steps);
  if (std::ranges::any_of(guards.nonNegative, [&](uint32_t step) { return steps[step].low < 0; }))
    return false;

  for (const TensorMapRecipe &mapRecipe : recipe.tensorMaps) {
    const std::optional<TensorMapArguments> map = resolve(mapRecipe, steps);
    if (!map) {
      tensorMaps.clear();
      return false;
    }
    tensorMaps.push_back(*map);
  }
  return true;
}

} // namespace despina::runtime
