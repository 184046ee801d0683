from pathlib import Path

from regraft.testing import golden_test

folder = Path(__file__).parent
test_golden = golden_test(folder / "merge_linear.golden", plugins=folder / "merge_linear.py")
