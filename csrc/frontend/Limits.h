// The limits on what a kernel may ask of the compiler. docs/limits.md states them for users.
//
// A mistake such as `tl.static_range(2**30)` must be refused at once, not after hours of work. So
// each limit is checked as early as it can be known.
#pragma once

#include <cstdint>

namespace despina::frontend {

inline constexpr unsigned MaxRank = 32;
/// Of an unrolled loop, times those of the unrolled loops around it.
inline constexpr uint64_t MaxUnrolledTrips = 1 << 20;
inline constexpr unsigned MaxCallDepth = 128;
/// Inlined calls, with the body of an unrolled loop counted once.
inline constexpr unsigned MaxInlinedCalls = 1 << 14;
/// Run-time branches and loops inside one another.
inline constexpr unsigned MaxNesting = 1024;
inline constexpr unsigned MaxTupleDepth = 256;
/// The members of a tuple, and of the tuples in it.
inline constexpr unsigned MaxTupleMembers = 1 << 20;
/// Statements walked in all. It stops what the other limits allow only in combination.
inline constexpr uint64_t MaxStatements = 1 << 23;

} // namespace despina::frontend
