// Binary: one compiled variant of a kernel, and the form in which the cache keeps it.
#pragma once

#include "cpu/Compile.h"
#include "gpu/Compile.h"
#include "runtime/assembler/Assembler.h"

#include <optional>

namespace despina::runtime {

struct Binary {
  gpu::Kernel kernel;
  /// Empty for the simulator, which runs the PTX itself.
  Assembly assembly;
};

using HostBinary = cpu::Kernel;

std::string serialize(const Binary &binary);
std::string serialize(const HostBinary &binary);

/// Nothing if the bytes are of another version, or malformed.
template <typename T = Binary>
std::optional<T> deserialize(std::string_view bytes);

} // namespace despina::runtime
