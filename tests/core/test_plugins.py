import subprocess
import sys
from importlib.metadata import EntryPoint
from types import ModuleType

import pytest

from inverlab import hookimpl, plugins
from inverlab.plugins import PluginError


def module(**hooks):
    made = ModuleType("stranger")
    vars(made).update({name: hookimpl(hook) for name, hook in hooks.items()})
    return made


@pytest.mark.parametrize(
    ("hooks", "message"),
    [
        ({"reconstrut": lambda rig: None}, "reconstrut"),
        ({"reconstruct": lambda rigg: None}, "rigg"),
        ({"reconstruct": lambda rig, options=None: None}, "default argument"),
        ({"method": lambda: None}, "no reconstruct hook"),
    ],
)
def test_a_miswritten_hook_is_an_error(hooks, message):
    with pytest.raises(PluginError, match=message):
        plugins.hooks_of(module(**hooks), ("reconstruct",))


def test_broken_and_doubled_plugins_are_reported_and_others_still_load(monkeypatch):
    installed = plugins._entry_points
    extra = (
        EntryPoint("keysight-pna", "elsewhere:Pna", "inverlab.drivers"),
        EntryPoint("ghost", "no_such_module:Driver", "inverlab.drivers"),
    )
    monkeypatch.setattr(
        plugins, "_entry_points", lambda kind: installed(kind) + extra * (kind == "driver")
    )
    errors = {each.name: each.error for each in plugins.survey() if each.error}
    assert errors.keys() == {"keysight-pna", "ghost"}
    assert "more than once" in errors["keysight-pna"]
    assert "no_such_module" in errors["ghost"]


def test_help_and_acquire_load_neither_torch_nor_prefect(rig):
    program = (
        "import sys, inverlab, inverlab_cli\n"
        "inverlab_cli.main(['--help'], standalone_mode=False)\n"
        "assert 'numpy' not in sys.modules\n"
        "inverlab_cli.main(['acquire', sys.argv[1], '--sim'], standalone_mode=False)\n"
        "assert not {'torch', 'prefect'} & sys.modules.keys()\n"
    )
    subprocess.run([sys.executable, "-c", program, rig.workspace], check=True)
    assert len(list(rig.workspace.glob("recordings/*.nc"))) == 1
