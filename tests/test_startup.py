import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow


def printed_by(script):
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout


def test_the_command_grades_without_what_monai_would_load_for_other_work(crops, tmp_path):
    script = f"""if True:
        import sys
        from monai_siamgap.cli import main
        assert main(["predict", {str(crops[0])!r}, "--output", {str(tmp_path)!r}]) == 0
        print(sorted({{"mlflow", "ignite", "pandas", "matplotlib", "sklearn", "itk", "onnx"}} & sys.modules.keys()))
        import pandas
    """
    assert printed_by(script).splitlines()[-1] == "[]"


def test_a_program_that_imports_the_package_gets_all_of_monai():
    script = """if True:
        import gc
        from monai_siamgap import Grader
        import ignite.engine, monai
        print(issubclass(monai.engines.SupervisedTrainer, ignite.engine.Engine), gc.isenabled(), gc.get_freeze_count())
    """
    assert printed_by(script).split() == ["True", "True", "0"]
