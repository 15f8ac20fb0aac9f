// Checks a recipe's guards against one launch, and works out its tensor maps. Footprints judges
// whether tensors overlap.
#pragma once

#include "runtime/launch/Machine.h"
#include "support/InlineVector.h"

namespace despina::runtime {

using TensorMapList = InlineVector<TensorMapArguments, 8>;

/// Whether a binary with this recipe may run `launch`: its guards on values hold, and the hardware
/// can describe each of its tensor maps. If so, appends their arguments to `tensorMaps`.
bool admits(const LaunchRecipe &recipe, const Launch &launch, TensorMapList &tensorMaps);

} // namespace despina::runtime
