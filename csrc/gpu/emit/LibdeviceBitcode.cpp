#include "gpu/emit/LibdeviceBitcode.h"

namespace despina::gpu {

#pragma clang diagnostic ignored "-Wc23-extensions"
alignas(8) static const unsigned char Bitcode[] = {
#embed LIBDEVICE_BITCODE
};

std::span<const unsigned char> libdeviceBitcode() { return Bitcode; }

} // namespace despina::gpu
