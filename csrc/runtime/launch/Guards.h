// Checks a recipe's guards against one launch, and works out its tensor maps.
#pragma once

#include "runtime/launch/Machine.h"

#include <memory_resource>

namespace despina::runtime {

/// Whether a binary with this recipe may run `launch`: its guards hold, and the hardware can
/// describe each of its tensor maps. If so, appends their arguments to `tensorMaps`.
bool admits(const LaunchRecipe &recipe, const Launch &launch,
            std::pmr::vector<TensorMapArguments> &tensorMaps);

} // namespace despina::runtime
