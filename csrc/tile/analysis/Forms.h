// Forms: a kernel's integers and addresses, as polynomials in variables that a launch can bound.
//
//   x + (pid * 64 + arange(0, 64)) * stride   ==>   x + 256 * pid * stride + 4 * place * stride
//
// A form equals its value modulo the value's width. Where that is not enough, as when the value is
// widened or compared, the form gains a *doubt*: a polynomial that must fit so many bits, or else
// the form says nothing. Unlike AffineForms, this changes no IR and assumes nothing.
#pragma once

#include "tile/analysis/Polynomial.h"
#include "tile/analysis/Steps.h"

#include <deque>
#include <set>

namespace despina::tile {

struct Form {
  Polynomial value;
  /// Numbers for `Forms::doubt`.
  std::set<unsigned> doubts;

  static Form constant(int64_t number) { return {Polynomial::constant(number)}; }
  /// These throw Declined, as Polynomial's do.
  Form operator+(const Form &other) const;
  Form operator-(const Form &other) const;
  Form operator*(const Form &other) const;
};

/// Forms that are known to be zero or more.
using Conditions = std::vector<Form>;

/// For each axis of a value, the axis of the access that runs along it, or -1 if its extent is 1.
/// So a mask on `i[:, None]` says nothing of `i[None, :]`.
using Axes = llvm::SmallVector<int, 4>;

/// Those of a value that has the shape of the access.
Axes axesOf(mlir::Value value);

class Forms {
public:
  struct Variable {
    /// The step that bounds it whatever the conditions. Without one, it is `op` of the operands,
    /// where `Between` is anything from one to the other.
    std::optional<uint32_t> step;
    LaunchStep::Op op = LaunchStep::Op::Between;
    std::array<Form, 2> operands;
    /// What holds wherever each operand is the one that is taken.
    std::array<Conditions, 2> given;
    /// It fits this many signed bits.
    unsigned bits = 64;
    /// It has one value throughout a launch.
    bool isInvariant = false;
  };

  struct Doubt {
    Polynomial value;
    unsigned bits;
    bool operator==(const Doubt &) const = default;
  };

  explicit Forms(GuardBuilder &steps) : steps(steps) {}

  /// A pointer's form counts bytes.
  Form of(mlir::Value value, const Axes &axes);
  /// Equal to the signed value itself, and not only modulo its width.
  Form exactly(mlir::Value value, const Axes &axes);
  /// An element's place along an axis of the access.
  Form place(int axis, int64_t extent);
  Form apply(LaunchStep::Op op, Form lhs, Form rhs, unsigned bits = 64);

  /// Adds what follows from `condition` having this `truth`.
  void assume(mlir::Value condition, const Axes &axes, bool truth, Conditions &conditions);
  /// Adds what the loops and conditionals round `op` say, whenever it runs.
  void assumeReached(mlir::Operation *op, Conditions &conditions);

  const Variable &variable(Polynomial::Variable name) const { return variables[name]; }
  const Doubt &doubt(unsigned number) const { return doubts[number]; }

private:
  std::optional<Form> translate(mlir::Value value, const Axes &axes);
  std::optional<Form> ofResult(mlir::OpResult result, const Axes &axes);
  std::optional<Form> ofCarried(mlir::Value carried, const Axes &axes, bool afterLoop);
  Form ofChoice(mlir::Value condition, mlir::Value taken, mlir::Value otherwise, const Axes &axes);
  Form tripsOf(mlir::scf::ForOp loop);
  Form tripsBefore(mlir::scf::ForOp loop);
  Form add(Variable variable);
  Form ofStep(uint32_t step, unsigned bits);
  Form doubting(Form form, const Polynomial &value, unsigned bits);
  bool isInvariant(const Form &form) const;
  const Variable *asVariable(const Form &form) const;
  void assumeAtMost(const Form &low, const Form &high, int64_t gap, Conditions &conditions);

  GuardBuilder &steps;
  std::deque<Variable> variables;
  std::vector<Doubt> doubts;
  std::map<std::pair<void *, Axes>, Form> known;
  std::map<std::pair<int, int64_t>, Form> places;
  std::map<mlir::Operation *, Form> trips;
  unsigned depth = 0;
};

} // namespace despina::tile
