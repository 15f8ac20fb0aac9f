// RUN: despina-opt %s --schedule-waits | FileCheck %s

// A result that only goes round the loop stays in flight, so the tensor cores never drain.
// CHECK-LABEL: @carried(
// CHECK:         %[[SUM:.+]] = scf.for
// CHECK-NEXT:      gpu.wgmma
// CHECK-NEXT:      gpu.wgmma_wait() {{.*}}pending = 1
// CHECK:         %[[DONE:.+]] = gpu.wgmma_wait(%[[SUM]]) {{.*}}pending = 0
// CHECK-NEXT:    math.sqrt %[[DONE]]
#acc = #gpu.layout<registers [1, 8, 128] lanes [2, 4, 16, 32, 64] warps [256, 512]>
!Sum = tensor<64x16xf32, #acc>
!Left = !gpu.buffer<tensor<64x16xf16> offsets [1, 2, 4, 8, 16, 32, 72, 128, 256, 512]>
!Right = !gpu.buffer<tensor<16x16xf16> offsets [1, 2, 4, 8, 16, 32, 72, 128]>
!Lefts = !gpu.buffer<2 x tensor<64x16xf16> offsets [1, 2, 4, 8, 16, 32, 72, 128, 256, 512]>
!Rights = !gpu.buffer<2 x tensor<16x16xf16> offsets [1, 2, 4, 8, 16, 32, 72, 128]>
func.func @carried(%zero: !Sum, %stage: i32, %start: i32, %end: i32, %step: i32) {
  %lefts = gpu.alloc {scheduled} : !Lefts
  %rights = gpu.alloc {scheduled} : !Rights
  %a = gpu.index %lefts[%stage] : !Lefts
  %b = gpu.index %rights[%stage] : !Rights
  %sum = scf.for %k = %start to %end step %step iter_args(%acc = %zero) -> !Sum : i32 {
    %next = gpu.wgmma %a, %b, %acc : (!Left, !Right, !Sum) -> !Sum
    scf.yield %next : !Sum
  }
  %root = math.sqrt %sum : !Sum
  return
}

// -----

// One that its own iteration reads is waited for there, but only when it is needed.
// CHECK-LABEL: @read(
// CHECK:         %[[STARTED:.+]] = gpu.wgmma
// CHECK-NEXT:    math.exp2
// CHECK-NEXT:    %[[DONE:.+]] = gpu.wgmma_wait(%[[STARTED]]) {{.*}}pending = 0
// CHECK-NEXT:    arith.addf %[[DONE]]
// CHECK-NOT:     gpu.wgmma_wait
#acc = #gpu.layout<registers [1, 8, 128] lanes [2, 4, 16, 32, 64] warps [256, 512]>
!Sum = tensor<64x16xf32, #acc>
!Left = !gpu.buffer<tensor<64x16xf16> offsets [1, 2, 4, 8, 16, 32, 72, 128, 256, 512]>
!Right = !gpu.buffer<tensor<16x16xf16> offsets [1, 2, 4, 8, 16, 32, 72, 128]>
!Lefts = !gpu.buffer<2 x tensor<64x16xf16> offsets [1, 2, 4, 8, 16, 32, 72, 128, 256, 512]>
!Rights = !gpu.buffer<2 x tensor<16x16xf16> offsets [1, 2, 4, 8, 16, 32, 72, 128]>
func.func @read(%zero: !Sum, %stage: i32, %start: i32, %end: i32, %step: i32) {
  %lefts = gpu.alloc {scheduled} : !Lefts
  %rights = gpu.alloc {scheduled} : !Rights
  %a = gpu.index %lefts[%stage] : !Lefts
  %b = gpu.index %rights[%stage] : !Rights
  %sum = scf.for %k = %start to %end step %step iter_args(%acc = %zero) -> !Sum : i32 {
    %term = gpu.wgmma %a, %b, %zero : (!Left, !Right, !Sum) -> !Sum
    %scaled = math.exp2 %acc : !Sum
    %next = arith.addf %term, %scaled : !Sum
    scf.yield %next : !Sum
  }
  %root = math.sqrt %sum : !Sum
  return
}
