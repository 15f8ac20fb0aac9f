// Loops and conditionals.
#include "eval/Planner.h"

using namespace mlir;

namespace despina::eval {

static void copy(Frame &frame, ArrayRef<Slot> from, ArrayRef<Slot> to) {
  for (auto [source, target] : llvm::zip_equal(from, to))
    llvm::copy(frame[source], frame[target].begin());
}

// Between trips the carried values rest in the loop's results, so a trip may permute them freely.
static Step planFor(scf::ForOp op, Planner &planner) {
  Slot lower = planner[op.getLowerBound()], upper = planner[op.getUpperBound()];
  Slot stride = planner[op.getStep()];
  std::vector<Slot> initial = planner[op.getInitArgs()], carried = planner[op.getResults()];
  Integer index(op.getInductionVar().getType());
  require(!op.getUnsignedCmp(), "loops compare as signed integers");
  return [=, body = planner.plan(*op.getBody()),
          where = tile::sourceStack(op.getLoc())](Frame &frame) {
    int64_t position = index.asSigned(frame[lower][0]), end = index.asSigned(frame[upper][0]);
    int64_t step = index.asSigned(frame[stride][0]);
    if (position < end && step <= 0)
      throw KernelError("this loop would never end: its step is " + std::to_string(step), where);
    copy(frame, initial, carried);
    while (position < end) {
      frame.poll();
      frame[body.inputs[0]][0] = index.wrap(position);
      copy(frame, carried, ArrayRef(body.inputs).drop_front());
      frame.run(body.steps);
      copy(frame, body.outputs, carried);
      if (llvm::AddOverflow(position, step, position))
        break;
    }
  };
}

/// A loop whose variables stop changing is waiting for another program to change memory. So may
/// one be that counts its tries, and it is given longer.
static constexpr uint64_t IdleTripsOfAWait = 8, TripsPerTurn = 1 << 16;

static bool holdSameValues(Frame &frame, ArrayRef<Slot> first, ArrayRef<Slot> second) {
  return llvm::all_of_zip(first, second,
                          [&](Slot a, Slot b) { return llvm::equal(frame[a], frame[b]); });
}

static Step planWhile(scf::WhileOp op, Planner &planner) {
  std::vector<Slot> initial = planner[op.getInits()], results = planner[op.getResults()];
  return [=, test = planner.plan(*op.getBeforeBody()),
          body = planner.plan(*op.getAfterBody())](Frame &frame) {
    copy(frame, initial, test.inputs);
    for (uint64_t trip = 1, idleTrips = 0;; ++trip) {
      frame.poll();
      frame.run(test.steps);
      copy(frame, ArrayRef(test.outputs).drop_front(), results);
      if (!frame[test.outputs[0]][0])
        return;
      copy(frame, results, body.inputs);
      frame.run(body.steps);
      idleTrips = holdSameValues(frame, body.outputs, test.inputs) ? idleTrips + 1 : 0;
      copy(frame, body.outputs, test.inputs);
      if (idleTrips >= IdleTripsOfAWait || trip % TripsPerTurn == 0)
        frame.giveWay();
    }
  };
}

static Step planIf(scf::IfOp op, Planner &planner) {
  Slot condition = planner[op.getCondition()];
  std::vector<Slot> results = planner[op.getResults()];
  return [=, taken = planner.plan(*op.thenBlock()),
          otherwise = op.elseBlock() ? planner.plan(*op.elseBlock()) : Routine()](Frame &frame) {
    const Routine &branch = frame[condition][0] ? taken : otherwise;
    frame.run(branch.steps);
    copy(frame, branch.outputs, results);
  };
}

Step planControlFlow(Operation *op, Planner &planner) {
  return TypeSwitch<Operation *, Step>(op)
      .Case([&](scf::ForOp loop) { return planFor(loop, planner); })
      .Case([&](scf::WhileOp loop) { return planWhile(loop, planner); })
      .Case([&](scf::IfOp branch) { return planIf(branch, planner); })
      .Default(Step());
}

} // namespace despina::eval
