// Reports: puts races into the user's words, and keeps the first on each tensor.
#pragma once

#include "support/races/Site.h"

#include <array>
#include <set>

namespace despina::races {

class Reports {
public:
  struct Access {
    const Site *site;
    uint64_t program;
  };

  /// `agent` is what the grid's members are called, such as "program".
  Reports(std::vector<Tensor> tensors, std::array<uint32_t, 3> grid, const char *agent)
      : tensors(std::move(tensors)), grid(grid), agent(agent) {}

  /// `weakLink` may be null. It is an access that was probably meant to order the two.
  void addConflict(Access later, Access earlier, uint64_t address, const Site *weakLink);
  /// Two parts of one store have the same address.
  void addRepeat(Access store, uint64_t address, uint32_t firstPart, uint32_t secondPart);
  void throwIfAny() const;

  std::vector<Tensor> tensors;

private:
  const Tensor *tensorAt(uint64_t address) const;
  std::string namePlace(uint64_t address) const;
  std::string nameProgram(uint64_t number) const;

  std::array<uint32_t, 3> grid;
  const char *agent;
  std::vector<Race> races;
  std::set<const Tensor *> reported;
};

} // namespace despina::races
