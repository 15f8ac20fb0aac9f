// The builder's ops of other dialects, and the journal from which Gluon derives layouts.
#include "tile/BuilderState.h"
#include "tile/analysis/Incoming.h"
#include "tile/analysis/Values.h"

#include <mlir/AsmParser/AsmParser.h>

namespace despina::tile {

static mlir::DictionaryAttr dictionaryOf(std::string_view text, mlir::MLIRContext *context) {
  auto parsed =
      llvm::dyn_cast_if_present<mlir::DictionaryAttr>(mlir::parseAttribute(text, context));
  require(parsed != nullptr, "attributes must be spelled as in the IR");
  return parsed;
}

Builder::Type Builder::parseType(std::string_view text) {
  mlir::Type type = mlir::parseType(text, state->ops.getContext());
  require(type != nullptr, "a type must be spelled as in the IR");
  return wrap(type);
}

Builder::Type Builder::typeOf(Value value) const { return wrap(unwrap(value).getType()); }

std::string Builder::textOf(Type type) const {
  std::string text;
  llvm::raw_string_ostream(text) << unwrap(type);
  return text;
}

std::vector<int64_t> Builder::shapeOfValue(Value value) const {
  return shapeOf(unwrap(value).getType());
}

Builder::Values Builder::build(std::string_view name, const Values &operands,
                               std::span<const Type> results, std::string_view attributes,
                               std::span<const Block> regions) {
  mlir::MLIRContext *context = state->ops.getContext();
  context->getOrLoadDialect(llvm::StringRef(name).split('.').first);
  auto registered = mlir::RegisteredOperationName::lookup(name, context);
  require(registered.has_value(), "an op must be spelled as in the IR");
  mlir::OperationState description(state->location, *registered);
  description.addOperands(unwrap(operands));
  description.addAttributes(dictionaryOf(attributes, context).getValue());
  for (Type type : results)
    description.addTypes(unwrap(type));
  for (Block block : regions)
    state->attach(block, *description.addRegion());
  return wrapAll(state->ops.create(description)->getResults());
}

void Builder::addAttributes(Op op, std::string_view attributes) {
  auto *target = op ? static_cast<mlir::Operation *>(const_cast<void *>(op.pointer))
                    : state->kernel.getOperation();
  for (mlir::NamedAttribute each : dictionaryOf(attributes, target->getContext()))
    target->setAttr(each.getName(), each.getValue());
}

// Only ops on scalars are ever folded away, so none of these is erased.
void Builder::State::notifyOperationInserted(mlir::Operation *op, mlir::OpBuilder::InsertPoint) {
  if (llvm::any_of(op->getOperands(), isTile) || llvm::any_of(op->getResults(), isTile))
    journal.push_back(op);
}

void Builder::startJournal() { state->ops.setListener(state.get()); }

static Builder::Values tilesAmong(mlir::ValueRange values) {
  return wrapAll(llvm::filter_to_vector(llvm::to_vector(values), isTile));
}

std::vector<Builder::Step> Builder::takeJournal() {
  std::vector<Step> steps;
  for (mlir::Operation *op : std::exchange(state->journal, {})) {
    const std::string_view name = op->getName().getStringRef();
    if (llvm::isa<mlir::scf::SCFDialect>(op->getDialect())) {
      for (mlir::Value result : llvm::make_filter_range(op->getResults(), isTile))
        steps.push_back({{op}, name, true, tilesAmong(incomingValues(result)), {wrap(result)}});
      continue;
    }
    Step &step = steps.emplace_back(
        Step{{op},
             name,
             op->hasTrait<mlir::OpTrait::Elementwise>() && !llvm::isa<InlineAsmOp>(op),
             tilesAmong(op->getOperands()),
             tilesAmong(op->getResults())});
    if (auto axis = op->getAttrOfType<mlir::IntegerAttr>("axis"))
      step.axes = {axis.getInt()};
    if (auto permute = llvm::dyn_cast<PermuteOp>(op))
      llvm::append_range(step.axes, permute.getOrder());
  }
  return steps;
}

} // namespace despina::tile
