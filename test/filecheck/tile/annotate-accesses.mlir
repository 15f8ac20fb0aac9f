// RUN: despina-opt %s --annotate-accesses | FileCheck %s --check-prefixes=CHECK,GUARDED
// RUN: despina-opt %s --general --annotate-accesses | FileCheck %s --check-prefixes=CHECK,GENERAL

// A vector is as wide as the base and the start allow. A bound may end it early, at a multiple of
// what divides the bound; any other mask must be the same all through it.
// CHECK-LABEL: @limits(
// CHECK:         tile.load {{.*}}0>, tile.vector = array<i64: 8>
// CHECK:         tile.load {{.*}}piece = array<i64: 4>, tile.vector = array<i64: 8>
// CHECK:         tile.load {{.*}}piece = array<i64: 1>, tile.vector = array<i64: 8>
// CHECK:         tile.load {{.*}}0>, tile.vector = array<i64: 4>
// CHECK:         tile.load {{.*}}0>, tile.vector = array<i64: 2>
// CHECK:         tile.atomic {{.*}}0>, tile.vector = array<i64: 4>
!I = tensor<64xi32>
!P = tensor<64x!tile.ptr<f16>>
func.func @limits(%p: !tile.ptr<f16> {tile.divisibility = 16}, %n: i32 {tile.divisibility = 4},
                  %shift: i32 {tile.divisibility = 2}) {
  %i = tile.iota : !I
  %ps = tile.splat %p : !P
  %ns = tile.splat %n : !I
  %pointers = tile.offset %ps, %i : !P, !I
  %unmasked = tile.load %pointers : tensor<64xf16>
  %below = arith.cmpi slt, %i, %ns : !I
  %a = tile.load %pointers mask %below : tensor<64xf16>
  %upTo = arith.cmpi sle, %i, %ns : !I
  %b = tile.load %pointers mask %upTo : tensor<64xf16>
  %from = arith.cmpi sge, %i, %ns : !I
  %rest = tile.load %pointers mask %from : tensor<64xf16>
  %shifts = tile.splat %shift : !I
  %shifted = tile.offset %pointers, %shifts : !P, !I
  %c = tile.load %shifted : tensor<64xf16>
  %old = tile.atomic add relaxed gpu %pointers, %c mask %below : tensor<64xf16>
  return
}
// -----

// A remainder keeps runs only of numbers that are not negative. That the column is not depends on
// the grid, so it takes a guard. A loaded start can never be guarded.
// CHECK-LABEL: @wrapped(
// GUARDED:       tile.load {{.*}}vector = array<i64: 8>
// GENERAL:       tile.load {{.*}}vector = array<i64: 1>
// CHECK:         tile.load {{.*}}: i32
// CHECK:         tile.load {{.*}}vector = array<i64: 1>
!I = tensor<64xi32>
!P = tensor<64x!tile.ptr<f16>>
func.func @wrapped(%p: !tile.ptr<f16> {tile.divisibility = 16}, %n: i32 {tile.divisibility = 16},
                   %starts: !tile.ptr<i32>) {
  %c64 = arith.constant 64 : i32
  %i = tile.iota : !I
  %ps = tile.splat %p : !P
  %ns = tile.splat %n : !I
  %pid = tile.program_id 0
  %left = arith.muli %pid, %c64 : i32
  %lefts = tile.splat %left : !I
  %column = arith.addi %lefts, %i : !I
  %wrapped = arith.remsi %column, %ns : !I
  %first = tile.offset %ps, %wrapped : !P, !I
  %a = tile.load %first : tensor<64xf16>

  %block = tile.load %starts : i32
  %start = arith.muli %block, %c64 : i32
  %startTile = tile.splat %start : !I
  %loadedColumn = arith.addi %startTile, %i : !I
  %loadedWrapped = arith.remsi %loadedColumn, %ns : !I
  %second = tile.offset %ps, %loadedWrapped : !P, !I
  %b = tile.load %second : tensor<64xf16>
  return
}
// -----

