"""Builds the package that pyproject.toml describes, with plotly.js in it.

The report needs only that one file of the plotly package, whose rest would add 70 MB to every install.
"""

from importlib.resources import files
from pathlib import Path

from setuptools import setup

Path("src/skerry/report/plotly.min.js").write_bytes((files("plotly") / "package_data" / "plotly.min.js").read_bytes())
setup()
