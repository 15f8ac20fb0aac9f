// RUN: despina-opt %s --order-programs | FileCheck %s

// Later programs along z make more iterations, so that axis is run backward.
// CHECK-LABEL: @growing(
// CHECK:         %[[Z:.+]] = tile.program_id 2
// CHECK:         %[[BACKWARD:.+]] = arith.subi %{{.+}}, %[[Z]]
// CHECK:         scf.for %{{.+}} = %{{.+}} to %[[BACKWARD]]
!T = tensor<16x16xf32>
func.func @growing(%x: !T, %out: tensor<16x16x!tile.ptr<f32>>, %start: i32) {
  %one = arith.constant 1 : i32
  %z = tile.program_id 2
  %sum = scf.for %i = %start to %z step %one iter_args(%acc = %x) -> !T : i32 {
    %next = tile.dot %x, %x, %acc : !T, !T -> !T
    scf.yield %next : !T
  }
  tile.store %out, %sum : !T
  return
}

// -----

// A window that slides has one length everywhere.
// CHECK-LABEL: @sliding(
// CHECK-NOT:     tile.num_programs
!T = tensor<16x16xf32>
func.func @sliding(%x: !T, %out: tensor<16x16x!tile.ptr<f32>>, %width: i32) {
  %one = arith.constant 1 : i32
  %z = tile.program_id 2
  %end = arith.addi %z, %width : i32
  %sum = scf.for %i = %z to %end step %one iter_args(%acc = %x) -> !T : i32 {
    %next = tile.dot %x, %x, %acc : !T, !T -> !T
    scf.yield %next : !T
  }
  tile.store %out, %sum : !T
  return
}
