"""What a product in shadow needs, and the recipe in force does not have the stations take."""

from collections.abc import Iterator

from sorter.core.rules import Plan

SKIPPED = "so every item will be skipped"


def shortfalls(live: Plan, trial: Plan) -> Iterator[str]:
    for station, views in trial.views.items():
        needed_px = max([0, *(use.photo_px for use in trial.models if station in use.stations)])
        if views > live.views.get(station, 0):
            yield f"the recipe in force takes fewer views of {station!r}, or none, {SKIPPED}"
        elif set(trial.colours(station)) - set(live.colours(station)):
            yield f"the recipe in force does not measure its colours at {station!r}, {SKIPPED}"
        elif trial.whole(station) > live.whole(station):
            yield f"the recipe in force does not keep the tiles or pixels of {station!r}"
        elif needed_px > live.photo_px(station) and not live.whole(station):
            yield (
                f"it takes crops of {needed_px} px from {station!r}, and gets the line's "
                f"{live.photo_px(station)} px enlarged, so it may judge otherwise once swapped in; "
                f"for a fair trial, put `crop_px = {needed_px}` in the recipe in force"
            )
    read = {name for use in live.models for name in use.process}
    for name in sorted({name for use in trial.models for name in use.process} - read):
        yield f"the recipe in force does not read the process input {name!r}, {SKIPPED}"
