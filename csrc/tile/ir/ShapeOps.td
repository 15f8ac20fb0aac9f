// Ops that make tiles and rearrange their elements.

def Tile_IotaOp : Tile_Op<"iota", [Pure]> {
  let summary = "0, 1, 2, ... as a tile of rank 1";
  let results = (outs 1DTensorOf<[I32]>:$result);
  let assemblyFormat = "attr-dict `:` type($result)";
}

def Tile_SplatOp : Tile_Op<"splat", [Pure, TypesMatchWith<
    "source is an element", "result", "source", "::mlir::getElementTypeOrSelf($_self)">]> {
  let summary = "A tile whose every element is one scalar";
  let arguments = (ins AnyType:$source);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$source attr-dict `:` type($result)";
  let hasFolder = 1;
}

def Tile_ItemOp : Tile_Op<"item", [Pure, TypesMatchWith<
    "result is an element", "source", "result", "::mlir::getElementTypeOrSelf($_self)">]> {
  let summary = "The only element of a tile, as a scalar";
  let arguments = (ins Tile_Tile:$source);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$source attr-dict `:` type($source)";
  let hasFolder = 1;
  let hasVerifier = 1;
}

class Tile_RearrangeOp<string mnemonic>
    : Tile_Op<mnemonic, [Pure, SameOperandsAndResultElementType]> {
  let arguments = (ins Tile_Tile:$source);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
  let hasFolder = 1;
  let hasVerifier = 1;
}

def Tile_BroadcastOp : Tile_RearrangeOp<"broadcast"> {
  let summary = "Repeats a tile along its axes of extent 1. The rank stays the same";
}

def Tile_ReshapeOp : Tile_RearrangeOp<"reshape"> {
  let summary = "The same elements in row-major order, in another shape. `x[:, None]` is one";
}

def Tile_PermuteOp : Tile_RearrangeOp<"permute"> {
  let summary = "Axis `i` of the result is axis `order[i]` of the source";
  let arguments = (ins Tile_Tile:$source, DenseI32ArrayAttr:$order);
  let assemblyFormat = "$source $order attr-dict `:` type($source) `->` type($result)";
}

def Tile_SliceOp : Tile_RearrangeOp<"slice"> {
  let summary = "Along each axis, element `i` of the result is `start + i * step` of the source";
  let description = [{ The rank stays the same. A step may be negative, but not zero. }];
  let arguments = (ins Tile_Tile:$source, DenseI64ArrayAttr:$starts, DenseI64ArrayAttr:$steps);
  let assemblyFormat = [{
    $source `from` $starts `by` $steps attr-dict `:` type($source) `->` type($result)
  }];
}

def Tile_JoinOp : Tile_Op<"join", [Pure, SameTypeOperands]> {
  let summary = "Stacks two tiles along a new last axis";
  let arguments = (ins Tile_Tile:$first, Tile_Tile:$second);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$first `,` $second attr-dict `:` type($first) `->` type($result)";
  let hasVerifier = 1;
}

def Tile_SplitOp : Tile_Op<"split", [Pure, AllTypesMatch<["first", "second"]>]> {
  let summary = "The inverse of `tile.join`. The source has rank 2 or more";
  let arguments = (ins Tile_Tile:$source);
  let results = (outs Tile_Tile:$first, Tile_Tile:$second);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($first)";
  let hasVerifier = 1;
}

def Tile_GatherOp : Tile_Op<"gather", [Pure]> {
  let summary = "`result[i, j] = source[i, indices[i, j]]`, for `axis = 1`";
  let arguments = (ins Tile_Tile:$source, TensorOf<[I32]>:$indices, I32Attr:$axis);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
}
