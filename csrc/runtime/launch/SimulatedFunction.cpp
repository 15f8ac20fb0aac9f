// Runs a binary's PTX in the simulator.

#include "runtime/launch/Machine.h"
#include "sim/Simulator.h"

#include <fstream>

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

std::vector<sim::Allocation> writableMappings() {
  std::vector<sim::Allocation> mappings;
  std::ifstream table("/proc/self/maps");
  uint64_t begin = 0, end = 0;
  char dash = 0;
  for (std::string rest; table >> std::hex >> begin >> dash >> end && std::getline(table, rest);) {
    if (!rest.starts_with(" rw"))
      continue;
    if (!mappings.empty() && mappings.back().address + mappings.back().bytes == begin)
      mappings.back().bytes += end - begin;
    else
      mappings.push_back({"mapped memory", begin, end - begin});
  }
  return mappings;
}

class SimulatedFunction : public Function {
public:
  SimulatedFunction(const gpu::Kernel &kernel, unsigned arch, bool roams)
      : program(kernel.ptx), recipe(kernel.recipe), arch(arch), roams(roams) {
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
                 .arch = arch,
                 .poll = launch.poll,
                 .print = launch.print});
  }

private:
  std::vector<sim::Allocation> allocations(const Launch &launch) const {
    if (roams)
      return writableMappings();
    std::vector<sim::Allocation> tensors;
    for (size_t index = 0; index < launch.storage.size(); ++index) {
      const auto [begin, end] = launch.storage[index];
      if (end == anyMemory.end)
        return writableMappings();
      if (begin < end)
        tensors.push_back({launch.names[index], begin, end - begin});
    }
    return tensors;
  }

  sim::Program program;
  LaunchRecipe recipe;
  unsigned arch;
  bool roams;
};

} // namespace

std::unique_ptr<Function> loadInSimulator(const Binary &binary, unsigned arch, bool roams) {
  return std::make_unique<SimulatedFunction>(binary.kernel, arch, roams);
}

} // namespace despina::runtime
