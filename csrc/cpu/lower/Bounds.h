// Bounds: stop a store or an atomic before it leaves the storage of the tensor that it goes
// through.
//
// A pointer that was loaded, or made from an integer, may lie in any tensor, so the worker is
// asked.
#pragma once

#include "cpu/lower/Emitter.h"

namespace despina::cpu::lower {

/// Where the lanes of one access point, if speculation has shown that they are evenly spaced.
struct EvenAddresses {
  llvm::Value *first;
  /// An `i64` number of elements.
  llvm::Value *stride;
  /// Whether `Bounds::checkRun` sees to their whole stretch.
  bool areChecked = false;
};

class Bounds {
public:
  /// `op` is an access. For a load there is nothing to check.
  Bounds(Emitter &emitter, mlir::Operation *op);

  explicit operator bool() const { return isStray || !tensors.empty(); }

  /// Whether `count` elements, an `i64` number that is positive, are all within one storage.
  llvm::Value *holdsRun(EvenAddresses run, llvm::Value *count);
  void checkRun(EvenAddresses run, llvm::Value *count) { check(holdsRun(run, count)); }
  /// One address, or the lanes of a vector of them for which `mask` is true.
  void checkLanes(llvm::Value *addresses, llvm::Value *mask);

private:
  llvm::Value *holds(unsigned tensor, llvm::Value *addresses);
  /// Whether a stray pointer may write the elements from one `i64` address up to another.
  llvm::Value *mayWrite(llvm::Value *lowest, llvm::Value *highest);
  void checkStrayLanes(llvm::Value *addresses, llvm::Value *mask);
  void check(llvm::Value *isInside);

  Emitter &emitter;
  llvm::IRBuilder<> &builder;
  mlir::Operation *op;
  unsigned elementBytes;
  /// The parameters that it may go through.
  std::set<unsigned> tensors;
  /// Whether it may go through none of them.
  bool isStray = false;
};

} // namespace despina::cpu::lower
