import json
import tomllib

import numpy as np
import pytest

from engine.errors import InputError
from engine.options import Options
from node.commands.cut_points import cut_points


def results(tmp_path, densities, *more_lines):
    lines = [json.dumps({"study_uid": f"1.{n}", "percent_density": each}) for n, each in enumerate(densities)]
    path = tmp_path / "results.jsonl"
    path.write_text("\n".join([*lines, *more_lines]) + "\n")
    return path


def test_the_printed_setting_cuts_the_population_at_the_published_shares(tmp_path, capsys):
    phantom = json.dumps({"study_uid": "2", "percent_density": 0, "phantom": True})
    path = results(tmp_path, [*np.linspace(0, 100, 1001), None], "", phantom)
    cut_points([path, path])
    printed = capsys.readouterr().out
    assert Options(**tomllib.loads(printed)["assessment"]).density_cut_points_pct == (10.9, 53.0, 91.9)
    assert "1,001 mammograms" in printed


@pytest.mark.parametrize(
    ("densities", "complaint"), [(range(50), "at least 200"), ([20] * 300, "vary too little")]
)
def test_an_unfit_population_is_an_error(tmp_path, densities, complaint):
    with pytest.raises(InputError, match=complaint):
        cut_points([results(tmp_path, densities)])


@pytest.mark.parametrize("line", ["Assessing", "[]", "{}", '{"study_uid": "1", "percent_density": NaN}'])
def test_a_line_that_is_no_result_is_named(tmp_path, line):
    with pytest.raises(InputError, match="line 3"):
        cut_points([results(tmp_path, [10, 20], line)])
