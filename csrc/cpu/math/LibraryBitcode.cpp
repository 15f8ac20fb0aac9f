#include "cpu/math/LibraryBitcode.h"

namespace despina::cpu {

#pragma clang diagnostic ignored "-Wc23-extensions"
alignas(8) static const unsigned char Bitcode[] = {
#embed "host-library.bc"
};

std::span<const unsigned char> libraryBitcode() { return Bitcode; }

} // namespace despina::cpu
