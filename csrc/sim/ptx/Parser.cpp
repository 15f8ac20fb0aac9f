// Parses PTX directives and statements (ISA 4, 5, 11), and lays out the variables.
#include "sim/ptx/Lexer.h"
#include "sim/ptx/Syntax.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <utility>

namespace despina::sim {

Symbol *Scope::find(std::string_view name) {
  if (const auto symbol = symbols.find(name); symbol != symbols.end())
    return &symbol->second;
  for (size_t split = name.find_last_not_of("0123456789") + 1; split < name.size(); ++split) {
    const auto range = ranges.find(name.substr(0, split));
    uint64_t index = 0;
    std::from_chars(name.begin() + split, name.end(), index);
    if (range != ranges.end() && index < range->second.count)
      return &(symbols[name] = Symbol{Symbol::Register, range->second.type});
  }
  return parent ? parent->find(name) : nullptr;
}

namespace {

constexpr uint64_t maxVariableBytes = 1 << 28;

/// Takes `bytes` from the end of a space that holds `used` so far.
uint64_t allocate(uint64_t &used, uint64_t bytes, uint64_t alignment) {
  const uint64_t start = (used + alignment - 1) / alignment * alignment;
  used = start + bytes;
  return start;
}

class Parser {
public:
  explicit Parser(Module &module) : module(module), lexer(module.text) { openScope(); }

  Syntax run() {
    while (!lexer.peek().empty())
      moduleDirective();
    allocate(module.dynamicSharedStart, 0, dynamicAlignment);
    return std::move(syntax);
  }

private:
  struct Declaration {
    Type type;
    uint64_t alignment = 0;
    std::string_view name;
    uint64_t bytes = 0; ///< zero for an array of unstated size
  };

  void openScope() { scope = &syntax.scopes.emplace_back(Scope{scope}); }

  void declare(std::string_view name, const Symbol &symbol) {
    if (!scope->symbols.emplace(name, symbol).second)
      lexer.fail(concat("'", name, "' is declared twice"));
  }

  void skipPast(std::string_view token) {
    while (!lexer.peek().empty() && lexer.peek() != token)
      lexer.next();
    lexer.expect(token);
  }

  void moduleDirective() {
    if (lexer.accept(".version")) {
      lexer.next();
    } else if (lexer.accept(".target")) {
      target();
    } else if (lexer.accept(".address_size")) {
      lexer.expect("64");
    } else if (lexer.accept(".section")) {
      skipPast("}");
    } else if (lexer.peek() == ".entry" || lexer.peek() == ".func") {
      functionDefinition();
    } else if (!lexer.accept(".visible") && !lexer.accept(".extern") && !lexer.accept(".weak") &&
               !lexer.accept(".common") && !commonDirective()) {
      lexer.fail("expected a directive that the simulator knows");
    }
  }

  /// Those allowed both inside and outside a function.
  bool commonDirective() {
    if (lexer.accept(".file")) {
      file();
    } else if (lexer.accept(".pragma")) {
      skipPast(";");
    } else if (lexer.accept(".global") || lexer.accept(".const")) {
      globalVariable();
    } else if (lexer.accept(".shared")) {
      sharedVariable();
    } else {
      return false;
    }
    return true;
  }

  void target() {
    const std::string_view name = lexer.peek();
    if (!name.starts_with("sm_"))
      lexer.fail("expected a target");
    module.archSpecific =
        std::from_chars(name.begin() + 3, name.end(), module.arch).ptr != name.end();
    module.servesFamily = name.ends_with('f');
    do
      lexer.next();
    while (lexer.accept(","));
  }

  void file() {
    std::string &path = module.files[lexer.integer()];
    path = lexer.string();
    if (lexer.peek().starts_with('"')) {
      const std::string name = lexer.string();
      path = name.starts_with('/') || path.empty() ? name : path + "/" + name;
    }
    while (lexer.accept(","))
      lexer.integer();
  }

  Module::Location position() { return {lexer.integer(), lexer.integer(), lexer.integer()}; }

