// The builder's types, constants, and ops without regions.
#include "tile/BuilderState.h"
#include "tile/analysis/KnownDifference.h"
#include "tile/ir/AtomicLoads.h"
#include "tile/ir/DotAttributes.h"

#include <mlir/IR/Matchers.h>

namespace despina::tile {

namespace {

template <typename Enum>
Enum spelled(std::optional<Enum> value) {
  require(value.has_value(), "an attribute must be spelled as in the IR");
  return *value;
}

bool isConstantInteger(mlir::Value value) {
  return value.getType().isInteger() && value.getDefiningOp<mlir::arith::ConstantOp>();
}

/// The constant that `op` computes from constant integer scalars, or null.
mlir::TypedAttr foldedScalar(mlir::Operation *op) {
  llvm::SmallVector<mlir::OpFoldResult> folded;
  if (!llvm::all_of(op->getOperands(), isConstantInteger) || mlir::failed(op->fold(folded)) ||
      folded.size() != 1)
    return {};
  auto constant = llvm::dyn_cast<mlir::Attribute>(folded[0]);
  if (!constant)
    mlir::matchPattern(llvm::cast<mlir::Value>(folded[0]), mlir::m_Constant(&constant));
  if (!llvm::isa_and_nonnull<mlir::IntegerAttr, mlir::FloatAttr>(constant))
    return {};
  return llvm::cast<mlir::TypedAttr>(constant);
}

mlir::DenseBoolArrayAttr boolArray(mlir::OpBuilder &ops, const std::vector<bool> &values) {
  return ops.getDenseBoolArrayAttr(llvm::SmallVector<bool>(values.begin(), values.end()));
}

mlir::UnitAttr flag(mlir::OpBuilder &ops, bool isSet) {
  return isSet ? ops.getUnitAttr() : mlir::UnitAttr();
}

} // namespace

mlir::Value Builder::State::constant(mlir::TypedAttr value) {
  mlir::Value &shared = constants[value];
  if (!shared) {
    auto entry = mlir::OpBuilder::atBlockBegin(&kernel.front());
    shared = mlir::arith::ConstantOp::create(entry, location, value);
  }
  return shared;
}

Builder::Builder(Module &module, std::string_view kernelName)
    : state(std::make_unique<State>(module.context())) {
  state->kernel =
      mlir::func::FuncOp::create(state->location, kernelName, state->ops.getFunctionType({}, {}));
  module.setKernel(state->kernel);
  state->ops.setInsertionPointToEnd(state->kernel.addEntryBlock());
}

Builder::~Builder() {
  for (mlir::Block *block : state->detached) {
    block->dropAllReferences();
    block->dropAllDefinedValueUses();
  }
  for (mlir::Block *block : state->detached)
    delete block;
}

Builder::Value Builder::addParameter(Type type, std::string_view name, unsigned divisibility) {
  mlir::OpBuilder &ops = state->ops;
  mlir::NamedAttrList attributes;
  attributes.set(NameAttr, ops.getStringAttr(name));
  if (divisibility > 1)
    attributes.set(DivisibilityAttr, ops.getI32IntegerAttr(static_cast<int32_t>(divisibility)));
  unsigned index = state->kernel.getNumArguments();
  require(mlir::succeeded(state->kernel.insertArgument(
              index, unwrap(type), attributes.getDictionary(ops.getContext()), state->location)),
          "a kernel can take another parameter");
  return wrap(state->kernel.getArgument(index));
}

void Builder::finishKernel() {
  state->kernel->setLoc(state->location);
  state->create<mlir::func::ReturnOp>();
}

Builder::Location Builder::location(std::string_view file, unsigned line, unsigned column,
                                    Location caller) {
  mlir::Location here = mlir::FileLineColLoc::get(state->ops.getContext(), file, line, column);
  if (caller)
    here = mlir::CallSiteLoc::get(here, mlir::Location::getFromOpaquePointer(caller.pointer));
  return {here.getAsOpaquePointer()};
}

void Builder::setLocation(Location location) {
  state->location = mlir::Location::getFromOpaquePointer(location.pointer);
}

Builder::Type Builder::integerType(unsigned bits) { return wrap(state->ops.getIntegerType(bits)); }

Builder::Type Builder::floatType(FloatFormat format) {
  mlir::OpBuilder &ops = state->ops;
  switch (format) {
  case FloatFormat::E4M3:
    return wrap(ops.getType<mlir::Float8E4M3FNType>());
  case FloatFormat::E5M2:
    return wrap(ops.getType<mlir::Float8E5M2Type>());
  case FloatFormat::Half:
    return wrap(ops.getF16Type());
  case FloatFormat::BFloat:
    return wrap(ops.getBF16Type());
  case FloatFormat::Single:
    return wrap(ops.getF32Type());
  case FloatFormat::Double:
    return wrap(ops.getF64Type());
  }
  throw CompilerBug("unknown float format");
}

Builder::Type Builder::pointerType(Type pointee) { return wrap(pointersTo(unwrap(pointee))); }

Builder::Type Builder::tileType(std::span<const int64_t> shape, Type element) {
  if (shape.empty())
    return element;
  return wrap(mlir::RankedTensorType::get({shape.data(), shape.size()}, unwrap(element)));
}

Builder::Value Builder::integerConstant(Type type, uint64_t bits) {
  llvm::APInt value = llvm::APInt(64, bits).trunc(elementBits(unwrap(type)));
  return wrap(state->constant(mlir::IntegerAttr::get(unwrap(type), value)));
}

Builder::Value Builder::floatConstant(Type type, double value) {
  return wrap(state->constant(mlir::FloatAttr::get(unwrap(type), value)));
}

std::optional<int64_t> Builder::knownInteger(Value value) const {
  llvm::APInt constant;
  if (isConstantInteger(unwrap(value)) &&
      mlir::matchPattern(unwrap(value), mlir::m_ConstantInt(&constant)))
    return constant.getSExtValue();
  return knownDifference(unwrap(value));
}

bool Builder::isZero(Value value) const {
  return mlir::matchPattern(unwrap(value), mlir::m_Zero()) ||
         mlir::matchPattern(unwrap(value), mlir::m_PosZeroFloat());
}

bool Builder::isEvidentlyPositive(Value value) const {
  llvm::SetVector<mlir::Value> parts;
  parts.insert(unwrap(value));
  for (size_t next = 0; next < parts.size(); ++next) {
    mlir::Operation *op = parts[next].getDefiningOp();
    if (llvm::isa_and_nonnull<NumProgramsOp, HintOp, mlir::arith::AddIOp, mlir::arith::MulIOp,
                              mlir::arith::ExtSIOp, mlir::arith::ExtUIOp>(op))
      parts.insert_range(op->getOperands());
    else if (knownInteger(wrap(parts[next])).value_or(0) <= 0)
      return false;
  }
  return true;
}

Builder::Value Builder::apply(std::string_view name, const Values &operands, Type result) {
  auto registered = mlir::RegisteredOperationName::lookup(name, state->ops.getContext());
  require(registered.has_value(), "an op must be spelled as in the IR");
  mlir::OperationState description(state->location, *registered);
  description.addOperands(unwrap(operands));
  description.addTypes(unwrap(result));
  mlir::Operation *op = state->ops.create(description);
  mlir::TypedAttr constant = unwrap(result).isIntOrFloat() ? foldedScalar(op) : mlir::TypedAttr();
  if (!constant)
    return wrap(op->getResult(0));
  op->erase();
  return wrap(state->constant(constant));
}

Builder::Value Builder::compare(std::string_view predicate, Value left, Value right) {
  using namespace mlir::arith;
  if (llvm::isa<mlir::FloatType>(mlir::getElementTypeOrSelf(unwrap(left))))
    return wrap(state->create<CmpFOp>(spelled(symbolizeCmpFPredicate(predicate)), unwrap(left),
                                      unwrap(right)));
  CmpIPredicate relation = spelled(symbolizeCmpIPredicate(predicate));
  std::optional<int64_t> a = knownInteger(left), b = knownInteger(right);
  if (a && b)
    return integerConstant(integerType(1),
                           applyCmpPredicate(relation, llvm::APInt(64, *a), llvm::APInt(64, *b)));
  return wrap(state->create<CmpIOp>(relation, unwrap(left), unwrap(right)));
}

Builder::Value Builder::convert(Value source, Type result, bool towardZero) {
  auto scalar = llvm::dyn_cast<mlir::FloatType>(unwrap(result));
  llvm::APFloat constant(0.0);
  if (scalar && mlir::matchPattern(unwrap(source), mlir::m_ConstantFloat(&constant))) {
    bool losesInfo = false;
    constant.convert(scalar.getFloatSemantics(),
                     towardZero ? llvm::APFloat::rmTowardZero : llvm::APFloat::rmNearestTiesToEven,
                     &losesInfo);
    // An 8-bit float saturates where APFloat overflows.
    if (constant.isFinite() || scalar.getWidth() > 8)
      return wrap(state->constant(mlir::FloatAttr::get(scalar, constant)));
  }
  return wrap(state->create<ConvertOp>(unwrap(result), unwrap(source),
                                       towardZero ? Rounding::TowardZero : Rounding::NearestEven));
}

Builder::Value Builder::libraryCall(std::string_view symbol, const Values &arguments, Type result) {
  return wrap(state->create<LibraryCallOp>(unwrap(result), unwrap(arguments),
                                           state->ops.getStringAttr(symbol)));
}

Builder::Values Builder::inlineAsm(std::string_view text, std::string_view constraints,
                                   const Values &arguments, std::span<const Type> results,
                                   unsigned pack, bool isPure) {
  auto types = llvm::map_to_vector(results, [](Type type) { return unwrap(type); });
  auto op = state->create<InlineAsmOp>(types, unwrap(arguments), llvm::StringRef(text),
                                       llvm::StringRef(constraints), pack, isPure);
  return wrapAll(op.getResults());
}

Builder::Value Builder::dot(Value a, Value b, Value acc, std::string_view precision,
                            std::optional<unsigned> maxImpreciseAcc) {
  auto op = state->create<DotOp>(unwrap(acc).getType(), unwrap(a), unwrap(b), unwrap(acc),
                                 mlir::ValueRange(),
                                 precision == "tf32" ? Precision::TF32 : Precision::IEEE, nullptr);
  op.setMaxImpreciseAcc(maxImpreciseAcc);
  if (precision != "ieee" && precision != "tf32")
    op->setAttr(SplitAttr, mlir::StringAttr::get(op.getContext(), llvm::StringRef(precision)));
  return wrap(op);
}

Builder::Value Builder::dotScaled(Value a, Value b, Value acc, Value aScales, Value bScales,
                                  Value expanded) {
  return wrap(state->create<DotScaledOp>(unwrap(acc).getType(), unwrap(a), unwrap(b), unwrap(acc),
                                         unwrap(aScales), unwrap(bScales), unwrap(expanded)));
}

Builder::Value Builder::permute(Value source, std::span<const int32_t> order, Type result) {
  return wrap(state->create<PermuteOp>(unwrap(result), unwrap(source),
                                       llvm::ArrayRef(order.data(), order.size())));
}

Builder::Value Builder::slice(Value source, std::span<const int64_t> starts,
                              std::span<const int64_t> steps, Type result) {
  return wrap(state->create<SliceOp>(unwrap(result), unwrap(source),
                                     llvm::ArrayRef(starts.data(), starts.size()),
                                     llvm::ArrayRef(steps.data(), steps.size())));
}

std::pair<Builder::Value, Builder::Value> Builder::split(Value source, Type half) {
  auto op = state->create<SplitOp>(unwrap(half), unwrap(half), unwrap(source));
  return {wrap(op.getFirst()), wrap(op.getSecond())};
}

Builder::Value Builder::gather(Value source, Value indices, unsigned axis, Type result) {
  return wrap(state->create<GatherOp>(unwrap(result), unwrap(source), unwrap(indices), axis));
}

Builder::Value Builder::load(Value pointers, Value mask, Value other, CachePolicy policy,
                             bool isVolatile) {
  mlir::Type type = unwrap(pointers).getType();
  mlir::Type pointee = llvm::cast<PointerType>(mlir::getElementTypeOrSelf(type)).getPointee();
  return wrap(state->create<LoadOp>(withElement(type, pointee), unwrap(pointers), unwrap(mask),
                                    unwrap(other), spelled(symbolizeCacheMode(policy.cache)),
                                    spelled(symbolizeEviction(policy.eviction)), isVolatile));
}

void Builder::store(Value pointers, Value value, Value mask, CachePolicy policy) {
  state->create<StoreOp>(unwrap(pointers), unwrap(value), unwrap(mask),
                         spelled(symbolizeCacheMode(policy.cache)),
                         spelled(symbolizeEviction(policy.eviction)));
}

Builder::Value Builder::atomicLoad(Value pointers, Value mask, Synchronization how) {
  Value loaded = load(pointers, mask, {}, {}, /*isVolatile=*/true);
  mlir::Operation *op = unwrap(loaded).getDefiningOp();
  op->setAttr(LoadOrderingAttr,
              OrderingAttr::get(op->getContext(), spelled(symbolizeOrdering(how.ordering))));
  op->setAttr(LoadScopeAttr, ScopeAttr::get(op->getContext(), spelled(symbolizeScope(how.scope))));
  return loaded;
}

Builder::Value Builder::atomic(std::string_view kind, Value pointers, Value value, Value mask,
                               Synchronization how) {
  return wrap(state->create<AtomicOp>(unwrap(value).getType(), unwrap(pointers), unwrap(value),
                                      unwrap(mask), spelled(symbolizeAtomicKind(kind)),
                                      spelled(symbolizeOrdering(how.ordering)),
                                      spelled(symbolizeScope(how.scope))));
}

Builder::Value Builder::compareExchange(Value pointers, Value expected, Value value,
                                        Synchronization how) {
  return wrap(state->create<CompareExchangeOp>(
      unwrap(value).getType(), unwrap(pointers), unwrap(expected), unwrap(value),
      spelled(symbolizeOrdering(how.ordering)), spelled(symbolizeScope(how.scope))));
}

Builder::Value Builder::read(const Box &box, Type result, bool padWithNaN) {
  mlir::OpBuilder &ops = state->ops;
  return wrap(state->create<ReadOp>(unwrap(result), unwrap(box.base), unwrap(box.extents),
                                    unwrap(box.strides), unwrap(box.offsets),
                                    boolArray(ops, box.checked), flag(ops, box.aligned),
                                    flag(ops, padWithNaN)));
}

void Builder::write(const Box &box, Value value) {
  mlir::OpBuilder &ops = state->ops;
  state->create<WriteOp>(unwrap(box.base), unwrap(box.extents), unwrap(box.strides),
                         unwrap(box.offsets), boolArray(ops, box.checked), flag(ops, box.aligned),
                         unwrap(value));
}

Builder::Value Builder::programId(unsigned axis) {
  return wrap(state->create<ProgramIdOp>(state->ops.getI32Type(), axis));
}

Builder::Value Builder::numPrograms(unsigned axis) {
  return wrap(state->create<NumProgramsOp>(state->ops.getI32Type(), axis));
}

Builder::Value Builder::hint(Value source, std::string_view promise,
                             std::span<const int64_t> perAxis) {
  auto op =
      state->create<HintOp>(unwrap(source).getType(), unwrap(source), nullptr, nullptr, nullptr);
  op->setAttr(promise, state->ops.getDenseI64ArrayAttr({perAxis.data(), perAxis.size()}));
  return wrap(op);
}

void Builder::assume(Value condition) { state->create<AssumeOp>(unwrap(condition)); }

void Builder::barrier() { state->create<BarrierOp>(); }

void Builder::assertThat(Value condition, std::string_view message) {
  state->create<AssertOp>(unwrap(condition), state->ops.getStringAttr(message));
}

void Builder::print(std::string_view prefix, const Values &values,
                    const std::vector<bool> &isSigned, bool hex) {
  mlir::OpBuilder &ops = state->ops;
  state->create<PrintOp>(unwrap(values), ops.getStringAttr(prefix), boolArray(ops, isSigned),
                         flag(ops, hex));
}

} // namespace despina::tile
