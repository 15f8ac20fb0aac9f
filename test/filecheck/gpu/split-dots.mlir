// RUN: despina-opt %s --split-dots | FileCheck %s

// The two small terms come first, and count only where they are finite. Tensor cores truncate as
// they add, so the accumulator is added apart.
// CHECK-LABEL: @three_parts(
// CHECK-COUNT-2: tile.dot {{.*}}precision = 1
// CHECK:         %[[FINITE:.+]] = arith.select
// CHECK:         %[[SUM:.+]] = tile.dot %{{.+}}, %{{.+}}, %[[FINITE]]
// CHECK-NEXT:    arith.addf %arg2, %[[SUM]]
!A = tensor<16x16xf32>
!B = tensor<16x16xf32>
!C = tensor<16x16xf32>
func.func @three_parts(%a: !A, %b: !B, %acc: !C) {
  %c = tile.dot %a, %b, %acc {tile.split = "tf32x3"} : !A, !B -> !C
  return
}

// -----

// No tensor-core instruction takes so short a K.
// CHECK:       [short-split-k]
// CHECK-LABEL: @short_k(
// CHECK-NEXT:    tile.dot %arg0, %arg1, %arg2
!A = tensor<16x4xf32>
!B = tensor<4x16xf32>
!C = tensor<16x16xf32>
func.func @short_k(%a: !A, %b: !B, %acc: !C) {
  %c = tile.dot %a, %b, %acc {tile.split = "tf32x3"} : !A, !B -> !C
  return
}
