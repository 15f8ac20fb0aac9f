// Pointers and global memory. Within a program, accesses happen in program order.

def Tile_CacheMode : Tile_Enum<"CacheMode", ["Normal", "CA", "CG", "CS", "CV", "WB", "WT"]>;
def Tile_Eviction : Tile_Enum<"Eviction", ["Normal", "First", "Last"]>;
def Tile_Ordering : Tile_Enum<"Ordering", ["Relaxed", "Acquire", "Release", "AcqRel"]>;
def Tile_Scope : Tile_Enum<"Scope", ["CTA", "GPU", "System"]>;
def Tile_AtomicKind : Tile_Enum<"AtomicKind",
    ["Add", "And", "Or", "Xor", "Max", "Min", "UMax", "UMin", "Exchange"]>;

class Tile_PointersTo<string values, string pointers> : TypesMatchWith<
    "pointers address the values", values, pointers, "::despina::tile::pointersTo($_self)">;
class Tile_MaskFor<string values> : OptionalTypesMatchWith<
    "the mask has the values' shape", values, "mask", "::despina::tile::maskFor($_self)">;

def Tile_OffsetOp : Tile_ElementwiseOp<"offset", [Pure, AllTypesMatch<["base", "result"]>]> {
  let summary = "Advances pointers by a signed `i32` or `i64` number of elements";
  let arguments = (ins AnyType:$base, AnyType:$offset);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$base `,` $offset attr-dict `:` type($result) `,` type($offset)";
  let hasFolder = 1;
}

def Tile_PointerCastOp : Tile_ElementwiseOp<"pointer_cast", [Pure]> {
  let summary = "Reinterprets a pointer as another pointer or an `i64`, or the reverse";
  let arguments = (ins AnyType:$source);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
}

def Tile_LoadOp : Tile_Op<"load", [
    AttrSizedOperandSegments, DeclareOpInterfaceMethods<MemoryEffectsOpInterface>,
    Tile_PointersTo<"result", "pointers">, Tile_MaskFor<"result">,
    OptionalTypesMatchWith<"other has the result's type", "result", "other", "$_self">]> {
  let summary = "Reads through pointers. Where the mask is false it gives `other`, or zero";
  let arguments = (ins AnyType:$pointers, Optional<AnyType>:$mask, Optional<AnyType>:$other,
                       DefaultValuedAttr<Tile_CacheMode, "CacheMode::Normal">:$cache,
                       DefaultValuedAttr<Tile_Eviction, "Eviction::Normal">:$eviction,
                       UnitAttr:$isVolatile);
  let results = (outs AnyType:$result);
  let assemblyFormat = [{
    $pointers (`mask` $mask^)? (`other` $other^)? attr-dict `:` type($result)
  }];
}

def Tile_StoreOp : Tile_Op<"store", [
    MemoryEffects<[MemWrite]>, Tile_PointersTo<"value", "pointers">, Tile_MaskFor<"value">]> {
  let summary = "Writes through pointers where the mask is true";
  let arguments = (ins AnyType:$pointers, AnyType:$value, Optional<AnyType>:$mask,
                       DefaultValuedAttr<Tile_CacheMode, "CacheMode::Normal">:$cache,
                       DefaultValuedAttr<Tile_Eviction, "Eviction::Normal">:$eviction);
  let assemblyFormat = "$pointers `,` $value (`mask` $mask^)? attr-dict `:` type($value)";
}

def Tile_AtomicOp : Tile_Op<"atomic", [
    MemoryEffects<[MemRead, MemWrite]>, AllTypesMatch<["value", "result"]>,
    Tile_PointersTo<"value", "pointers">, Tile_MaskFor<"value">]> {
  let summary = "Updates each element once, and gives its old value; zero where masked";
  let description = [{ Floats take `Add`, `Max`, `Min` and `Exchange`. }];
  let arguments = (ins AnyType:$pointers, AnyType:$value, Optional<AnyType>:$mask,
                       Tile_AtomicKind:$kind, Tile_Ordering:$ordering, Tile_Scope:$scope);
  let results = (outs AnyType:$result);
  let assemblyFormat = [{
    $kind $ordering $scope $pointers `,` $value (`mask` $mask^)? attr-dict `:` type($value)
  }];
}

def Tile_CompareExchangeOp : Tile_Op<"compare_exchange", [
    MemoryEffects<[MemRead, MemWrite]>, AllTypesMatch<["value", "expected", "result"]>,
    Tile_PointersTo<"value", "pointers">]> {
  let summary = "Stores `value` where memory holds the bits of `expected`; gives the old value";
  let arguments = (ins AnyType:$pointers, AnyType:$expected, AnyType:$value,
                       Tile_Ordering:$ordering, Tile_Scope:$scope);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$ordering $scope operands attr-dict `:` type($value)";
}

/// Element `i` of the box is at `base + sum((offsets[d] + i[d]) * strides[d])`, in 64 bits. Along
/// each `checked` axis it is in bounds if `0 <= offsets[d] + i[d] < extents[d]`; along the others
/// the program promises that it is. `aligned` promises that `base`, the outer strides and the
/// innermost offset are multiples of 16 bytes, as a tensor descriptor does.
class Tile_BoxOp<string mnemonic, list<Trait> traits>
    : Tile_Op<mnemonic, !listconcat(traits, [SameVariadicOperandSize])> {
  dag box = (ins Tile_PointerType:$base, Variadic<I64>:$extents, Variadic<I64>:$strides,
                 Variadic<I32>:$offsets, DenseBoolArrayAttr:$checked, UnitAttr:$aligned);
  string boxFormat = [{
    $base `[` $offsets `]` `extents` `[` $extents `]` `strides` `[` $strides `]` attr-dict `:`
    qualified(type($base)) `,`
  }];
  let hasVerifier = 1;
}

def Tile_ReadOp : Tile_BoxOp<"read", [MemoryEffects<[MemRead]>]> {
  let summary = "Reads a box of a strided array; out of bounds it gives zero, or NaN if asked";
  let arguments = !con(box, (ins UnitAttr:$padWithNaN));
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = boxFormat # "type($result)";
}

def Tile_WriteOp : Tile_BoxOp<"write", [MemoryEffects<[MemWrite]>]> {
  let summary = "Writes the part of a box that is in bounds";
  let arguments = !con(box, (ins Tile_Tile:$value));
  let assemblyFormat = "$value `to`" # boxFormat # "type($value)";
}
