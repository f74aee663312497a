"""The tests of the studies that are marked `long`."""

import pytest

if __name__ == "__main__":
    raise SystemExit(pytest.main(["-q", "-m", "long"]))
