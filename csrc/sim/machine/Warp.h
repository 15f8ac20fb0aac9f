// Warp: 32 threads that execute an instruction at a time.
//
// Lanes that branch apart become separate paths. The path that is earliest in the code runs
// first, and paths merge when they meet. An instruction that needs other lanes waits for them.
#pragma once

#include "sim/machine/AsyncQueue.h"
#include "sim/machine/Reports.h"
#include "sim/machine/SharedMemory.h"
#include "sim/machine/WgmmaOwnership.h"

#include <unordered_set>

namespace despina::sim {

class Block;
class Mbarrier;

/// An address in a space other than the generic one.
struct Place {
  Space space;
  uint64_t address;
};

/// Where a space begins among generic addresses. No host pointer reaches this high.
constexpr uint64_t windowOf(Space space) {
  return space <= Space::Global ? 0
                                : uint64_t(space == Space::Cluster ? Space::Shared : space) << 56;
}

Place placeOfGeneric(uint64_t address);

class Warp {
public:
  enum class State : uint8_t {
    Ready,
    AtBarrier,
    Asleep, ///< until something happens that it may be waiting for
    Exited,
  };

  Warp(Block &block, unsigned index, unsigned id);
  void start();
  /// Executes up to `budget` instructions, fewer if it has to wait.
  void run(unsigned budget);

  // Registers.
  Lanes read(Source source) const;
  uint64_t read(Source source, unsigned lane) const {
    return source.extract(registers[source.slot][lane]);
  }
  /// The value in the first of the `active` lanes, which must all agree.
  uint64_t readUniform(Source source, LaneMask active) const;
  LaneMask readPredicate(Source source) const;
  void write(Slot slot, const Lanes &values, LaneMask active);
  void writeUniform(Slot slot, uint64_t value, LaneMask active);

  /// Calls `body(lane)` for each lane, so that a fault inside names the right thread.
  template <class Body>
  void forLanes(LaneMask active, Body body) {
    for (; active; active &= active - 1)
      body(lane = std::countr_zero(active));
  }
  unsigned thread() const { return index * warpSize + lane; }
  Deed deed() const { return {current, this, thread()}; }

  // Memory, on behalf of the current lane. Accesses are naturally aligned, and at most 16 bytes.
  Place resolve(const Address &address) const;
  uint32_t resolveShared(const Address &address) const;
  void load(Place place, unsigned bytes, void *value);
  void store(Place place, unsigned bytes, const void *value);
  /// Lets `modify` change the value in place, atomically.
  void update(Place place, unsigned bytes, const void *operand,
              const std::function<void(std::byte *value)> &modify);
  std::byte *accessShared(uint64_t address, unsigned bytes, SharedAccess::Kind kind, Stream stream,
                          Time time, LaneMask lanes, const void *stored = nullptr);
  /// For an access on a timeline other than the warp's own.
  std::byte *accessShared(uint64_t address, unsigned bytes, const SharedAccess &access,
                          const void *stored = nullptr);
  std::byte *local(uint64_t address, uint64_t bytes);

  // Control.
  uint32_t nextInstruction() const { return path.next; }
  void jump(LaneMask lanes, uint32_t target);
  void exit(LaneMask lanes);
  /// Whether every living lane of `members` is `active`. If not, the instruction runs again when
  /// they arrive.
  bool converge(LaneMask active, LaneMask members = allLanes);
  /// Notes, for the report of a deadlock, what the current instruction is about to wait for.
  void waitFor(std::function<std::string()> description) {
    waitingAt = current;
    obstacle = std::move(description);
  }
  /// Lets everything else run until an event wakes the warp.
  void sleep();
  /// Sleeps, then runs the current instruction again.
  void retry();
  /// Notes what an instruction that may be part of a spin loop saw, and yields if it has seen the
  /// same before.
  void notePoll(uint64_t fingerprint);
  /// A line for the report of a race, whose cause is often a wait that passed too soon.
  std::string describeLastWait() const;

  Block &block;
  const unsigned index; ///< in the block
  const unsigned id;    ///< in the cluster
  State state = State::Ready;
  const Instruction *current = nullptr;
  /// Counts its instructions, and stands in for the SM's clock.
  uint64_t executed = 0;
  unsigned lane = 0;
  LaneMask alive = 0;
  const Instruction *waitingAt = nullptr;
  std::function<std::string()> obstacle;
  /// The mbarrier of its latest wait, if that failed.
  const Mbarrier *awaited = nullptr;
  /// Its latest wait that passed, and the phase that the mbarrier was then in.
  struct {
    const Instruction *instruction = nullptr;
    const Mbarrier *mbarrier = nullptr;
    uint64_t phase = 0;
  } lastWait;
  uint64_t lastTimerReading = 0;

  std::vector<Lanes> registers;
  LaneMask carry = 0;
  uint64_t registerBudget = 0; ///< per thread; zero if the kernel states none

  Knowledge knowledge;
  WgmmaOwnership wgmma;
  AsyncQueue copies;
  AsyncQueue bulkStores;
  std::array<Time, warpSize> lastTensorOp{}; ///< a commit covers only its own thread's

private:
  struct Path {
    enum Wait : uint8_t { None, ForLanes, ForEvent, ForTurn };

    uint32_t next;
    LaneMask lanes;
    Wait wait = None;
  };

  uint64_t presetValue(const Preset &preset, unsigned lane) const;
  /// Returns whether the warp's turn goes on.
  bool choosePath();
  std::byte *locate(Place place, unsigned bytes, SharedAccess::Kind kind, const void *stored);
  void write(Place place, std::byte *location, unsigned bytes, const void *value,
             const void *operand);

  Path path{};
  std::vector<Path> otherPaths;
  std::vector<std::byte> localMemory;
  std::unordered_set<uint64_t> recentPolls;
};

} // namespace despina::sim
