// What a whole kernel does to its pointer parameters. This header names no MLIR header.
#pragma once

#include "tile/Module.h"

namespace despina::tile {

struct ParameterEffects {
  /// The numbers of the parameters that may be read, and written, in rising order. An atomic does
  /// both.
  std::vector<unsigned> read;
  std::vector<unsigned> written;
  /// It goes through a pointer that was loaded from memory or made from an integer, and so may
  /// touch any tensor at all.
  bool readsUnknown = false;
  bool writesUnknown = false;
};

ParameterEffects parameterEffects(const Module &module);

} // namespace despina::tile