  /// LLVM gives the calls that led to a line only in a comment: `a.py:1:2 @[ b.py:3:4 @[ ... ] ]`.
  int callersInComment(std::string_view line) {
    int caller = -1;
    for (size_t open; (open = line.rfind(" @[ ")) != line.npos; line = line.substr(0, open)) {
      std::string_view place = line.substr(open + 4, line.find(" ]", open) - open - 4);
      Module::Location call{.inlinedAt = caller};
      for (size_t colon; (colon = place.rfind(':')) != place.npos && !call.column;) {
        call.column = std::exchange(call.line, 0);
        std::from_chars(place.begin() + colon + 1, place.end(), call.line);
        place = place.substr(0, colon);
      }
      call.fileName = place;
      module.locations.push_back(call);
      caller = module.locations.size() - 1;
    }
    return caller;
  }

  void location() {
    const std::string_view rest(lexer.peek().data(), module.text.data() + module.text.size());
    Module::Location here = position();
    here.inlinedAt = callersInComment(rest.substr(0, rest.find('\n')));
    while (lexer.accept(",")) {
      if (lexer.accept("inlined_at")) {
        const Module::Location caller = position();
        const auto known = latestLocation.find({caller.file, caller.line, caller.column});
        here.inlinedAt = known == latestLocation.end() ? addLocation(caller) : known->second;
      } else {
        lexer.expect("function_name");
        operand();
      }
    }
    // Line zero marks code that the compiler merged or moved; the line before is the best guess.
    if (here.line)
      currentLocation = addLocation(here);
  }

  int addLocation(const Module::Location &here) {
    module.locations.push_back(here);
    return latestLocation[{here.file, here.line, here.column}] = module.locations.size() - 1;
  }

  Type type() {
    const std::string_view word = lexer.peek();
    const std::optional<Type> named = Type::named(word.substr(word.starts_with('.')));
    if (!named)
      lexer.fail("expected a type that the simulator knows");
    lexer.next();
    return *named;
  }

  Declaration declaration() {
    Declaration declared;
    if (lexer.accept(".align"))
      declared.alignment = lexer.integer();
    declared.type = type();
    if (lexer.accept(".ptr")) // what follows describes the target, not the parameter
      while (lexer.peek().starts_with('.') || lexer.atNumber())
        lexer.next();
    declared.name = lexer.next();
    declared.bytes = declared.type.bytes();
    declared.alignment = std::max({declared.alignment, declared.bytes, uint64_t{1}});
    while (lexer.accept("[")) {
      declared.bytes *= lexer.atNumber() ? std::min(lexer.integer(), maxVariableBytes + 1) : 0;
      if (declared.bytes > maxVariableBytes)
        lexer.fail("the array is too large");
      lexer.expect("]");
    }
    return declared;
  }

  Symbol variable(const Declaration &declared, Space space, uint64_t &used) {
    const Symbol symbol{Symbol::Variable, declared.type, space,
                        allocate(used, declared.bytes, declared.alignment), declared.bytes};
    declare(declared.name, symbol);
    return symbol;
  }

  void appendInitializer(const Operand &value, Type element, std::vector<std::byte> &bytes) {
    if (value.kind == Operand::List) {
      for (const Operand &inner : value.elements)
        appendInitializer(inner, element, bytes);
      return;
    }
    if (!value.isLiteral())
      lexer.fail("the simulator takes only numbers as initial values");
    const uint64_t bits = value.bitsAs(element);
    const auto *first = reinterpret_cast<const std::byte *>(&bits);
    bytes.insert(bytes.end(), first, first + element.bytes());
  }

  void globalVariable() {
    Declaration declared = declaration();
    std::vector<std::byte> initial;
    if (lexer.accept("="))
      appendInitializer(operand(), declared.type, initial);
    lexer.expect(";");
    declared.bytes = std::max<uint64_t>(declared.bytes, initial.size());
    uint64_t used = module.globalVariables.size();
    const Symbol symbol = variable(declared, Space::Global, used);
    module.globalVariables.resize(used);
    std::ranges::copy(initial, module.globalVariables.begin() + symbol.address);
  }

