#include "runtime/launch/RaceCheck.h"

#include "support/Contain.h"

#include <algorithm>

namespace despina::runtime {

std::optional<RaceCheck> RaceCheck::of(const Compilation &compilation,
                                       const tile::ParameterEffects &effects) {
  // Native code falls back on the evaluator and the simulator, for users who asked for no checks.
  const Settings &settings = *compilation.settings;
  if (!settings.checkRaces || settings.hostTarget.backend == Backend::Native)
    return std::nullopt;
  return contained([&] {
    tile::Module module;
    module.parse(compilation.tileText);
    return std::optional(RaceCheck{tile::sharingOf(module), effects});
  });
}

races::Detector RaceCheck::detectorFor(const Launch &launch, std::array<uint32_t, 3> grid,
                                       const char *agent) const {
  const auto mayRace = [&](MemoryRange written) {
    for (size_t other = 0; other < launch.storage.size(); ++other)
      if (!sharing.isOnlyReduced[other] && launch.storage[other].begin < written.end &&
          written.begin < launch.storage[other].end)
        return true;
    return false;
  };
  std::vector<races::Tensor> tensors;
  for (unsigned index = 0; index < launch.storage.size(); ++index)
    if (const unsigned bytes = sharing.elementBytes[index])
      tensors.push_back(
          {launch.names[index], launch.parameters[index], launch.storage[index].begin,
           launch.storage[index].end, bytes,
           std::ranges::binary_search(effects.written, index) && mayRace(launch.storage[index])});
  return {races::Reports(std::move(tensors), grid, agent), effects.writesUnknown};
}

} // namespace despina::runtime
