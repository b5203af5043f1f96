"""The count of a program's kernels, on which the budgets of `make gpu-compile` rest."""

import pytest

from benchmarks.gpu import launches

PROGRAM = """
%fused (p: f32[4]) -> f32[4] {
  ROOT %copy.9 = f32[4]{0} copy(%p)
}

%one (p: f32[4]) -> f32[4] {
  ROOT %fusion.1 = f32[4]{0} fusion(%p), kind=kLoop, calls=%fused
}

%two (p: f32[4]) -> f32[4] {
  %gemm = (f32[4]{0}, s8[8]{0}) custom-call(%p), custom_call_target="__cublas$gemm"
  %first = f32[4]{0} get-tuple-element(%gemm), index=0
  ROOT %call.1 = f32[4]{0} call(%first), to_apply=%one
}

ENTRY %main (p: f32[4]) -> f32[4] {
  %while.1 = f32[4]{0} while(%p), condition=%one, body=%two, config={"known_trip_count":{"n":"100"}}
  %while.2 = f32[4]{0} while(%while.1), condition=%one, body=%one
  ROOT %if = f32[4]{0} conditional(%p, %while.2, %p), branch_computations={%one, %two}
}
"""


def test_loops_are_multiplied_out_and_the_longer_branch_is_taken():
    assert launches.count(PROGRAM, unknown_trips=7) == (100 * 3 + 7 * 2 + 2, 8 + 1)
    with pytest.raises(ValueError, match="trips"):
        launches.count(PROGRAM)
