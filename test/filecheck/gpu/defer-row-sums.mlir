// RUN: despina-opt %s --defer-row-sums | FileCheck %s

// Each row has four parts in the loop, and they are added up after it.
// CHECK:         %[[LOOP:.+]]:2 = scf.for {{.+}} -> (tensor<64x4xf32>, tensor<64xf32>)
// CHECK:           tile.reshape {{.+}} -> tensor<64x2x4x2xf32>
// CHECK:           scf.yield
// CHECK:         tile.reduce %[[LOOP]]#0 {axis = 1
!Row = tensor<64xf32>
!Scores = tensor<64x16xf32>
func.func @softmax(%q: tensor<64x16xf16>, %k: tensor<16x16xf16>, %zero: !Scores, %row: !Row,
                   %out: tensor<64x!tile.ptr<f32>>, %n: i32) {
  %last:2 = scf.for %i = %n to %n step %n iter_args(%total = %row, %peak = %row) -> (!Row, !Row) : i32 {
    %scores = tile.dot %q, %k, %zero : tensor<64x16xf16>, tensor<16x16xf16> -> !Scores
    %top = arith.maxnumf %peak, %row : !Row
    %drop = arith.subf %peak, %top : !Row
    %decay = math.exp2 %drop : !Row
    %weights = math.exp2 %scores : !Scores
    %added = tile.reduce %weights {axis = 1 : i32} : (!Scores) -> !Row {
    ^bb0(%a: f32, %b: f32):
      %sum = arith.addf %a, %b : f32
      tile.yield %sum : f32
    }
    %kept = arith.mulf %total, %decay : !Row
    %next = arith.addf %kept, %added : !Row
    scf.yield %next, %top : !Row, !Row
  }
  tile.store %out, %last#0 : !Row
  return
}
