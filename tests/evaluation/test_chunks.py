import itertools
import threading

import pytest

import bdr_jax
from bdr_agents import Agent
from bdr_jax.evaluation.chunks import in_order


def test_results_keep_their_order_when_a_later_job_ends_first():
    later_is_done = threading.Event()

    def work(job):
        if job == 1:
            assert later_is_done.wait(60)
        if job == 2:
            later_is_done.set()
        return job

    assert list(in_order(work, range(9), threads=2)) == list(range(9))


@pytest.mark.parametrize("threads", [1, 3])
def test_few_jobs_are_drawn_ahead(threads):
    jobs = itertools.count()
    results = in_order(str, jobs, threads)
    assert list(itertools.islice(results, 20))[-1] == "19"
    results.close()
    assert next(jobs) <= 20 + threads


def test_an_error_in_a_thread_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        list(in_order(lambda job: 1 / job, [2, 1, 0, 1], threads=2))


def test_a_python_agent_stays_on_the_calling_thread():
    seen, verify = set(), bdr_jax.make("hard").action_names.index("final_verify")

    def act(memory, observation, mask, key):
        seen.add(threading.current_thread())
        return memory, verify

    bdr_jax.sweep(Agent(act, jittable=False), episodes=192, regret=0)
    assert seen == {threading.current_thread()}
