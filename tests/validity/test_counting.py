"""The counter, on small programs whose counts are known, and its command."""

import os
from importlib import metadata

import jax
import jax.numpy as jnp
import pytest

from bdr_jax.errors import InputError
from bdr_jax.printing import captured_stderr
from bdr_jax.validity.bench import targets
from bdr_jax.validity.bench.counting import Counts, Program

ROW = jax.ShapeDtypeStruct((4096,), jnp.float32)
ROW_BYTES = 4 * 4096


def scanned(length, body=jnp.sin):
    """Keeps every pass's row, as a rollout does."""
    return lambda x: jax.lax.scan(lambda row, _: (body(row), row), x, length=length)


def looped(x):
    return jax.lax.while_loop(lambda row: row[0] < 100, lambda row: jnp.exp(row), x)


def branched(x):
    return jax.lax.cond(x[0] > 0, jnp.cumsum, jnp.sort, x)


@pytest.fixture(params=["cpu", pytest.param("h100", marks=pytest.mark.cuda_compiler)])
def compiled(request):
    name = request.param
    device = jax.devices("cpu")[0] if name == "cpu" else targets.target_device(name)
    return lambda function: Program(targets.compile_for(device, function, ROW)[0])


def test_one_fused_kernel_reads_once_and_writes_once(compiled):
    assert compiled(lambda x: jnp.sin(x) + x).one_call() == Counts(1, 0, 2 * ROW_BYTES)


def test_bytes_follow_the_type(compiled):
    assert compiled(lambda x: x > 0).one_call().bytes_moved == ROW_BYTES + ROW_BYTES // 4


def test_a_scan_is_multiplied_out_and_pays_for_a_row_of_its_buffer(compiled):
    short, long = compiled(scanned(10)), compiled(scanned(30))
    tick = long.one_pass(30)
    assert tick.kernels > 0
    assert long.one_call().kernels == short.one_call().kernels + 20 * tick.kernels
    assert long.one_call().host_waits == 0
    assert 3 * ROW_BYTES <= tick.bytes_moved < 7 * ROW_BYTES
    with pytest.raises(LookupError, match="found 0"):
        long.one_pass(10)


@pytest.mark.parametrize("function", [looped, branched], ids=["while_loop", "cond"])
def test_what_the_data_decides_makes_the_host_wait(compiled, function):
    assert compiled(function).one_call().host_waits == 1
    assert compiled(scanned(7, function)).one_call().host_waits == 7


def test_a_branch_counts_as_its_longest_side(compiled):
    def switched(length):
        sides = [jnp.cos, lambda x: scanned(length)(x)[0], jnp.tanh]
        return lambda x: jax.lax.switch(x[0].astype(int), sides, x)

    short, long = compiled(switched(10)), compiled(switched(30))
    assert long.one_call().kernels - short.one_call().kernels == 20 * long.one_pass(30).kernels > 0


def test_a_librarys_scratch_space_is_not_counted(compiled):
    product = compiled(lambda x: x.reshape(64, -1) @ x.reshape(-1, 64))
    assert ROW_BYTES < product.one_call().bytes_moved < 8 * ROW_BYTES


def test_an_alarm_during_a_compile_is_counted_and_not_shown(capfd):
    def alarming(x):
        os.write(2, b"slow_operation_alarm.cc:73] Constant folding an instruction is taking > 1s\n")
        return x

    assert targets.compile_for(jax.devices("cpu")[0], alarming, ROW)[1] == 1
    assert capfd.readouterr().err == ""


def test_the_log_is_shown_when_a_compile_fails(capfd):
    def fail():
        with captured_stderr():
            os.write(2, b"the reason\n")
            raise RuntimeError("no")

    with pytest.raises(RuntimeError, match="no"):
        fail()
    assert capfd.readouterr().err == "the reason\n"


@pytest.mark.parametrize("others", [{}, {"jax-cuda12-pjrt": "9.8.6", "jax-cuda12-plugin": "9.8.6"}])
def test_a_missing_or_mismatched_compiler_gets_the_command_that_installs_it(others, monkeypatch):
    def version(name):
        if name not in (installed := {"jaxlib": "9.8.7", **others}):
            raise metadata.PackageNotFoundError(name)
        return installed[name]

    monkeypatch.setattr(metadata, "version", version)
    wheels = "jax-cuda12-pjrt==9.8.7 jax-cuda12-plugin==9.8.7 nvidia-cuda-nvcc-cu12"
    with pytest.raises(InputError, match=f"lacks jax-cuda12-pjrt==9.8.7.*pip install .* {wheels}`"):
        targets.target_device("h100")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--target", "a100"], "unknown target 'a100'; choose from h100"),
        (["--target", "h100", "--part", "oracle"], "choose from step, "),
        (["--target", "h100", "--repeats", "3"], "repeats: nothing is timed"),
        (["--target", "h100", "--num-envs", "0"], "num_envs"),
    ],
)
def test_bad_input_is_refused(run_bdr, arguments, message):
    done = run_bdr("bench", *arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert "Traceback" not in done.stderr
