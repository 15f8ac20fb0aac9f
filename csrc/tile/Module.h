// Module: one kernel's tile IR, with the context that owns it.
//
// This header names no MLIR header, so the frontend and the runtime can hold a module.
#pragma once

#include "support/Error.h"

#include <memory>

namespace mlir {
class DialectRegistry;
class MLIRContext;
namespace func {
class FuncOp;
} // namespace func
} // namespace mlir

namespace despina::tile {

class Module {
public:
  /// Makes an empty module in a context of its own.
  Module();
  Module(Module &&) noexcept;
  Module &operator=(Module &&) noexcept;
  ~Module();

  /// Has later modules load one more dialect when they first meet it. Call it before any thread
  /// makes a module.
  static void offerDialect(void (*insert)(mlir::DialectRegistry &));

  mlir::MLIRContext &context() const;

  /// The kernel. Calls are inlined, so it is the only function.
  mlir::func::FuncOp kernel() const;
  /// Takes ownership of `kernel`.
  void setKernel(mlir::func::FuncOp kernel);

  /// Reads the text that `print` wrote. Throws CompilerBug if it is malformed.
  void parse(const std::string &text);
  std::string print(bool withLocations = false) const;

  /// Throws CompilerBug, naming `stage`, if the IR is invalid.
  void verify(const char *stage) const;

private:
  struct State;
  std::unique_ptr<State> state;
};

} // namespace despina::tile
