import re
import subprocess
import sys

from support.tools import ROOT

PAGE = (ROOT / "docs/architecture.md").read_text()


def test_the_pages_method_prints_what_the_page_shows(tmp_path):
    (tmp_path / "momentum.py").write_text(re.search(r"^```python\n(# momentum.py.*?)^```", PAGE, re.M | re.S)[1])
    done = subprocess.run([sys.executable, "momentum.py"], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert re.search(r"^````text\n(.*?)^````", PAGE, re.M | re.S)[1] in done.stdout


def test_every_file_and_folder_that_the_page_names_is_there():
    names = re.findall(r"`((?:evolve|islands|evaluators|rl|problems|src|tests)/[\w/.]*)`", PAGE)
    assert len(names) > 20 and [name for name in names if not (ROOT / name).exists()] == []
