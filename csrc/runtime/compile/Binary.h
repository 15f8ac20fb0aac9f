// Binary: one compiled variant of a GPU kernel, and the form in which the cache keeps it.
#pragma once

#include "gpu/Compile.h"
#include "runtime/assembler/Assembler.h"

#include <optional>

namespace despina::runtime {

struct Binary {
  gpu::Kernel kernel;
  /// Empty for the simulator, which runs the PTX itself.
  Assembly assembly;
};

std::string serialize(const Binary &binary);

/// Nothing if the bytes are of another version, or malformed.
std::optional<Binary> deserialize(std::string_view bytes);

} // namespace despina::runtime
