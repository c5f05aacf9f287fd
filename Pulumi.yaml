name: tpustack
description: A Cloud TPU platform, built from one stack file.
main: infra/
runtime:
  name: python
  options:
    virtualenv: .venv
