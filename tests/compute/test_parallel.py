import itertools
import logging
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from monai_siamgap.compute.parallel import cores, in_order
from monai_siamgap.radiographs.tags import silence_pydicom


@pytest.fixture(autouse=True)
def three_cores():
    before = cores()
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(before)


def test_workers_run_at_once_on_a_core_each_and_leave_other_threads_theirs():
    together = threading.Barrier(3, timeout=30)

    def work(item):
        together.wait()
        return item, cores()

    assert list(in_order(work, range(9))) == [(item, 1) for item in range(9)]
    assert cores() == ThreadPoolExecutor(1).submit(cores).result() == 3
    assert list(in_order(lambda _: cores(), ["alone"])) == [3]


def test_an_endless_input_is_read_only_a_little_ahead():
    source = itertools.count()
    assert list(itertools.islice(in_order(str, source), 5)) == list("01234")
    assert next(source) <= 12


def test_an_error_comes_after_the_results_before_it():
    results = in_order(lambda it: 6 // it, [3, 2, 0, 1])
    assert [next(results), next(results)] == [2, 3]
    with pytest.raises(ZeroDivisionError):
        next(results)


def test_silence_holds_for_one_thread_whatever_the_others_do(caplog, recwarn):
    entered, left = threading.Event(), threading.Event()

    def say(text):
        warnings.warn(text, stacklevel=1)
        logging.getLogger("pydicom").warning(text)

    def read():
        with silence_pydicom():
            entered.set()
            left.wait(30)
            say("Müller")

    with silence_pydicom():
        (thread := threading.Thread(target=read)).start()
        entered.wait(30)
    say("something else")
    left.set()
    thread.join()
    assert [str(it.message) for it in recwarn] == caplog.messages == ["something else"]


def test_a_cohort_gets_the_results_of_its_files_one_by_one(grader, crops, whole_film, tmp_path):
    files = [*crops[:3], whole_film, tmp_path / "missing.png", *crops[-2:]]
    for result, file in zip(grader.read(files, explain=True), files, strict=True):
        (alone,), (knee,) = grader(file, explain=True), result.findings
        assert (result.file, knee.reason, knee.side) == (str(file), alone.reason, alone.side)
        assert knee.probabilities == pytest.approx(alone.probabilities, abs=1e-4)
        if not knee.reason:
            assert torch.allclose(knee.heat, alone.heat, atol=1e-3)
            values, expected = (it.measurements["joint_space"].values for it in (knee, alone))
            assert values and values == pytest.approx(expected, abs=0.011)
