import runpy
from pathlib import Path


def test_the_crd_its_copy_and_the_reference_follow_the_models():
    generator = runpy.run_path(str(Path(__file__).parents[2] / "hack" / "generate.py"))
    for file, content in generator["generated_files"]().items():
        assert file.read_text() == content, f"{file.name} has drifted: run `make generate`"
