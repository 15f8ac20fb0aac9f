#include "sim/machine/WgmmaOwnership.h"

namespace despina::sim {

[[noreturn]] static void reportOwned(const char *use, const Instruction *wgmma) {
  throw Violation{Check::WgmmaHazard,
                  concat("this ", use, " a register that a wgmma owns until a wgmma.wait_group"),
                  wgmma};
}

void WgmmaOwnership::reset(Slot slots) {
  claims.assign(slots, {});
  committed = retired = fences = 0;
}

void WgmmaOwnership::inspect(const Instruction &instruction) {
  if (instruction.role == Instruction::Role::Wgmma)
    return;
  Claim result{.fencesNeeded = fences + 1, .by = &instruction};
  if (instruction.role == Instruction::Role::Copy) {
    result = {};
    for (const Slot slot : instruction.reads)
      if (claims[slot].writtenUntil >= result.writtenUntil)
        result = claims[slot];
    result.readUntil = 0;
  } else {
    for (const Slot slot : instruction.reads)
      if (claims[slot].writtenUntil > retired)
        reportOwned("reads", claims[slot].by);
    for (const Slot slot : instruction.writes)
      if (std::max(claims[slot].writtenUntil, claims[slot].readUntil) > retired)
        reportOwned("overwrites", claims[slot].by);
  }
  for (const Slot slot : instruction.writes)
    claims[slot] = result;
}

void WgmmaOwnership::requireFenced(Slot slot) const {
  if (!fences)
    violate(Check::WgmmaHazard, "no wgmma.fence comes before the first wgmma");
  if (claims[slot].fencesNeeded > fences)
    throw Violation{Check::WgmmaHazard,
                    "no wgmma.fence comes between this wgmma and a write to one of its registers",
                    claims[slot].by};
}

void WgmmaOwnership::issue(const Instruction &wgmma, std::span<const Slot> accumulator,
                           std::span<const Source> multiplicand) {
  for (const Source &source : multiplicand) {
    Claim &claim = claims[source.slot];
    if (claim.writtenUntil > retired)
      reportOwned("multiplies", claim.by);
    requireFenced(source.slot);
    claim = {.readUntil = committed + 1, .by = &wgmma};
  }
  for (const Slot slot : accumulator) {
    if (claims[slot].readUntil > retired)
      reportOwned("overwrites", claims[slot].by);
    requireFenced(slot);
    claims[slot] = {.writtenUntil = committed + 1, .by = &wgmma};
  }
}

} // namespace despina::sim
