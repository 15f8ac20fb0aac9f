#include "eval/Evaluator.h"

#include "eval/FactChecker.h"
#include "eval/Planner.h"
#include "eval/Turns.h"
#include "support/races/Detector.h"

using namespace mlir;

namespace despina::eval {

struct Evaluator::Program {
  Routine body;
  std::vector<Integer> parameterTypes;
  size_t cellCount = 0;
  /// Works out the bounds that are checked. Empty unless facts are.
  LaunchProgram bounds;
};

Evaluator::Evaluator(const tile::Module &module, const Options &options)
    : program(std::make_unique<Program>()) {
  func::FuncOp kernel = module.kernel();
  std::optional<FactChecker> checker;
  if (options.checkFacts)
    checker.emplace(kernel);
  Planner planner(options, checker ? &*checker : nullptr);
  program->body = planner.plan(kernel.front());
  program->cellCount = planner.cellCount();
  for (Type type : kernel.getArgumentTypes())
    program->parameterTypes.emplace_back(type);
  if (checker)
    program->bounds = checker->launchProgram();
}

Evaluator::Evaluator(Evaluator &&) noexcept = default;
Evaluator &Evaluator::operator=(Evaluator &&) noexcept = default;
Evaluator::~Evaluator() = default;

void Evaluator::run(const Launch &launch) const {
  require(launch.parameters.size() == program->parameterTypes.size(),
          "a launch gives one value for each parameter");
  if (llvm::is_contained(launch.grid, 0))
    return;

  std::vector<int64_t> signedParameters;
  for (auto [type, bits] : llvm::zip_equal(program->parameterTypes, launch.parameters))
    signedParameters.push_back(type.asSigned(bits));
  std::vector<Interval> bounds(program->bounds.size());
  evaluate(program->bounds, signedParameters, launch.grid, bounds);

  const uint64_t width = launch.grid[0], area = width * launch.grid[1];
  const uint64_t programs = area * launch.grid[2];
  uint64_t started = 0;
  Turns turns(
      [&](const std::function<void()> &poll) {
        Launch own = launch;
        own.poll = poll;
        Frame frame(own, program->cellCount);
        frame.giveWay = [&] { turns.giveWay(started < programs); };
        frame.launchBounds = bounds;
        for (auto [slot, type, bits] :
             llvm::zip_equal(program->body.inputs, program->parameterTypes, launch.parameters))
          frame[slot][0] = type.wrap(bits);
        while (started < programs) {
          const uint64_t number = frame.programNumber = started++;
          frame.programId = {uint32_t(number % width), uint32_t(number % area / width),
                             uint32_t(number / area)};
          frame.tries = 0;
          frame.poll();
          frame.keptPromises = frame.metAssumptions = true;
          frame.run(program->body.steps);
          if (launch.races)
            launch.races->finish(number);
        }
      },
      launch.poll);
  turns.run();
}

} // namespace despina::eval
