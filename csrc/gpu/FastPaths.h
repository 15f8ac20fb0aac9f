#pragma once

#include <string_view>

namespace despina::gpu {

/// Whether DESPINA_DISABLE may give `name` to this back end.
bool isFastPath(std::string_view name);

} // namespace despina::gpu
