// AddressSources: where a kernel gets the addresses that it writes to, if not from its tensors.
//
//   store(int_to_ptr(load(%table + %i)) + %j, ...)      the load is a source
//   store(int_to_ptr(%address + %i * 4), ...)           so is the parameter
#pragma once

#include "tile/analysis/Effects.h"

namespace despina::tile {

struct AddressSources {
  llvm::DenseSet<mlir::Operation *> loads;
  /// The numbers of integer parameters.
  std::set<unsigned> parameters;
  /// How many of the loads read a table that is itself found by its address.
  unsigned innerTables = 0;
  /// False if some address comes from elsewhere, such as a table that is itself found in a table.
  bool areComplete = true;
};

AddressSources addressSourcesOf(mlir::func::FuncOp kernel, TargetFinder &targets);

} // namespace despina::tile
