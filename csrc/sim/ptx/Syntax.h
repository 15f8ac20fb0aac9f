// PTX as it is written: statements with unresolved names, and the scopes that declare the names.
#pragma once

#include "sim/Module.h"

#include <deque>
#include <unordered_map>

namespace despina::sim {

struct Operand {
  enum Kind : uint8_t {
    Name,
    Integer,
    Single,  ///< `value` holds a float's bits
    Double,  ///< `value` holds a double's bits
    List,    ///< `{a, b}`, `(a, b)` or `a|b`
    Address, ///< `[a]` or `[a, {x, y}]`
  };

  Kind kind = Name;
  bool negated = false;
  std::string_view name;
  uint64_t value = 0; ///< a literal, or the offset added to a name
  std::vector<Operand> elements;

  bool isLiteral() const { return kind == Integer || kind == Single || kind == Double; }
  /// A literal, as an instruction of this type sees it.
  uint64_t bitsAs(Type type) const;
};

struct Symbol {
  enum Kind : uint8_t { Register, Variable, Label };

  Kind kind = Register;
  Type type;
  Space space = Space::Generic;
  /// A variable's offset in its space, or a label's instruction.
  uint64_t address = 0;
  uint64_t bytes = 0;
  /// A dynamic shared array, which starts where the static ones end.
  bool isDynamic = false;
  /// Registers get a slot when first used: most that LLVM declares never are.
  Slot slot = noSlot;
  /// The labels of a `.branchtargets` list.
  std::vector<Operand> targets;
};

struct Scope {
  struct RegisterRange {
    Type type;
    uint64_t count;
  };

  Scope *parent = nullptr;
  std::unordered_map<std::string_view, Symbol> symbols;
  std::unordered_map<std::string_view, RegisterRange> ranges; ///< `%r<10>`, by prefix

  Symbol *find(std::string_view name);
};

struct Function {
  bool isEntry = false;
  std::optional<uint32_t> start; ///< absent without a body
  /// A device function's parameters and results live in local memory.
  std::vector<Symbol> parameters;
  std::vector<Symbol> results;
  /// Holds where each lane returns to, or zero outside a call.
  Slot link = noSlot;
  unsigned tensorGroupSize = 0; ///< the `.cta_group` of its tcgen05 instructions
};

struct Statement {
  std::optional<Operand> guard;
  std::string_view opcode; ///< with its modifiers
  std::vector<Operand> operands;
  Scope *scope = nullptr;
  Function *function = nullptr;
};

struct Syntax {
  std::deque<Scope> scopes;
  std::unordered_map<std::string_view, Function> functions;
  std::vector<Statement> statements; ///< one per instruction of the module
};

/// Reads `module.text` and fills in everything but what the instructions do. Throws Fault.
Syntax parse(Module &module);

} // namespace despina::sim
