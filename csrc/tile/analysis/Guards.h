// GuardBuilder: turns assumptions about a kernel's values into checks that the launcher makes.
#pragma once

#include "support/LaunchRecipe.h"
#include "tile/ir/Tile.h"

#include <optional>

namespace despina::tile {

class GuardBuilder {
public:
  /// A builder that is not `enabled` refuses every assumption, as the general variant needs.
  explicit GuardBuilder(bool enabled) : enabled(enabled) {}

  bool isEnabled() const { return enabled; }

  /// The step that bounds every element of `value` in every program, if the launcher can work it
  /// out from the parameters and the grid.
  std::optional<uint32_t> bound(mlir::Value value);

  /// Adds a step, or finds an equal one.
  uint32_t add(const LaunchStep &step);
  uint32_t constant(int64_t value);
  uint32_t combine(LaunchStep::Op op, uint32_t lhs, uint32_t rhs);

  const LaunchProgram &program() const { return guards.program; }
  /// Whether the step depends on the parameters and the grid alone, so that it has one value.
  bool isLaunchInvariant(uint32_t step) const { return invariant[step]; }

  /// A step that is negative if the arithmetic that `bound` followed, for a value of this width,
  /// may have overflowed at its last operation.
  uint32_t overflowMargin(uint32_t bound, unsigned bits);

  void assumeNonNegative(uint32_t step);
  /// Assumes that two different pointer parameters address tensors that do not overlap. Returns
  /// whether it may.
  bool assumeDisjoint(unsigned first, unsigned second);
  size_t countDisjoint() const { return guards.disjoint.size(); }

  /// The guards so far, without the steps that neither they nor `tensorMaps` need. Renumbers the
  /// steps that `tensorMaps` name.
  LaunchGuards finish(std::vector<TensorMapRecipe> &tensorMaps) const;

private:
  bool enabled;
  LaunchGuards guards;
  /// Per step.
  std::vector<bool> invariant;
};

} // namespace despina::tile
