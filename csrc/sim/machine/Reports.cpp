#include "sim/machine/Reports.h"

#include "sim/machine/Grid.h"

namespace despina::sim {

std::string affiliationOf(const Warp &warp) {
  std::string text;
  for (const Module::Role &role : warp.block.grid.module.roles)
    if (role.firstWarp <= warp.index && warp.index <= role.lastWarp)
      text = concat(" of role '", role.name, "'");
  if (warp.block.cluster.blocks.size() > 1)
    text += concat(" in block ", warp.block.rank, " of the cluster");
  return text;
}

std::string nameOf(const Warp &warp) { return concat("warp ", warp.index, affiliationOf(warp)); }

std::string noteOn(std::string_view what, const Deed &deed) {
  return deed ? concat("\n    ", what, " by ", nameOf(*deed.warp), " at ",
                       deed.warp->block.grid.module.describe(*deed.instruction))
              : "";
}

Fault faultAt(const Violation &violation, const Deed &deed) {
  const Block &block = deed.warp->block;
  const Module &module = block.grid.module;
  std::string message =
      concat(nameOf(violation.check), ": ", violation.message, "\n  in ",
             block.cluster.blocks.size() > 1 ? "block (" : "program (", block.id[0], ", ",
             block.id[1], ", ", block.id[2], "), thread ", deed.thread, affiliationOf(*deed.warp),
             "\n  at ", module.describe(*deed.instruction));
  if (violation.other)
    message += concat("\n  see also ", module.describe(*violation.other));
  Fault fault(violation.check, message + violation.notes, module.stackOf(*deed.instruction));
  fault.program = block.id;
  fault.thread = int(deed.thread);
  return fault;
}

/// Where the warp stands, in words that follow "is" or "are".
static std::string plightOf(const Warp &warp) {
  if (warp.state == Warp::State::Exited)
    return "gone, having exited";
  return concat("waiting at ", warp.block.grid.module.describe(*warp.waitingAt), "\n    for ",
                warp.obstacle());
}

Fault deadlockIn(const Cluster &cluster) {
  std::string plights;
  const std::vector<Warp *> &warps = cluster.warps;
  for (size_t first = 0, end = 0; first < warps.size(); first = end) {
    const std::string affiliation = affiliationOf(*warps[first]), plight = plightOf(*warps[first]);
    while (end < warps.size() && affiliationOf(*warps[end]) == affiliation &&
           plightOf(*warps[end]) == plight)
      ++end;
    plights += end == first + 1 ? concat("\n  ", nameOf(*warps[first]), " is ", plight)
                                : concat("\n  warps ", warps[first]->index, " to ",
                                         warps[end - 1]->index, affiliation, " are ", plight);
  }
  // Warps at a barrier of threads are usually waiting for the one that is really stuck, and an
  // mbarrier that lacks only bytes is closer to the cause than one that lacks arrivals.
  const Warp &culprit = **std::ranges::min_element(warps, {}, [](const Warp *warp) {
    return std::tuple(warp->state == Warp::State::Exited, warp->state == Warp::State::AtBarrier,
                      !warp->awaited, warp->awaited && warp->awaited->lacksArrivals());
  });
  return faultAt({.check = Check::Deadlock, .message = "no warp can go on", .notes = plights},
                 {culprit.waitingAt, &culprit, culprit.thread()});
}

} // namespace despina::sim
