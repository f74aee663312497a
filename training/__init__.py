"""Makes the float and the int8 model. Never imported at the bedside."""

import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # Off by default on some CPUs that gain by it.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Its idle threads spin against TensorFlow's.
