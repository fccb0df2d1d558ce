"""The build step that ships the start-up hook as a .pth file, in wheels and editable installs alike."""

from pathlib import Path

from setuptools.command.build_py import build_py

# Python runs .pth files in name order, and an editable install's own starts with "__editable__".
NAME = "opengait_gouda.pth"


class BuildWithHook(build_py):
    def run(self) -> None:
        super().run()
        source = Path("opengait_gouda/plugin/hook.py").read_text(encoding="utf-8")
        folder = self.get_finalized_command("install").install_lib if self.editable_mode else self.build_lib
        line = f"import sys; exec({source!r}, {{'__name__': 'opengait_gouda_hook'}})\n"
        Path(folder, NAME).write_text(line, encoding="utf-8")
