// Shuffle: how the lanes of a warp trade registers directly, to change a tile's layout.
//
// There is one round for each word of the result. In it every lane offers a word, and takes the
// word of one lane. Each bit that the result's threads take from the source's registers is served,
// in order of preference:
//
//   by the thread itself, if that bit of its number held copies;
//   by a twist with a bit that goes the other way (see Twist.h);
//   by another lane that holds a copy, and offers the other register.
//
// A round in which every lane would take its own word needs no instruction.
#pragma once

#include "gpu/layout/Twist.h"

#include <optional>

namespace despina::gpu {

struct Shuffle {
  Twists twists;
  /// The elements that share a word.
  LinearMap word;
  /// From a round to the first element of the word that is offered, and of the word that is filled.
  LinearMap sent;
  LinearMap received;
  /// A thread takes from lane `laneOfThread(thread) ^ laneOfRound(round)`.
  LinearMap laneOfThread;
  LinearMap laneOfRound;
  /// In the units of `Transfer::cost`.
  unsigned cost = 0;

  /// Whether `laneOfThread` gives each thread its own lane.
  bool startsFromOwnLane() const;
  bool staysWithinThreads() const { return startsFromOwnLane() && !laneOfRound.outputMask(); }
};

/// Counted, not timed: an issue slot, and a cycle of the crossbar that shared memory also uses.
inline constexpr unsigned ShuffleCost = 2;

/// Nothing if an element has to change warp, or one lane would have to serve two at once.
std::optional<Shuffle> planShuffle(const Layout &from, const Layout &to, unsigned elementBytes);

} // namespace despina::gpu
