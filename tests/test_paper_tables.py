import pytest
from mlflow import MlflowClient

from monai_siamgap import Bundle
from scripts.paper_tables import main

pytestmark = pytest.mark.slow


def test_rows_run_as_nested_mlflow_runs_and_are_not_run_twice(phantoms, tmp_path, capsys):
    arguments = [
        str(phantoms),
        "--output",
        str(tmp_path),
        "--epochs",
        "1",
        "--resolution",
        "32",
        "--phantoms",
        "--rows",
        "gmp-24",
    ]
    main(arguments)
    main([*arguments, "resnet18", "gap-1234"])
    lines = {line.split()[1]: line for line in capsys.readouterr().out.splitlines() if line.startswith("|")}
    assert lines["resnet18"].startswith("| resnet18 | 83.59 | 80.30 | test |")
    aucs = {
        row: [float(cell.split()[0]) for cell in lines[row].split("|")[8:] if cell.strip()]
        for row in lines
        if "test" in lines[row]
    }
    assert aucs["resnet18"][1] == pytest.approx(aucs["resnet18"][0] - aucs["gap-1234"][0], abs=0.11)
    assert "not run" in lines["vgg19"]
    assert Bundle(tmp_path / "gmp-24").network().levels == [2, 4]
    assert Bundle(tmp_path / "resnet18").metadata["network_data_format"]["inputs"]["image"]["num_channels"] == 1
    assert (tmp_path / "gradcam.png").is_file()

    runs = {run.info.run_name: run for run in MlflowClient(f"sqlite:///{tmp_path}/mlflow.db").search_runs(["1"])}
    parent = runs.pop("tables").info.run_id
    assert {name: run.data.tags["mlflow.parentRunId"] for name, run in runs.items()} == dict.fromkeys(
        ("gmp-24", "resnet18", "gap-1234"), parent
    )
