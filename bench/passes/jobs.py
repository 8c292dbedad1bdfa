"""Which passes each job takes."""

from collections import Counter

SORTING = ["the floor", "split by class", "sweep"]
BY_GAP = ["sort and index the positives", "find each row's gap", "sweep"]
LOOKING_UP = ["swap the positives to the front", *BY_GAP, "pick the curve's rows"]
WEIGHING = [*LOOKING_UP, "add each weight to its gap"]
COMPARING = [*LOOKING_UP, "count each gap's rows", "compare each row with the best"]
BY_ID = ["decode each 62-bit id", "find and compare each 62-bit id", "check and move each score"]
INDEXING = ["decode each 62-bit id", "index the 62-bit ids"]
SLICING = ["decode the slices", "find each row's place among the slices"]
GROUPING = ["decode the groups", "number and arrange the groups"]


def _as_text(passes: list[str]) -> list[str]:
    return [name.replace("62-bit", "32-character") for name in passes]


def passes_of_jobs(models: int) -> dict[str, dict[str, float]]:
    """How often each takes a pass, for each model."""

    def job(for_each_model: list[str], once: list[str]) -> dict[str, float]:
        counts, shared = Counter(for_each_model), Counter(once)
        return {name: counts[name] + shared[name] / models for name in counts | shared}

    in_slices = ["lay the rows out by slice", "sort the slices", "sweep"]
    by_group = ["count each gap's rows", "add each term to its group", "lay the rows out by group"]
    weighted_slices = [
        *("lay the rows out by slice", "sort and index the positives", "sweep"),
        *("find each row's gap, in slices", "add each weight to its gap, in slices"),
        *("pick the curve's rows", "add each term to its group, in slices"),
    ]
    return {
        "50% positive": job(["the floor", "split by class, 50%", "sweep, 50%"], []),
        "calibration": job([*SORTING, "calibration's sums"], []),
        "weights": job(["decode", *WEIGHING], ["decode the weights"]),
        "against the best": job([*SORTING, "decode", *COMPARING], []),
        "`group_roc_auc`": job(["decode", *LOOKING_UP, *by_group], GROUPING),
        "32-character ids": job([*SORTING, *_as_text(BY_ID)], _as_text(INDEXING)),
        "the nightly job": job(
            [*BY_ID, *SORTING, *in_slices, *["calibration's sums"] * 2, *COMPARING],
            [*INDEXING, *SLICING],
        ),
        "with weights and groups too": job(
            [
                *(*BY_ID, "decode", *WEIGHING, "add each term to its group", *weighted_slices),
                *["calibration's sums, unsorted and weighted"] * 2,
                "add each weight to its group's bin",
            ],
            [*INDEXING, *SLICING, *GROUPING, "number the groups, in slices", "decode the weights"],
        ),
    }
