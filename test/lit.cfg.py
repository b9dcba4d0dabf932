"""Configures lit. Run `lit -sv build/test`, which has the site's paths."""

import os
from pathlib import Path

import lit.formats

build = Path(os.environ.get("HEDDLE_BUILD_DIR", config.heddle_build_dir)).resolve()

config.name = "Heddle"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.excludes = ["cases", "python", "Inputs"]
config.test_source_root = str(Path(__file__).parent)
config.environment["PATH"] = os.pathsep.join(
    [str(build / "bin"), config.llvm_tools_dir, config.environment["PATH"]]
)
# Stock mlir-opt lacks the runtime that a sanitized plugin needs.
if os.environ.get("HEDDLE_SANITIZED") != "1":
    config.available_features.add("plugin")
config.substitutions += [
    ("%{plugin}", str(build / "lib" / "HeddlePlugin.so")),
    # With this, a barrier that no CHECK line names fails the test.
    (
        "%{exact-barriers}",
        "--implicit-check-not=gpu.barrier --implicit-check-not=nvvm.bar.warp.sync",
    ),
]
