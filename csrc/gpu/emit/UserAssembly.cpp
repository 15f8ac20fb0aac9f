// tile.inline_asm: the user's PTX, checked well enough that LLVM cannot fail on it.
#include "gpu/emit/Padding.h"
#include "gpu/emit/TileOps.h"

#include <llvm/IR/InlineAsm.h>

using namespace llvm;

namespace despina::gpu {
namespace {

class UserAssembly {
public:
  UserAssembly(Emitter &emitter, tile::InlineAsmOp op) : emitter(emitter), ir(emitter.ir), op(op) {
    parseConstraints();
    checkCount("output", outputs.size(), op.getResultTypes());
    checkCount("input", inputs.size(), op.getOperandTypes());
    checkOperandNames();
  }

  void emit() {
    size_t count = isTile(shaped()) ? layoutOf(shaped()).numRegisters() : 1;
    SmallVector<Registers> results(op->getNumResults());
    for (size_t first = 0; first < count; first += op.getPack()) {
      Registers values = callWhereReal(first);
      ArrayRef<Value *> rest = values;
      for (auto [result, type] : zip_equal(results, op.getResultTypes()))
        while (result.size() < first + op.getPack())
          result.append(fromRegister(rest.consume_front(), type));
    }
    for (auto [value, registers] : zip_equal(op.getResults(), results)) {
      registers.truncate(count);
      emitter.set(value, std::move(registers));
    }
  }

private:
  mlir::Value shaped() { return op->getNumResults() ? op->getResult(0) : op->getOperand(0); }

  /// Code that may touch memory must not see padding. For any other, null: it may hold a shuffle,
  /// which all lanes must reach.
  Value *mayRunOn(size_t index) {
    auto mayBeAddress = [](mlir::Type type) { return tile::elementBits(type) == 64; };
    if (op.getPure() && none_of(op.getOperandTypes(), mayBeAddress))
      return nullptr;
    return holdsReal(emitter, shaped(), index);
  }

  /// Runs the code on the pack that starts at register `first`, whose element comes first too.
  Registers callWhereReal(size_t first) {
    Value *isReal = mayRunOn(first);
    if (!isReal)
      return call(argumentsFrom(first));
    Registers values, arguments = argumentsFrom(first);
    BasicBlock *before = ir.GetInsertBlock(), *branch = nullptr;
    emitter.emitIf(isReal, [&] {
      values = call(arguments);
      branch = ir.GetInsertBlock();
    });
    for (Value *&value : values) {
      PHINode *merged = ir.CreatePHI(value->getType(), 2);
      merged->addIncoming(Constant::getNullValue(value->getType()), before);
      merged->addIncoming(value, branch);
      value = merged;
    }
    return values;
  }

  [[noreturn]] void fail(const Twine &message) {
    throw KernelError(("inline assembly " + message).str(), tile::sourceStack(op.getLoc()));
  }

  /// Elements narrower than 32 bits share a register.
  unsigned perRegister(mlir::Type type) {
    return std::clamp(4 / tile::elementBytes(type), 1U, op.getPack());
  }

  Type *registerType(StringRef letter) {
    Type *type = StringSwitch<Type *>(letter)
                     .Case("b", ir.getInt1Ty())
                     .Cases({"c", "h"}, ir.getInt16Ty())
                     .Case("r", ir.getInt32Ty())
                     .Cases({"l", "N"}, ir.getInt64Ty())
                     .Case("f", ir.getFloatTy())
                     .Case("d", ir.getDoubleTy())
                     .Default(nullptr);
    if (!type)
      fail("has the constraint '" + letter + "'; PTX has b, c, h, r, l, f and d");
    return type;
  }

  void parseConstraints() {
    for (StringRef constraint : split(op.getConstraints(), ',')) {
      constraint = constraint.trim();
      if (constraint.empty() || constraint.starts_with("~"))
        continue;
      constraints.push_back(constraint.str());
      unsigned tiedTo = 0;
      if (constraint.consume_front("=")) {
        if (!inputs.empty())
          fail("must list its outputs first, but has the constraints '" + op.getConstraints() +
               "'");
        constraint.consume_front("&");
        outputs.push_back(registerType(constraint));
      } else if (constraint.getAsInteger(10, tiedTo)) {
        inputs.push_back(registerType(constraint));
      } else if (tiedTo < outputs.size() && count(constraints, constraint) == 1) {
        inputs.push_back(outputs[tiedTo]);
      } else {
        fail("cannot tie an input to output " + constraint);
      }
    }
    if (!op.getPure())
      constraints.emplace_back("~{memory}");
  }

