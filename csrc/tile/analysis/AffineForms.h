// AffineForms: writes addresses and masks as polynomials in a tile's indices and in scalars.
//
//   a + (pid * 64 + iota) * stride   ==>  root a,  64 pid stride + stride i0
//
// A scalar that is not a sum or a product is a variable, whatever computes it. A value that a loop
// advances steadily is written in terms of the loop's index.
//
// Polynomials do not wrap, and 32-bit arithmetic does. The two agree wherever the true value fits
// its type, so each form lists what the launcher must check for that.
#pragma once

#include "tile/analysis/Guards.h"
#include "tile/analysis/Polynomial.h"

namespace despina::tile {

/// `lesser < greater`
struct Inequality {
  Polynomial lesser;
  Polynomial greater;
};

/// Launch steps that must not be negative.
using Conditions = llvm::SmallSetVector<uint32_t, 4>;

struct AffineForm {
  /// For pointers, the scalar that `value` counts elements from.
  mlir::Value root;
  Polynomial value;
  /// The form describes only the elements that satisfy these. The program has sent the others
  /// back inside its tensor, as `row % M` does.
  llvm::SmallVector<Inequality, 0> clamps;
  Conditions conditions;
};

/// A mask, as the conjunction of its terms.
struct MaskForm {
  struct Term {
    Inequality inequality;
    Conditions conditions;
    mlir::arith::CmpIOp comparison;
  };

  llvm::SmallVector<Term, 2> terms;
  /// Whether there are no further terms, of another kind.
  bool isComplete = true;
};

class AffineForms {
public:
  /// With `Low32Bits`, a form agrees with its value only modulo 2^32, and needs no conditions.
  enum class Precision : uint8_t { Full, Low32Bits };

  explicit AffineForms(GuardBuilder &guards, Precision precision = Precision::Full)
      : guards(guards), precision(precision) {}

  /// The variable for the index along a tile's axis.
  static Polynomial::Variable index(unsigned axis) { return -1 - static_cast<int>(axis); }
  static bool isScalar(Polynomial::Variable variable) { return variable >= 0; }
  mlir::Value scalar(Polynomial::Variable variable) const { return scalars[variable]; }
  /// Whether it is a scalar that has one value in the whole launch.
  bool isLaunchInvariant(Polynomial::Variable variable);
  /// Computes a polynomial that names only scalars.
  mlir::Value build(mlir::ImplicitLocOpBuilder &builder, const Polynomial &polynomial,
                    unsigned bits) const;

  /// Agrees with the value in as many bits as the value has. These two throw Declined.
  AffineForm wrapping(mlir::Value value);
  /// Equals the integer, taken as signed.
  AffineForm exact(mlir::Value value);
  /// With `flags`, the scalars that `mask` also needs to be true go there, and leave it complete.
  MaskForm ofMask(mlir::Value mask, llvm::SmallVectorImpl<mlir::Value> *flags = nullptr);

private:
  AffineForm derive(mlir::Value value);
  AffineForm opaque(mlir::Value value);
  AffineForm ofCarried(mlir::Value value);
  AffineForm ofElementCount(mlir::Value offset);
  AffineForm ofClamp(mlir::Operation *op);
  MaskForm::Term ofComparison(mlir::arith::CmpIOp comparison);

  GuardBuilder &guards;
  Precision precision;
  llvm::SmallVector<mlir::Value> scalars;
  llvm::DenseMap<mlir::Value, AffineForm> forms;
};

} // namespace despina::tile
