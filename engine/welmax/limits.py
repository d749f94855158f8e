"""The largest inputs that the engine takes."""

from welmax.errors import InputError

MOST = {"rows": 50_000_000, "features": 2_000, "arms": 100}
REMEDY = {
    "rows": "Learn on a random sample; the rule can then be applied to any number of rows.",
    "features": "Leave some out.",
    "arms": 'Merge similar arms or, for a dose or a price, use design="continuous".',
}


def check_size(column: str | None = None, **counts: int) -> None:
    where = f" in {column!r}" if column else ""
    for what, count in counts.items():
        if count > MOST[what]:
            raise InputError(
                f"There are {count:,} {what}{where}, and the limit is {MOST[what]:,}. {REMEDY[what]}"
            )
    if counts.get("rows") == 0:
        raise InputError("The data has no rows.")
