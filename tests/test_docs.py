import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[1] / "docs"


OPS = ["slim-lstm", "lp-pool", "temporal-conv", "depthwise-conv", "ctc", "hmm"]


@pytest.mark.parametrize("page", [*OPS, "papers", "export"])
def test_the_examples_run(page, tmp_path, monkeypatch):
    if page == "export":
        pytest.importorskip("onnxruntime")
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", (DOCS / f"{page}.md").read_text("utf-8"), re.S)
    assert examples
    exec("\n".join(examples), {})
