"""The `<name>` of each source: its path below RAW, without the suffix unless two would collide."""

from collections import Counter

from muraldata.imaging.folders import folded, without_suffix


def name_sources(files: list[str], earlier: dict[str, str]) -> dict[str, str]:
    """File to name. A file keeps its `earlier` name, so that a new neighbour renames none of its files."""
    names = {file: earlier[file] for file in files if file in earlier}
    taken = {folded(name) for name in names.values()}
    stem_counts = Counter(folded(without_suffix(file)) for file in files)
    for file in files:
        if file in names:
            continue
        stem = without_suffix(file)
        stem_is_free = stem_counts[folded(stem)] == 1 and folded(stem) not in taken
        name = stem if stem_is_free else file
        while folded(name) in taken:  # a.jpg beside a.JPG would be one file on Windows and macOS
            name += "_"
        names[file] = name
        taken.add(folded(name))
    return names
