// Runs a binary's PTX in the simulator.

#include "runtime/launch/Machine.h"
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
                                {map.box.begin(), map.box.begin() + map.rank}})};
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
  SimulatedFunction(const gpu::Kernel &kernel, unsigned arch, uint64_t seed, bool roams)
      : program(kernel.ptx), recipe(kernel.recipe), arch(arch), seed(seed), roams(roams) {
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
    program.run({.entry = recipe.entry,
                 .grid = launch.grid,
                 .threads = recipe.threads,
                 .dynamicSharedBytes = recipe.sharedBytes,
                 .parameters = values,
                 .allocations = allocations(launch),
                 .anyMappedMemory = roams || hasBarePointer(launch),
                 .arch = arch,
                 .seed = seed,
                 .poll = launch.poll,
                 .print = launch.print});
  }

private:
  sim::Program program;
  LaunchRecipe recipe;
  unsigned arch;
  uint64_t seed;
  bool roams;
};

} // namespace

std::unique_ptr<Function> loadInSimulator(const Binary &binary, unsigned arch, uint64_t seed,
                                          bool roams) {
  return std::make_unique<SimulatedFunction>(binary.kernel, arch, seed, roams);
}

} // namespace despina::runtime
