#pragma once

#include <span>
#include <string_view>

namespace despina::gpu {

/// The names that DESPINA_DISABLE may give to this back end. It ignores any other.
std::span<const std::string_view> fastPaths();

} // namespace despina::gpu
