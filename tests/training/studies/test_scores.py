from pathlib import Path

from training.data.clips import Clip
from training.studies import acrnn
from training.studies.design import Fold, Method, Table
from training.studies.runner import FoldResult
from training.studies.scores import score_table


def test_the_fold_mean_weights_folds_equally_and_the_pooled_uar_weights_clips():
    rows = zip("xxxxyy", ["angry", "angry", "angry", "sad", "angry", "sad"], strict=True)
    clips = [Clip(Path(str(index)), "own", *row) for index, row in enumerate(rows)]
    folds = [Fold([], [], [0, 1, 2, 3]), Fold([], [], [4, 5])]
    table = Table("own", clips, [Method("method", Path.read_bytes, None)], {"folds": folds})
    results = [FoldResult(predictions, 0, [], None) for predictions in ([0, 0, 0, 1], [1, 1])]
    scores = score_table(table, {("folds", "method"): results})
    row = scores["protocols"]["folds"]["methods"]["method"]
    assert row["uar"] == 87.5
    assert row["fold_uar"] == {"mean": 75, "std": 25, "values": [100, 50]}


def test_the_crnn_sizes_that_need_a_gpu_are_not_run_by_default():
    clips = [Clip(Path(speaker), "own", speaker, "sad") for speaker in "xyz"]
    (table,) = acrnn.build_tables({"own": clips}, 0)
    optional = {method.name for method in table.methods if not method.is_default}
    assert optional == {"middle", "middle-by-speaker", "full", "full-by-speaker"}
