"""Run OpenGait's main.py, whose seed is always the rank, with another: seeded.py SEED MAIN [ARGUMENTS]"""

import os
import random
import runpy
import sys

import numpy as np
import torch

if __name__ == "__main__":
    offset, sys.argv = 1000 * int(sys.argv[1]), sys.argv[2:]
    for module, name in ((random, "seed"), (np.random, "seed"), (torch, "manual_seed")):
        setattr(module, name, lambda seed, stock=getattr(module, name): stock(seed + offset))  # noqa: B008
    sys.path[0] = os.path.dirname(os.path.abspath(sys.argv[0]))
    runpy.run_path(sys.argv[0], run_name="__main__")
