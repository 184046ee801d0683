from pathlib import Path

from regraft.testing import golden_test

test_golden = golden_test(Path(__file__).with_name("merge_linear.golden"))
