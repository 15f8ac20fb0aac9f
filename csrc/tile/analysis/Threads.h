// Threads: which kernels can see the GPU's threads. This header names no MLIR header.
//
// A kernel speaks of whole programs, so the compiler may spread one over threads as it likes.
// Inline PTX can look behind that, and must then find what it would under Triton: one block for
// each program, with `num_warps` warps along x.
#pragma once

#include "tile/Module.h"

namespace despina::tile {

/// Whether inline PTX can tell which thread runs it.
bool identifiesThread(std::string_view ptx);

/// Whether the kernel has such PTX, so that only real or simulated threads can run it.
bool identifiesThreads(const Module &module);

} // namespace despina::tile
