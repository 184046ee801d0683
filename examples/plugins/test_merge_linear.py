from regraft.testing import golden_test

test_golden = golden_test("merge_linear.golden", plugins="merge_linear.py")
