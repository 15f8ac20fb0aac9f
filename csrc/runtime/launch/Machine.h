// Machine: something that runs PTX. A card and the simulator differ only behind this interface.
#pragma once

#include "runtime/compile/Pipeline.h"
#include "runtime/launch/Launch.h"
#include "tile/analysis/ParameterEffects.h"

namespace despina::runtime {

namespace cuda {
class Card;
} // namespace cuda

/// A TensorMapRecipe with the values of one launch. Axes run innermost first.
struct TensorMapArguments {
  static constexpr size_t maxRank = 5;

  uint32_t rank = 0;
  uint32_t elementBytes = 0;
  uint32_t swizzleBytes = 0;
  uint64_t base = 0;
  std::array<uint64_t, maxRank> extents{};
  std::array<uint64_t, maxRank - 1> byteStrides{};
  std::array<uint32_t, maxRank> box{};
  TensorMapFormat format;

  bool operator==(const TensorMapArguments &) const = default;
};

/// An encoded tensor map, as the kernel receives it.
struct alignas(128) TensorMap {
  std::array<std::byte, 128> bytes;
};

/// A binary that a machine has loaded.
class Function {
public:
  virtual ~Function() = default;

  /// Queues the grid, or runs it. `parameters` points to each parameter's value, and then has
  /// room for a pointer to each tensor map.
  virtual void launch(const Launch &launch, std::span<void *> parameters,
                      std::span<const TensorMapArguments> tensorMaps) const = 0;

  /// What the driver says of it. All zero in the simulator.
  struct Attributes {
    uintptr_t module = 0;
    uintptr_t function = 0;
    unsigned registers = 0;
    unsigned localBytes = 0;
    unsigned maxThreads = 0;
  };
  Attributes attributes;
  /// How many processors its machine has.
  unsigned processors = 0;
};

/// Throws OutOfResources if the card is too small. `stream` is the one that it will first run on.
std::unique_ptr<Function> loadOnCard(const Binary &binary, cuda::Card &card, void *stream);

std::unique_ptr<Function> loadInSimulator(const Binary &binary, const Compilation &compilation,
                                          const tile::ParameterEffects &effects);

} // namespace despina::runtime
