#include "eval/Evaluator.h"

#include "eval/FactChecker.h"
#include "eval/Planner.h"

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

  Frame frame(launch, program->cellCount);
  std::vector<int64_t> signedParameters;
  for (auto [slot, type, bits] :
       llvm::zip_equal(program->body.inputs, program->parameterTypes, launch.parameters)) {
    frame[slot][0] = type.wrap(bits);
    signedParameters.push_back(type.asSigned(bits));
  }
  frame.launchBounds.resize(program->bounds.size());
  evaluate(program->bounds, signedParameters, launch.grid, frame.launchBounds);

  auto &[x, y, z] = frame.programId;
  for (z = 0; z < launch.grid[2]; ++z)
    for (y = 0; y < launch.grid[1]; ++y)
      for (x = 0; x < launch.grid[0]; ++x) {
        frame.poll();
        frame.keptPromises = frame.metAssumptions = true;
        frame.run(program->body.steps);
      }
}

} // namespace despina::eval
