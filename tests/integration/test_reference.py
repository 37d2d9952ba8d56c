"""The manual pages and the completions say what --help says, to the programs that read them."""

import os
import re
import subprocess
from functools import cache

import pytest

from support.paths import PYBPF, ROOT
from support.pybpf import pybpf
from support.terminal import Terminal


@cache
def commands():
    return re.findall(r"^  ([a-z]+) ", pybpf("--help").stdout, re.M)


def options_in(text):
    return set(re.findall(r"^ +(?:-., )?(--[a-z-]+)", text, re.M))


def options(command):
    return options_in(re.sub(r"(?m)^ {12,}.*", "", pybpf(command, "--help").stdout))


def test_the_version_names_the_release_and_the_commit():
    release, commit = re.fullmatch(r"pybpf (\S+) \((\w+)\)\n", pybpf("--version").stdout).groups()
    assert f"VERSION := {release}\n" in (ROOT / "Makefile").read_text()
    if (ROOT / ".git").exists():
        head = ["git", "-c", f"safe.directory={ROOT}", "-C", ROOT, "rev-parse", "HEAD"]
        assert subprocess.check_output(head, text=True).startswith(commit)


def render(*command):
    page = pybpf("--manual", *command).stdout
    lint = subprocess.run(["mandoc", "-Tlint", "-Wwarning"], input=page.encode(), stdout=-1)
    assert (lint.returncode, lint.stdout) == (0, b"")
    text = subprocess.check_output(["mandoc", "-Tascii", "-Owidth=900"], input=page, text=True)
    return re.sub(".\b", "", text)


def test_each_command_has_a_page_with_all_its_options():
    overview = render()
    assert len(commands()) == 13
    for command in commands():
        assert f"pybpf-{command}(1)" in overview
        assert options_in(render(command)) == options(command)
    assert "(default: 7d)" in render("agent")


def test_wrong_usage():
    assert "no command 'nope'" in pybpf("--manual", "nope", status=2).stderr
    assert "bash, zsh or fish" in pybpf("--completions", "csh", status=2).stderr
    assert "bash, zsh or fish" in pybpf("--completions", status=2).stderr


BASH = """
. /usr/share/bash-completion/bash_completion
. ./script
COMP_LINE=$1 COMP_POINT=${#1}
read -ra COMP_WORDS <<<"$1"
[[ $1 == *' ' ]] && COMP_WORDS+=('')
COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
_pybpf
printf '%s\\n' "${COMPREPLY[@]}"
"""


@pytest.fixture
def place(tmp_path):
    (tmp_path / "saved.pprof").touch()
    return tmp_path


@pytest.mark.parametrize("shell", ["bash", "fish"])
def test_completions(shell, place):
    (place / "script").write_text(pybpf("--completions", shell).stdout)
    program = ["fish", "-c", "source script; complete -C $argv[1]"]
    if shell == "bash":
        program = ["bash", "-c", BASH, "bash"]

    def offers(line):
        environment = {**os.environ, "HOME": place, "PATH": f"{PYBPF.parent}:{os.environ['PATH']}"}
        output = subprocess.check_output([*program, line], cwd=place, env=environment, text=True)
        return {offer.split("\t")[0] for offer in output.splitlines() if offer}

    assert offers("pybpf ") >= set(commands())
    for command in commands():
        assert {offer.split("=")[0] for offer in offers(f"pybpf {command} --")} == options(command)
    assert offers("pybpf-top --inte") == {"--interval"}
    assert offers("pybpf record -f s") == {"speedscope", "svg"}
    assert offers("pybpf record --mode ") == {"cpu", "wall", "offcpu", "gil"}
    assert offers("pybpf report sav") == offers("pybpf record -o sav") == {"saved.pprof"}
    assert str(os.getpid()) in offers("pybpf dump -p ")
    assert offers("pybpf record -- unshar") == {"unshare"}


def test_completions_in_zsh(place):
    (place / "_pybpf").write_text(pybpf("--completions", "zsh").stdout)
    (place / ".zshrc").write_text("fpath+=($PWD); autoload compinit; compinit -uD; PS1='zsh> '")
    completed = {
        "pybpf rec": "pybpf record",
        "pybpf record --mode off": "--mode offcpu",
        "pybpf record -f spe": "-f speedscope",
        "pybpf-top --inte": "--interval=",
        "pybpf report sav": "saved.pprof",
        "pybpf record -- unshar": "-- unshare",
        **{f"pybpf {command} --verb": f"{command} --verbose" for command in commands()},
    }
    with Terminal(place) as terminal:
        terminal.run("env", f"ZDOTDIR={place}", "zsh", "-d")
        terminal.wait("zsh>")
        for typed, expected in completed.items():
            terminal.type(f"{typed}\t")
            terminal.wait(expected)
            terminal.press("C-u")
