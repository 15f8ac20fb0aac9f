// LineClocks: the 64-bit words in which a profiled GPU kernel leaves its times.
//
// The first thread of each warpgroup keeps time. A segment is `line * Activities + activity`.
//
//   timelines[Warpgroups][TimelineLength]   for the first block, from the last word downward:
//                                           (segment + 1) << 32 | the clock as it began
//   cycles[Stripes][Warpgroups][segments]   summed over the blocks, which take the stripes in turn
//
// A timeline ends with the segment that is one past the last, unless it runs out of room.
#pragma once

#include <cstdint>

namespace despina::clocks {

enum class Activity : uint8_t { Work, Memory, Barrier };

inline constexpr unsigned Activities = 3, Warpgroups = 8, TimelineLength = 4096, Stripes = 64;

} // namespace despina::clocks
