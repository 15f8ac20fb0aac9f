// A program's place in the grid, promises, and debugging.

class Tile_GridOp<string mnemonic> : Tile_Op<mnemonic, [Pure]> {
  let arguments = (ins ConfinedAttr<I32Attr, [IntMinValue<0>, IntMaxValue<2>]>:$axis);
  let results = (outs I32:$result);
  let assemblyFormat = "$axis attr-dict";
}

def Tile_ProgramIdOp : Tile_GridOp<"program_id"> {
  let summary = "This program's index along an axis of the grid";
}

def Tile_NumProgramsOp : Tile_GridOp<"num_programs"> {
  let summary = "The grid's extent along an axis";
}

def Tile_HintOp : Tile_ElementwiseOp<"hint", [Pure, SameOperandsAndResultType]> {
  let summary = "Its operand, with the user's unchecked promises about it";
  let description = [{
    Each array has one entry per axis, or one for a scalar. They mean what `tl.multiple_of`,
    `tl.max_contiguous` and `tl.max_constancy` do. A pointer's divisibility is in bytes.
  }];
  let arguments = (ins AnyType:$source, OptionalAttr<DenseI64ArrayAttr>:$divisibility,
                       OptionalAttr<DenseI64ArrayAttr>:$contiguity,
                       OptionalAttr<DenseI64ArrayAttr>:$constancy);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$source attr-dict `:` type($result)";
}

def Tile_AssumeOp : Tile_Op<"assume"> {
  let summary = "The user's unchecked promise that a condition holds";
  let arguments = (ins I1:$condition);
  let assemblyFormat = "$condition attr-dict";
}

def Tile_BarrierOp : Tile_Op<"barrier", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Waits for all of the program's threads, and orders their accesses";
  let assemblyFormat = "attr-dict";
}

def Tile_AssertOp : Tile_Op<"assert"> {
  let summary = "Stops the launch with a message if any element of the condition is false";
  let arguments = (ins BoolLike:$condition, StrAttr:$message);
  let assemblyFormat = "$condition `,` $message attr-dict `:` type($condition)";
}

def Tile_PrintOp : Tile_Op<"print"> {
  let summary = "Prints one line per element of each value";
  let arguments = (ins Variadic<AnyType>:$values, StrAttr:$prefix, DenseBoolArrayAttr:$isSigned,
                       UnitAttr:$hex);
  let assemblyFormat = "$prefix attr-dict ($values^ `:` type($values))?";
}
