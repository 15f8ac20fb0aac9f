// This header names no MLIR header, so the bindings can include it.
#pragma once

namespace despina::gpu {

/// Lets every later `tile::Module` hold this dialect, as one that was written in Gluon does.
void registerDialect();

} // namespace despina::gpu
