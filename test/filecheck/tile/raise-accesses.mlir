// RUN: despina-opt %s --raise-accesses --simplify | FileCheck %s

// The mask gives the offset and the extent. A fill other than zero needs a select. What is left
// of the address, here a loaded distance, moves the base.
// CHECK-LABEL: @masked(
// CHECK-SAME:    %[[P:[^:]+]]: !tile.ptr<f32> {{[^%]*}}, %[[N:[^:]+]]: i32
// CHECK-DAG:     %[[TOP:.+]] = arith.muli %{{.+}}, %c64_i32
// CHECK-DAG:     %[[BASE:.+]] = tile.offset %[[P]]
// CHECK-DAG:     %[[EXTENT:.+]] = arith.extsi %[[N]]
// CHECK:         %[[X:.+]] = tile.read %[[BASE]][%[[TOP]]] extents[%[[EXTENT]]] strides[%c1_i64] {checked = array<i1: true>}
// CHECK:         arith.select %{{.+}}, %[[X]]
!I = tensor<64xi32>
!P = tensor<64x!tile.ptr<f32>>
func.func @masked(%p: !tile.ptr<f32> {tile.divisibility = 16}, %n: i32, %table: !tile.ptr<i64>) -> tensor<64xf32> {
  %c64 = arith.constant 64 : i32
  %size = arith.constant 4096 : i64
  %ones = arith.constant dense<1.0> : tensor<64xf32>
  %expert = tile.load %table : i64
  %skip = arith.muli %expert, %size : i64
  %base = tile.offset %p, %skip : !tile.ptr<f32>, i64
  %pid = tile.program_id 0
  %top = arith.muli %pid, %c64 : i32
  %tops = tile.splat %top : !I
  %i = tile.iota : !I
  %index = arith.addi %tops, %i : !I
  %ns = tile.splat %n : !I
  %mask = arith.cmpi slt, %index, %ns : !I
  %bases = tile.splat %base : !P
  %pointers = tile.offset %bases, %index : !P, !I
  %x = tile.load %pointers mask %mask other %ones : tensor<64xf32>
  return %x : tensor<64xf32>
}
// -----

// Each refusal has its reason, and leaves the access as it was.
// CHECK:         remark: raise: not raised: an index wraps around, and the wrapped elements may be used
// CHECK-NEXT:    remark: raise: not raised: its mask is not a bound on each index
// CHECK-NEXT:    remark: raise: not raised: its base is not known to be a multiple of 16 bytes
// CHECK-NEXT:    remark: raise: not raised: it is volatile
// CHECK-NEXT:    remark: raise: not raised: its rows are not known to end at multiples of 16 bytes
// CHECK-LABEL: @refused(
// CHECK-NOT:     tile.read
// CHECK-NOT:     tile.write
!I = tensor<64xi32>
!P = tensor<64x!tile.ptr<i32>>
func.func @refused(%p: !tile.ptr<i32> {tile.divisibility = 16}, %n: i32) -> (!I, !I, !I) {
  %i = tile.iota : !I
  %ns = tile.splat %n : !I
  %ps = tile.splat %p : !P
  %wrapped = arith.remsi %i, %ns : !I
  %around = tile.offset %ps, %wrapped : !P, !I
  %a = tile.load %around : !I
  %pointers = tile.offset %ps, %i : !P, !I
  %hole = arith.cmpi ne, %i, %ns : !I
  %b = tile.load %pointers mask %hole : !I
  %shifted = tile.offset %pointers, %ns : !P, !I
  %c = tile.load %shifted : !I
  %d = tile.load %pointers {isVolatile} : !I
  %below = arith.cmpi slt, %i, %ns : !I
  tile.store %pointers, %d mask %below : !I
  return %a, %b, %c : !I, !I, !I
}
