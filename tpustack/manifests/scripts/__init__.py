"""Programs that run inside a job's pods. They are files, so that linters see them, and take their input as argv."""

from importlib.resources import files

FETCH_CODE = (files(__name__) / "fetch_code.py").read_text(encoding="utf-8")
SUPERVISE = (files(__name__) / "supervise.sh").read_text(encoding="utf-8")
