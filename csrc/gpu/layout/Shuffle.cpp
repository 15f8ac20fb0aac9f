#include "gpu/layout/Shuffle.h"

#include "gpu/layout/Transfer.h"

#include <llvm/ADT/Sequence.h>
#include <llvm/Support/MathExtras.h>

#include <bit>

namespace despina::gpu {

bool Shuffle::startsFromOwnLane() const {
  return llvm::all_of(llvm::seq(laneOfThread.bits()),
                      [&](unsigned bit) { return laneOfThread[bit] == (1U << bit) % WarpSize; });
}

static unsigned costOf(const Shuffle &shuffle, const Layout &from, const Layout &to,
                       unsigned elementBytes) {
  unsigned rounds = shuffle.sent.size(), offered = 1U << shuffle.sent.rank();
  unsigned idleRounds = shuffle.startsFromOwnLane() ? rounds >> shuffle.laneOfRound.rank() : 0;
  unsigned cost = (rounds - idleRounds) * ShuffleCost + rounds * shuffle.twists.receiving.rank();
  // A twist's partner registers are both used. Choosing among copies leaves half of them each time.
  unsigned paired = shuffle.twists.receiving.rank(),
           chosen = shuffle.twists.sending.rank() - paired;
  cost += offered * (paired + (1U << chosen) - 1);
  // Narrow elements that were not neighbours have to be packed, with `prmt`.
  for (const Layout *side : {&from, &to})
    if (elementBytes < BankBytes && !shuffle.staysWithinThreads() &&
        shuffle.word != LinearMap(side->registers().images().take_front(
                            llvm::Log2_32(BankBytes / elementBytes))))
      cost += rounds;
  return cost * std::max(elementBytes / BankBytes, 1U);
}

std::optional<Shuffle> planShuffle(const Layout &from, const Layout &to, unsigned elementBytes) {
  if (!warpsHaveTheirShare(from, to))
    return std::nullopt;
  LinearMap held = from.threads(), wanted = to.threads();
  LinearMap::Basis sending(held.bits()), receiving(held.bits()), sourceLane(held.bits());
  // For each lane bit whose element goes to registers: the register bit that it is twisted with.
  LinearMap::Basis partners(LaneBits);
  // The lane bits that are free to serve: first those that go to registers, then copies.
  uint32_t entering = 0, copies = from.lanes().ignoredMask();
  for (unsigned bit = 0; bit < LaneBits; ++bit)
    entering |= unsigned(to.registers().contains(held[bit])) << bit;

  auto serve = [&](unsigned bit, unsigned server) {
    uint32_t lane = (1U << server) % WarpSize;
    sending[server] = wanted[bit];
    sourceLane[bit] = lane;
    if (entering & lane) {
      receiving[bit] = held[server];
      partners[server] = wanted[bit];
    }
    entering &= ~lane;
    copies &= ~lane;
  };
  llvm::SmallVector<unsigned> unserved;
  for (unsigned bit = 0; bit < held.bits(); ++bit) {
    if (wanted[bit] && from.lanes().contains(wanted[bit]))
      sourceLane[bit] = 1U << from.lanes().positionOf(wanted[bit]);
    else if (from.registers().contains(wanted[bit]) && (!held[bit] || entering >> bit & 1))
      serve(bit, bit);
    else if (from.registers().contains(wanted[bit]))
      unserved.push_back(bit);
  }
  for (unsigned bit : unserved) {
    if (!(entering | copies))
      return std::nullopt;
    serve(bit, std::countr_zero(entering ? entering : copies));
  }
  for (unsigned bit = 0; bit < LaneBits; ++bit)
    sourceLane[bit] |= copies & 1U << bit;

  Shuffle shuffle{.twists = {LinearMap(sending), LinearMap(receiving)},
                  .laneOfThread = LinearMap(sourceLane)};
  for (uint32_t bit : to.registers().images()) {
    bool isCommon = from.registers().contains(bit);
    if (isCommon && shuffle.word.size() * elementBytes < BankBytes) {
      shuffle.word.append(bit);
      continue;
    }
    unsigned lane = isCommon ? 0 : from.lanes().positionOf(bit);
    shuffle.sent.append(isCommon ? bit : partners[lane]);
    shuffle.received.append(bit);
    shuffle.laneOfRound.append(isCommon ? 0 : 1U << lane);
  }
  shuffle.cost = costOf(shuffle, from, to, elementBytes);
  return shuffle;
}

} // namespace despina::gpu
