// Decoder: turns one statement into an action.
//
// Each family of instructions takes the modifiers and operands that it understands. One that is
// left over is an error, so nothing that the simulator does not model passes as a no-op.
#pragma once

#include "sim/ptx/Syntax.h"
#include "support/races/Site.h"

namespace despina::sim {

class Decoder {
public:
  using Names = std::initializer_list<std::string_view>;

  Decoder(Module &module, Syntax &syntax);
  /// Fills in `module.code[index]`. Throws Violation.
  void decode(uint32_t index);

  // The opcode and its modifiers. A modifier that is asked for and present is taken.
  bool is(std::string_view name) const { return opcode == name; }
  bool is(Names names) const;
  bool has(std::string_view modifier);
  /// The position in `choices` of the one that is present.
  std::optional<unsigned> find(Names choices);
  unsigned choose(Names choices);
  /// Takes hints that cannot change a result.
  void ignore(Names hints);
  void expect(Names required);
  /// Takes a modifier such as "m16n8k16", and returns its three numbers.
  std::array<unsigned, 3> shape();
  Type type();
  bool mentionsFloat() const;
  Space space();
  std::optional<RoundingMode> rounding();
  /// Takes the scope and the memory order. `isStrong` says whether there was an order.
  struct MemoryOrder : races::Order {
    bool isStrong = false;
    bool isVolatile = false;
  };
  MemoryOrder memoryOrder();
  void needsArch(unsigned arch) const;
  /// For the targets that end in `a` or `f`, in the family that starts with `arch`.
  void needsFamily(unsigned arch) const;

  // Operands, by position.
  size_t operandCount() const { return statement->operands.size(); }
  const Operand &operand(size_t position);
  Source source(const Operand &operand, Type type);
  Source source(size_t position, Type type) { return source(operand(position), type); }
  /// An absent operand gives an empty source.
  Source optionalSource(size_t position, Type type);
  /// A list, or a lone operand as a list of one. A `count` of zero allows any length.
  std::vector<Source> sources(const Operand &list, Type type, size_t count);
  Slot result(const Operand &operand);
  Slot result(size_t position) { return result(operand(position)); }
  std::vector<Slot> results(size_t position, size_t count);
  /// `d` or `d|p`; an absent `p` is a slot that nothing reads.
  std::pair<Slot, Slot> resultPair(size_t position);
  Address address(size_t position, Space space);
  int64_t immediate(size_t position);
  uint32_t label(const Operand &operand);
  Symbol &symbol(const Operand &operand);
  bool isPredicate(size_t position);
  /// The slot in which each lane keeps `function`'s return address.
  Slot linkOf(Function &function);

  [[noreturn]] void reject(std::string_view reason) const;

  Module &module;
  Syntax &syntax;
  const Statement *statement = nullptr;
  Instruction *instruction = nullptr;

private:
  Slot preset(Special special, uint64_t value);
  Slot slotOf(const Operand &operand, Type type);

  std::string_view opcode;
  std::vector<std::string_view> modifiers;
  size_t operandsTaken = 0;
  Slot sink;
  std::map<std::pair<Special, uint64_t>, Slot> presets;
};

// The families. Each returns an empty action for an instruction that is not its own.
Action decodeMove(Decoder &decoder);
Action decodeCompare(Decoder &decoder);
Action decodeConvert(Decoder &decoder);
Action decodeInteger(Decoder &decoder);
Action decodeBits(Decoder &decoder);
Action decodeFloatArithmetic(Decoder &decoder);
Action decodeMemory(Decoder &decoder);
Action decodeControl(Decoder &decoder);
Action decodeCollective(Decoder &decoder);
Action decodeSynchronization(Decoder &decoder);
Action decodeAsyncCopy(Decoder &decoder);
Action decodeBulkCopy(Decoder &decoder);
Action decodeTensorMap(Decoder &decoder);
Action decodeMatrix(Decoder &decoder);
Action decodeWgmma(Decoder &decoder);
Action decodeTcgen05(Decoder &decoder);

/// For hints and fences that mean nothing on a machine without caches.
inline void noEffect(Warp &, LaneMask) {}

} // namespace despina::sim
