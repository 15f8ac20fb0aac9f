#include "tile/Module.h"

#include "tile/LlvmSetup.h"
#include "tile/ir/Tile.h"

#include <mlir/IR/Verifier.h>
#include <mlir/Parser/Parser.h>

using namespace mlir;

namespace despina::tile {

struct Module::State {
  MLIRContext context{MLIRContext::Threading::DISABLED};
  OwningOpRef<func::FuncOp> kernel;
};

namespace {

/// Collects MLIR's diagnostics, which would otherwise go to standard error.
struct DiagnosticLog {
  explicit DiagnosticLog(MLIRContext &context)
      : handler(&context, [this](Diagnostic &diagnostic) {
          llvm::raw_string_ostream out(text);
          out << "\n" << diagnostic.getLocation() << ": " << diagnostic;
          for (Diagnostic &note : diagnostic.getNotes())
            out << "\n" << note;
        }) {}

  std::string text;
  ScopedDiagnosticHandler handler;
};

} // namespace

static DialectRegistry &offeredDialects() {
  static auto *const registry = new DialectRegistry; // Threads may still compile at exit.
  return *registry;
}

void Module::offerDialect(void (*insert)(DialectRegistry &)) { insert(offeredDialects()); }

Module::Module() : state(std::make_unique<State>()) {
  throwOnLlvmFailures();
  state->context.appendDialectRegistry(offeredDialects());
  state->context.loadDialect<TileDialect, arith::ArithDialect, math::MathDialect, scf::SCFDialect,
                             func::FuncDialect>();
}

Module::Module(Module &&) noexcept = default;
Module &Module::operator=(Module &&) noexcept = default;
Module::~Module() = default;

MLIRContext &Module::context() const { return state->context; }

func::FuncOp Module::kernel() const { return state->kernel.get(); }

void Module::setKernel(func::FuncOp kernel) { state->kernel = kernel; }

void Module::parse(const std::string &text) {
  DiagnosticLog log(state->context);
  Block block;
  if (failed(parseSourceString(text, &block, ParserConfig(&state->context))))
    throw CompilerBug("malformed IR" + log.text);
  require(llvm::hasSingleElement(block) && isa<func::FuncOp>(block.front()) &&
              !block.front().getRegion(0).empty(),
          "IR text must hold one function");
  auto parsed = cast<func::FuncOp>(block.front());
  // The text of a loop has no place for the locations of the values that it carries.
  parsed.walk([](Block *body) {
    if (isa<LoopLikeOpInterface>(body->getParentOp()))
      for (BlockArgument carried : body->getArguments())
        carried.setLoc(body->getParentOp()->getLoc());
  });
  parsed->remove();
  setKernel(parsed);
}

std::string Module::print(bool withLocations) const {
  std::string text;
  llvm::raw_string_ostream out(text);
  kernel()->print(out, OpPrintingFlags().enableDebugInfo(withLocations));
  return text;
}

void Module::verify(const char *stage) const {
  DiagnosticLog log(state->context);
  if (failed(mlir::verify(kernel())))
    throw CompilerBug(std::string("invalid IR after ") + stage + log.text);
}

} // namespace despina::tile
