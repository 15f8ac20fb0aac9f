#include "sim/machine/Block.h"

#include "sim/machine/Grid.h"

namespace despina::sim {

/// A wait on an mbarrier may time out and do something else. After this many in a row, with
/// nothing happening in between, it is taken to be a loop that never ends.
static constexpr unsigned timeoutLimit = 1000;

Block::Block(Grid &grid) : grid(grid) {
  for (unsigned index = 0; index * warpSize < grid.launch.threads; ++index)
    warps.emplace_back(*this, index);
}

void Block::start(uint64_t programNumber, std::byte fill) {
  const auto [width, height, depth] = grid.launch.grid;
  number = programNumber;
  id = {uint32_t(number % width), uint32_t(number / width % height),
        uint32_t(number / width / height)};
  randomState = grid.launch.seed * 0xd1342543de82ef95 + number;
  shared.reset(grid.module.dynamicSharedStart + grid.launch.dynamicSharedBytes, fill);
  barriers = {};
  mbarriers.clear();
  signals.clear();
  awaited.assign(warps.size(), nullptr);
  freeRegisters = exitedWarps = timeouts = 0;
  for (Warp &warp : warps)
    warp.start();
}

/// SplitMix64.
uint64_t Block::random(uint64_t limit) {
  uint64_t bits = randomState += 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return (bits ^ bits >> 31) % limit;
}

Warp *Block::chooseWarp() {
  const size_t first = random(warps.size());
  for (size_t step = 0; step < warps.size(); ++step)
    if (Warp &warp = warps[(first + step) % warps.size()]; warp.state == Warp::State::Ready)
      return &warp;
  return nullptr;
}

bool Block::run() {
  constexpr unsigned spinsBeforeYielding = 8;
  for (spins = 0; exitedWarps < warps.size();) {
    grid.pollHost();
    if (spins >= spinsBeforeYielding) {
      finishOneSignal();
      wakeSleepers();
      return false;
    }
    if (Warp *warp = chooseWarp()) {
      takeTurn(*warp);
    } else if (!finishOneSignal()) {
      if (++timeouts > timeoutLimit)
        throw deadlock();
      wakeSleepers();
    }
  }
  end();
  grid.races.finish(number);
  return true;
}

void Block::takeTurn(Warp &warp) {
  try {
    // Short turns interleave warps finely; long ones let a warp run far ahead.
    warp.run(16u << random(11));
    if (warp.state == Warp::State::Exited) {
      warp.copies.finishThrough(warp.copies.issued());
      ++exitedWarps;
      releaseBarriers();
    }
  } catch (const Violation &violation) {
    throw faultAt(violation, *warp.current, warp.thread());
  }
}

/// What a valid mbarrier's bytes hold, so that a stray write to them is noticed.
static constexpr uint64_t mbarrierMark = 0x726569727261626d;

Mbarrier &Block::createMbarrier(Warp &warp, const Address &address) {
  const uint32_t place = warp.resolveShared(address);
  warp.store({Space::Shared, place}, sizeof mbarrierMark, &mbarrierMark);
  return mbarriers.try_emplace(place, *this, mbarriers.size()).first->second;
}

Mbarrier &Block::mbarrierAt(Warp &warp, const Address &address) {
  const uint32_t place = warp.resolveShared(address);
  uint64_t mark;
  warp.load({Space::Shared, place}, sizeof mark, &mark);
  const auto found = mbarriers.find(place);
  if (mark != mbarrierMark || found == mbarriers.end())
    violate(Check::Uninitialized, "shared byte ", place - sharedStart, " holds no valid mbarrier");
  return found->second;
}

void Block::invalidateMbarrier(Warp &warp, const Address &address) {
  const uint64_t zero = 0;
  warp.store({Space::Shared, warp.resolveShared(address)}, sizeof zero, &zero);
}

NamedBarrier &Block::barrier(uint64_t index) {
  if (index >= barriers.size())
    violate(Check::IllegalInstruction, "there is no barrier ", index);
  return barriers[index];
}

void Block::arrive(Warp &warp, NamedBarrier &barrier, uint64_t threads, bool waits) {
  const uint64_t programThreads = warps.size() * warpSize;
  if (threads % warpSize || threads > programThreads)
    violate(Check::IllegalInstruction, "a barrier cannot wait for ", threads, " of ",
            programThreads, " threads");
  barrier.arrive(warp, threads ? threads : programThreads, waits);
  warp.waitFor([&barrier] { return barrier.describe(); });
  releaseBarriers();
}

void Block::releaseBarriers() {
  for (NamedBarrier &barrier : barriers)
    barrier.completeIfFull(warps.size() * warpSize, exitedWarps * warpSize);
}

void Block::wakeSleepers() {
  for (Warp &warp : warps)
    if (warp.state == Warp::State::Asleep)
      warp.state = Warp::State::Ready;
}

void Block::wake() {
  timeouts = 0;
  wakeSleepers();
}

void Block::noteSpin(const Warp &warp) {
  ++spins;
  spinningAt = warp.current;
  spinningThread = warp.thread();
}

bool Block::finishOneSignal() {
  if (signals.empty())
    return false;
  std::vector<size_t> wanted;
  for (size_t index = 0; index < signals.size(); ++index)
    if (std::ranges::count(awaited, signals[index].mbarrier))
      wanted.push_back(index);
  const auto chosen = signals.begin() + (wanted.empty() ? 0 : wanted[random(wanted.size())]);
  const Signal signal = std::move(*chosen);
  signals.erase(chosen);
  try {
    signal.finish();
  } catch (const Violation &violation) {
    throw faultAt(violation, *signal.instruction, signal.thread);
  }
  return true;
}

void Block::end() {
  for (const Signal &signal : signals)
    if (signal.isBulkLoad)
      throw faultAt({Check::SharedRace, "the program ends before this bulk load does, so the load "
                                        "may land in another program's shared memory"},
                    *signal.instruction, signal.thread);
  for (Warp &warp : warps) {
    if (warp.knowledge.clock.get(Stream::BulkStore, warp.index) < warp.bulkStores.issued())
      throw faultAt({Check::SharedRace, "the program ends without waiting for a bulk store to "
                                        "read its shared memory"},
                    *warp.current, warp.thread());
    warp.bulkStores.finishThrough(warp.bulkStores.issued());
  }
}

Fault Block::faultAt(const Violation &violation, const Instruction &instruction,
                     unsigned thread) const {
  std::string message = concat(nameOf(violation.check), ": ", violation.message, "\n  in program (",
                               id[0], ", ", id[1], ", ", id[2], "), thread ", thread, "\n  at ",
                               grid.module.describe(instruction));
  if (violation.other)
    message += concat("\n  see also ", grid.module.describe(*violation.other));
  Fault fault(violation.check, message, grid.module.stackOf(instruction));
  fault.program = id;
  fault.thread = thread;
  return fault;
}

Fault Block::deadlock() const {
  std::string message = "no warp can go on";
  const Warp *culprit = nullptr;
  const Instruction *previous = nullptr;
  for (const Warp &warp : warps) {
    if (warp.state == Warp::State::Exited)
      continue;
    // Warps at a named barrier are usually waiting for the one that is really stuck.
    if (!culprit || (culprit->state == Warp::State::AtBarrier && warp.state != culprit->state))
      culprit = &warp;
    message += warp.waitingAt == previous
                   ? concat("\n    and so does warp ", warp.index)
                   : concat("\n  warp ", warp.index, " waits for ", warp.obstacle(), ", at ",
                            grid.module.describe(*warp.waitingAt));
    previous = warp.waitingAt;
  }
  return faultAt({Check::Deadlock, message}, *culprit->waitingAt, culprit->thread());
}

Fault Block::spinFault() const {
  return faultAt({Check::Deadlock, "every program that fits on the GPU spins on memory that "
                                   "none of them changes"},
                 *spinningAt, spinningThread);
}

} // namespace despina::sim