// With nothing aligned, the unit stride still comes first, and the axis of extent 1 last.
// CHECK-LABEL: @order(
// CHECK:         tile.load {{.*}}order = array<i32: 0, 1, 2>, tile.vector = array<i64: 1, 1, 1>
!I = tensor<16x16x1xi32>
!P = tensor<16x16x1x!tile.ptr<f32>>
func.func @order(%p: !tile.ptr<f32>, %m: i32) {
  %iota = tile.iota : tensor<16xi32>
  %down = tile.reshape %iota : tensor<16xi32> -> tensor<16x1x1xi32>
  %across = tile.reshape %iota : tensor<16xi32> -> tensor<1x16x1xi32>
  %i = tile.broadcast %down : tensor<16x1x1xi32> -> !I
  %j = tile.broadcast %across : tensor<1x16x1xi32> -> !I
  %ms = tile.splat %m : !I
  %row = arith.remsi %i, %ms : !I
  %column = arith.muli %j, %ms : !I
  %offsets = arith.addi %row, %column : !I
  %ps = tile.splat %p : !P
  %pointers = tile.offset %ps, %offsets : !P, !I
  %x = tile.load %pointers : tensor<16x16x1xf32>
  return
}
// -----

// `multiple_of` speaks of the first element of each run, whichever hint says how long runs are.
// It must not be read as a promise about every element, which would align the rows here.
// CHECK-LABEL: @hints(
// CHECK:         tile.load {{.*}}: tensor<16xi32>
// CHECK:         tile.load {{.*}}vector = array<i64: 4>
// CHECK:         tile.load {{.*}}vector = array<i64: 1, 1>
!L = tensor<16xi32>
!I = tensor<16x16xi32>
func.func @hints(%p: !tile.ptr<i32> {tile.divisibility = 16}, %m: i32) {
  %iota = tile.iota : !L
  %ps = tile.splat %p : tensor<16x!tile.ptr<i32>>
  %pointers = tile.offset %ps, %iota : tensor<16x!tile.ptr<i32>>, !L
  %loaded = tile.load %pointers : !L
  %aligned = tile.hint %loaded {divisibility = array<i64: 16>} : !L
  %runs = tile.hint %aligned {contiguity = array<i64: 16>} : !L
  %gathered = tile.offset %ps, %runs : tensor<16x!tile.ptr<i32>>, !L
  %a = tile.load %gathered : !L

  %ms = tile.splat %m : !L
  %wrapped = arith.remsi %iota, %ms : !L
  %row = tile.hint %wrapped {divisibility = array<i64: 16>} : !L
  %line = arith.muli %row, %ms : !L
  %down = tile.reshape %line : !L -> tensor<16x1xi32>
  %across = tile.reshape %iota : !L -> tensor<1x16xi32>
  %i = tile.broadcast %down : tensor<16x1xi32> -> !I
  %j = tile.broadcast %across : tensor<1x16xi32> -> !I
  %offsets = arith.addi %i, %j : !I
  %square = tile.splat %p : tensor<16x16x!tile.ptr<i32>>
  %rows = tile.offset %square, %offsets : tensor<16x16x!tile.ptr<i32>>, !I
  %b = tile.load %rows : !I
  return
}
// -----

// An assume counts only where it has run.
// CHECK-LABEL: @assumed(
// CHECK:         tile.load {{.*}}vector = array<i64: 4>
// CHECK:         tile.load {{.*}}vector = array<i64: 1>
!I = tensor<16xi32>
!P = tensor<16x!tile.ptr<f32>>
func.func @assumed(%p: !tile.ptr<f32> {tile.divisibility = 16}, %start: i32, %go: i1) {
  %c0 = arith.constant 0 : i32
  %c4 = arith.constant 4 : i32
  %i = tile.iota : !I
  scf.if %go {
    %rest = arith.remsi %start, %c4 : i32
    %divides = arith.cmpi eq, %rest, %c0 : i32
    tile.assume %divides
    %q = tile.offset %p, %start : !tile.ptr<f32>, i32
    %qs = tile.splat %q : !P
    %pointers = tile.offset %qs, %i : !P, !I
    %a = tile.load %pointers : tensor<16xf32>
  }
  %q = tile.offset %p, %start : !tile.ptr<f32>, i32
  %qs = tile.splat %q : !P
  %pointers = tile.offset %qs, %i : !P, !I
  %b = tile.load %pointers : tensor<16xf32>
  return
}
