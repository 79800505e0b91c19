"""Best-fit packing, by looking at every row for every item."""


def best_fit(sizes, length):
    """Return the items of each row. Of rows with equal room, the last to be filled is chosen."""
    rows = []
    for item in sorted(range(len(sizes)), key=lambda item: -sizes[item]):
        used = [sum(sizes[each] for each in row) for row in rows]
        fitting = [number for number in range(len(rows)) if used[number] + sizes[item] <= length]
        fullest = max(fitting, key=lambda number: (used[number], number), default=None)
        rows.append([*([] if fullest is None else rows.pop(fullest)), item])
    return sorted(map(sorted, rows))