  void checkCount(StringRef kind, size_t given, mlir::TypeRange types) {
    size_t needed = 0;
    for (mlir::Type type : types)
      needed += divideCeil(op.getPack(), perRegister(type));
    if (given != needed)
      fail("with pack=" + Twine(op.getPack()) + " needs " + Twine(needed) + " " + kind +
           " constraints, but '" + op.getConstraints() + "' has " + Twine(given));
  }

  void checkOperandNames() {
    StringRef text = op.getText();
    for (size_t dollar = text.find('$'); dollar != StringRef::npos; dollar = text.find('$')) {
      text = text.drop_front(dollar + 1);
      if (text.consume_front("$") || text.consume_front("{:uid}"))
        continue;
      bool braced = text.consume_front("{");
      unsigned operand = 0;
      if (text.consumeInteger(10, operand) || (braced && !text.consume_front("}")))
        fail("has a '$' that names no operand; write '$$' for the sign itself");
      if (operand >= outputs.size() + inputs.size())
        fail("uses $" + Twine(operand) + ", but has only " + Twine(outputs.size() + inputs.size()) +
             " operands");
    }
  }

  /// The low bits of `value` as `type`.
  Value *resize(Value *value, Type *type) {
    auto bitsOf = [&](Type *any) {
      return ir.getIntNTy(any->isPointerTy() ? 64 : any->getScalarSizeInBits());
    };
    Value *bits = ir.CreateBitOrPointerCast(value, bitsOf(value->getType()));
    return ir.CreateBitOrPointerCast(ir.CreateZExtOrTrunc(bits, bitsOf(type)), type);
  }

  Registers argumentsFrom(size_t first) {
    Registers arguments;
    for (mlir::Value operand : op.getArguments()) {
      const Registers &registers = emitter.get(operand);
      unsigned sharing = perRegister(operand.getType());
      for (size_t index = first; index < first + op.getPack(); index += sharing) {
        // A thread with fewer elements than a pack repeats them.
        auto values = map_to_vector(seq(index, index + sharing), [&](size_t i) {
          Value *own = registers[i % registers.size()], *isReal = mayRunOn(i % registers.size());
          return isReal ? ir.CreateSelect(isReal, own, registers[first % registers.size()]) : own;
        });
        arguments.push_back(resize(sharing > 1 ? emitter.pack(values).front() : values[0],
                                   inputs[arguments.size()]));
      }
    }
    return arguments;
  }

  Registers fromRegister(Value *value, mlir::Type type) {
    if (unsigned sharing = perRegister(type); sharing > 1)
      return emitter.unpack(resize(value, ir.getInt32Ty()), emitter.typeOf(type), sharing);
    return {resize(value, emitter.typeOf(type))};
  }

  Registers call(const Registers &arguments) {
    Type *result = outputs.empty()       ? ir.getVoidTy()
                   : outputs.size() == 1 ? outputs.front()
                                         : StructType::get(ir.getContext(), outputs);
    CallInst *call =
        ir.CreateCall(InlineAsm::get(FunctionType::get(result, inputs, false), op.getText(),
                                     join(constraints, ","), !op.getPure()),
                      arguments);
    call->setDoesNotThrow();
    call->setConvergent(); // It may hold a shuffle or a vote.
    if (op.getPure()) {
      call->setDoesNotAccessMemory();
      call->addFnAttr(Attribute::WillReturn);
    }
    if (outputs.size() == 1)
      return {call};
    return map_to_vector<8>(seq<unsigned>(outputs.size()),
                            [&](unsigned index) { return ir.CreateExtractValue(call, index); });
  }

  Emitter &emitter;
  IRBuilder<> &ir;
  tile::InlineAsmOp op;
  SmallVector<std::string> constraints;
  SmallVector<Type *> outputs;
  SmallVector<Type *> inputs;
};

} // namespace

void emit(Emitter &emitter, tile::InlineAsmOp op) { UserAssembly(emitter, op).emit(); }

} // namespace despina::gpu
