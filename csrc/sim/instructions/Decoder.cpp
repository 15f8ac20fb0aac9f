#include "sim/instructions/Decoder.h"

#include <algorithm>
#include <cstdio>

namespace despina::sim {

Decoder::Decoder(Module &module, Syntax &syntax)
    : module(module), syntax(syntax), sink(module.slots++) {}

void Decoder::decode(uint32_t index) {
  statement = &syntax.statements[index];
  instruction = &module.code[index];
  operandsTaken = 0;
  modifiers.clear();
  std::string_view word = statement->opcode;
  opcode = word.substr(0, word.find('.'));
  for (word.remove_prefix(opcode.size()); !word.empty();) {
    modifiers.push_back(word.substr(1, word.find('.', 1) - 1));
    word.remove_prefix(modifiers.back().size() + 1);
  }
  if (statement->guard)
    instruction->guard = source(*statement->guard, pred);
  instruction->reads.clear();

  for (const auto family :
       {decodeMove, decodeMemory, decodeCompare, decodeConvert, decodeBits, decodeInteger,
        decodeFloatArithmetic, decodeControl, decodeCollective, decodeSynchronization,
        decodeBulkCopy, decodeAsyncCopy, decodeTensorMap, decodeMatrix, decodeWgmma, decodeTcgen05})
    if ((instruction->action = family(*this)))
      break;
  if (!instruction->action)
    reject(concat("the simulator does not know the instruction '", statement->opcode, "'"));
  if (!modifiers.empty())
    reject(
        concat("the simulator does not know '.", modifiers[0], "' in '", statement->opcode, "'"));
  if (operandsTaken < operandCount())
    reject("there are too many operands");
}

void Decoder::reject(std::string_view reason) const { violate(Check::InvalidPtx, reason); }

bool Decoder::is(Names names) const { return std::ranges::count(names, opcode); }

bool Decoder::has(std::string_view modifier) {
  const auto found = std::ranges::find(modifiers, modifier);
  if (found == modifiers.end())
    return false;
  modifiers.erase(found);
  return true;
}

std::optional<unsigned> Decoder::find(Names choices) {
  for (unsigned index = 0; index < choices.size(); ++index)
    if (has(choices.begin()[index]))
      return index;
  return std::nullopt;
}

unsigned Decoder::choose(Names choices) {
  if (const std::optional<unsigned> index = find(choices))
    return *index;
  reject(concat("the simulator does not know this form of '", opcode,
                "': it expects a modifier such as '.", *choices.begin(), "'"));
}

void Decoder::ignore(Names hints) {
  for (const std::string_view hint : hints)
    has(hint);
}

void Decoder::expect(Names required) {
  for (const std::string_view modifier : required)
    choose({modifier});
}

std::array<unsigned, 3> Decoder::shape() {
  unsigned m, n, k;
  for (const std::string_view modifier : modifiers)
    // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): three digits always fit.
    if (std::sscanf(std::string(modifier).c_str(), "m%3un%3uk%3u", &m, &n, &k) == 3 &&
        has(modifier))
      return {m, n, k};
  reject("the shape is missing");
}

Type Decoder::type() {
  for (const std::string_view modifier : modifiers)
    if (const std::optional<Type> named = Type::named(modifier); named && has(modifier))
      return *named;
  reject(concat("'", statement->opcode, "' lacks a type that the simulator knows"));
}

bool Decoder::mentionsFloat() const {
  return std::ranges::any_of(modifiers, [](std::string_view modifier) {
    return Type::named(modifier).value_or(u32).isFloat();
  });
}

Space Decoder::space() {
  if (find({"global", "const"}))
    return Space::Global;
  if (find({"shared", "shared::cta"}))
    return Space::Shared;
  if (has("shared::cluster"))
    return Space::Cluster;
  if (has("local"))
    return Space::Local;
  return find({"param", "param::entry", "param::func"}) ? Space::Parameter : Space::Generic;
}

std::optional<RoundingMode> Decoder::rounding() {
  if (const std::optional<unsigned> index = find({"rn", "rz", "rm", "rp", "rna"}))
    return RoundingMode(*index);
  return std::nullopt;
}

Decoder::MemoryOrder Decoder::memoryOrder() {
  MemoryOrder order;
  order.isLocal = find({"cta", "cluster"}).has_value();
  find({"gpu", "sys"});
  const bool both = find({"acq_rel", "sc"}).has_value();
  order.acquires = both || has("acquire");
  order.releases = both || has("release");
  order.isVolatile = has("volatile");
  order.isStrong = order.acquires || order.releases || order.isVolatile || has("relaxed");
  return order;
}

void Decoder::needsArch(unsigned arch) const {
  if (module.arch < arch)
    reject(concat("'", statement->opcode, "' needs sm_", arch, ", but the target is sm_",
                  module.arch));
}

void Decoder::needsFamily(unsigned arch) const {
  if (module.arch / 10 != arch / 10 || !module.archSpecific)
    reject(concat("'", statement->opcode, "' needs a target such as sm_", arch, "a"));
}

const Operand &Decoder::operand(size_t position) {
  if (position >= operandCount())
    reject("there are too few operands");
  operandsTaken = std::max(operandsTaken, position + 1);
  return statement->operands[position];
}

Symbol &Decoder::symbol(const Operand &operand) {
  if (operand.kind != Operand::Name)
    reject("expected a name as the operand");
  Symbol *found = statement->scope->find(operand.name);
  if (!found)
    reject(concat("'", operand.name, "' is neither declared nor known to the simulator"));
  if (found->kind == Symbol::Register && found->slot == noSlot)
    found->slot = module.slots++;
  return *found;
}

Slot Decoder::preset(Special special, uint64_t value) {
  const auto [entry, isNew] = presets.try_emplace({special, value}, module.slots);
  if (isNew)
    module.presets.push_back({module.slots++, special, value});
  return entry->second;
}

Slot Decoder::linkOf(Function &function) {
  if (function.link == noSlot)
    module.presets.push_back({function.link = module.slots++, Special::None, 0});
  return function.link;
}

static std::optional<std::pair<Special, uint64_t>> specialRegister(std::string_view name) {
  using enum Special;
  static const std::map<std::string_view, Special> known = {
      {"%tid", ThreadId},
      {"%ntid", BlockSize},
      {"%ctaid", BlockId},
      {"%nctaid", GridSize},
      {"%clusterid", ClusterId},
      {"%nclusterid", ClusterCount},
      {"%cluster_ctaid", BlockInCluster},
      {"%cluster_nctaid", ClusterShape},
      {"%cluster_ctarank", BlockRank},
      {"%cluster_nctarank", BlocksPerCluster},
      {"%is_explicit_cluster", IsExplicitCluster},
      {"%laneid", LaneId},
      {"%warpid", WarpId},
      {"%lanemask_eq", LanesEqual},
      {"%lanemask_lt", LanesBelow},
      {"%lanemask_le", LanesUpTo},
      {"%lanemask_gt", LanesAbove},
      {"%lanemask_ge", LanesFrom},
      {"%smid", ProcessorId},
      {"%nsmid", ProcessorCount},
      {"%dynamic_smem_size", DynamicSharedBytes}};
  if (name == "WARP_SZ")
    return {{None, warpSize}};
  const bool hasAxis = name.ends_with(".x") || name.ends_with(".y") || name.ends_with(".z");
  const auto entry = known.find(name.substr(0, name.size() - 2 * hasAxis));
  if (entry == known.end())
    return std::nullopt;
  return {{entry->second, hasAxis ? name.back() - 'x' : 0}};
}

Slot Decoder::slotOf(const Operand &operand, Type type) {
  if (operand.isLiteral())
    return preset(Special::None, operand.bitsAs(type));
  if (operand.kind == Operand::List && operand.elements.size() == 1)
    return slotOf(operand.elements[0], type);
  if (const auto special = specialRegister(operand.name))
    return preset(special->first, special->second);
  const Symbol &named = symbol(operand);
  if (named.kind == Symbol::Label)
    reject("a label is not a value");
  if (named.kind == Symbol::Variable)
    return preset(named.space == Space::Global   ? Special::GlobalVariables
                  : named.space == Space::Shared ? Special::SharedVariables
                                                 : Special::None,
                  (named.isDynamic ? module.dynamicSharedStart : named.address) + operand.value);
  if (operand.value)
    reject("only an address may add an offset to a register");
  if ((named.type == pred) != (type == pred) || named.type.bytes() < type.bytes())
    reject(concat("the register '", operand.name, "' does not fit the instruction's type"));
  instruction->reads.push_back(named.slot);
  return named.slot;
}

Source Decoder::source(const Operand &operand, Type type) {
  return {slotOf(operand, type), uint8_t(type.bits * type.count),
          type.isSigned() && type.count == 1, operand.negated};
}

Source Decoder::optionalSource(size_t position, Type type) {
  return position < operandCount() ? source(position, type) : Source{};
}

static std::span<const Operand> elementsOf(const Operand &list, size_t count) {
  const auto elements = list.kind == Operand::List ? std::span(list.elements) : std::span(&list, 1);
  if (elements.empty() || (count && elements.size() != count))
    violate(Check::InvalidPtx, "a list has ", elements.size(), " operands, not ", count);
  return elements;
}

std::vector<Source> Decoder::sources(const Operand &list, Type type, size_t count) {
  std::vector<Source> all;
  for (const Operand &element : elementsOf(list, count))
    all.push_back(source(element, type));
  return all;
}

Slot Decoder::result(const Operand &operand) {
  if (operand.kind == Operand::List && operand.elements.size() == 1)
    return result(operand.elements[0]);
  if (operand.name == "_")
    return sink;
  const Symbol &named = symbol(operand);
  if (named.kind != Symbol::Register)
    reject(concat("'", operand.name, "' is not a register"));
  instruction->writes.push_back(named.slot);
  return named.slot;
}

std::vector<Slot> Decoder::results(size_t position, size_t count) {
  std::vector<Slot> all;
  for (const Operand &element : elementsOf(operand(position), count))
    all.push_back(result(element));
  return all;
}

std::pair<Slot, Slot> Decoder::resultPair(size_t position) {
  const std::vector<Slot> all = results(position, operand(position).elements.size() > 1 ? 2 : 1);
  return {all[0], all.size() > 1 ? all[1] : sink};
}

Address Decoder::address(size_t position, Space space) {
  if (operand(position).kind != Operand::Address)
    reject("expected an address in brackets");
  const Operand &base = operand(position).elements[0];
  const bool inFunction = !statement->function->isEntry;
  if (space == Space::Parameter && inFunction)
    space = Space::Local;
  if (base.isLiteral())
    return {source(base, u64), 0, space};
  const Symbol &named = symbol(base);
  if (named.kind == Symbol::Register)
    return {source({Operand::Name, false, base.name}, {Type::Bits, std::max(named.type.bits, 32u)}),
            base.value, space};
  return {source(base, u64), 0, named.space};
}

int64_t Decoder::immediate(size_t position) {
  if (operand(position).kind != Operand::Integer)
    reject(concat("operand ", position + 1, " must be a constant"));
  return operand(position).value;
}

uint32_t Decoder::label(const Operand &operand) {
  const Symbol &named = symbol(operand);
  if (named.kind != Symbol::Label)
    reject(concat("'", operand.name, "' is not a label"));
  return named.address;
}

bool Decoder::isPredicate(size_t position) {
  return operand(position).kind == Operand::Name && symbol(operand(position)).type == pred;
}

} // namespace despina::sim
