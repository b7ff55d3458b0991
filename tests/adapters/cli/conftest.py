import json
from typing import NamedTuple

import pytest

from lpha_adapters.cli.main import main


class Done(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def lpha(capfd, tmp_path, monkeypatch):
    """Runs a command in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*words, status=0):
        with pytest.raises(SystemExit) as exit_:
            main(list(map(str, words)))
        done = Done(exit_.value.code, *capfd.readouterr())
        assert done.status == status, done.err
        return done

    return run
