#include "tile/analysis/Reach.h"

#include "tile/analysis/AddressSources.h"
#include "tile/analysis/Declined.h"
#include "tile/analysis/FormBounds.h"
#include "tile/analysis/Polling.h"
#include "tile/analysis/Values.h"
#include "tile/passes/Passes.h"

using namespace mlir;

namespace despina::tile {

using enum LaunchStep::Op;

namespace {

class Surveyor {
public:
  explicit Surveyor(func::FuncOp kernel)
      : kernel(kernel), forms(steps), sources(addressSourcesOf(kernel, targets)) {
    reach.addressParameters.assign(sources.parameters.begin(), sources.parameters.end());
    reach.innerTables = sources.innerTables;
    reach.areAddressesTraced = sources.areComplete;
    reach.parameters.resize(kernel.getNumArguments());
  }

  Reach survey() {
    kernel.walk([&](Operation *op) {
      if (op->getNumRegions() == 0)
        visit(op);
    });
    SmallVector<uint32_t *> results;
    for (auto &[read, written] : reach.parameters)
      for (std::optional<uint32_t> *step : {&read, &written})
        if (*step)
          results.push_back(&**step);
    for (auto &[parameter, step] : reach.tables)
      results.push_back(&*step);
    reach.program = stepsFor(steps.program(), results);
    return std::move(reach);
  }

private:
  /// Every launch on views of one storage runs the program, so it is not left to grow for ever.
  static constexpr size_t MostSteps = 4096;

  void visit(Operation *op) {
    const Effects effects = effectsOf(op, targets);
    for (const unsigned parameter : effects.reads.parameters) {
      const uint32_t step = distances(op, parameter);
      include(reach.parameters[parameter].read, step);
      if (sources.loads.contains(op))
        include(reach.tables[parameter], step);
    }
    for (const unsigned parameter : effects.writes.parameters)
      include(reach.parameters[parameter].written, distances(op, parameter));
  }

  void include(std::optional<uint32_t> &hull, uint32_t step) {
    hull = hull && *hull != step ? either(steps, *hull, step) : step;
  }

  uint32_t distances(Operation *op, unsigned parameter) {
    try {
      need(steps.program().size() < MostSteps, reason::IntricateAddress);
      Conditions conditions;
      auto masked = [&](Value pointers, Value mask) {
        if (mask)
          forms.assume(mask, axesOf(mask), true, conditions);
        return forms.of(pointers, axesOf(pointers));
      };
      const Form address =
          TypeSwitch<Operation *, Form>(op)
              .Case<LoadOp, StoreOp, AtomicOp>(
                  [&](auto access) { return masked(access.getPointers(), access.getMask()); })
              .Case([&](CompareExchangeOp swap) { return masked(swap.getPointers(), nullptr); })
              .Case([&](ReadOp read) { return addressIn(read, read.getType()); })
              .Case([&](WriteOp write) { return addressIn(write, write.getValue().getType()); })
              .Default([](auto) -> Form { throw Declined{&reason::NotAffine}; });
      forms.assumeReached(op, conditions);
      const Form distance = address - forms.of(kernel.getArgument(parameter), {});
      const uint32_t lastByte = steps.constant(pointeeBytes(op->getOperand(0)) - 1);
      return steps.combine(Add, FormBounds(forms, steps, conditions).of(distance),
                           steps.combine(Between, steps.constant(0), lastByte));
    } catch (const Declined &) {
      return anything(steps, 64);
    }
  }

  Form addressIn(auto box, RankedTensorType type) {
    Form elements;
    for (unsigned axis = 0; axis < type.getRank(); ++axis) {
      Form index =
          forms.exactly(box.getOffsets()[axis], {}) + forms.place(axis, type.getDimSize(axis));
      if (box.getChecked()[axis]) {
        const Form last = forms.exactly(box.getExtents()[axis], {}) - Form::constant(1);
        index = forms.apply(Max, forms.apply(Min, index, last), Form());
      }
      elements = elements + index * forms.of(box.getStrides()[axis], {});
    }
    return forms.of(box.getBase(), {}) + elements * Form::constant(elementBytes(type));
  }

  func::FuncOp kernel;
  GuardBuilder steps{true};
  Forms forms;
  TargetFinder targets;
  const AddressSources sources;
  Reach reach;
};

} // namespace

static bool mayWait(func::FuncOp kernel) {
  auto check = [](Operation *op) {
    // Inline PTX may hold a loop of its own.
    auto ptx = dyn_cast<InlineAsmOp>(op);
    return WalkResult(failure(
        ptx ? !ptx.getPure() : observesOthers(op) && op->getParentOfType<LoopLikeOpInterface>()));
  };
  return kernel.walk(check).wasInterrupted();
}

Reach reachOf(Module &module) {
  func::FuncOp kernel = module.kernel();
  const bool waits = mayWait(kernel);
  // The evaluator makes even the loads that nothing uses, so each is given a use.
  kernel.walk([](Operation *op) {
    if (!isa<LoadOp, ReadOp>(op))
      return;
    OpBuilder after(op->getNextNode());
    func::CallOp::create(after, op->getLoc(), "keep", TypeRange(), op->getResults());
  });
  simplify(kernel);
  Reach reach = Surveyor(kernel).survey();
  reach.mayWait = waits;
  return reach;
}

} // namespace despina::tile
