#include "runtime/launch/Guards.h"

#include "support/LaunchRules.h"

#include <algorithm>

namespace despina::runtime {

/// Nothing if the hardware cannot describe the tensor.
static std::optional<TensorMapArguments> resolve(const TensorMapRecipe &recipe,
                                                 const rules::interval *steps) {
  const size_t rank = recipe.extents.size();
  require(rank >= 1 && rank <= TensorMapArguments::maxRank && recipe.box.size() == rank &&
              recipe.byteStrides.size() == rank - 1,
          "a tensor map's axes must agree");
  rules::map_values values{};
  if (!rules::resolve_map(steps, rank, recipe.base, recipe.extents.data(),
                          recipe.byteStrides.data(), &values))
    return std::nullopt;
  TensorMapArguments map{
      uint32_t(rank), recipe.elementBytes,           recipe.swizzleBytes,
      values.base,    std::to_array(values.extents), std::to_array(values.byte_strides)};
  std::ranges::copy(recipe.box, map.box.begin());
  map.format = recipe.format;
  return map;
}

bool admits(const LaunchRecipe &recipe, const Launch &launch, TensorMapList &tensorMaps) {
  const LaunchGuards &guards = recipe.guards;
  if (!rules::can_count_programs(launch.grid.data(), recipe.residentPrograms, recipe.clusterBlocks))
    return false;
  if (guards.program.empty())
    return true;

  InlineVector<rules::interval, 256> steps;
  steps.resize(guards.program.size());
  rules::evaluate(rules::inC(guards.program.data()), guards.program.size(),
                  launch.parameters.data(), launch.grid.data(), steps.data());
  if (!rules::are_non_negative(steps.data(), guards.nonNegative.data(), guards.nonNegative.size()))
    return false;

  for (const TensorMapRecipe &mapRecipe : recipe.tensorMaps) {
    const std::optional<TensorMapArguments> map = resolve(mapRecipe, steps.data());
    if (!map) {
      tensorMaps.clear();
      return false;
    }
    tensorMaps.push_back(*map);
  }
  return true;
}

} // namespace despina::runtime
