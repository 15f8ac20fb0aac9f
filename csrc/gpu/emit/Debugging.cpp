// tile.print and tile.assert, through the driver's `vprintf` and `__assertfail`.
#include "gpu/emit/Elementwise.h"
#include "gpu/emit/Padding.h"
#include "gpu/emit/SourceLines.h"
#include "gpu/emit/TileOps.h"

#include <llvm/IR/Module.h>

using namespace llvm;

namespace despina::gpu {

static Value *stringConstant(IRBuilder<> &ir, StringRef text) {
  constexpr unsigned GlobalSpace = 1;
  return ir.CreateAddrSpaceCast(ir.CreateGlobalString(text, "__despina_text", GlobalSpace),
                                ir.getPtrTy());
}

static void callDriver(IRBuilder<> &ir, StringRef name, Type *result, ArrayRef<Value *> arguments) {
  auto types = map_to_vector(arguments, [](Value *argument) { return argument->getType(); });
  ir.CreateCall(ir.GetInsertBlock()->getModule()->getOrInsertFunction(
                    name, FunctionType::get(result, types, false)),
                arguments);
}

/// Where one register of a tile or scalar lies.
static Registers coordinatesOf(Emitter &emitter, mlir::Value value, unsigned index) {
  if (!isTile(value))
    return {};
  IRBuilder<> &ir = emitter.ir;
  const Layout &layout = layoutOf(value);
  Axes axes = axesOf(value);
  Value *element =
      ir.CreateOr(emitter.apply(layout.threads(), emitter.thread()), layout.registers()(index));
  return map_to_vector<8>(seq(axes.rank()), [&](unsigned axis) {
    return ir.CreateLShr(ir.CreateAnd(element, axes.mask(axis)), axes.shift(axis));
  });
}

namespace {

/// Prints lines that start with the program's place in the grid.
class Printer {
public:
  Printer(Emitter &emitter, const std::string &format)
      : emitter(emitter), format(stringConstant(emitter.ir, "pid (%u, %u, %u)" + format + "\n")) {}

  void print(Value *enabled, const Registers &values) {
    IRBuilder<> &ir = emitter.ir;
    Value *first = ir.CreateUDiv(programId(emitter, 0), ir.getInt32(emitter.recipe.clusterBlocks));
    Registers arguments{first, programId(emitter, 1), programId(emitter, 2)};
    arguments.append(values);
    auto *record = StructType::get(
        ir.getContext(), map_to_vector(arguments, [](Value *value) { return value->getType(); }));
    if (!buffer)
      buffer = emitter.allocateLocal(record);
    emitter.emitIf(enabled, [&] {
      for (auto [field, argument] : enumerate(arguments))
        ir.CreateStore(argument, ir.CreateStructGEP(record, buffer, field));
      callDriver(ir, "vprintf", ir.getInt32Ty(), {format, buffer});
    });
  }

private:
  Emitter &emitter;
  Value *format;
  Value *buffer = nullptr;
};

enum class Notation : uint8_t { Hex, Real, Signed, Unsigned };

} // namespace

static Notation notationFor(mlir::Type type, bool isSigned, bool hex) {
  type = mlir::getElementTypeOrSelf(type);
  if (hex || isa<tile::PointerType>(type))
    return Notation::Hex;
  if (isa<mlir::FloatType>(type))
    return Notation::Real;
  return isSigned && !type.isInteger(1) ? Notation::Signed : Notation::Unsigned;
}

static std::string conversionFor(Notation notation, unsigned bits) {
  if (notation == Notation::Hex)
    return "0x%0" + std::to_string(divideCeil(bits, 4)) + "llx";
  return notation == Notation::Real ? "%f" : notation == Notation::Signed ? "%lld" : "%llu";
}

/// The 64 bits that the conversion reads.
static Value *argumentFor(Emitter &emitter, Notation notation, Value *value, mlir::Type type) {
  IRBuilder<> &ir = emitter.ir;
  if (notation == Notation::Real)
    return toDouble(emitter, value, type);
  value = ir.CreateBitOrPointerCast(value, ir.getIntNTy(tile::elementBits(type)));
  return ir.CreateIntCast(value, ir.getInt64Ty(), notation == Notation::Signed);
}

void emit(Emitter &emitter, tile::PrintOp op) {
  std::string prefix;
  for (char letter : op.getPrefix())
    prefix.append(letter == '%' ? 2 : 1, letter);
  if (op.getValues().empty())
    Printer(emitter, prefix).print(emitter.isFirstThread(), {});

  for (auto [number, value, isSigned] : enumerate(op.getValues(), op.getIsSigned())) {
    mlir::Type type = value.getType();
    Notation notation = notationFor(type, isSigned, op.getHex());
    auto fields = map_to_vector(tile::shapeOf(type), [](int64_t extent) {
      return "%" + std::to_string(std::to_string(extent - 1).size()) + "u";
    });
    std::string label =
        op.getValues().size() > 1 ? "(operand " + std::to_string(number) + ") " : "";
    Printer printer(emitter, (" idx (" + Twine(join(fields, ", ")) + ")" + prefix + label +
                              conversionFor(notation, tile::elementBits(type)))
                                 .str());
    for (auto [index, element] : enumerate(emitter.get(value))) {
      Registers arguments = coordinatesOf(emitter, value, index);
      arguments.push_back(argumentFor(emitter, notation, element, type));
      printer.print(emitter.both(emitter.isOwner(value), holdsReal(emitter, value, index)),
                    arguments);
    }
  }
}

void emit(Emitter &emitter, tile::AssertOp op) {
  IRBuilder<> &ir = emitter.ir;
  Value *fails = ir.getFalse();
  for (auto [index, holds] : enumerate(emitter.get(op.getCondition()))) {
    Value *isReal = holdsReal(emitter, op.getCondition(), index);
    fails = ir.CreateOr(emitter.both(ir.CreateNot(holds), isReal), fails);
  }
  failIf(emitter, fails, op.getMessage(), op.getLoc());
}

void failIf(Emitter &emitter, Value *fails, StringRef message, mlir::Location location) {
  IRBuilder<> &ir = emitter.ir;
  SourcePosition where = userPosition(location);
  emitter.emitIf(fails, [&] {
    callDriver(ir, "__assertfail", ir.getVoidTy(),
               {stringConstant(ir, message), stringConstant(ir, where.file),
                ir.getInt32(where.line), stringConstant(ir, emitter.recipe.entry), ir.getInt64(1)});
  });
}

} // namespace despina::gpu
