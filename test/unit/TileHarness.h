// Runs tile IR on the reference evaluator, for the tests of the evaluator and of the passes.
#pragma once

#include "eval/Evaluator.h"
#include "tile/analysis/Guards.h"

#include <numeric>

namespace despina::test {

inline tile::Module parseModule(const std::string &text) {
  tile::Module module;
  module.parse(text);
  return module;
}

/// A launch of a kernel that takes `(in, out, integers...)`. Both tensors hold `i64`, and `in`
/// points to the middle of its storage, so that negative offsets are valid.
class TileLaunch {
public:
  static constexpr size_t size = 1 << 14;

  explicit TileLaunch(const std::vector<int64_t> &integers = {}, uint32_t programs = 1)
      : grid{programs, 1, 1}, parameters{addressOf(in, size / 2), addressOf(out, 0)} {
    std::iota(in.begin(), in.end(), 1);
    parameters.insert(parameters.end(), integers.begin(), integers.end());
  }

  /// Checks every inferred fact on the way, and gives what the kernel left in `out`.
  std::vector<int64_t> run(const tile::Module &module) {
    llvm::fill(out, -1);
    std::array<eval::MemoryRange, 2> storage = {
        {{addressOf(in, 0), addressOf(in, size)}, {addressOf(out, 0), addressOf(out, size)}}};
    eval::Evaluator(module, {.checkFacts = true}).run({grid, parameters, storage});
    return out;
  }

  std::vector<Interval> steps(const LaunchProgram &program) const {
    std::vector<Interval> results(program.size());
    evaluate(program, std::vector<int64_t>(parameters.begin(), parameters.end()), grid, results);
    return results;
  }

  bool meets(const tile::GuardBuilder &builder) const {
    std::vector<TensorMapRecipe> noMaps;
    LaunchGuards guards = builder.finish(noMaps);
    std::vector<Interval> results = steps(guards.program);
    return llvm::all_of(guards.nonNegative, [&](uint32_t step) { return results[step].low >= 0; });
  }

private:
  static uint64_t addressOf(const std::vector<int64_t> &tensor, size_t element) {
    return std::bit_cast<uint64_t>(tensor.data() + element);
  }

  std::vector<int64_t> in = std::vector<int64_t>(size);
  std::vector<int64_t> out = std::vector<int64_t>(size);
  std::array<uint32_t, 3> grid;
  std::vector<uint64_t> parameters;
};

} // namespace despina::test
