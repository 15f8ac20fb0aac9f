// RUN: despina-opt %s --fuse-accumulators | FileCheck %s

// The dot moves down to the sum, whose other operand may be computed after it.
// CHECK-LABEL: @fused(
// CHECK:         %[[ACC:.+]] = arith.mulf
// CHECK-NEXT:    %[[SUM:.+]] = tile.dot %{{.+}}, %{{.+}}, %[[ACC]]
// CHECK-NEXT:    return %[[SUM]]
!A = tensor<16x16xf16>
!C = tensor<16x16xf32>
func.func @fused(%a: !A, %c: !C) -> !C {
  %zero = arith.constant dense<0.0> : !C
  %product = tile.dot %a, %a, %zero : !A, !A -> !C
  %acc = arith.mulf %c, %c : !C
  %sum = arith.addf %product, %acc : !C
  return %sum : !C
}
// -----

// Programs add fp8 products separately on purpose, because the tensor cores sum them coarsely.
// CHECK-LABEL: @fp8(
// CHECK:         arith.addf
!A = tensor<16x16xf8E4M3FN>
!C = tensor<16x16xf32>
func.func @fp8(%a: !A, %c: !C) -> !C {
  %zero = arith.constant dense<0.0> : !C
  %product = tile.dot %a, %a, %zero : !A, !A -> !C
  %sum = arith.addf %c, %product : !C
  return %sum : !C
}
// -----

// CHECK-LABEL: @product_used_twice(
// CHECK:         arith.addf
!A = tensor<16x16xf16>
!C = tensor<16x16xf32>
func.func @product_used_twice(%a: !A, %c: !C) -> (!C, !C) {
  %zero = arith.constant dense<0.0> : !C
  %product = tile.dot %a, %a, %zero : !A, !A -> !C
  %sum = arith.addf %c, %product : !C
  return %sum, %product : !C, !C
}
