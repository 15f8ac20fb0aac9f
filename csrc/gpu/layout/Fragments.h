// The layouts that dot instructions impose. (PTX ISA, "Matrix Fragments for mma.m16n8k16" and
// "Register Fragment for wgmma.mma_async.m64nNk16".)
//
// A tile smaller than the instruction is seen repeated, so its layout holds copies.
#pragma once

#include "gpu/layout/Layout.h"

namespace despina::gpu {

/// Both instructions take 32 bytes along K, and give each warp 16 rows.
inline constexpr unsigned FragmentBytes = 32;
inline constexpr unsigned FragmentRows = 16;
inline constexpr unsigned FragmentColumns = 8;
inline constexpr unsigned WarpsPerGroup = 4;
inline constexpr unsigned WarpgroupRows = WarpsPerGroup * FragmentRows;
/// The most that one `wgmma` takes.
inline constexpr unsigned WarpgroupColumns = 256;

inline constexpr unsigned RegistersPerProcessor = 65536;

/// The fewest registers per thread with which ptxas accepts one `wgmma` (else C7602).
constexpr unsigned registersForWgmma(unsigned columns) { return columns / 2 + 32; }

/// Warps go down the rows first, which keeps each row, and so a softmax, within one warp.
Layout accumulatorByRows(const Axes &result, unsigned numWarps);
/// Warps go along the columns first, so that each needs only its own part of the right operand.
Layout accumulatorByColumns(const Axes &result, unsigned numWarps);
/// Warps cut the result into squarish blocks, which reads the fewest operand elements.
Layout accumulatorByBlocks(const Axes &result, unsigned numWarps);
/// The accumulator of a dot done by scalar multiply-adds.
Layout fmaAccumulator(const Axes &result, unsigned numWarps);

enum class Side : uint8_t { Left, Right };

/// From an element of a dot's result to the first element of the row or column that it reads.
LinearMap operandStart(Side side, const Axes &result, const Axes &operand);

/// The registers in which a tensor-core instruction wants an operand.
Layout operandFragments(Side side, const Layout &accumulator, const Axes &result,
                        const Axes &operand, unsigned elementBytes);

} // namespace despina::gpu