  void sharedVariable() {
    const Declaration declared = declaration();
    lexer.expect(";");
    if (declared.bytes) {
      variable(declared, Space::Shared, module.dynamicSharedStart);
      return;
    }
    dynamicAlignment = std::max(dynamicAlignment, declared.alignment);
    declare(declared.name, {Symbol::Variable, declared.type, Space::Shared, 0, 0, true});
  }

  void registers() {
    const Type declared = type();
    do {
      const std::string_view name = lexer.next();
      if (lexer.accept("<")) {
        scope->ranges[name] = {declared, lexer.integer()};
        lexer.expect(">");
      } else {
        declare(name, {Symbol::Register, declared});
      }
    } while (lexer.accept(","));
    lexer.expect(";");
  }

  std::vector<Symbol> parameterList(Space space, uint64_t &used) {
    std::vector<Symbol> list;
    if (!lexer.accept("(") || lexer.accept(")"))
      return list;
    do {
      lexer.expect(".param");
      list.push_back(variable(declaration(), space, used));
    } while (lexer.accept(","));
    lexer.expect(")");
    return list;
  }

  uint64_t threadCount() {
    uint64_t product = lexer.integer();
    while (lexer.accept(","))
      product *= lexer.integer();
    return product;
  }

  void clusterShape(Kernel &kernel) {
    kernel.hasClusters = true;
    for (uint32_t &side : kernel.clusterShape) {
      side = std::min<uint64_t>(lexer.integer(), 1024);
      if (!side)
        lexer.fail("a cluster cannot be empty");
      if (!lexer.accept(","))
        return;
    }
  }

  void tuningDirectives(Kernel &kernel) {
    while (lexer.peek().starts_with('.')) {
      if (lexer.accept(".reqntid"))
        kernel.requiredThreads = threadCount();
      else if (lexer.accept(".maxntid"))
        kernel.maxThreads = threadCount();
      else if (lexer.accept(".maxnreg"))
        kernel.registersPerThread = lexer.integer();
      else if (lexer.accept(".reqnctapercluster"))
        clusterShape(kernel);
      else if (lexer.accept(".minnctapersm") || lexer.accept(".maxclusterrank"))
        lexer.integer();
      else if (!lexer.accept(".noreturn") && !lexer.accept(".explicitcluster") &&
               !commonDirective())
        lexer.fail("expected a directive that the simulator knows");
    }
  }

  void functionDefinition() {
    Function parsed{lexer.next() == ".entry"};
    Kernel kernel{uint32_t(module.code.size())};
    openScope();
    parsed.results = parameterList(Space::Local, module.localBytes);
    const std::string_view name = lexer.next();
    parsed.parameters = parsed.isEntry ? parameterList(Space::Parameter, kernel.parameterBytes)
                                       : parameterList(Space::Local, module.localBytes);
    tuningDirectives(kernel);
    function = &syntax.functions[name];
    if (!lexer.accept(";")) {
      parsed.start = kernel.start;
      *function = parsed;
      body();
      for (const Symbol &parameter : parsed.parameters)
        kernel.parameters.push_back({parameter.address, parameter.bytes});
      if (parsed.isEntry)
        module.kernels.emplace(name, kernel);
    }
    scope = scope->parent;
  }

  void body() {
    lexer.expect("{");
    currentLocation = -1;
    for (unsigned depth = 1; depth;) {
      if (lexer.accept("{")) {
        ++depth;
        openScope();
      } else if (lexer.accept("}")) {
        scope = --depth ? scope->parent : scope;
      } else if (!lexer.accept(";") && !bodyDirective()) {
        statement();
      }
    }
    append({std::nullopt, "ret"}, "ret", lexer.line());
  }

  bool bodyDirective() {
    if (lexer.accept(".loc"))
      location();
    else if (lexer.accept(".reg"))
      registers();
    else if (lexer.accept(".local") || lexer.accept(".param"))
      variable(declaration(), Space::Local, module.localBytes);
    else
      return commonDirective();
    return true;
  }

