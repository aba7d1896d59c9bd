"""The tables of limits.md, from the constants that enforce them."""

from sorter.config import recipe, sensor, station, toml_file
from sorter.core.line import MAX_EXITS, MAX_IN_FLIGHT
from sorter.core.nesting import MAX_DEPTH
from sorter.daemon import control_socket, preflight, room, supervision, vetting
from sorter.daemon.mqtt import commands
from sorter.daemon.mqtt.connection import MAX_PACKET_BYTES
from sorter.devices import reference_file
from sorter.inference import card, confinement, model_file, parts, tile_sets
from sorter.records import mcap_records
from sorter.records.checks import hand_tables
from sorter.screen import access, connection, guard, place, serving, users
from sorter.screen.api.live import MAX_VIEWERS
from sorter.sensing import cubes, envi, export_sets, photos, plain_files, tables, workbooks
from sorter.sensing.arrays import MAX_BANDS
from sorter_drivers import folder_files, folder_watch, spectra_socket


def _size(count):
    shift, unit = next(each for each in ((30, "G"), (20, "M"), (10, "K")) if count >> each[0])
    return f"{count / 2**shift:g} {unit}iB"


def _most(table, key):
    """As its schema has it."""
    schema = table.model_json_schema()["properties"][key]
    return next(schema[word] for word in ("maximum", "maxItems", "maxProperties") if word in schema)


def _rows(limits):
    return [("Of", "At most"), *limits.items()]


def limit_tables():
    side = sensor.MAX_FRAME_PX
    line = {
        "Lanes": sensor.MAX_LANES,
        "Exits with jets": MAX_EXITS,
        "Cameras, spectrometers, line cameras": f"{station.MAX_STATIONS} of each",
        "Items": f"{_most(station.Items, 'rate_per_s'):,} a second; "
        f"{MAX_IN_FLIGHT} in a lane at once. The PLC allows fewer, as `check` says",
        "A frame": f"{side:,} x {side:,} pixels",
        "Bands, from a device, in a file or for a model": f"{MAX_BANDS:,}",
        "Memory for all devices' frames and readings": f"{_size(room.MAX_LINE_MEMORY_BYTES)}. "
        "`check` adds it up, and warns if the PC has less",
        "A station file or recipe": f"{_size(toml_file.MAX_BYTES)}, nested {MAX_DEPTH} deep",
        "A recipe's entries": f"{_most(recipe.Recipe, 'models')} models, {recipe.MAX_COLOURS} "
        f"colours, {recipe.MAX_ENTRIES} grades, {recipe.MAX_ENTRIES} rules",
    }
    files = {
        "A table, or an instrument's export": f"{_size(tables.MAX_TABLE_BYTES)}; "
        f"{tables.MAX_ROWS:,} rows; {tables.MAX_CELLS:,} cells",
        "Any text file of data": f"{plain_files.MAX_LINES:,} lines, "
        f"of {_size(plain_files.MAX_LINE_BYTES)} each",
        "A CSV table of lab values or audits": _size(hand_tables.MAX_BYTES),
        "A workbook": f"{_size(workbooks.MAX_UNPACKED_BYTES)} unpacked; "
        f"{workbooks.MAX_CELLS:,} cells; {workbooks.MAX_PARTS:,} parts; no XML entities",
        "A photo, mask or background": f"{_size(photos.MAX_PHOTO_BYTES)}; "
        f"{photos.MAX_PHOTO_PIXELS:,} pixels",
        "An ENVI header": _size(envi.MAX_HEADER_BYTES),
        "A cube, which is read into memory": f"{cubes.MAX_CUBE_VALUES:,} values; "
        f"{cubes.MAX_CUBE_LINES:,} lines, of {cubes.MAX_LINE_VALUES:,} values each",
        "A data set": f"{tables.MAX_ROWS:,} files; {export_sets.MAX_VALUES:,} values in exports",
        "Tiles": f"{parts.MAX_TILES:,} a picture; {tile_sets.MAX_SET_TILES:,} a data set, "
        f"of {tile_sets.MAX_SET_PIXELS:,} pixels in all",
        "A watched folder": f"{folder_watch.MAX_FILES:,} files, "
        f"of {folder_files.MAX_SPECTRA:,} spectra each",
        "A device's references": f"{_size(reference_file.MAX_BYTES)}, not compressed",
        "A trace": f"any size, in chunks of {_size(mcap_records.MAX_RECORD_BYTES)} unpacked. "
        "A larger chunk counts as damaged",
    }
    pace = f"{1 / control_socket.PAUSE_S:g} a second"
    requests = {
        "The control socket": f"{_size(control_socket.MAX_REQUEST_BYTES)} a request; "
        f"{control_socket.MAX_CLIENTS} clients, each slowed to {pace}. A subscriber "
        f"{_size(control_socket.MAX_UNREAD_BYTES)} behind is cut off",
        "An HTTP request": f"{_size(guard.MAX_BODY_BYTES)} of body, with its length stated",
        "HTTP requests that reach the daemon": f"{place.MAX_ASKING} waiting, slowed to {pace}. "
        "`/api/mode` does not count",
        "The screen's connections": f"{connection.MAX_CONNECTIONS}. Other PCs may hold "
        f"{connection.MAX_FROM_ELSEWHERE}, and {connection.MAX_FROM_ONE_ADDRESS} each, "
        "so this PC's panel always gets in",
        "Live feeds": f"{MAX_VIEWERS}; {_size(serving.MAX_MESSAGE_BYTES)} a message from the page",
        "Users": f"{users.MAX_USERS}, with {access.MAX_SESSIONS} sessions each",
        "Wrong passwords": f"{access.TRIES} in {access.TRIES_OVER_S:g} s, "
        "for one name from one address",
        "MQTT commands": f"{_size(commands.MAX_BYTES)} each; {commands.MOST_A_MINUTE} a minute. "
        f"Past {_size(MAX_PACKET_BYTES)}, or {commands.MOST_A_MINUTE + commands.MOST_REFUSED} "
        "a minute, there is no answer",
        "A streamed spectrum's message": _size(spectra_socket.MAX_LINE_BYTES),
    }
    within_s = max(preflight.CHECK_WITHIN_S, vetting.VET_WITHIN_S)
    models = {
        "The file, with its side files": _size(model_file.MAX_MODEL_BYTES),
        "Its photo": f"{card.MAX_PHOTO_PX:,} pixels a side",
        "Its card": f"{_size(card.MAX_CARD_BYTES)}, or {_size(card.MAX_ABOUT_BYTES)} without its "
        f"training rows; {_size(card.MAX_CLASS_BYTES)} of class names; nested {MAX_DEPTH} deep",
        "Memory, for a recipe's models together": f"{_size(confinement.MAX_MEMORY_BYTES)}, "
        "or half of the PC's if that is less",
        "CPU time to open it, or to run it once": f"{confinement.MAX_STEP_S:g} s",
        "Time to check a recipe, at a start or a swap": f"{within_s:g} s",
        "Time for one item, on a running line": f"{supervision.HUNG_AFTER_S:g} s, "
        "plus three times what it usually takes",
    }
    named = {"line": line, "file": files, "request": requests, "model": models}
    return {f"{name}_limits": _rows(limits) for name, limits in named.items()}
