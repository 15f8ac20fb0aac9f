// RUN: despina-opt %s --hoist-products | FileCheck %s

// The second matmul needs nothing of the first, so the tensor cores run it during the exponential.
// The third adds to that exponential, and stays.
// CHECK-LABEL: @independent(
// CHECK:         gpu.wgmma
// CHECK-NEXT:    gpu.wgmma
// CHECK-NEXT:    %[[P:.+]] = math.exp2
// CHECK-NEXT:    gpu.wgmma %{{.+}}, %{{.+}}, %[[P]]
#acc = #gpu.layout<registers [1, 8, 128] lanes [2, 4, 16, 32, 64] warps [256, 512]>
!Sum = tensor<64x16xf32, #acc>
!Left = !gpu.buffer<tensor<64x16xf16> offsets [1, 2, 4, 8, 16, 32, 72, 128, 256, 512]>
!Right = !gpu.buffer<tensor<16x16xf16> offsets [1, 2, 4, 8, 16, 32, 72, 128]>
!Lefts = !gpu.buffer<2 x tensor<64x16xf16> offsets [1, 2, 4, 8, 16, 32, 72, 128, 256, 512]>
!Rights = !gpu.buffer<2 x tensor<16x16xf16> offsets [1, 2, 4, 8, 16, 32, 72, 128]>
func.func @independent(%stage: i32, %start: i32, %end: i32, %step: i32) {
  %zero = arith.constant dense<0.0> : !Sum
  %lefts = gpu.alloc {scheduled} : !Lefts
  %rights = gpu.alloc {scheduled} : !Rights
  %a = gpu.index %lefts[%stage] : !Lefts
  %b = gpu.index %rights[%stage] : !Rights
  scf.for %k = %start to %end step %step : i32 {
    %first = gpu.wgmma %a, %b, %zero : (!Left, !Right, !Sum) -> !Sum
    %p = math.exp2 %first : !Sum
    %second = gpu.wgmma %a, %b, %zero : (!Left, !Right, !Sum) -> !Sum
    %third = gpu.wgmma %a, %b, %p : (!Left, !Right, !Sum) -> !Sum
  }
  return
}
