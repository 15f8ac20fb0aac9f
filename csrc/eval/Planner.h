// Planner: turns tile IR into steps, and gives each value its cells.
//
// Steps hold no reference to the IR, so they outlive it.
#pragma once

#include "eval/Frame.h"
#include "eval/Numbers.h"
#include "tile/analysis/Effects.h"

namespace despina::eval {

class FactChecker;

/// A block with the cells of its arguments, and of what it yields.
struct Routine {
  std::vector<Slot> inputs;
  Steps steps;
  std::vector<Slot> outputs;
};

class Planner {
public:
  Planner(const Options &options, FactChecker *checker) : options(options), checker(checker) {}

  /// Gives cells to the block's values. Those of an op's results are reused after their last use.
  Routine plan(mlir::Block &block);
  /// Plans a block of scalar ops so that each works on `width` independent scalars at once.
  Routine planLanes(mlir::Block &block, size_t width);

  /// The cells of `value`; none if it is null.
  Slot operator[](mlir::Value value) const { return slots.lookup(value); }
  std::vector<Slot> operator[](mlir::ValueRange values) const;

  size_t cellCount() const { return cells; }

  const Options &options;
  tile::TargetFinder targets;

private:
  Step planOp(mlir::Operation *op);
  void check(mlir::ValueRange values, Steps &steps);
  std::vector<Slot> define(mlir::ValueRange values);
  Slot allocate(size_t size);

  FactChecker *checker;
  llvm::DenseMap<mlir::Value, Slot> slots;
  /// Slots that no live value holds, by size.
  llvm::DenseMap<size_t, std::vector<Slot>> spare;
  size_t cells = 0;
  size_t lanes = 1;
};

// Each of these gives the step for one family of ops, and an empty step for any other op.
Step planArithmetic(mlir::Operation *op, Planner &planner);
Step planCombining(mlir::Operation *op, Planner &planner);
Step planControlFlow(mlir::Operation *op, Planner &planner);
Step planMemory(mlir::Operation *op, Planner &planner);
Step planProgram(mlir::Operation *op, Planner &planner);
Step planShape(mlir::Operation *op, Planner &planner);

Step planDot(tile::DotOp op, Planner &planner);
Step planInlinePtx(tile::InlineAsmOp op, Planner &planner);
Step planLibraryCall(tile::LibraryCallOp op, Planner &planner);

/// The step that sets each cell of the op's result to `function` of the cells of its operands.
template <size_t Arity, typename Function>
Step mapCells(mlir::Operation *op, Planner &planner, Function function) {
  return [&]<size_t... I>(std::index_sequence<I...>) -> Step {
    Slot result = planner[op->getResult(0)];
    std::array<Slot, Arity> operands = {planner[op->getOperand(I)]...};
    require(((operands[I].size == result.size) && ...), "element-wise operands have one shape");
    return [=](Frame &frame) {
      Function local = function; // Stores to cells cannot alias a local, so the loop vectorises.
      std::span<uint64_t> out = frame[result];
      std::array<const uint64_t *, Arity> in = {frame[operands[I]].data()...};
      for (size_t i = 0; i < out.size(); ++i)
        out[i] = local(in[I][i]...);
    };
  }(std::make_index_sequence<Arity>());
}

/// A tile seen along one axis: element `(outer, along, inner)` of a row-major array of rank 3.
struct AxisView {
  AxisView(mlir::Type tile, unsigned axis);

  size_t at(size_t o, size_t a, size_t i) const { return (o * along + a) * inner + i; }

  size_t outer = 1;
  size_t along = 1;
  size_t inner = 1;
};

/// The coordinates of element number `index` in a tile of this shape.
llvm::SmallVector<int64_t> coordinatesOf(size_t index, llvm::ArrayRef<int64_t> shape);
/// Such as " at element [3, 17]"; nothing for a scalar.
std::string atElement(size_t index, llvm::ArrayRef<int64_t> shape);

} // namespace despina::eval
