"""Set up a private environment in .venv, and run an example or the tests in it.

python run.py examples/quickstart.py
python run.py -m pytest
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
HOME = ROOT / ".venv"
PYTHON = HOME / ("Scripts" if os.name == "nt" else "bin") / "python"

if __name__ == "__main__":
    wanted, installed = (ROOT / "pyproject.toml").read_bytes(), HOME / "installed.toml"
    if not installed.exists() or installed.read_bytes() != wanted:
        print("Installing into .venv ...", flush=True)
        venv.create(HOME, with_pip=True, symlinks=os.name != "nt")
        subprocess.run([PYTHON, "-m", "pip", "install", "-q", "-e", f"{ROOT}[test]"], check=True)
        installed.write_bytes(wanted)
    sys.exit(subprocess.run([PYTHON, *sys.argv[1:]], check=False).returncode)