  void statement() {
    const char *start = lexer.peek().data();
    const unsigned line = lexer.line();
    Statement parsed;
    if (lexer.accept("@"))
      parsed.guard = term();
    if (lexer.peek().empty() || lexer.peek().starts_with('.'))
      lexer.fail("expected an instruction, or a directive that the simulator knows");
    parsed.opcode = lexer.next();
    if (lexer.accept(":")) {
      Symbol label{Symbol::Label, {}, Space::Generic, module.code.size()};
      if (lexer.accept(".branchtargets"))
        label.targets = operands();
      declare(parsed.opcode, label);
      return;
    }
    if (lexer.peek() != ";")
      parsed.operands = operands();
    const std::string_view text(start, lexer.peek().data());
    lexer.expect(";");
    append(std::move(parsed), text, line);
  }

  void append(Statement parsed, std::string_view text, unsigned line) {
    parsed.scope = scope;
    parsed.function = function;
    syntax.statements.push_back(std::move(parsed));
    module.code.push_back({.text = text, .line = line, .location = currentLocation});
  }

  std::vector<Operand> operands() {
    std::vector<Operand> list;
    do
      list.push_back(operand());
    while (lexer.accept(","));
    return list;
  }

  Operand bracketed(Operand::Kind kind, std::string_view close) {
    if (++nesting > 8)
      lexer.fail("brackets nest too deeply");
    Operand list{kind};
    if (lexer.peek() != close || kind == Operand::Address)
      list.elements = operands();
    lexer.expect(close);
    --nesting;
    return list;
  }

  Operand operand() {
    if (lexer.accept("{"))
      return bracketed(Operand::List, "}");
    if (lexer.accept("("))
      return bracketed(Operand::List, ")");
    if (lexer.accept("["))
      return bracketed(Operand::Address, "]");
    Operand first = term();
    if (lexer.accept("|"))
      return {.kind = Operand::List, .elements = {first, term()}};
    while (lexer.accept("+") || lexer.peek() == "-")
      first.value += lexer.accept("-") ? -lexer.integer() : lexer.integer();
    return first;
  }

  Operand term() {
    const bool negated = lexer.accept("!");
    if (lexer.atNumber() || lexer.peek() == "-")
      return number();
    if (lexer.peek().empty() || std::strchr(",;[]{}()", lexer.peek()[0]))
      lexer.fail("expected an operand");
    return {Operand::Name, negated, lexer.next()};
  }

  Operand number() {
    const bool negative = lexer.accept("-");
    const std::string_view word = lexer.peek();
    const char marker = word.size() > 2 && word[0] == '0' ? word[1] | ' ' : 0;
    Operand literal{marker == 'f' ? Operand::Single : Operand::Double};
    if (marker == 'f' || marker == 'd') {
      std::from_chars(word.begin() + 2, word.end(), literal.value, 16);
    } else if (marker != 'x' && word.find_first_of(".eE") != word.npos) {
      double value = 0;
      std::from_chars(word.begin(), word.end(), value);
      literal.value = std::bit_cast<uint64_t>(value);
    } else {
      return {.kind = Operand::Integer, .value = negative ? -lexer.integer() : lexer.integer()};
    }
    lexer.next();
    literal.value ^= uint64_t{negative} << (marker == 'f' ? 31 : 63);
    return literal;
  }

  Module &module;
  Lexer lexer;
  Syntax syntax;
  Scope *scope = nullptr;
  Function *function = nullptr;
  unsigned nesting = 0;
  uint64_t dynamicAlignment = 1;
  int currentLocation = -1;
  std::map<std::array<uint64_t, 3>, int> latestLocation;
};

} // namespace

uint64_t Operand::bitsAs(Type type) const {
  if (kind == Integer)
    return type == pred ? value != 0 : value;
  const Type written = kind == Single ? f32 : f64;
  if (type.bits == written.bits)
    return value;
  return fromDouble(toDouble(value, written), type.isFloat() ? type : type.bits == 64 ? f64 : f32);
}

Syntax parse(Module &module) { return Parser(module).run(); }

} // namespace despina::sim
