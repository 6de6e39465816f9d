import importlib
import sys

from ufosym.core.lazy import postpone


def test_a_postponed_package_loads_when_it_is_used(tmp_path, monkeypatch):
    (tmp_path / "slow").mkdir()
    (tmp_path / "slow" / "__init__.py").write_text("from slow.part import VALUE")
    (tmp_path / "slow" / "part.py").write_text("VALUE = 7")
    monkeypatch.syspath_prepend(tmp_path)
    postpone("slow")
    early = importlib.import_module("slow")
    assert "slow.part" not in sys.modules
    assert early.VALUE == 7 and sys.modules.pop("slow").part is sys.modules.pop("slow.part")
