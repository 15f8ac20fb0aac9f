// Builder: makes a kernel's tile IR through opaque handles.
//
// This header names no MLIR header, which keeps the frontend quick to compile. The builder knows
// the IR's rules and none of the language's: operands arrive with matching types and shapes.
// Enumerated attributes are spelled as in the IR's text, such as "acqrel" or "slt".
#pragma once

#include "tile/Module.h"

#include <optional>
#include <span>
#include <string_view>

namespace despina::tile {

class Builder {
public:
  template <typename Tag>
  struct Handle {
    const void *pointer = nullptr;
    explicit operator bool() const { return pointer != nullptr; }
    bool operator==(const Handle &) const = default;
  };
  using Type = Handle<struct TypeTag>;
  using Value = Handle<struct ValueTag>;
  using Block = Handle<struct BlockTag>;
  using Location = Handle<struct LocationTag>;
  using Op = Handle<struct OpTag>;
  using Values = std::vector<Value>;

  enum class FloatFormat { E4M3, E5M2, Half, BFloat, Single, Double };

  /// Starts `module`'s kernel. The builder must be destroyed before the module is used.
  Builder(Module &module, std::string_view kernelName);
  ~Builder();
  Value addParameter(Type type, std::string_view name, unsigned divisibility);
  void finishKernel();

  /// `caller` is where the enclosing function was inlined; none in the kernel itself.
  Location location(std::string_view file, unsigned line, unsigned column, Location caller);
  /// The location of the ops that follow.
  void setLocation(Location location);

  Type integerType(unsigned bits);
  Type floatType(FloatFormat format);
  Type pointerType(Type pointee);
  /// `element` itself if `shape` is empty.
  Type tileType(std::span<const int64_t> shape, Type element);

  // Scalar constants are shared and dominate everything, so equal constants have equal handles.
  Value integerConstant(Type type, uint64_t bits);
  Value floatConstant(Type type, double value);
  /// The sign-extended value of an integer scalar that is a constant.
  std::optional<int64_t> knownInteger(Value value) const;
  /// Whether `value` is a scalar constant with no bit set.
  bool isZero(Value value) const;
  /// Whether an integer is made of positive constants and grid extents, by sums and products.
  bool isEvidentlyPositive(Value value) const;

  /// An op with no attributes and one result, such as "arith.addi" or "tile.reshape". Arithmetic
  /// on constant integer scalars is folded.
  Value apply(std::string_view name, const Values &operands, Type result);
  Value compare(std::string_view predicate, Value left, Value right);
  Value convert(Value source, Type result, bool towardZero);
  Value libraryCall(std::string_view symbol, const Values &arguments, Type result);
  Values inlineAsm(std::string_view text, std::string_view constraints, const Values &arguments,
                   std::span<const Type> results, unsigned pack, bool isPure);
  /// `precision` is "ieee", "tf32" or the name of a split: see DotAttributes.h.
  Value dot(Value a, Value b, Value acc, std::string_view precision,
            std::optional<unsigned> maxImpreciseAcc);
  Value dotScaled(Value a, Value b, Value acc, Value aScales, Value bScales, Value expanded);

  Value permute(Value source, std::span<const int32_t> order, Type result);
  Value slice(Value source, std::span<const int64_t> starts, std::span<const int64_t> steps,
              Type result);
  std::pair<Value, Value> split(Value source, Type half);
  Value gather(Value source, Value indices, unsigned axis, Type result);

  struct CachePolicy {
    std::string_view cache = "normal";
    std::string_view eviction = "normal";
  };
  struct Synchronization {
    std::string_view ordering;
    std::string_view scope;
  };
  /// The operands of `tile.read` and `tile.write`.
  struct Box {
    Value base;
    Values extents, strides, offsets;
    std::vector<bool> checked;
    bool aligned = false;
  };
  Value load(Value pointers, Value mask, Value other, CachePolicy policy, bool isVolatile);
  void store(Value pointers, Value value, Value mask, CachePolicy policy);
  Value atomicLoad(Value pointers, Value mask, Synchronization how);
  Value atomic(std::string_view kind, Value pointers, Value value, Value mask, Synchronization how);
  Value compareExchange(Value pointers, Value expected, Value value, Synchronization how);
  Value read(const Box &box, Type result, bool padWithNaN);
  void write(const Box &box, Value value);

  Value programId(unsigned axis);
  Value numPrograms(unsigned axis);
  /// `promise` is "divisibility", "contiguity" or "constancy".
  Value hint(Value source, std::string_view promise, std::span<const int64_t> perAxis);
  void assume(Value condition);
  void barrier();
  void assertThat(Value condition, std::string_view message);
  void print(std::string_view prefix, const Values &values, const std::vector<bool> &isSigned,
             bool hex);

  // A region's block is filled first and given to its op afterwards, when the op's results are
  // known. A block that is never given away is freed with the builder.
  Block newBlock();
  Value addArgument(Block block, Type type);
  /// Appends ops to `block` for as long as it lives.
  class Inside {
  public:
    Inside(Builder &builder, Block block);
    Inside(const Inside &) = delete;
    ~Inside();

  private:
    Builder &builder;
    Block outer;
  };
  /// Moves the ops of `block` to where ops are being added.
  void inlineBlock(Block block);
  /// Whether `block` has no effect but loads through pointers and assertions, which take masks.
  bool onlyComputes(Block block) const;
  bool isUsed(Value value) const;
  bool isInCurrentBlock(Value value) const;
  /// Something to yield in place of `value`, which `block` computes, on a path that never reads it.
  Value placeholderFor(Value value, Block block);

  /// A block and the values that it ends by yielding.
  struct Body {
    Block block;
    Values yields;
  };
  struct LoopHints {
    std::optional<unsigned> numStages;
    bool flatten = false;
    bool warpSpecialize = false;
    unsigned unrollFactor = 1;
  };
  // These give one value per yield, but only a value that can differ becomes a result of the op.
  Values ifElse(Value condition, const Body &whenTrue, const Body &whenFalse);
  /// The block's arguments are the index, then one for each of `initial`.
  Values forLoop(Value lower, Value upper, Value step, const Values &initial, const Body &body,
                 const LoopHints &hints);
  /// Both blocks have one argument for each of `initial`; `test` computes `condition`. With
  /// `counted`, the loop stands for a `for` that may leave early, and its first value is the index.
  Values whileLoop(const Values &initial, Block test, Value condition, const Body &body,
                   const LoopHints *counted = nullptr);
  Values reduce(const Values &sources, unsigned axis, const Body &combiner);
  Values scan(const Values &sources, unsigned axis, bool reverse, const Body &combiner);

  // For Gluon, whose ops belong to a dialect that this library does not know. Types and attributes
  // are given as their text, and `attributes` is a dictionary.
  Type parseType(std::string_view text);
  Type typeOf(Value value) const;
  std::string textOf(Type type) const;
  Values build(std::string_view name, const Values &operands, std::span<const Type> results,
               std::string_view attributes, std::span<const Block> regions);
  /// Adds to those of `op`, or without one to the kernel's.
  void addAttributes(Op op, std::string_view attributes);

  /// An op on tiles, or one tile that comes out of control flow. Scalars are left out.
  struct Step {
    Op op;
    std::string_view name;
    bool isElementwise;
    Values operands, results;
    /// Its `axis` or its `order`.
    std::vector<int64_t> axes;
  };
  void startJournal();
  /// The steps since the last call.
  std::vector<Step> takeJournal();
  std::vector<int64_t> shapeOfValue(Value value) const;

private:
  struct State;
  std::unique_ptr<State> state;
};

} // namespace despina::tile
