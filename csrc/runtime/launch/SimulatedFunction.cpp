// Runs a binary's PTX in the simulator.

#include "runtime/launch/Machine.h"
#include "runtime/launch/RaceCheck.h"
#include "sim/Simulator.h"

#include <algorithm>

namespace despina::runtime {

namespace {

TensorMap encode(const TensorMapArguments &map) {
  return {sim::encodeTensorMap({map.elementBytes,
                                map.swizzleBytes,
                                map.base,
                                {map.extents.begin(), map.extents.begin() + map.rank},
                                {map.byteStrides.begin(), map.byteStrides.begin() + map.rank - 1},
                                {map.box.begin(), map.box.begin() + map.rank},
                                map.format.dataType(map.elementBytes),
                                map.format.fillsWithNan})};
}

std::vector<sim::Allocation> allocations(const Launch &launch) {
  std::vector<sim::Allocation> tensors;
  for (size_t index = 0; index < launch.storage.size(); ++index)
    if (const auto [begin, end] = launch.storage[index]; begin < end && end != anyMemory.end)
      tensors.push_back({launch.names[index], begin, end - begin});
  return tensors;
}

bool hasBarePointer(const Launch &launch) {
  return std::ranges::count(launch.storage, anyMemory.end, &MemoryRange::end) > 0;
}

class SimulatedFunction : public Function {
public:
  SimulatedFunction(const gpu::Kernel &kernel, const Compilation &compilation,
                    const tile::ParameterEffects &effects)
      : program(kernel.ptx), recipe(kernel.recipe), arch(compilation.target.arch),
        seed(compilation.settings->simulatorSeed),
        roams(effects.readsUnknown || effects.writesUnknown),
        raceCheck(RaceCheck::of(compilation, effects)) {
    processors = 2; // few, so that a persistent kernel goes round its loop
  }

  void launch(const Launch &launch, std::span<void *> parameters,
              std::span<const TensorMapArguments> tensorMaps) const override {
    std::vector<const void *> values(parameters.begin(), parameters.end());
    std::vector<TensorMap> encoded(tensorMaps.size());
    for (size_t index = 0; index < tensorMaps.size(); ++index) {
      encoded[index] = encode(tensorMaps[index]);
      std::span(values).last(tensorMaps.size())[index] = &encoded[index];
    }
    sim::Launch simulated{.entry = recipe.entry,
                          .grid = launch.grid,
                          .threads = recipe.threads,
                          .dynamicSharedBytes = recipe.sharedBytes,
                          .parameters = values,
                          .allocations = allocations(launch),
                          .anyMappedMemory = roams || hasBarePointer(launch),
                          .arch = arch,
                          .seed = seed,
                          .poll = launch.poll,
                          .print = launch.print};
    if (!raceCheck)
      return program.run(simulated);

    races::Detector detector = detectorFor(launch, parameters);
    simulated.races = &detector;
    simulated.accumulatesAt = [&](const SourcePosition &position) {
      return raceCheck->sharing.accumulatingLines.contains({position.file, position.line});
    };
    program.run(simulated);
    detector.conclude();
  }

private:
  /// A persistent kernel takes the user's grid after its own parameters. Its blocks are that grid's
  /// programs only if there are as many.
  races::Detector detectorFor(const Launch &launch, std::span<void *> parameters) const {
    Launch asked = launch;
    if (recipe.residentPrograms)
      for (size_t axis = 0; axis < asked.grid.size(); ++axis)
        asked.grid[axis] = *static_cast<uint32_t *>(parameters[launch.parameters.size() + axis]);
    return asked.programs() == launch.programs()
               ? raceCheck->detectorFor(launch, asked.grid, "program")
               : raceCheck->detectorFor(launch, launch.grid, "persistent block");
  }

  sim::Program program;
  LaunchRecipe recipe;
  unsigned arch;
  uint64_t seed;
  /// The kernel makes pointers of its own, and so may touch any mapped memory.
  bool roams;
  std::optional<RaceCheck> raceCheck;
};

} // namespace

std::unique_ptr<Function> loadInSimulator(const Binary &binary, const Compilation &compilation,
                                          const tile::ParameterEffects &effects) {
  return std::make_unique<SimulatedFunction>(binary.kernel, compilation, effects);
}

} // namespace despina::runtime
