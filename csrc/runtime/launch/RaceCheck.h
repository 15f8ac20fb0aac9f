// RaceCheck: sets up the race detector for the launches of one kernel.
#pragma once

#include "runtime/compile/Pipeline.h"
#include "runtime/launch/Launch.h"
#include "support/races/Detector.h"
#include "tile/analysis/ParameterEffects.h"
#include "tile/analysis/Sharing.h"

namespace despina::runtime {

class RaceCheck {
public:
  /// Nothing unless the settings ask for it.
  static std::optional<RaceCheck> of(const Compilation &compilation,
                                     const tile::ParameterEffects &effects);

  /// Its reports call the members of `grid` by the word `agent`.
  races::Detector detectorFor(const Launch &launch, std::array<uint32_t, 3> grid,
                              const char *agent) const;

  tile::Sharing sharing;
  tile::ParameterEffects effects;
};

} // namespace despina::runtime
