// Arithmetic that `arith` and `math` lack.

def Tile_Rounding : Tile_Enum<"Rounding", ["NearestEven", "TowardZero"]>;
def Tile_Precision : Tile_Enum<"Precision", ["IEEE", "TF32"]>;

def Tile_ConvertOp : Tile_ElementwiseOp<"convert", [Pure]> {
  let summary = "Converts between any two float types, rounding once";
  let description = [{
    Conversions to 8-bit floats saturate at the largest finite value. `arith.extf` and
    `arith.truncf` are not used, because their folds ignore that.
  }];
  let arguments = (ins AnyType:$source,
                       DefaultValuedAttr<Tile_Rounding, "Rounding::NearestEven">:$rounding);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
  let hasFolder = 1;
}

def Tile_MultiplyHighOp
    : Tile_ElementwiseOp<"multiply_high", [Pure, Commutative, SameOperandsAndResultType]> {
  let summary = "The upper half of an unsigned product";
  let arguments = (ins AnyType:$lhs, AnyType:$rhs);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$lhs `,` $rhs attr-dict `:` type($result)";
}

def Tile_LibraryCallOp : Tile_ElementwiseOp<"library_call", [Pure]> {
  let summary = "Applies a libdevice function, such as `__nv_tanhf`, to each element";
  let arguments = (ins Variadic<AnyType>:$arguments, StrAttr:$symbol);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$symbol `(` $arguments `)` attr-dict `:` functional-type(operands, results)";
}

def Tile_InlineAsmOp : Tile_ElementwiseOp<"inline_asm",
    [DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Applies the user's PTX to `pack` elements at a time";
  let arguments = (ins Variadic<AnyType>:$arguments, StrAttr:$text, StrAttr:$constraints,
                       I32Attr:$pack, UnitAttr:$pure);
  let results = (outs Variadic<AnyType>:$results);
  let assemblyFormat = "$text `(` $arguments `)` attr-dict `:` functional-type(operands, results)";
}

def Tile_DotOp : Tile_Op<"dot", [Pure, AllTypesMatch<["acc", "result"]>]> {
  let summary = "`a @ b + acc`, with an optional leading batch axis";
  let description = [{
    | `a` and `b` | `acc` |
    |---|---|
    | `f16` | `f32` or `f16` |
    | `bf16`, `f32` | `f32` |
    | any two 8-bit floats | `f32` or `f16` |
    | `i8`, signed | `i32` |
    | `f64` | `f64` |

    `TF32` permits dropping the low 13 bits of `f32` operands. `maxImpreciseAcc` is how many
    products of 8-bit floats may be summed at reduced precision; absent, any number may.

    Only a back end with block-scaled instructions makes a dot that has `scales`, out of a
    `tile.dot_scaled`. Its operands and its two scales are then those of that op.
  }];
  let arguments = (ins Tile_Tile:$a, Tile_Tile:$b, Tile_Tile:$acc, Variadic<Tile_Tile>:$scales,
                       DefaultValuedAttr<Tile_Precision, "Precision::IEEE">:$precision,
                       OptionalAttr<I32Attr>:$maxImpreciseAcc);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    $a `,` $b `,` $acc (`scales` `(` $scales^ `:` type($scales) `)`)? attr-dict `:`
    type($a) `,` type($b) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Tile_DotScaledOp : Tile_Op<"dot_scaled", [Pure, AllTypesMatch<["acc", "expanded", "result"]>]> {
  let summary = "`a @ b + acc` in a microscaling format, beside its general lowering";
  let description = [{
    `a` and `b` hold 8-bit floats or, as `i8`, pairs of e2m1 along K. `aScales` has a row for each
    row of `a`, and `bScales` one for each column of `b`, with a factor for each group along K: an
    e8m0 exponent as `i8`, or an e4m3. Scaling.h lists the formats.

    `expanded` is the same product, computed from operands that have been decoded and scaled. A
    back end keeps either that or the other operands, and the rest is dead code.
  }];
  let arguments = (ins Tile_Tile:$a, Tile_Tile:$b, Tile_Tile:$acc, Tile_Tile:$aScales,
                       Tile_Tile:$bScales, Tile_Tile:$expanded);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
}

/// The region takes one scalar per source for the left value, then as many for the right.
class Tile_CombiningOp<string mnemonic>
    : Tile_Op<mnemonic, [RecursiveMemoryEffects, SameOperandsShape, SingleBlock]> {
  let results = (outs Variadic<AnyType>:$results);
  let regions = (region SizedRegion<1>:$combiner);
  let assemblyFormat = "$sources attr-dict `:` functional-type(operands, results) $combiner";
  let hasRegionVerifier = 1;
}

def Tile_ReduceOp : Tile_CombiningOp<"reduce"> {
  let summary = "Combines along an axis, in any order, and drops it. Rank 1 gives scalars";
  let arguments = (ins Variadic<Tile_Tile>:$sources, I32Attr:$axis);
}

def Tile_ScanOp : Tile_CombiningOp<"scan"> {
  let summary = "Inclusive prefixes along an axis, by an associative combiner";
  let description = [{ The combiner's left value is the one met first in the scan's direction. }];
  let arguments = (ins Variadic<Tile_Tile>:$sources, I32Attr:$axis, UnitAttr:$reverse);
}

def Tile_YieldOp : Tile_Op<"yield", [Pure, Terminator, ParentOneOf<["ReduceOp", "ScanOp"]>]> {
  let summary = "Ends a combiner";
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}

def Tile_HistogramOp : Tile_Op<"histogram", [Pure]> {
  let summary = "Counts each value from 0 up to the result's extent; others are ignored";
  let arguments = (ins 1DTensorOf<[I32]>:$source, Optional<1DTensorOf<[I1]>>:$mask);
  let results = (outs 1DTensorOf<[I32]>:$result);
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
}
