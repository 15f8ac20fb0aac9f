// NVIDIA's libdevice, embedded when Despina is built.
#pragma once

#include <span>

namespace despina::gpu {

std::span<const unsigned char> libdeviceBitcode();

} // namespace despina::gpu
