import re
import subprocess

import pytest

from tests.command import BINARY

BUILD = BINARY.parent.parent
# What GCC 12's library has.
NEWEST = {"GLIBCXX_3.4": 30, "CXXABI_1.3": 13}


@pytest.mark.skipif(BUILD.name != "build", reason="only the release build is shipped")
@pytest.mark.parametrize("pattern", ["lib/libregraft.so", "python/regraft/_core*.so"])
def test_python_may_have_loaded_an_older_libstdcxx(pattern):
    (library,) = BUILD.glob(pattern)
    listing = subprocess.run(
        ["nm", "--dynamic", "--undefined-only", library], capture_output=True, text=True, check=True
    )
    needed = re.findall(r"(\S+)@(GLIBCXX_3\.4|CXXABI_1\.3)\.(\d+)", listing.stdout)
    assert needed
    assert not [name for name, family, version in needed if int(version) > NEWEST[family]], "see packaging/"
