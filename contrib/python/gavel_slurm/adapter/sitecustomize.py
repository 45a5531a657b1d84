"""The start of the adapter, which gavel-srun puts on PYTHONPATH.

Every Python 3 of the job runs this, however old, so it imports next to nothing. It
waits for a framework to be imported, and then loads the module that adapts it.
"""

import os
import sys

# The adapter's module for each module of a framework.
_ADAPTERS = {
    "pytorch_lightning.trainer.trainer": "lightning",
    "lightning.pytorch.trainer.trainer": "lightning",
    "transformers.trainer": "trainer",
    "submitit.core.job_environment": "submitit",
    "torch.optim.optimizer": "optimizers",
    "torch.utils.data.distributed": "samplers",
}

_HERE = os.path.dirname(os.path.abspath(__file__))


def _adapt(module: "ModuleType") -> None:
    import importlib.util

    try:
        if "_gavel" not in sys.modules:
            # By its path, since the program may have changed sys.path.
            spec = importlib.util.spec_from_file_location("_gavel", _HERE + "/_gavel/__init__.py")
            assert spec and spec.loader
            sys.modules["_gavel"] = importlib.util.module_from_spec(spec)
        if importlib.import_module("_gavel._wrapper").is_present():
            importlib.import_module("_gavel.adapter." + _ADAPTERS[module.__name__]).adapt(module)
    except Exception as error:  # The program must run all the same.
        sys.stderr.write("gavel: cannot adapt " + module.__name__ + ": " + repr(error) + "\n")


class _Finder:
    """Has the other finders find a framework's module, and follows its loading with _adapt."""

    def __init__(self) -> None:
        self._waiting = set(_ADAPTERS)

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if name not in self._waiting:
            return None
        self._waiting.remove(name)
        try:
            specs = (
                f.find_spec(name, path, target) for f in sys.meta_path if hasattr(f, "find_spec")
            )
            spec = next(filter(None, specs), None)
        finally:
            self._waiting.add(name)
        if spec and spec.loader:
            spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
        return spec


class _Loader:
    """Stands in for a module's loader until that has run."""

    def __init__(self, loader: "Any") -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._loader, name)

    def exec_module(self, module: "Any") -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        _adapt(module)


def _run_the_owners() -> None:
    """Runs the sitecustomize that this one hides, and leaves that under the name."""
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _HERE]
    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)  # Python looks for it there.


TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any

if __name__ == "sitecustomize":
    if sys.version_info >= (3, 9):  # noqa: UP036
        sys.meta_path.insert(0, _Finder())
    _run_the_owners()
