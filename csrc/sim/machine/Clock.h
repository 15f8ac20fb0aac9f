// Vector clocks: which accesses to shared memory are known to have happened.
//
// Each warp of a cluster has one timeline per way of touching shared memory, and each mbarrier has
// one for the bulk copies that it counts. An access is a point on a timeline. A warp's clock holds,
// for every timeline, the last point that synchronisation has ordered before what the warp does
// next.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace despina::sim {

enum class Stream : uint8_t {
  Ordinary,     ///< loads and stores; time advances at each synchronisation
  Progress,     ///< uses of mbarriers and of other blocks, which even a relaxed arrival reveals
  MbarrierInit, ///< in the time of Ordinary, but with a fence of its own
  Fenced,       ///< the part of Ordinary that a proxy fence has shown to the async proxy
  AsyncCopy,    ///< cp.async; time counts instructions
  Wgmma,        ///< time counts groups
  TensorOp,     ///< tcgen05.mma and cp; time counts the warp's tcgen05 instructions
  TensorLoad,   ///< in the same time
  TensorStore,  ///< likewise
  TensorFenced, ///< how many of them came before a tcgen05.fence::before_thread_sync
  BulkStore,    ///< time counts instructions
  BulkLoad,     ///< belongs to an mbarrier; time counts phases
};

using Time = uint32_t;
/// No clock reaches this. A bulk load in flight adds its number to it.
inline constexpr Time inFlight = Time{1} << 31;

class Clock {
public:
  Time get(Stream stream, unsigned owner) const {
    const size_t at = index(stream, owner);
    return at < times.size() ? times[at] : 0;
  }

  void advance(Stream stream, unsigned owner, Time time) {
    const size_t at = index(stream, owner);
    if (at >= times.size())
      times.resize(at + 1);
    times[at] = std::max(times[at], time);
  }

  void join(const Clock &other) {
    if (other.times.size() > times.size())
      times.resize(other.times.size());
    for (size_t at = 0; at < other.times.size(); ++at)
      times[at] = std::max(times[at], other.times[at]);
  }

  void joinTensorStreams(const Clock &other) {
    for (unsigned owner = 0; owner * streams < other.times.size(); ++owner)
      for (const Stream stream :
           {Stream::TensorOp, Stream::TensorLoad, Stream::TensorStore, Stream::TensorFenced})
        advance(stream, owner, other.get(stream, owner));
  }

private:
  static constexpr size_t streams = size_t(Stream::BulkLoad) + 1;

  static size_t index(Stream stream, unsigned owner) { return owner * streams + size_t(stream); }

  std::vector<Time> times;
};

/// What one warp knows. A lane also knows its own accesses, which the other lanes do not.
struct Knowledge {
  unsigned warp = 0;
  Clock clock;
  Time now = 1;
  Time copiesAwaited = 0;
  Clock fenced;   ///< what its fences have prepared for a relaxed arrival to pass on
  Clock glimpsed; ///< what its relaxed waits have prepared for a fence to acquire
  Time tensorTime = 0;
  Clock afterTensorFence; ///< what it knew at its latest tcgen05.fence::after_thread_sync

  /// Orders the lanes' accesses among themselves.
  void synchronizeLanes() { publish(clock); }

  /// Adds all that this warp has done or seen to a barrier's clock.
  void release(Clock &barrier) {
    barrier.join(clock);
    publish(barrier);
  }

  void arrive(Clock &barrier, bool releases) {
    if (releases)
      return release(barrier);
    barrier.join(fenced);
    barrier.advance(Stream::Progress, warp, now++);
  }

  void fence() {
    clock.join(glimpsed);
    release(fenced);
  }

  void fenceMbarrierInits() { fenced.advance(Stream::MbarrierInit, warp, now++); }

  void fenceTensorsBeforeSync() {
    clock.advance(Stream::TensorFenced, warp, tensorTime);
    fenced.joinTensorStreams(clock);
  }

  void fenceTensorsAfterSync() {
    clock.joinTensorStreams(glimpsed);
    afterTensorFence = clock;
  }

  void fenceProxies(unsigned warps) {
    for (unsigned other = 0; other < warps; ++other)
      clock.advance(Stream::Fenced, other, clock.get(Stream::Ordinary, other));
    clock.advance(Stream::Fenced, warp, now++);
  }

private:
  void publish(Clock &to) {
    for (const Stream stream : {Stream::Ordinary, Stream::Progress, Stream::MbarrierInit})
      to.advance(stream, warp, now);
    to.advance(Stream::AsyncCopy, warp, copiesAwaited);
    ++now;
  }
};

} // namespace despina::sim
